"""`read_panel`: characteristics and returns, lined up in time and ranked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.checks import thread_count, whole_number
from infobottle.pricing.data.column_names import find_name
from infobottle.pricing.data.dates import as_periods
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.data.ranks import monthly_ranks
from infobottle.pricing.data.report import Report
from infobottle.pricing.reading.characteristics import Values, choose_columns
from infobottle.pricing.reading.keys import Keys, read_keys
from infobottle.pricing.reading.leaks import Guard
from infobottle.pricing.reading.monthly_table import TextOptions
from infobottle.pricing.reading.periods import find_period
from infobottle.pricing.reading.raw_table import Request, Table, key_positions
from infobottle.pricing.reading.returns import Returns, delisting_column, is_extreme, read_returns
from infobottle.pricing.reading.risk_free import Rates, read_rates
from infobottle.pricing.reading.sources import open_table, release_memory

TIMINGS = ("lagged", "lead", "same-month")
#: No return covers more than ten years.
_LONGEST_PERIOD = 120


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
    risk_free_column: str | None = None,
    risk_free_units: str | None = None,
    risk_free_encoding: str | None = None,
    percent: bool = False,
    delisting: bool = True,
    months_per_period: int | None = None,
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
        A CSV file (also .gz, .bz2, .xz, .zst or .zip), a Parquet file or folder, a Feather,
        Stata, SAS or Excel file, or a pandas or polars frame.
    date, asset, returns : str
        The columns of dates, of the assets' identifiers and of returns. Like all names of columns,
        these match whatever their letter case and spacing.
    timing : {"lagged", "lead", "same-month"}
        ``"lagged"``: a row is dated by its return, and its characteristics were known before that
        month. ``"lead"``: a row is dated by its characteristics, and holds next month's return.
        ``"same-month"``: both belong to the row's month, so each asset's characteristics are
        paired with its return in the next calendar month, or the next period.
    characteristics : sequence of str, optional
        The columns to rank. By default, every other numeric one, except the identifiers, codes,
        dates and adjustment factors of CRSP, Compustat and JKP. There may be none.
    exclude : sequence of str
        Columns to leave out.
    market_value : str, optional
        A column of ``source`` for value weights, timed like the characteristics.
    returns_file : path or DataFrame, optional
        A second table that holds ``returns``, dated by the month in which they were earned.
    returns_date, returns_asset : str, optional
        Its columns, if they are not called ``date`` and ``asset``.
    risk_free : path, DataFrame or Series, optional
        Rates to subtract: a file or a frame with one row a month, or a Series. Without it, the
        returns must be excess returns.
    risk_free_column : str, optional
        The rate's column. By default "RF", or the only one with a usual name of the rate, or the
        only one.
    risk_free_units : {"decimal", "percent", "annual-decimal", "annual-percent"}, optional
        The first two are monthly. They must be stated, unless the rate is the RF of a factor file
        or of `read_factors`.
    risk_free_encoding : str, optional
        The encoding of the ``risk_free`` file, if it is not ``encoding``.
    percent : bool
        Whether the returns are in percent.
    delisting : bool
        Compound CRSP's column DLRET into RET, or DLRETX into RETX, where the table has it.
    months_per_period : int, optional
        The months that each return covers, where the spacing of the dates would mislead.
    day_first : bool, optional
        For dates such as 01/03/1957, where no date in the column settles the order.
    decimal : {".", ","}, optional
        The decimal mark, where the first rows do not settle it.
    encoding : str
        The encoding of the text files.
    check_leaks : bool
        Refuse a characteristic or market value whose level or change reveals its row's return.
    check_monthly : bool
        Refuse returns that do not come in two months running. If False, quarterly and annual
        returns are known by their spacing.
    threads : int, optional
        The default is every processor that the process may use.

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
    Took the returns as excess returns: no risk-free rate was subtracted.
    Characteristics: 1, 33.3% missing, most in 'size' (33.3%).
    Used: size.
    """
    if not isinstance(timing, str) or timing not in TIMINGS:
        raise ValueError(f'timing is {timing!r}; it must be "lagged", "lead" or "same-month".')
    rates_text = TextOptions(
        risk_free_encoding or encoding, decimal, day_first, "risk_free_encoding"
    )
    if returns_file is None and (returns_date or returns_asset):
        raise ValueError("returns_date and returns_asset name columns of a returns_file; pass one.")
    if risk_free is None and (risk_free_column or risk_free_units or risk_free_encoding):
        raise ValueError(
            "risk_free_column, risk_free_units and risk_free_encoding describe risk_free; pass it."
        )
    if months_per_period is not None:
        months_per_period = whole_number(
            "months_per_period", months_per_period, maximum=_LONGEST_PERIOD
        )
    chosen = None if characteristics is None else _as_list(characteristics)
    return_columns = [returns, *_as_list(delisting_column(returns))]
    needed = None if chosen is None else [*chosen, *return_columns, *_as_list(market_value)]
    threads = thread_count(threads) or _native.default_threads()
    request = Request({"date": date, "asset": asset}, needed, returns, encoding, decimal, threads)

    # The small files go first, so that a mistake in them shows before the long read.
    rates = None
    if risk_free is not None:
        rates = read_rates(risk_free, risk_free_column, risk_free_units, rates_text)
    if returns_file is None:
        table, returns_keys = _open(source, request, "the frame", day_first)
    else:
        key_names = {"returns_date": returns_date or date, "returns_asset": returns_asset or asset}
        second = replace(request, keys=key_names, columns=return_columns)
        table, returns_keys = _open(returns_file, second, "returns_file", day_first)
    period = find_period(table.label, returns_keys, months_per_period, check_monthly)
    all_returns = read_returns(table, returns, returns_keys, percent, delisting)
    returns_name, keys = table.names[table.find(returns, "returns")], returns_keys
    if returns_file is not None:
        del table
        table, keys = _open(source, request, "the frame", day_first)

    months = keys.months if timing == "lagged" else keys.months + period
    joined = returns_file is not None or timing == "same-month"
    found = returns_keys.find(months, keys) if joined else np.arange(len(months))
    if found.max() < 0 and (returns_file is not None or months[0] < months[-1]):
        raise ValueError(_no_match(keys, months, returns_keys))
    earned = all_returns.take(found)
    offsets = np.append(np.flatnonzero(np.diff(months, prepend=months[0] - 1)), len(months))
    months = months[offsets[:-1]]
    excess, annual_rate = _excess_returns(earned.values, rates, months, offsets, period)

    taken = [date, asset, returns]
    columns, dropped_columns = choose_columns(table, taken, chosen, _as_list(exclude))
    names = [table.names[j] for j in columns]
    own_returns = None if returns_file is None else find_name(str(returns), table.names)
    if own_returns is not None and own_returns not in columns:
        dropped_columns[table.names[own_returns]] = "the returns come from returns_file"
    values = Values(table, keys)
    weights = None if market_value is None else table.find(market_value, "market_value")
    market_values = None if weights is None else values.market_values(weights)
    guard = Guard(earned.values, keys.codes, months, offsets) if check_leaks else None
    ranks, summaries = _ranks(values, columns, offsets, guard, threads)
    if guard:
        if weights is not None and weights not in columns:
            _ranks(values, [weights], offsets, guard, threads)
        guard.refuse(timing, None if weights is None else table.names[weights])
    missing_codes = {returns_name: int(earned.low_coded.sum())}
    missing_codes |= {table.names[j]: count for j, count in sorted(values.n_codes.items())}
    del values, table  # The raw columns take twice the memory of the ranks.
    release_memory()

    counts = summaries["n_values"]
    report = Report(
        rows_read=keys.n_read,
        rows_kept=len(keys.rows),
        dropped=_nonzero(_dropped_rows(keys, returns_keys, all_returns, earned)),
        unknown_returns=_nonzero(_unknown_returns(earned, found)),
        dropped_columns=dropped_columns,
        missing=dict(zip(names, (1 - counts.sum(axis=1) / len(keys.rows)).tolist(), strict=True)),
        extreme_returns=int(is_extreme(earned.values).sum()),
        risk_free=annual_rate,
        first_seen=_first_seen(names, counts, months),
        missing_codes=_nonzero(missing_codes),
        delisting_returns=int(earned.delisted.sum()),
        months_per_period=period,
    )
    return Panel(
        months=as_periods(months),
        offsets=offsets,
        assets=keys.assets,
        asset_codes=keys.codes.astype(np.int32),
        returns=excess,
        characteristics=ranks,
        names=tuple(names),
        market_values=market_values,
        report=report,
        months_per_period=period,
    )


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def _open(source: Any, request: Request, label: str, day_first: bool | None) -> tuple[Table, Keys]:
    table = open_table(source, request, label)
    date, asset = key_positions(table.label, table.names, request)
    return table, read_keys(table, date, asset, day_first)


def _ranks(
    values: Values,
    columns: list[int],
    offsets: NDArray[np.int64],
    guard: Guard | None,
    threads: int,
) -> tuple[NDArray[np.float32], NDArray[np.void]]:
    """`monthly_ranks` of these columns, each of which the guard sees on the way."""
    names, rows = [values.table.names[j] for j in columns], values.keys.rows

    def column(k: int) -> NDArray[np.float64]:
        raw = values.of(columns[k])
        if guard:
            guard.check_copy(names[k], raw[rows[guard.sample]])
        return raw

    others, previous = (guard.return_ranks, guard.previous) if guard else (None, None)
    ranks, summaries = monthly_ranks(
        column, len(columns), rows, offsets, others=others, previous=previous, threads=threads
    )
    if guard:
        guard.check_correlations(names, summaries)
    return ranks, summaries


def _excess_returns(
    returns: NDArray[np.float64],
    rates: Rates | None,
    months: NDArray[np.int64],
    offsets: NDArray[np.int64],
    period: int,
) -> tuple[NDArray[np.float64], float | None]:
    """The returns less the rate over their period, and the mean of that rate for a year."""
    has_returns = np.logical_or.reduceat(~np.isnan(returns), offsets[:-1])
    if rates is None or not has_returns.any():
        return returns, None
    by_month = np.zeros(len(months))
    by_month[has_returns] = rates.over(months[has_returns], period)
    annual_rate = 12 / period * float(by_month[has_returns].mean())
    return returns - by_month.repeat(np.diff(offsets)), annual_rate


def _no_match(keys: Keys, months: NDArray[np.int64], returns_keys: Keys) -> str:
    def extent(assets: Any, months: NDArray[np.int64]) -> str:
        first, last = as_periods(months[[0, -1]])
        return f"from {first} to {last}, for assets such as {assets[:1].tolist()[0]!r}"

    return (
        f"No row has a return. The characteristics need returns {extent(keys.assets, months)}; "
        f"the rows of returns run {extent(returns_keys.assets, returns_keys.months)}. Check that "
        "both are monthly, and that they use the same identifiers."
    )


def _dropped_rows(
    keys: Keys, returns_keys: Keys, all_returns: Returns, earned: Returns
) -> dict[str, int]:
    n_returns, n_used = (int((~np.isnan(each.values)).sum()) for each in (all_returns, earned))
    n_repeated_returns = 0 if returns_keys is keys else len(returns_keys.repeats)
    return {
        "returns with no characteristics known before their month": n_returns - n_used,
        "rows with neither a date nor an asset": keys.n_read - len(keys.rows) - len(keys.repeats),
        "repeated rows, as for a second distribution": len(keys.repeats),
        "repeated rows of returns_file, as for a second distribution": n_repeated_returns,
    }


def _unknown_returns(earned: Returns, found: NDArray[np.int64]) -> dict[str, int]:
    reasons = {
        "the asset has no row of returns in that month": int((found < 0).sum()),
        "CRSP's code for a missing one": int(earned.crsp_coded.sum()),
        "a code such as -999": int(earned.low_coded.sum()),
    }
    n_empty = int(np.isnan(earned.values).sum()) - sum(reasons.values())
    return reasons | {"its cell is empty": n_empty}


def _first_seen(
    names: list[str], counts: NDArray[np.int64], months: NDArray[np.int64]
) -> dict[str, str]:
    """The first month of each column that has no value in the panel's first."""
    periods = as_periods(months)
    return {
        name: str(periods[np.argmax(by_month > 0)]) if by_month.any() else "never"
        for name, by_month in zip(names, counts, strict=True)
        if by_month[0] == 0
    }


def _nonzero(counts: dict[str, int]) -> dict[str, int]:
    return {reason: count for reason, count in counts.items() if count}
