"""A table with one row a month, such as factors or rates, from any file or frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from infobottle.pricing.data.cells import is_missing, to_whole
from infobottle.pricing.data.dates import NO_MONTH, as_periods, date_fields, month_numbers
from infobottle.pricing.reading.columns import MISSING_CODES, distinct_cells, holds_numbers, numbers
from infobottle.pricing.reading.factor_text import factor_table, year_and_month
from infobottle.pricing.reading.known_columns import is_date_or_row_number
from infobottle.pricing.reading.raw_table import Table, is_unnamed
from infobottle.pricing.reading.sources import is_text, open_typed

#: What `bytes.decode` leaves for a byte that is not of the encoding.
_UNDECODED = "\ufffd"


@dataclass(frozen=True)
class TextOptions:
    """How the file is written. ``encoding_argument`` is the one that names its encoding."""

    encoding: str
    decimal: str | None
    day_first: bool | None
    encoding_argument: str = "encoding"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal is {self.decimal!r}; it must be "." or ",".')


def monthly_columns(source: Any, label: str, percent: bool, text: TextOptions) -> pd.DataFrame:
    """The source's columns of numbers by month, in their own units, with NaN for missing codes."""
    if is_text(source):
        path = Path(source).expanduser()
        table = factor_table(path, text.encoding, text.encoding_argument, text.decimal)
    else:
        if isinstance(source, pd.DataFrame) and source.index.names == [None]:
            source = source.rename_axis("index")  # Only a named index counts as a column.
        table = open_typed(source, label, text.decimal)
    date_columns, dates = _dates(table)
    months = month_numbers(dates, text.day_first, lambda i: f"{table.label}, {table.where(i)},")
    rows = np.flatnonzero(months != NO_MONTH)
    if len(rows) == 0:
        raise ValueError(f"{table.label} has no row with a date, such as 195703 or 1957-03.")
    index = as_periods(months[rows])
    if index.has_duplicates:
        i = int(np.argmax(index.duplicated()))
        raise ValueError(
            f"{table.label} repeats {index[i]} at {table.where(rows[i])}. It must have one row a "
            "month, and a column for each series: take the monthly file, not the daily or weekly "
            "one, and pivot a table that lists its series one below another."
        )
    columns = _value_columns(table, date_columns, text)
    values = np.array([numbers(table, j, percent) for j in columns]).T
    if np.isinf(values).any():
        i, k = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{table.cell(columns[k], i)} is infinite. Correct it, or empty it.")
    values[np.isin(values, MISSING_CODES)] = np.nan
    return pd.DataFrame(values[rows], index, [table.names[j] for j in columns]).sort_index()


def _cells(table: Table, j: int) -> list[Any]:
    codes, cells = distinct_cells(table, j)
    return [cells[code] if code >= 0 else "" for code in codes]


def _dates(table: Table) -> tuple[tuple[int, ...], list[Any]]:
    """The columns that date the rows, and each row's date."""
    if pair := year_and_month(table.names):
        years, months = (_cells(table, j) for j in pair)
        if not any(date_fields(month) for month in months):
            return pair, [
                f"{to_whole(year) or year}-{to_whole(month) or month}"
                for year, month in zip(years, months, strict=True)
            ]
    if table.date_column is not None:
        return (table.date_column,), _cells(table, table.date_column)
    for j in range(len(table.names)):
        cells = _cells(table, j)
        first = next((cell for cell in cells if not is_missing(cell)), "")
        if date_fields(first) is not None:
            return (j,), cells
    raise ValueError(
        f"{table.label} has no dates. It needs an index or a column of them, such as 1957-03, or "
        "columns called year and month."
    )


def _is_series(table: Table, j: int) -> bool:
    """Whether column j holds a factor or a rate. One called Index may, or may number the rows."""
    if is_unnamed(table.names[j]) or not holds_numbers(table, j):
        return False
    return not is_date_or_row_number(table.names[j]) or bool((numbers(table, j) % 1 > 0).any())


def _value_columns(table: Table, date_columns: tuple[int, ...], text: TextOptions) -> list[int]:
    columns = [j for j in range(len(table.names)) if j not in date_columns and _is_series(table, j)]
    names = [table.names[j] for j in columns]
    if not names:
        raise ValueError(f"{table.label} has no column of numbers below a name.")
    if len(set(names)) < len(names):
        raise ValueError(f"{table.label} has two columns of one name; give each a name of its own.")
    for name in names:
        if _UNDECODED in name:
            raise ValueError(
                f"{table.label} is not {text.encoding} text, as its column {name!r} shows. Save it "
                f'as UTF-8, or name its encoding: {text.encoding_argument}="cp1252", for example.'
            )
    return columns
