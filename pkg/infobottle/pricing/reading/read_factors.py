"""Factor returns from the files of Kenneth French's data library."""

import codecs
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.cells import could_be_number, decimal_mark
from infobottle.pricing.data.column_names import name_key
from infobottle.pricing.data.dates import as_periods, is_date, month_numbers
from infobottle.pricing.reading.columns import holds_numbers, numbers
from infobottle.pricing.reading.files import open_utf8
from infobottle.pricing.reading.header import BadLine, Header, find_header, rows_of
from infobottle.pricing.reading.raw_table import Table, is_unnamed

#: French's largest monthly files take 5 MB.
MAX_BYTES = 64 << 20
MISSING_CODES = (-99.99, -999.0)
#: Factors move by some 2% a month, so a typical size is near 2 in percent and 0.02 in decimals.
_TYPICAL_SIZE = 0.2


def read_factors(
    path: str | os.PathLike,
    *more: str | os.PathLike,
    percent: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read monthly factor returns from French's CSV files, as downloaded (zipped or not).

    Only the first table of monthly rows is read: titles, annual rows and the footer are not.

    Parameters
    ----------
    path, *more : path
        Further files add their columns by month. Of columns with one name, the first is kept.
    percent : bool, optional
        Whether the files are in percent. By default they must be, as French's are, and a file
        whose numbers do not bear that out raises ValueError.
    encoding, decimal, day_first
        As in `read_panel`.

    Returns
    -------
    DataFrame
        Returns in decimals, indexed by monthly Periods. −99.99 and −999 become NaN.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "factors.csv")
    ...     _ = path.write_text("A title\\n\\n,Mkt-RF,RF\\n195703,2.13,0.23\\n")
    ...     factors = read_factors(path)
    >>> print(f"{factors.loc['1957-03', 'Mkt-RF']:.4f}")
    0.0213
    """
    tables = []
    for each in (path, *more):
        table = monthly_columns(Path(each), percent is not False, encoding, decimal, day_first)
        if not percent:
            _check_units(each, table, percent is None)
        tables.append(table if percent is False else table / 100)
    if not more:
        return tables[0]
    joined = pd.concat(tables, axis=1, sort=True)
    return joined.loc[:, ~joined.columns.map(name_key).duplicated()]


def seem_percent(returns: NDArray[np.float64]) -> bool:
    return bool(np.median(np.abs(returns)) > _TYPICAL_SIZE)


def _check_units(path: str | os.PathLike, table: pd.DataFrame, percent: bool) -> None:
    factors = table.to_numpy()[:, [name_key(name) != "rf" for name in table.columns]]
    if percent and factors.size == 0:
        raise ValueError(
            f"{path} holds only RF, whose size does not show its units. Pass percent=True or "
            "percent=False."
        )
    known = factors[~np.isnan(factors)]
    if len(known) >= 12 and seem_percent(known) != percent:
        otherwise = ", or percent=True if they are truly so small" if percent else ""
        raise ValueError(
            f"The factors in {path} have a median size of {np.median(np.abs(known)):.3g}, so they "
            f"seem to be in {'decimals' if percent else 'percent'}. Pass percent={not percent}"
            f"{otherwise}."
        )


def monthly_columns(
    path: Path,
    percent: bool,
    encoding: str,
    decimal: str | None,
    day_first: bool | None,
    encoding_argument: str = "encoding",
) -> pd.DataFrame:
    """A factor file's numbers by month, in its own units."""
    with open_utf8(path.expanduser(), encoding, encoding_argument) as stream:
        content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a factor file.")
        content = content.removeprefix(codecs.BOM_UTF8)
        header = find_header(str(path), content, _header_score)
        try:
            dates, rows = _monthly_rows(header, content[header.end :])
        except BadLine as error:
            raise error.within(str(path), header.line + 1) from None
    if not rows:
        raise ValueError(
            f"{path} has no monthly rows. A factor file has a header such as ',Mkt-RF,SMB', and "
            "below it rows that begin with their month, such as '195703,2.13,0.23'."
        )
    named = [j for j, name in enumerate(header.names) if j != dates and not is_unnamed(name)]
    cells = list(zip(*rows.values(), strict=False))
    # The file's own mark comes first, since the same option may be meant for a panel beside it.
    decimal = decimal_mark(cell for j in named for cell in cells[j]) or decimal
    lines = header.line + np.array(list(rows))
    typed = [False] * len(header.names)
    table = Table(str(path), header.names, lambda j: [pd.Series(cells[j])], typed, lines, decimal)
    index = as_periods(
        month_numbers(cells[dates], day_first, lambda i: f"{path}, {table.where(i)},")
    )
    if index.has_duplicates:
        i = int(np.argmax(index.duplicated()))
        raise ValueError(
            f"{path} repeats {index[i]} at {table.where(i)}. It must have one row a month: "
            "take the monthly file, not the daily or weekly one."
        )
    named = [j for j in named if holds_numbers(table, j)]
    names = [header.names[j] for j in named]
    if not names:
        raise ValueError(f"{path} has no column of numbers below a name.")
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns of one name; give each a name of its own.")
    values = np.array([numbers(table, j, percent) for j in named]).T
    if np.isinf(values).any():
        i, k = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{table.cell(named[k], i)} is infinite. Correct it, or empty it.")
    values[np.isin(values, MISSING_CODES)] = np.nan
    return pd.DataFrame(values, index, names).sort_index()


def _is_value(cell: str) -> bool:
    """Small whole numbers also name columns, and occur in titles."""
    return could_be_number(cell) and not (cell.isdecimal() and len(cell) < 5)


def _is_row(cells: list[str]) -> bool:
    return any(_is_value(cell) or is_date(cell) for cell in cells)


def _n_names(cells: list[str]) -> int:
    return len({cell for cell in cells[1:] if re.match(r"\w", cell)})


def _header_score(cells: list[str], below: Iterator[list[str]]) -> float:
    """A header has rows below it, perhaps after a line of units, which repeat more than names."""
    if not any(cells[1:]) or _is_row(cells):
        return 0
    rows = list(itertools.islice(below, 3))
    if rows and not _is_row(rows[0]):
        if len(rows[0]) != len(cells) or _n_names(rows[0]) >= _n_names(cells):
            return 0
        del rows[0]
    return sum(map(_is_row, rows[:2])) / 2


def _monthly_rows(header: Header, body: bytes) -> tuple[int, dict[int, list[str]]]:
    """The column of dates, and the monthly rows by their line in ``body``.

    They run on past remarks, years and repeated headers, as in files pasted together, and end
    where another table begins again with the first month.
    """
    keys = [name_key(name) for name in header.names]
    rows: dict[int, list[str]] = {}
    first_date, dates, width = "", 0, 0
    after_title = False  # Whether text has come since the last monthly row.
    other_header = None  # The line of a header whose names differ from the first.
    for line, cells in rows_of(body, header.separator):
        if not rows:
            dates = next((j for j, cell in enumerate(cells) if is_date(cell)), 0)
            width = max([dates, *(j for j, key in enumerate(keys) if key)]) + 1
        date = cells[dates] if dates < len(cells) else ""
        if len(date) == 4 and date.isdecimal():  # A year.
            continue
        is_month = (len(date) == 6 and date.isdecimal()) or is_date(date)
        if not is_month and not any(map(_is_value, cells)):
            after_title |= any(cells)
            if rows and len(cells) >= width and all(cells[1:width]):
                same_names = list(map(name_key, cells[1:width])) == keys[1:width]
                other_header = None if same_names else line
            continue
        if after_title and date == first_date:
            break
        if other_header:
            raise BadLine(other_header, "has another header. Give each table a file of its own.")
        if len(cells) < width or any(cells[width:]):
            raise BadLine(line, "has cells that do not match its header.")
        rows[line] = cells
        first_date, after_title = first_date or date, False
    return dates, rows
