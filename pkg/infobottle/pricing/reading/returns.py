"""Returns in decimals, without the codes that mark missing ones."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from infobottle.pricing.reading.columns import numbers
from infobottle.pricing.reading.raw_table import Table

Returns: TypeAlias = tuple[NDArray[np.float64], NDArray[np.bool_]]

CRSP_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
#: Honest panels of stocks have a median absolute return of at most 0.11, and of bonds about 0.01.
HIGHEST_MEDIAN, LOWEST_MEDIAN_IN_PERCENT = 0.5, 0.15
#: An excess or simulated return can fall a little below −1, but not to here.
LOWEST_RETURN = -10.0
#: Other codes for a missing return, in decimals or once percent is divided out.
_NINES = (-9.0, -9.9, -9.99, -9.999, -9.9999, 99.99, 999.0, 999.99, 9999.0, 99999.0)


def is_extreme(returns: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Where a return is possible, but as likely to be a code."""
    return (returns <= -0.99) | (returns >= 9)


def read_returns(table: Table, j: int, rows: NDArray[np.int64], percent: bool) -> Returns:
    """The rows' returns, NaN where unknown, and which of those CRSP had marked with a code."""
    unit = 100.0 if percent else 1.0
    returns = numbers(table, j, percent, letter=CRSP_CODES[0] * unit)[rows] / unit
    extreme, coded = np.flatnonzero(is_extreme(returns)), np.isin(returns, CRSP_CODES)
    returns[coded] = np.nan
    _check_units(f"Column {table.names[j]!r} of {table.label}", np.abs(returns), percent)
    values = returns[extreme].round(8)
    impossible = (values < LOWEST_RETURN) | np.isinf(values) | np.isin(values, _NINES)
    # A loss of 99.99% can happen, but not more often than all others from 99% up.
    if percent and (values == -0.9999).sum() > max(1, (values < 0).sum() / 2):
        impossible |= values == -0.9999
    if impossible.any():
        i = extreme[np.argmax(impossible)]
        raise ValueError(
            f"{table.cell(j, rows[i])} has {returns[i] * unit:g}, which is no return. If it marks "
            "a missing one, empty such cells"
            + ("." if percent else "; if the column is in percent, pass percent=True.")
        )
    return returns, coded


def _check_units(column: str, sizes: NDArray[np.float64], percent: bool) -> None:
    """Raise if the median of the absolute returns is too large or too small for their units."""
    if 2 * np.count_nonzero(sizes > HIGHEST_MEDIAN) > np.count_nonzero(sizes >= 0):
        remedy = "If" if percent else "If it is in percent, pass percent=True; if"
        raise ValueError(
            f"{column} has a median absolute return of {np.nanmedian(sizes):.0%} a month. "
            f"{remedy} it holds gross returns, subtract 1."
        )
    # Zeros are stale prices, and say nothing about units.
    moves = 100 * sizes[sizes > 0] if percent else sizes[:0]
    if len(moves) >= 12 and 2 * np.count_nonzero(moves < LOWEST_MEDIAN_IN_PERCENT) > len(moves):
        raise ValueError(
            f"{column} has a median absolute value of {np.median(moves):.2g}, so it seems to be in "
            "decimals: leave out percent=True. If returns truly are so small, also divide them by "
            "100."
        )
