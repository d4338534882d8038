"""`read_factors`: monthly factor returns in decimals, as from French's library or global-q."""

import os

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.column_names import is_risk_free, name_key
from infobottle.pricing.reading.monthly_table import TextOptions, monthly_columns

#: Under this key of its ``attrs``, the result lists the values of its column RF. pandas hands
#: ``attrs`` on, so `read_panel` knows that column's units, and can tell if it has been rescaled.
MONTHLY_RATES = "monthly_rates"
#: Factors move by some 2% a month, so a typical size is near 2 in percent and 0.02 in decimals.
_TYPICAL_SIZE = 0.2


def read_factors(
    path: str | os.PathLike,
    *more: str | os.PathLike,
    percent: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read monthly factor returns from French's or global-q's files, as downloaded (zipped or not).

    Only the first table of monthly rows is read: titles, annual rows and the footer are not.

    Parameters
    ----------
    path, *more : path
        Files of any format that `read_panel` takes, or text that spaces align. Further files add
        their columns by month. Of columns with one name, the first is kept.
    percent : bool, optional
        Whether the files are in percent. By default they must be, as French's are, and a file
        whose numbers do not bear that out raises ValueError.
    encoding, decimal, day_first
        As in `read_panel`.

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
    tables, text = [], TextOptions(encoding, decimal, day_first)
    for each in (path, *more):
        table = monthly_columns(os.fspath(each), "path", percent is not False, text)
        if not percent:
            _check_units(each, table, percent is None)
        tables.append(table if percent is False else table / 100)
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


def _check_units(path: str | os.PathLike, table: pd.DataFrame, percent: bool) -> None:
    factors = table.to_numpy()[:, [not is_risk_free(name) for name in table.columns]]
    if percent and factors.size == 0:
        raise ValueError(
            f"{path} holds only RF or another rate, whose size does not show its units. Pass "
            "percent=True or percent=False."
        )
    known = factors[~np.isnan(factors)]
    if len(known) >= 12 and seem_percent(known) != percent:
        otherwise = ", or percent=True if they are truly so small" if percent else ""
        raise ValueError(
            f"The factors in {path} have a median size of {np.median(np.abs(known)):.3g}, so they "
            f"seem to be in {'decimals' if percent else 'percent'}. Pass percent={not percent}"
            f"{otherwise}."
        )
