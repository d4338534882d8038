"""Returns in decimals, without CRSP's codes, less the risk-free rate."""

import os
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing._names import find_name
from infobottle.pricing.reading.dates import as_periods, month_numbers
from infobottle.pricing.reading.factors import read_factors
from infobottle.pricing.reading.table import Table
from infobottle.pricing.reading.values import numbers

CRSP_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
#: Honest panels of stocks have a median absolute return of at most 0.11.
PERCENT_MEDIAN = 0.5
#: An excess or simulated return can fall a little below −1, but not to here.
LOWEST_RETURN = -10.0
HIGHEST_RATE = 0.1


def read_returns(
    table: Table, j: int, rows: NDArray[np.int64], percent: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The rows' returns, NaN where unknown, and which of those CRSP had marked with a code."""
    unit = 100.0 if percent else 1.0
    returns = numbers(table, j, letter=CRSP_CODES[0] * unit)[rows] / unit
    coded = np.isin(returns, CRSP_CODES)
    returns[coded] = np.nan
    sizes = np.abs(returns[~np.isnan(returns)])
    if 2 * np.count_nonzero(sizes > PERCENT_MEDIAN) > len(sizes):
        raise ValueError(
            f"Column {table.names[j]!r} of {table.label} has a median absolute return of "
            f"{np.median(sizes):.0%} a month. If it is in percent, pass percent=True; if it holds "
            "gross returns, subtract 1."
        )
    if (impossible := (returns < LOWEST_RETURN) | np.isinf(returns)).any():
        i = int(np.argmax(impossible))
        raise ValueError(
            f"{table.cell(j, rows[i])} has {returns[i] * unit:g}, which is no return. If it marks "
            "a missing one, empty the cell; if the column is in percent, pass percent=True."
        )
    return returns, coded


def risk_free_rates(source: Any, months: NDArray[np.int64]) -> NDArray[np.float64]:
    """The rate in each of ``months``, from a French file, a frame with "RF", or a Series."""
    if isinstance(source, str | os.PathLike):
        source = read_factors(source)
    if isinstance(source, pd.DataFrame):
        j = find_name("RF", [str(name) for name in source.columns])
        source = None if j is None else source.iloc[:, j]
    if not isinstance(source, pd.Series) or source.dtype.kind not in "iuf":
        raise ValueError(
            "risk_free must be a Series of rates indexed by month, or a factor file or DataFrame "
            'with a column "RF".'
        )
    index = pd.Index(month_numbers(source.index.tolist(), None, lambda i: "risk_free's index"))
    if index.has_duplicates:
        month = as_periods(index[index.duplicated()].to_numpy())[0]
        raise ValueError(f"risk_free repeats {month}; it must have one rate a month.")
    rates = np.append(source.to_numpy(np.float64, na_value=np.nan), np.nan)
    rates = rates[index.get_indexer(months)]
    if np.isnan(rates).any():
        absent = as_periods(np.unique(months[np.isnan(rates)]))
        raise ValueError(
            f"risk_free has no rate for {len(absent)} of the panel's months, from {absent[0]} to "
            f"{absent[-1]}. Supply rates that cover every month with a return."
        )
    if (highest := np.abs(rates).max()) > HIGHEST_RATE:
        raise ValueError(
            f"risk_free reaches {highest:g}, or {highest:.0%} a month. It must be a monthly rate "
            "in decimals: divide percent by 100, and an annual rate by 12."
        )
    return rates
