"""Where the table lies in a text file: its header, its separator and its rows.

Titles may come first, so each of the first lines is scored as a header under each separator.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from infobottle.pricing.data.dates import is_date
from infobottle.pricing.reading.raw_table import clean_names

#: The header must be among this many first lines.
HEAD_LINES = 100
OPEN_QUOTE = "opens a quote that it does not close; mend that line."

#: How well a line's cells suit a header, from 0 to 1, given the rows below it that are not empty.
HeaderScore = Callable[[list[str], Iterator[list[str]]], float]

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Header:
    """``line`` counts from 1, and the rows begin at byte ``end``."""

    names: list[str]
    separator: str
    line: int
    end: int


class BadLine(Exception):
    """A line's number within some bytes of a file, and what is wrong with it."""

    def within(self, label: str, first_line: int) -> ValueError:
        number, fault = self.args
        return ValueError(f"{label}, at line {first_line + number - 1}, {fault}")


def lines_of(data: bytes, start: int = 0) -> Iterator[bytes]:
    return (match[0] for match in _LINE.finditer(data, start))


def cells_of(line: bytes, separator: str) -> list[str]:
    """One line by itself, so that a stray quote in a title reaches no further."""
    try:
        return next(rows_of(line, separator), (0, []))[1]
    except BadLine:
        return []


def rows_of(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, from 1, and its cells. A quoted cell may span lines, but not rows."""
    lines = io.StringIO(data.decode(), newline="").readlines()
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            spanned = lines[done : reader.line_num]
            if len(spanned) > 1 and hides_rows(spanned, separator, cells):
                raise csv.Error
            yield done + 1, list(map(str.strip, cells))
            done = reader.line_num
    except csv.Error:
        raise BadLine(done + 1, OPEN_QUOTE) from None


def hides_rows(lines: list[str], separator: str, cells: list[str]) -> bool:
    """Whether lines that gave one row of ``cells`` would give more dated rows without quotes."""
    rows = (line.replace('"', "").split(separator) for line in lines)
    dated = (row for row in rows if len(row) >= len(cells) and any(map(is_date, row)))
    return len(list(itertools.islice(dated, 2))) > any(map(is_date, cells))


def find_header(label: str, head: bytes, score: HeaderScore) -> Header:
    """The first line that scores 1 and is as wide as the next, or else the best line.

    Titles hold spaces, so a space is the separator only if no other will do. Among lines that
    score 0 the widest wins, so that an error can list the file's columns.
    """
    lines = list(itertools.islice(lines_of(head), HEAD_LINES))

    def below(number: int, separator: str) -> Iterator[list[str]]:
        return filter(any, (cells_of(line, separator) for line in lines[number + 1 :]))

    numbers = range(len(lines))
    best, header = (-1.0, False, 0), Header([], separator=",", line=0, end=0)
    for number, separator in itertools.chain(
        itertools.product(numbers, ",;\t|"), itertools.product(numbers, " ")
    ):
        if separator != "," and separator.encode() not in lines[number]:
            continue
        cells = cells_of(lines[number], separator)
        fit, is_split = score(cells, below(number, separator)), len(cells) > 1 and separator != " "
        rank = (fit, is_split, len(cells))
        sure = fit == 1 and is_split and len(next(below(number, separator), cells)) == len(cells)
        if sure or rank > best:
            end = sum(map(len, lines[: number + 1]))
            best, header = rank, Header(clean_names(label, cells), separator, number + 1, end)
        if sure:
            break
    if not any(header.names):
        raise ValueError(f"{label} is empty, or has no header in its first {HEAD_LINES} lines.")
    return header
