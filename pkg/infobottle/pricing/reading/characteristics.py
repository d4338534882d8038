"""Which columns of a table are characteristics, and their values and the market values."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from infobottle.pricing.data.column_names import find_name, name_key
from infobottle.pricing.reading.columns import (
    MISSING_CODES,
    coded_as_missing,
    holds_numbers,
    numbers,
)
from infobottle.pricing.reading.keys import Keys
from infobottle.pricing.reading.known_columns import (
    CRSP_RETURNS,
    ROW_NUMBER,
    may_be_row_number,
    no_characteristics,
)
from infobottle.pricing.reading.raw_table import Table, is_unnamed
from infobottle.pricing.reading.returns import CRSP_CODES


def choose_columns(
    table: Table, taken: Sequence[str], chosen: list[str] | None, exclude: list[str]
) -> tuple[list[int], dict[str, str]]:
    """The columns to rank, and the reason for each one passed over.

    ``taken`` names the dates, assets and returns. A column in ``chosen`` is used whatever it is.
    """
    excluded = {table.find(name, "exclude") for name in exclude}
    dropped = {table.names[j]: "excluded" for j in sorted(excluded)}
    if chosen is not None:
        named = (table.find(name, "characteristics") for name in chosen)
        columns = [j for j in named if j not in excluded]
    else:
        in_use = excluded | {find_name(str(name), table.names) for name in taken}
        known, columns = no_characteristics(table.names), []
        for j, name in enumerate(table.names):
            if j in in_use:
                continue
            if reason := _why_not(table, j, known.get(j)):
                dropped[name or f"number {j + 1}"] = reason
            else:
                columns.append(j)
    for name, count in Counter(table.names[j] for j in columns).items():
        if count > 1:
            raise ValueError(
                f"{count} characteristics are called {name!r}; keep one, or rename them."
            )
    return columns, dropped


def _why_not(table: Table, j: int, known_reason: str | None) -> str | None:
    """Why column j is no characteristic by default, or None if it is one."""
    if is_unnamed(table.names[j]):
        return "it has no name"
    if not holds_numbers(table, j):
        return "it is not numeric"
    if may_be_row_number(table.names[j]):
        values = numbers(table, j)
        if (values == values.round()).all() and len(np.unique(values)) == len(values):
            return ROW_NUMBER
    return known_reason


class Values:
    """Reads columns as numbers, and counts in ``n_codes`` the codes that it takes as missing."""

    def __init__(self, table: Table, keys: Keys) -> None:
        self.table, self.keys = table, keys
        self.n_codes: dict[int, int] = {}

    def of(self, j: int) -> NDArray[np.float64]:
        """Column j, in the table's own order of rows."""
        is_return = name_key(self.table.names[j]) in CRSP_RETURNS
        values = numbers(self.table, j, letter=np.nan if is_return else None)
        coded = coded_as_missing(values, MISSING_CODES + (CRSP_CODES if is_return else ()))
        if coded is not None:
            values = np.where(coded, np.nan, values)
            self.n_codes[j] = int(np.count_nonzero(coded[self.keys.rows]))
        self.keys.refuse_differing_repeats(self.table, j, values)
        return values

    def market_values(self, j: int) -> NDArray[np.float64]:
        """Column j as value weights, in the panel's order of rows."""
        values = self.of(j)[self.keys.rows]
        if (bad := (values < 0) | np.isinf(values)).any():
            i = int(np.argmax(bad))
            raise ValueError(
                f"{self.table.cell(j, self.keys.rows[i])} has {values[i]:g}, which is no market "
                "value. Use the absolute price times shares, not its logarithm or rank."
            )
        return values
