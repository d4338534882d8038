"""The first table of monthly rows in a factor file, as a `Table` of text.

French's downloads have titles, several tables and a footer, with commas between the cells or with
spaces that align them. global-q's have a column of years and one of months.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from infobottle.pricing.data.cells import could_be_number, decimal_mark
from infobottle.pricing.data.column_names import name_key
from infobottle.pricing.data.dates import is_date
from infobottle.pricing.reading.files import open_bytes, refuse_binary, text_encoding
from infobottle.pricing.reading.header import BadLine, Header, find_header, lines_of, rows_of
from infobottle.pricing.reading.raw_table import Table

#: French's largest monthly files take 5 MB.
MAX_BYTES = 64 << 20
#: A month or a year, and then numbers, with only spaces between them.
_ALIGNED_ROW = re.compile(rb" *\d{4,8}(?: +-?\d*+\.\d++)++\s*")
_WORD = re.compile(rb'"[^"]*"|\S+')
#: A date of this form that does not exist, such as 195713, is a fault and no title.
_MEANT_AS_MONTH = re.compile(r"\d{6}|\d{4}-\d\d?")


def factor_table(path: Path, encoding: str, encoding_argument: str, decimal: str | None) -> Table:
    label = str(path)
    encoding = text_encoding(path, encoding, encoding_argument)
    with open_bytes(path) as stream:
        written = stream.read(MAX_BYTES + 1)
    if len(written) > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a factor file.")
    # Some of French's titles hold a quote from Windows. They are not data, so that does no harm.
    text = written.decode(encoding, errors="replace")
    content = text.removeprefix("\ufeff").encode()
    refuse_binary(label, written, content, encoding, encoding_argument)
    content = b"".join(_with_commas(list(lines_of(content))))
    header = find_header(label, content, _header_score)
    try:
        dates, rows = _monthly_rows(header, content[header.end :])
    except BadLine as error:
        raise error.within(label, header.line + 1) from None
    if not rows:
        raise ValueError(
            f"{path} has no monthly rows. A factor file has a header such as ',Mkt-RF,SMB', and "
            "below it rows that begin with their month, such as '195703,2.13,0.23'. If it is not "
            f"{encoding} text, set {encoding_argument}= to its encoding."
        )
    cells = list(zip(*rows.values(), strict=False))
    names = header.names[: len(cells)]
    values = (cell for j in range(len(names)) if j != dates for cell in cells[j])
    return Table(
        label,
        names,
        parts=lambda j: [pd.Series(cells[j])],
        typed=[False] * len(names),
        lines=header.line + np.array(list(rows)),
        # The file's own mark comes first, since the same option may be meant for a panel beside it.
        decimal=decimal_mark(values) or decimal,
        date_column=dates,
    )


def year_and_month(names: Sequence[str]) -> tuple[int, int] | None:
    """The positions of the columns that hold years and months, if the table has both."""
    keys = [name_key(name) for name in names]
    return (keys.index("year"), keys.index("month")) if {"year", "month"} <= set(keys) else None


def _with_commas(lines: list[bytes]) -> list[bytes]:
    """The lines, with commas between the cells of tables that spaces align."""
    if not any(map(_ALIGNED_ROW.fullmatch, lines)):
        return lines
    # Titles are left without anything that could pass for a separator or open a quote.
    converted = [line.translate(None, b',"').strip() for line in lines]
    above: list[int] = []  # The lines of text since the last row.
    for i, line in enumerate(lines):
        cells = line.split()
        if _ALIGNED_ROW.fullmatch(line) or (cells and is_date(cells[0].decode())):
            converted[i] = b",".join(cells)
            if above:
                names = _aligned_names(lines[above[-1]], line)
                groups = lines[above[-2]].split() if len(above) > 1 else []
                converted[above[-1]] = b",".join(_in_groups(names, groups))
            above = []
        elif cells:
            above.append(i)
    return [line + b"\n" for line in converted]


def _aligned_names(header: bytes, row: bytes) -> list[bytes]:
    """A name for each of the row's cells. That of the dates may be absent, and "Lo 30" is one."""
    ends = [word.end() for word in _WORD.finditer(row)]
    for names in (re.split(rb" {2,}", header.strip()), _WORD.findall(header)):
        if len(names) == len(ends) - 1:
            return [b"", *names]
        if len(names) == len(ends):
            return names
    # Names stand above their numbers, and end where those do.
    return [header[start:stop].strip() for start, stop in itertools.pairwise([0, *ends])]


def _in_groups(names: list[bytes], groups: list[bytes]) -> list[bytes]:
    """The names, each after its group's if they repeat, as Low 2 High does below Small and Big."""
    date, *others = names
    repeated = others[: len(others) // max(len(groups), 1)]
    if len(groups) < 2 or others != repeated * len(groups):
        return names
    return [date, *(group + b" " + name for group in groups for name in repeated)]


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
    pair = year_and_month(header.names)
    rows: dict[int, list[str]] = {}
    first_date, dates, width = "", 0, 0
    after_title = False  # Whether text has come since the last monthly row.
    other_header = None  # The line of a header whose names differ from the first.
    for line, cells in rows_of(body, header.separator):
        dated = cells
        if pair and len(cells) > max(pair) and cells[pair[0]] and not is_date(cells[pair[1]]):
            dated = [*cells[: pair[0]], f"{cells[pair[0]]}-{cells[pair[1]]}"]
        if not rows:
            dates = next((j for j, cell in enumerate(dated) if is_date(cell)), 0)
            width = max([dates, *(j for j, key in enumerate(keys) if key)]) + 1
        date = dated[dates] if dates < len(dated) else ""
        if len(date) == 4 and date.isdecimal():  # A year.
            continue
        is_month = _MEANT_AS_MONTH.fullmatch(date) or is_date(date)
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
