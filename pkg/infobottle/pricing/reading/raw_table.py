"""What a reader asks of a file or a frame, and the raw columns that it gets back."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.text import listed
from infobottle.pricing.data.column_names import find_name
from infobottle.pricing.data.dates import is_date
from infobottle.pricing.reading.known_columns import IDENTIFIER, no_characteristics

#: The widest published sets of characteristics have some 450 columns.
MAX_COLUMNS = 10_000

#: What pandas and R call a row number that they saved.
_UNNAMED = re.compile(r"|Unnamed(: |__|\.\.)\d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")
#: A permno or a ticker.
_ASSET_LIKE = re.compile(r"X?\d+|[A-Z]{1,5}([.-][A-Z]{1,2})?")
#: Dates and two assets.
_FEW_COLUMNS = 3
_LONG_FORM = "A panel has one row for each asset and month; pandas.melt makes that of a wide table."


@dataclass(frozen=True)
class Request:
    """What to read, and how.

    ``keys`` names the date and asset columns, by the caller's argument. ``columns`` names the
    others that are needed, or is None for all. ``returns`` names the column of returns.
    """

    keys: dict[str, str]
    columns: list[str] | None
    returns: str
    encoding: str
    decimal: str | None
    threads: int


@dataclass(frozen=True)
class Table:
    """Named columns, fetched one at a time.

    ``parts(j)`` gives column j in consecutive pieces, since stretches of a file may hold numbers
    and others text. ``typed[j]`` is true where it is known to hold only numbers. ``lines`` has the
    rows' lines in a text file, and ``decimal`` is the decimal mark, where known.
    """

    label: str
    names: list[str]
    parts: Callable[[int], list[pd.Series]]
    typed: list[bool]
    lines: NDArray[np.int64] | None = None
    decimal: str | None = None
    n_skipped: int = 0  # Blank lines that became no row.
    date_column: int | None = None  # Where finding the rows has shown it.
    locate: Callable[[int], str] | None = None  # A row's place, in a table of several files.

    def find(self, name: Any, argument: str) -> int:
        """The position of the column that the caller's ``argument`` names."""
        return column_position(self.label, self.names, name, argument)

    def where(self, row: int) -> str:
        """A row, as its owner would look for it."""
        if self.locate:
            return self.locate(row)
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def cell(self, j: int, row: int) -> str:
        """A cell, to begin a message."""
        return f"Column {self.names[j]!r} of {self.label}, at {self.where(row)},"


def column_position(label: str, names: list[str], name: Any, argument: str) -> int:
    position = find_name(str(name), names)
    if position is None:
        raise ValueError(
            f"{label} has no column {name!r}; set {argument}= to match its columns, "
            f"which are {listed(names)}."
        )
    return position


def key_positions(label: str, names: list[str], request: Request) -> list[int]:
    """The columns of dates and assets. If the table is a wide one, the error says so."""
    try:
        return [
            column_position(label, names, name, argument) for argument, name in request.keys.items()
        ]
    except ValueError as error:
        if len(names) < _FEW_COLUMNS or find_name(str(request.returns), names) is not None:
            raise
        if 2 * sum(map(is_date, names)) > len(names):
            shape = "It is a wide table, with a column for each month"
        elif 2 * sum(bool(_ASSET_LIKE.fullmatch(name)) for name in names) > len(names):
            shape = "It looks like a wide table, with a column for each asset"
        elif IDENTIFIER not in no_characteristics(names).values():
            shape = "It may be a wide table, with a column for each asset"
        else:
            raise
        raise ValueError(f"{error} {shape}. {_LONG_FORM}") from None


def is_typed(column: pd.Series) -> bool:
    """Whether the column's own type is boolean, integer or floating point."""
    return column.dtype.kind in "biuf"


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def clean_names(label: str, names: list[Any]) -> list[str]:
    """Column names as text without outer spaces."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"{label} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. It may be "
            f"a wide table, with a column for each asset. {_LONG_FORM}"
        )
    return [str(name).strip() for name in names]
