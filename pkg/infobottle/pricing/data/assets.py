"""The labels of stocks, and the one rule for when two labels are one stock.

Labels that are spelled alike are one stock. So are those that spell one whole number, such as
1004, 1004.0 and "001004", unless either table holds two spellings of it: then they are told apart.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.cells import is_missing, plain_text, to_whole

#: Whole numbers that fit in an int64, without leading zeros, and with commas between them.
_PLAIN_NUMBERS = re.compile(r"(?:0|[1-9][0-9]{0,17})(?:,(?:0|[1-9][0-9]{0,17}))*+")
#: The digits of a 256-bit hash. Python takes quadratic time over a long number, or refuses it.
_LONGEST_NUMBER = 78


def as_text(labels: pd.Index | Sequence[Any]) -> list[str]:
    """Labels as plain data, to store. `find_assets` takes them as it takes the originals."""
    return list(map(str, labels.tolist() if isinstance(labels, pd.Index) else labels))


def find_assets(known: pd.Index | Sequence[Any], wanted: pd.Index) -> NDArray[np.intp]:
    """The position of each ``wanted`` stock among the ``known`` ones, or −1."""
    our_numbers, their_numbers = _plain_numbers(known), _plain_numbers(wanted)
    if our_numbers is not None and their_numbers is not None:
        return our_numbers.get_indexer(their_numbers)
    ours, theirs = as_text(known), as_text(wanted)
    places = {text: i for i, text in enumerate(ours)}
    if not all(text in places for text in theirs):
        our_spellings = _sole_spellings(ours)
        for number, text in _sole_spellings(theirs).items():
            if number in our_spellings:
                places[text] = places[our_spellings[number]]
    return np.array([places.get(text, -1) for text in theirs], np.intp)


def _plain_numbers(labels: pd.Index | Sequence[Any]) -> pd.Index | None:
    """The labels as integers, if they are distinct and each is one in its usual spelling.

    Most identifiers are, and then they are matched without a loop in Python.
    """
    if isinstance(labels, pd.Index):
        numbers = labels if labels.dtype == np.int64 else None
    else:
        text = ",".join(labels) if set(map(type, labels)) == {str} else ""
        is_plain = _PLAIN_NUMBERS.fullmatch(text) and text.count(",") == len(labels) - 1
        numbers = pd.Index(np.fromstring(text, np.int64, sep=",")) if is_plain else None
    return numbers if numbers is not None and numbers.is_unique else None


def _sole_spellings(texts: list[str]) -> dict[int, str]:
    """Each whole number that exactly one of the texts spells, with that text."""
    numbers = [_whole(text) for text in texts]
    counts = Counter(numbers)
    pairs = zip(numbers, texts, strict=True)
    return {number: text for number, text in pairs if number is not None and counts[number] == 1}


def _whole(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= _LONGEST_NUMBER else to_whole(text)


def tidy_labels(cells: list[Any], from_text: bool, decimal: str | None) -> list[Any]:
    """A column's distinct cells as labels: all whole numbers or all text, with None for missing.

    Text in a frame stays text, so that results merge back into it. So do labels with leading zeros.
    """
    texts = [plain_text(str(cell)) for cell in cells]
    # NA is a missing value among numbers, and a ticker among tickers.
    known = [text for text in texts if text.isdigit() or not is_missing(text)]
    # 1.000 may be a thousand, but not if every label ends in such zeros.
    zeros = re.compile(rf"(.+)[{decimal or '.'}]0+")
    with_zeros = [match for text in known if (match := zeros.fullmatch(text))]
    digits = [match[1] for match in with_zeros] if len(with_zeros) == len(known) else known
    wholes = dict(zip(known, map(to_whole, digits), strict=True))
    numeric = from_text or not any(isinstance(cell, str) for cell in cells)
    padded = any(text[0] == "0" and text[1:2].isdigit() for text in known)
    if numeric and not padded and None not in wholes.values():
        return [wholes.get(text) for text in texts]
    return [text or None for text in texts]
