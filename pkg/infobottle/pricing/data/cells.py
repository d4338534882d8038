"""What one cell of a table means: a number, a missing value, or neither.

Spreadsheets and statistics packages write numbers in many ways, such as 1,234.5, 1.234,5, (0.02)
and 1.5%. These functions read each of them, and return None where they would have to guess.
"""

import math
import re
import string
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

#: Spellings of a missing value, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "none", "\\n", ".", "-")

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(MISSING, math.nan)
_WORDS |= {sign + word: float(sign + word) for sign in ("", *"+-") for word in ("inf", "infinity")}
_WORDS |= {f".{letter}": math.nan for letter in string.ascii_lowercase}  # SAS and Stata's codes

_PLAIN = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?")
#: With marks between the thousands, as in 1,234.5.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?")
_WHOLE_IN_GROUPS = re.compile(r"[1-9]\d{0,2}(?:[., ']\d{3})+")
#: An exponent needs a point or a sign, since 12345E10 is a CUSIP.
_WHOLE_AS_FLOAT = re.compile(r"-?\d{1,15}\.0*|\d\.\d+e\+?\d\d?|\de\+\d\d")
#: As accountants write it: (5) or 5-.
_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")
#: A number, perhaps with a currency before it or a unit after it; not a date, a name or a code.
_NUMBER_LIKE = re.compile(
    r"\W{0,3}\d[\d.,' ]*(?:e[+-]?\d+)?(?:\s?[^\w\s]{1,2}|\s[a-z]{1,9}|[a-z])?"
)
#: A fraction whose mark cannot be one between thousands.
_FRACTION = re.compile(r"[+-]?(?:0([.,])\d+|\d{4,}([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))")
_AROUND_A_NUMBER = " ()%-"
_SWAP_MARKS = str.maketrans(".,", ",.")
#: This many fractions settle a file's decimal mark.
_ENOUGH_FRACTIONS = 20
#: Any whole number of this many digits fits in an int64.
_MAX_DIGITS = 18
#: No number, date or name is longer. Unicode's normalisation can take quadratic time.
_LONGEST_CELL = 1000


def plain_text(text: str) -> str:
    """The text without outer spaces, and with plain forms of letters and digits, as 1 for １."""
    text = text.strip()
    return text if len(text) > _LONGEST_CELL else unicodedata.normalize("NFKC", text).strip()


def normalized(text: str) -> str:
    """The plain text in lower case, with a plain minus sign."""
    return plain_text(text).replace("−", "-").lower()


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cells that leave no doubt, if they agree."""
    marks = []
    for cell in cells:
        match = _FRACTION.fullmatch(normalized(cell).strip(_AROUND_A_NUMBER))
        if match and not cell.endswith(".0"):
            marks.append(match[1] or match[2] or match[3])
        if len(marks) == _ENOUGH_FRACTIONS:
            break
    return marks[0] if len(set(marks)) == 1 else None


def to_number(cell: Any, decimal: str | None, percent: bool = False) -> float | None:
    """The cell's value, NaN if it is missing, or None if it is no number.

    1.5% is 0.015, unless the column is in ``percent``.
    """
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else None
    if decimal != "," and "_" not in cell:  # Python would read 1_000 as a number.
        try:
            return float(cell)
        except ValueError:
            pass
    text = normalized(cell)
    if text in _WORDS:
        return _WORDS[text]
    if text.count("%") == 1 and text.rstrip(")").endswith("%"):
        number, _, bracket = text.partition("%")
        value = to_number(number.rstrip() + bracket, decimal)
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
        text = normalized(text)
        if _WHOLE_IN_GROUPS.fullmatch(text):
            text = re.sub(r"\D", "", text)
        elif _WHOLE_AS_FLOAT.fullmatch(text) and float(text).is_integer():
            text = str(int(float(text)))
    return int(text) if len(text) <= _MAX_DIGITS and text.removeprefix("-").isdecimal() else None


def could_be_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    value = to_number(cell, ".")
    if value is None:
        return to_number(cell, ",") is not None
    return not math.isnan(value)


def resembles_number(cell: Any) -> bool:
    """Whether the cell is text that was meant as a number, such as $5 or 12 bn."""
    return isinstance(cell, str) and _NUMBER_LIKE.fullmatch(normalized(cell)) is not None


def is_missing(cell: Any) -> bool:
    """Whether the cell is a spelling of a missing value."""
    return isinstance(cell, str) and math.isnan(_WORDS.get(normalized(cell), 0.0))
