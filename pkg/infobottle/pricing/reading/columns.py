"""Numbers, as people and programs write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.reading.raw_table import Part, Table, Text
from infobottle.pricing.reading.sources import is_typed

#: Spellings of a missing value, in lower case. SAS and Stata also write .a to .z.
MISSING = ("", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "none", "\\n", ".", "-")

_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
_WORDS |= {word + "inity": value for word, value in _WORDS.items() if math.isinf(value)}
_WORDS |= dict.fromkeys([*MISSING, *("." + chr(c) for c in range(97, 123))], math.nan)
_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?")
_WHOLE_IN_GROUPS = re.compile(r"[1-9]\d{0,2}(?:[., ']\d{3})+")
# No bare exponent: 12345E10 is a CUSIP.
_WHOLE_AS_FLOAT = re.compile(r"-?\d{1,15}\.0*|\d\.\d+e\+?\d\d?|\de\+\d\d")
_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")
_SWAP_MARKS = str.maketrans(".,", ",.")
#: A number, perhaps with a currency before it or a unit after it; not a date, a name or a code.
_NUMBER_LIKE = re.compile(
    r"\W{0,3}\d[\d.,' ]*(?:e[+-]?\d+)?(?:\s?[^\w\s]{1,2}|\s[a-z]{1,9}|[a-z])?"
)
#: A fraction whose mark cannot be one between thousands.
_FRACTION = re.compile(r"[+-]?(?:0([.,])\d+|\d{4,}([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cells that leave no doubt, if they agree."""
    marks = []
    for cell in cells:
        match = _FRACTION.fullmatch(cell.strip())
        if match and not cell.endswith(".0"):
            marks.append(match[match.lastindex or 0])
        if len(marks) == 20:
            break
    return marks[0] if len(set(marks)) == 1 else None


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip().lower()


def to_number(cell: Any, decimal: str | None, percent: bool = False) -> float | None:
    """The cell's value, NaN if it is missing, or None if it is no number.

    1.5% is 0.015, unless the column is in ``percent``.
    """
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else None
    if decimal != "," and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    text = _tidy(cell)
    if text in _WORDS:
        return _WORDS[text]
    if text.count("%") == 1 and text.rstrip(")").endswith("%"):
        value = to_number(re.sub(r"\s*%", "", text), decimal)
        return value if percent or value is None else value / 100
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if decimal == ",":
        text = text.translate(_SWAP_MARKS)
    if _PLAIN.fullmatch(text):
        return float(text)
    if _GROUPED.fullmatch(text) and (decimal or "." in text):
        return float(re.sub("[, ']", "", text))
    return None


def to_whole(cell: Any) -> int | None:
    """An identifier or a date that was formatted as a number: 10499.0, 10,499 or 1.0499e+04."""
    text = str(cell)
    if not (text.isascii() and text.isdigit()):
        text = _tidy(text)
        if _WHOLE_IN_GROUPS.fullmatch(text):
            text = re.sub(r"\D", "", text)
        elif _WHOLE_AS_FLOAT.fullmatch(text) and float(text).is_integer():
            text = str(int(float(text)))
    return int(text) if len(text) < 19 and text.removeprefix("-").isdecimal() else None


def could_be_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    value = to_number(cell, ".")
    return to_number(cell, ",") is not None if value is None else value == value


def is_missing(cell: Any) -> bool:
    """Whether the cell is a spelling of a missing value."""
    return isinstance(cell, str) and math.isnan(_WORDS.get(_tidy(cell), 0.0))


def distinct(table: Table, j: int, part: Part) -> tuple[NDArray[Any], list[Any]]:
    """Codes, −1 for a null, and the values that they stand for, in order of appearance."""
    if isinstance(part, Text):
        return part.codes, part.cells
    try:
        codes, cells = pd.factorize(part)
        return codes, cells.tolist()
    except (TypeError, NotImplementedError):
        raise ValueError(
            f"Column {table.names[j]!r} of {table.label} holds lists or other compound values; "
            "leave it out."
        ) from None


def holds_numbers(table: Table, j: int) -> bool:
    """Whether column j is meant to be numeric: half of its distinct values look like numbers."""
    if table.typed(j):
        return True
    cells: list[Any] = []
    for part in table.parts(j):
        if is_typed(part):
            if np.isfinite(_floats(part)).any():
                return True
        else:
            values = distinct(table, j, part)[1]
            cells.extend(values[:: len(values) // 100 + 1])
    read = ((cell, to_number(cell, table.decimal)) for cell in cells)
    votes = [
        value is not None or (isinstance(cell, str) and bool(_NUMBER_LIKE.fullmatch(_tidy(cell))))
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
        columns.append(
            _floats(part) if is_typed(part) else _parsed(table, j, part, start, percent, letter)
        )
        start += len(part)
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def _floats(part: Any) -> NDArray[np.float64]:
    if isinstance(part, np.ndarray):
        return part.astype(np.float64, copy=False)
    if isinstance(part.dtype, np.dtype):
        return part.to_numpy(np.float64)
    return part.to_numpy(np.float64, na_value=np.nan)


def _parsed(
    table: Table, j: int, part: Part, start: int, percent: bool, letter: float | None
) -> NDArray[np.float64]:
    codes, cells = distinct(table, j, part)
    decimal = table.decimal
    values = [to_number(cell, decimal, percent) for cell in cells]
    for code in [code for code, value in enumerate(values) if value is None]:
        if letter is None or not re.fullmatch("[a-z]", _tidy(str(cells[code]))):
            row = start + int(np.argmax(codes == code))
            raise ValueError(f"{table.cell(j, row)} {_not_a_number(cells[code])}")
        values[code] = letter
    return np.array([*values, np.nan])[codes]


def _not_a_number(cell: Any) -> str:
    """The end of a message about a cell that should be a number."""
    if isinstance(cell, str) and re.search("[.,]", cell) and could_be_number(cell):
        remedy = 'Write all numbers with one decimal mark, and name it: decimal="." or ",".'
    else:
        remedy = "Correct it, empty it if the value is missing, or leave the column out."
    return f"has {str(cell)[:60]!r}, which is not a plain number. {remedy}"
