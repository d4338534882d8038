"""Returns in decimals, with CRSP's delisting returns, and without codes for missing ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from infobottle.pricing.data.column_names import find_name, name_key
from infobottle.pricing.reading.columns import coded_as_missing, numbers
from infobottle.pricing.reading.keys import Keys
from infobottle.pricing.reading.known_columns import CRSP_RETURNS
from infobottle.pricing.reading.raw_table import Table

#: CRSP's numbers for a missing return.
CRSP_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
#: Honest panels of stocks have a median absolute return of at most 0.11, and of bonds about 0.01.
HIGHEST_MEDIAN, LOWEST_MEDIAN_IN_PERCENT = 0.5, 0.15
#: An excess or simulated return can fall a little below −1, but not to here.
LOWEST_RETURN = -10.0
#: Other codes for a missing return, in decimals or once percent is divided out.
_NINES = (-9.0, -9.9, -9.99, -9.999, -9.9999, 99.99, 999.0, 999.99, 9999.0, 99999.0)
#: A column of returns in percent must have so many that are not zero, to be called too small.
_ENOUGH_MOVES = 12
#: Two returns this close, relatively, are one that may have passed through a float32.
_SAME_RETURN = 1e-6
#: What the code −99.99 becomes once percent is divided out.
_LOW_CODE_IN_PERCENT = -0.9999


@dataclass(frozen=True)
class Returns:
    """Rows' returns, NaN where unknown. The masks say how some of them came about."""

    values: NDArray[np.float64]
    crsp_coded: NDArray[np.bool_]  # Unknown, by one of CRSP's letters or codes.
    low_coded: NDArray[np.bool_]  # Unknown, by a code such as −999.
    delisted: NDArray[np.bool_]  # A delisting return is compounded in.

    def take(self, found: NDArray[np.int64]) -> "Returns":
        """The rows at these positions, with an unknown return for −1."""
        masks = (self.crsp_coded, self.low_coded, self.delisted)
        values = np.append(self.values, np.nan)[found]
        return Returns(values, *(np.append(mask, False)[found] for mask in masks))


def is_extreme(returns: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Where a return is possible, but as likely to be a code."""
    return (returns <= -0.99) | (returns >= 9)


def delisting_column(returns: str) -> str | None:
    """The name of CRSP's delisting returns, if a column of this name leaves them out."""
    return CRSP_RETURNS.get(name_key(str(returns)))


def read_returns(table: Table, name: str, keys: Keys, percent: bool, delisting: bool) -> Returns:
    """The returns of ``keys.rows``, compounded with the table's delisting returns if asked."""
    j = table.find(name, "returns")
    values, crsp_coded, low_coded = _decimals(table, j, percent)
    keys.refuse_differing_repeats(table, j, values)
    values = values[keys.rows]
    _check_units(f"Column {table.names[j]!r} of {table.label}", np.abs(values), percent)
    _refuse_impossible(table, j, keys.rows, values, percent)
    delisted = np.zeros(len(values), bool)
    other = delisting_column(name)
    if delisting and other and (k := find_name(other, table.names)) is not None:
        final = _delisting_returns(table, k, keys, percent)
        if not _includes(values, final):
            delisted = ~np.isnan(final)
            # A stock that leaves within a month has only the delisting return for it.
            before, after = np.nan_to_num(values[delisted]), final[delisted]
            values[delisted] = before + after + before * after
    return Returns(
        values, crsp_coded[keys.rows] & ~delisted, low_coded[keys.rows] & ~delisted, delisted
    )


def _decimals(
    table: Table, j: int, percent: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Column j in decimals, and where CRSP's codes and codes such as −999 made it NaN."""
    unit = 100.0 if percent else 1.0
    written = numbers(table, j, percent, letter=CRSP_CODES[0] * unit)
    crsp_coded = np.isin(written / unit, CRSP_CODES)
    written = np.where(crsp_coded, np.nan, written)
    low_coded = coded_as_missing(written)
    if low_coded is None:
        low_coded = np.zeros(len(written), bool)
    written[low_coded] = np.nan
    return written / unit, crsp_coded, low_coded


def _delisting_returns(table: Table, j: int, keys: Keys, percent: bool) -> NDArray[np.float64]:
    """Column j for ``keys.rows``. Of rows that repeat one another, only one need have it."""
    values, _, _ = _decimals(table, j, percent)
    for source, target in ((keys.repeats, keys.originals), (keys.originals, keys.repeats)):
        fills = np.isnan(values[target]) & ~np.isnan(values[source])
        values[target[fills]] = values[source[fills]]
    keys.refuse_differing_repeats(table, j, values)
    _refuse_impossible(table, j, keys.rows, values[keys.rows], percent)
    return values[keys.rows]


def _includes(returns: NDArray[np.float64], delisting: NDArray[np.float64]) -> bool:
    """Whether the user has compounded them in already.

    Then every delisting has a return, and some of those are the delisting return itself.
    """
    moved = np.abs(delisting) > 0
    same = np.isclose(returns[moved], delisting[moved], rtol=_SAME_RETURN, atol=0)
    return bool(same.any()) and not np.isnan(returns[moved]).any()


def _refuse_impossible(
    table: Table, j: int, rows: NDArray[np.int64], returns: NDArray[np.float64], percent: bool
) -> None:
    extreme = np.flatnonzero(is_extreme(returns))
    values = returns[extreme].round(8)
    impossible = (values < LOWEST_RETURN) | np.isinf(values) | np.isin(values, _NINES)
    # A loss of 99.99% can happen, but not more often than all others from 99% up.
    like_code = values == _LOW_CODE_IN_PERCENT
    if percent and like_code.sum() > max(1, (values < 0).sum() / 2):
        impossible |= like_code
    if impossible.any():
        i = extreme[np.argmax(impossible)]
        raise ValueError(
            f"{table.cell(j, rows[i])} has {returns[i] * (100 if percent else 1):g}, which is no "
            "return. If it marks a missing one, empty such cells"
            + ("." if percent else "; if the column is in percent, pass percent=True.")
        )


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
    mostly_tiny = 2 * np.count_nonzero(moves < LOWEST_MEDIAN_IN_PERCENT) > len(moves)
    if len(moves) >= _ENOUGH_MOVES and mostly_tiny:
        raise ValueError(
            f"{column} has a median absolute value of {np.median(moves):.2g}, so it seems to be in "
            "decimals: leave out percent=True. If returns truly are so small, also divide them by "
            "100."
        )
