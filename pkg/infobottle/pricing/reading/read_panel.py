"""`read_panel`: characteristics and returns, lined up in time and ranked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.build_info import build_info
from infobottle.common.checks import thread_count
from infobottle.pricing.data.column_names import find_name
from infobottle.pricing.data.dates import as_periods
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.data.ranks import monthly_ranks
from infobottle.pricing.data.report import Report
from infobottle.pricing.reading.columns import holds_numbers, numbers
from infobottle.pricing.reading.keys import Keys, read_keys, refuse_non_monthly
from infobottle.pricing.reading.leaks import refuse_leaks
from infobottle.pricing.reading.raw_table import Table, is_unnamed
from infobottle.pricing.reading.returns import Returns, is_extreme, read_returns
from infobottle.pricing.reading.risk_free import monthly_rates, rates_in
from infobottle.pricing.reading.sources import Request, open_table, release_memory

TIMINGS = ("lagged", "lead", "same-month")


def read_panel(
    source: Any,
    date: str = "date",
    asset: str = "permno",
    returns: str = "ret",
    *,
    timing: str,
    characteristics: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    market_value: str | None = None,
    returns_file: Any = None,
    returns_date: str | None = None,
    returns_asset: str | None = None,
    risk_free: Any = None,
    risk_free_units: str | None = None,
    risk_free_encoding: str | None = None,
    percent: bool = False,
    day_first: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    check_leaks: bool = True,
    check_monthly: bool = True,
    threads: int | None = None,
) -> Panel:
    """Read one row for each asset and month, and rank its characteristics within each month.

    Parameters
    ----------
    source : path or DataFrame
        A CSV file (also .gz, .bz2, .xz, .zst or .zip), a Parquet file or folder, or a pandas or
        polars frame.
    date, asset, returns : str
        Column names. Like all others, they match whatever their letter case and spacing.
    timing : {"lagged", "lead", "same-month"}
        ``"lagged"``: a row is dated by its return, and its characteristics were known before that
        month. ``"lead"``: a row is dated by its characteristics, and holds next month's return.
        ``"same-month"``: both belong to the row's month, so each asset's characteristics are
        paired with its return in the next calendar month.
    characteristics : sequence of str, optional
        By default, every other numeric column that is not in ``exclude``.
    exclude : sequence of str
        Columns to leave out.
    market_value : str, optional
        A column of ``source`` for value weights, timed like the characteristics.
    returns_file : path or DataFrame, optional
        A second table that holds ``returns``, dated by the month in which they were earned.
    returns_date, returns_asset : str, optional
        Its columns, if they are not called ``date`` and ``asset``.
    risk_free : path, DataFrame or Series, optional
        Rates to subtract: a factor file or a frame with a column "RF", or a Series. Without it,
        the returns must be excess returns.
    risk_free_units : {"decimal", "percent", "annual-decimal", "annual-percent"}, optional
        The first two are monthly. By default they are those of a column Mkt-RF beside the rate,
        or decimals for a frame or Series; where that is in doubt, they must be stated.
    risk_free_encoding : str, optional
        If it is not ``encoding``.
    percent : bool
        Whether the returns are in percent.
    day_first : bool, optional
        For dates such as 01/03/1957, where no date in the column settles the order.
    decimal : {".", ","}, optional
        The decimal mark, where the first rows do not settle it.
    encoding : str
        That of the text files.
    check_leaks : bool
        Refuse a characteristic that plainly reveals its row's return.
    check_monthly : bool
        Refuse returns that never come in two months running, as in annual data.
    threads : int, optional
        By default, one for each core.

    Returns
    -------
    Panel
        Dated by the returns' months. Rows without a return are kept, so that ranks never depend
        on which assets survive. ``panel.report`` says what was kept and dropped.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"date": [195703, 195703, 195704], "permno": [1, 2, 1],
    ...                       "ret": ["0.02", "C", "-0.01"], "size": [5.0, 9.0, None]})
    >>> read_panel(frame, timing="lagged").report
    Kept 3 of 3 rows.
    Kept 1 without a return: CRSP's code for a missing one.
    Characteristics: 1, 33.3% missing, most in 'size' (33.3%).
    """
    if not isinstance(timing, str) or timing not in TIMINGS:
        raise ValueError(f'timing is {timing!r}; it must be "lagged", "lead" or "same-month".')
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal is {decimal!r}; it must be "." or ",".')
    if returns_file is None and (returns_date or returns_asset):
        raise ValueError("returns_date and returns_asset name columns of a returns_file; pass one.")
    if risk_free is None and (risk_free_units or risk_free_encoding):
        raise ValueError("risk_free_units and risk_free_encoding describe risk_free; pass it.")
    chosen = None if characteristics is None else _as_list(characteristics)
    needed = None if chosen is None else [*chosen, returns, *_as_list(market_value or ())]
    threads = thread_count(threads) or build_info().threads
    request = Request({"date": date, "asset": asset}, needed, returns, encoding, decimal, threads)

    # The small files go first, so that a mistake in them shows before the long read.
    if risk_free is not None:
        rates = monthly_rates(
            risk_free, risk_free_units, risk_free_encoding or encoding, decimal, day_first
        )

    def with_returns(source: Any, request: Request, label: str) -> tuple[Any, Keys, Returns]:
        table, keys = _open(source, request, label, day_first)
        if check_monthly:
            refuse_non_monthly(table.label, keys)
        return table, keys, read_returns(table, table.find(returns, "returns"), keys.rows, percent)

    if returns_file is None:
        table, keys, earned = with_returns(source, request, "the frame")
        returns_keys = keys
    else:
        key_names = {"returns_date": returns_date or date, "returns_asset": returns_asset or asset}
        second = replace(request, keys=key_names, columns=[returns])
        table, returns_keys, earned = with_returns(returns_file, second, "returns_file")
        table = None
        table, keys = _open(source, request, "the frame", day_first)

    months = keys.months if timing == "lagged" else keys.months + 1
    joined = returns_file is not None or timing == "same-month"
    found = returns_keys.find(months, keys) if joined else np.arange(len(months))
    values, dropped, unknown = _aligned(*earned, found)
    if found.max() < 0 and (returns_file is not None or months[0] < months[-1]):
        raise ValueError(_no_match(keys, months, returns_keys))
    known, n_extreme, annual_rate = ~np.isnan(values), np.count_nonzero(is_extreme(values)), None
    if risk_free is not None and known.any():
        values[known] -= rates_in(rates, months[known])
        annual_rate = 12 * float(rates_in(rates, pd.unique(months[known])).mean())

    columns, dropped_columns = _characteristics(table, request, returns, chosen, _as_list(exclude))
    names = tuple(table.names[j] for j in columns)
    offsets = np.append(np.flatnonzero(np.diff(months, prepend=months[0] - 1)), len(months))
    market_values = None if market_value is None else _market_values(table, market_value, keys)
    ranks, counts, correlations = monthly_ranks(
        lambda j: numbers(table, columns[j]),
        len(columns),
        keys.rows,
        offsets,
        others=_return_ranks(values, offsets) if check_leaks else None,
        threads=threads,
    )
    table = None  # The raw columns take twice the memory of the ranks.
    release_memory()
    refuse_leaks(names, correlations, timing)
    dropped["rows with neither a date nor an asset"] = keys.n_read - len(months)
    return Panel(
        months=as_periods(months[offsets[:-1]]),
        offsets=offsets,
        assets=keys.assets,
        asset_codes=keys.codes.astype(np.int32),
        returns=values,
        characteristics=ranks,
        names=names,
        market_values=market_values,
        report=Report(
            rows_read=keys.n_read,
            rows_kept=len(months),
            dropped={reason: count for reason, count in dropped.items() if count},
            unknown_returns={reason: count for reason, count in unknown.items() if count},
            dropped_columns=dropped_columns,
            missing=dict(zip(names, (1 - counts / len(months)).tolist(), strict=True)),
            extreme_returns=int(n_extreme),
            risk_free=annual_rate,
        ),
    )


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _open(source: Any, request: Request, label: str, day_first: bool | None) -> tuple[Any, Keys]:
    table = open_table(source, request, label)
    date, asset = (table.find(name, argument) for argument, name in request.keys.items())
    return table, read_keys(table, date, asset, day_first)


def _aligned(
    returns: NDArray[np.float64], coded: NDArray[np.bool_], found: NDArray[np.int64]
) -> tuple[NDArray[np.float64], dict[str, int], dict[str, int]]:
    """``returns[found]``, NaN for −1; the returns left over; and why the others are unknown."""
    values, coded = np.append(returns, np.nan)[found], np.append(coded, False)[found]
    absent, n_coded, n_unknown = (int(mask.sum()) for mask in (found < 0, coded, np.isnan(values)))
    unused = int(np.count_nonzero(~np.isnan(returns))) - (len(values) - n_unknown)
    unknown = {
        "the asset has no row of returns in that month": absent,
        "CRSP's code for a missing one": n_coded,
        "its cell is empty": n_unknown - absent - n_coded,
    }
    return values, {"returns with no characteristics known before their month": unused}, unknown


def _no_match(keys: Keys, months: NDArray[np.int64], returns_keys: Keys) -> str:
    def extent(assets: Any, months: NDArray[np.int64]) -> str:
        first, last = as_periods(months[[0, -1]])
        return f"from {first} to {last}, for assets such as {assets[:1].tolist()[0]!r}"

    return (
        f"No row has a return. The characteristics need returns {extent(keys.assets, months)}; "
        f"the rows of returns run {extent(returns_keys.assets, returns_keys.months)}. Check that "
        "both are monthly, and that they use the same identifiers."
    )


def _characteristics(
    table: Table, request: Request, returns: str, chosen: list[str] | None, exclude: list[str]
) -> tuple[list[int], dict[str, str]]:
    """The columns to rank, and the reason for each one passed over."""
    excluded = {table.find(name, "exclude") for name in exclude}
    dropped = {table.names[j]: "excluded" for j in sorted(excluded)}
    if chosen is not None:
        columns = [
            j for name in chosen if (j := table.find(name, "characteristics")) not in excluded
        ]
    else:
        taken = excluded | {
            find_name(str(n), table.names) for n in (*request.keys.values(), returns)
        }
        columns = []
        for j, name in enumerate(table.names):
            if j in taken:
                continue
            if is_unnamed(name):
                dropped[name or f"number {j + 1}"] = "it has no name"
            elif holds_numbers(table, j):
                columns.append(j)
            else:
                dropped[name] = "it is not numeric"
    for name, count in Counter(table.names[j] for j in columns).items():
        if count > 1:
            raise ValueError(
                f"{count} characteristics are called {name!r}; keep one, or rename them."
            )
    return columns, dropped


def _market_values(table: Table, name: str, keys: Keys) -> NDArray[np.float64]:
    j = table.find(name, "market_value")
    values = numbers(table, j)[keys.rows]
    if (bad := (values < 0) | np.isinf(values)).any():
        i = int(np.argmax(bad))
        raise ValueError(
            f"{table.cell(j, keys.rows[i])} has {values[i]:g}, which is no market value. Use the "
            "absolute price times shares, not its logarithm or rank."
        )
    return values


def _return_ranks(returns: NDArray[np.float64], offsets: NDArray[np.int64]) -> NDArray[np.float32]:
    ranks, _, _ = monthly_ranks(lambda _: returns, 1, np.arange(len(returns)), offsets, threads=1)
    return np.where(np.isnan(returns), np.nan, ranks[:, 0])
