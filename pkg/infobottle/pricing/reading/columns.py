"""Whole columns of a `Table` as numbers, with a message that points at any cell that is none."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.cells import could_be_number, normalized, resembles_number, to_number
from infobottle.pricing.reading.raw_table import Table, is_typed

#: About this many distinct cells of each part decide whether a column is numeric.
_SAMPLE = 100
#: Usual codes for a missing value. Stata and Parquet files often hold −99.99 as a float32.
MISSING_CODES: tuple[float, ...] = (-9999.0, -999.0, -99.99, float(np.float32(-99.99)))


def distinct(table: Table, j: int, part: pd.Series) -> tuple[NDArray[Any], list[Any]]:
    """Codes, −1 for a null, and the values that they stand for, in order of appearance."""
    try:
        codes, cells = pd.factorize(part)
        return codes, cells.tolist()
    except (TypeError, NotImplementedError):
        raise ValueError(
            f"Column {table.names[j]!r} of {table.label} holds lists or other compound values; "
            "leave it out."
        ) from None


def distinct_cells(table: Table, j: int) -> tuple[NDArray[Any], list[Any]]:
    """`distinct` for the whole of column j."""
    parts = table.parts(j)
    if len(parts) == 1:
        return distinct(table, j, parts[0])
    return distinct(table, j, pd.concat([part.astype(object) for part in parts]))


def holds_numbers(table: Table, j: int) -> bool:
    """Whether column j is meant to be numeric: half of its distinct values look like numbers."""
    if table.typed[j]:
        return True
    cells: list[Any] = []
    for part in table.parts(j):
        if is_typed(part):
            if np.isfinite(part.to_numpy(np.float64, na_value=np.nan)).any():
                return True
        else:
            values = distinct(table, j, part)[1]
            cells.extend(values[:: len(values) // _SAMPLE + 1])
    read = ((cell, to_number(cell, table.decimal)) for cell in cells)
    votes = [
        value is not None or resembles_number(cell)
        for cell, value in read
        if value is None or not math.isnan(value)
    ]
    return 2 * sum(votes) >= len(votes)


def numbers(
    table: Table, j: int, percent: bool = False, letter: float | None = None
) -> NDArray[np.float64]:
    """Column j, with NaN where it is missing. A single letter reads as ``letter``, if given."""
    columns, start = [], 0
    for part in table.parts(j):
        if is_typed(part):
            columns.append(part.to_numpy(np.float64, na_value=np.nan))
        else:
            columns.append(_parsed(table, j, part, start, percent, letter))
        start += len(part)
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def coded_as_missing(
    values: NDArray[np.float64], codes: tuple[float, ...] = MISSING_CODES
) -> NDArray[np.bool_] | None:
    """Where the values are codes that lie below all other finite values; None if nowhere.

    Among values that reach lower, such as earnings, −999 is a value like any other.
    """
    lowest = np.fmin.reduce(values)
    if lowest not in (*codes, -np.inf):
        return None
    is_code = np.isin(values, codes)
    is_code &= values < values[np.isfinite(values) & ~is_code].min(initial=np.inf)
    return is_code if is_code.any() else None


def _parsed(
    table: Table, j: int, part: pd.Series, start: int, percent: bool, letter: float | None
) -> NDArray[np.float64]:
    codes, cells = distinct(table, j, part)
    values = [to_number(cell, table.decimal, percent) for cell in cells]
    for code in [code for code, value in enumerate(values) if value is None]:
        if letter is None or not re.fullmatch("[a-z]", normalized(str(cells[code]))):
            row = start + int(np.argmax(codes == code))
            raise ValueError(f"{table.cell(j, row)} {_not_a_number(cells[code])}")
        values[code] = letter
    return np.array([*values, np.nan])[codes]  # A null has code −1, and so takes the NaN.


def _not_a_number(cell: Any) -> str:
    """The end of a message about a cell that should be a number."""
    if isinstance(cell, str) and re.search("[.,]", cell) and could_be_number(cell):
        remedy = 'Write all numbers with one decimal mark, and name it: decimal="." or ",".'
    else:
        remedy = "Correct it, empty it if the value is missing, or leave the column out."
    return f"has {str(cell)[:60]!r}, which is not a plain number. {remedy}"
