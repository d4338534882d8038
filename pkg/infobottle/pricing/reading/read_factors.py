"""`read_factors`: monthly factor returns in decimals, as from French's library or global-q."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.column_names import is_risk_free, name_key
from infobottle.pricing.reading.monthly_table import TextOptions, monthly_columns
from infobottle.pricing.reading.sources import source_label

#: Under this key of its ``attrs``, the result lists the values of its column RF. pandas hands
#: ``attrs`` on, so `read_panel` knows that column's units, and can tell if it has been rescaled.
MONTHLY_RATES = "monthly_rates"
#: Factors move by some 2% a month, so a typical size is near 2 in percent and 0.02 in decimals.
_TYPICAL_SIZE = 0.2
#: The median size of so many values shows their units. Fewer may all be small by chance.
_ENOUGH_VALUES = 12


def read_factors(
    path: Any,
    *more: Any,
    percent: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read monthly factor returns from French's or global-q's files, as downloaded (zipped or not).

    Only the first table of monthly rows is read: titles, annual rows and the footer are not.

    Parameters
    ----------
    path : path or DataFrame
        A file or a frame of any kind that `read_panel` takes, or text that spaces align.
    *more : path or DataFrame
        Further ones, which add their columns by month. Of columns with one name, the first is kept.
    percent : bool, optional
        Whether the files are in percent. By default they must be, as French's are, and a file
        whose numbers do not bear that out raises ValueError.
    encoding : str
        The encoding of the text files.
    decimal : {".", ","}, optional
        The decimal mark, where the rows do not settle it.
    day_first : bool, optional
        For dates such as 01/03/1957, where no date in the column settles the order.

    Returns
    -------
    DataFrame
        Returns in decimals, indexed by monthly Periods. −99.99, −999 and −9999 become NaN.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "factors.csv")
    ...     _ = path.write_text("A title\\n\\n,Mkt-RF,RF\\n195703,2.13,0.23\\n")
    ...     factors = read_factors(path)
    >>> print(f"{factors.loc['1957-03', 'Mkt-RF']:.4f}")
    0.0213
    """
    in_percent = percent is None or bool(percent)
    tables, text = [], TextOptions(encoding, decimal, day_first)
    for source in (path, *more):
        label = source_label(source, "the frame")
        table = monthly_columns(source, label, in_percent, text)
        if not percent:
            _check_units(label, table, in_percent)
        tables.append(table / 100 if in_percent else table)
    factors = tables[0]
    if more:
        joined = pd.concat(tables, axis=1, sort=True)
        factors = joined.loc[:, ~joined.columns.map(name_key).duplicated()]
    rates = factors.loc[:, factors.columns.map(name_key) == "rf"].dropna()
    if rates.size:
        factors.attrs[MONTHLY_RATES] = np.unique(rates).tolist()
    return factors


def seem_percent(returns: NDArray[np.float64]) -> bool:
    return bool(np.median(np.abs(returns)) > _TYPICAL_SIZE)


def has_two_decimals(values: NDArray[np.float64] | pd.Series) -> bool:
    """Whether the values are rounded as percentages usually are, and decimals seldom."""
    return bool(np.allclose(values, np.round(values, 2), rtol=0, atol=1e-9))


def _check_units(label: str, table: pd.DataFrame, percent: bool) -> None:
    """Raise if the factors' sizes do not bear out the units that they are taken to have."""
    factors = table.to_numpy()[:, [not is_risk_free(name) for name in table.columns]]
    if percent and factors.size == 0:
        raise ValueError(
            f"{label} holds only RF or another rate, whose size does not show its units. Pass "
            "percent=True or percent=False."
        )
    known = factors[~np.isnan(factors)]
    if len(known) >= _ENOUGH_VALUES:
        is_doubtful = seem_percent(known) != percent
    else:
        are_small = (np.abs(known) <= _TYPICAL_SIZE).all()
        is_doubtful = percent and are_small and not has_two_decimals(known)
    if is_doubtful:
        otherwise = ", or percent=True if they are truly so small" if percent else ""
        raise ValueError(
            f"The factors in {label} have a median size of {np.median(np.abs(known)):.3g}, so they "
            f"seem to be in {'decimals' if percent else 'percent'}. Pass percent={not percent}"
            f"{otherwise}."
        )
