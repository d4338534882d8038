"""CSV files and their kin as a `Table`, parsed by Arrow.

The header is the line that names the date and asset columns. The rest comes in blocks, one for each
thread, so memory holds only a few of them as text. A block is parsed straight to float64 if it can
be, and otherwise as text. So a cell that is no plain number leaves its column as text only within
its own block.
"""

import codecs
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from infobottle.common.threads import thread_map
from infobottle.pricing.data.cells import MISSING, decimal_mark
from infobottle.pricing.data.column_names import name_key
from infobottle.pricing.reading.arrow import to_series
from infobottle.pricing.reading.csv_blocks import Block, read_start, row_blocks
from infobottle.pricing.reading.files import open_utf8, refuse_binary
from infobottle.pricing.reading.header import (
    HEAD_LINES,
    OPEN_QUOTE,
    BadLine,
    Header,
    cells_of,
    find_header,
    hides_rows,
    lines_of,
)
from infobottle.pricing.reading.raw_table import Request, Table, key_positions

#: Text is tried as numbers on so many cells first.
_TRIAL_CELLS = 16
_MISSING, _NULL = pa.array(MISSING), pa.scalar(None, pa.string())
#: Arrow's parser minds letter case.
_USUAL_MISSING = sorted({*MISSING, *map(str.upper, MISSING)})
#: 1.500 is one and a half in London, and fifteen hundred in Berlin.
_EITHER_MARK = r"^\W*[1-9]\d{0,2}\.\d{3}\W*$"


class _Rows(NamedTuple):
    """A block's columns by position, each row's line, and how many blank lines became no row."""

    columns: dict[int, pa.Array]
    lines: NDArray[np.int64]
    n_skipped: int


def csv_table(path: Path, request: Request) -> Table:
    label, keys = str(path), {name_key(str(name)) for name in request.keys.values()}
    with open_utf8(path, request.encoding) as stream:
        start, head = read_start(stream)
        refuse_binary(label, start, start, request.encoding)
        if start and not head:
            raise ValueError(f"{label} has a line of over {len(start):,} bytes; it is no table.")
        start, head = start.removeprefix(codecs.BOM_UTF8), head.removeprefix(codecs.BOM_UTF8)
        header = find_header(
            label, head, lambda cells, _: len(keys.intersection(map(name_key, cells))) / len(keys)
        )
        parser = _Parser(label, header, head, request)
        try:
            parsed = list(
                thread_map(parser.parse, row_blocks(header, start, stream), request.threads)
            )
        except BadLine as error:
            raise error.within(label, first_line=1) from None
    blocks = [rows for rows in parsed if len(rows.lines)]
    if not blocks:
        raise ValueError(f"{label} has no rows below its header.")

    def parts(j: int) -> list[pd.Series]:
        runs = itertools.groupby((rows.columns[j] for rows in blocks), lambda chunk: chunk.type)
        return [to_series(pa.chunked_array(list(run))) for _, run in runs]

    lines = np.concatenate([rows.lines for rows in blocks])
    typed = [j not in parser.keys | parser.have_text for j in range(len(header.names))]
    n_skipped = sum(rows.n_skipped for rows in parsed)
    return Table(label, header.names, parts, typed, lines, parser.decimal, n_skipped)


class _Parser:
    """Turns blocks into their wanted columns. Threads share it."""

    def __init__(self, label: str, header: Header, head: bytes, request: Request) -> None:
        self.header = header
        self.keys = set(key_positions(label, header.names, request))
        needed = {name_key(str(name)) for name in request.columns or ()}
        self.wanted = [
            j
            for j, name in enumerate(header.names)
            if request.columns is None or j in self.keys or name_key(name) in needed
        ]
        self.decimal = request.decimal or decimal_mark(self._first_values(head))
        # Commas between cells imply points in numbers. Other separators leave the mark open.
        self.is_mark_open = self.decimal is None and header.separator != ","
        self.have_text: set[int] = set()  # The columns that have stayed text in some block.

    def _first_values(self, head: bytes) -> Iterator[str]:
        """The cells of the first lines that have a decimal mark, without dates and assets."""
        marks = re.compile(rb'[."]' if self.header.separator == "," else rb"[.,]")
        marked = filter(marks.search, lines_of(head, self.header.end))
        for line in itertools.islice(marked, HEAD_LINES):
            cells = cells_of(line, self.header.separator)
            yield from (cell for j, cell in enumerate(cells) if j not in self.keys)

    def parse(self, block: Block) -> _Rows:
        """The wanted columns, as float64 where all their cells are plain numbers or missing."""
        as_text = self.wanted if self.is_mark_open else self.keys | self.have_text
        try:
            rows = self._read(block, self.wanted, as_text)
        except pa.ArrowInvalid:
            rows = self._read_text(block, self.wanted)
        if len(rows.lines) + rows.n_skipped < len(block.lines):
            self._refuse_stray_quotes(block)
        for j, column in rows.columns.items():
            if column.type == pa.string() and j not in self.keys:
                rows.columns[j] = self._numbers(j, column, rows.lines)
            if rows.columns[j].type == pa.string():
                _validity, _offsets, content = column.buffers()
                content.to_pybytes().decode()  # Raises if the file has another encoding.
        return rows

    def _read(self, block: Block, columns: Collection[int], as_text: Collection[int]) -> _Rows:
        """These columns, as float64 but for those ``as_text``."""
        # Arrow hands over each row whose cells do not match the header's in number.
        mismatched: list[csv.InvalidRow] = []

        def skip(row: csv.InvalidRow) -> str:
            mismatched.append(row)
            return "skip"

        types = {str(j): pa.string() if j in as_text else pa.float64() for j in columns}
        table = csv.read_csv(
            pa.BufferReader(block.text),
            csv.ReadOptions(
                use_threads=False,  # Only then does Arrow number the rows.
                block_size=len(block.text) + 1,
                column_names=[str(j) for j in range(len(self.header.names))],
            ),
            csv.ParseOptions(
                delimiter=self.header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,  # They stay as empty rows, so that rows count lines.
                invalid_row_handler=skip,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=_USUAL_MISSING,
                decimal_point=self.decimal or ".",
                check_utf8=False,
            ),
        )
        for row in mismatched:
            self._refuse_unless_blank(row, block.lines[row.number - 1])
        lines = block.lines.start + np.arange(len(table) + len(mismatched))
        lines = np.delete(lines, [row.number - 1 for row in mismatched])
        arrays = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return _Rows(dict(zip(columns, arrays, strict=True)), lines, len(mismatched))

    def _read_text(self, block: Block, columns: Collection[int]) -> _Rows:
        try:
            return self._read(block, columns, as_text=columns)
        except pa.ArrowInvalid as error:
            fault = f"or below it, cannot be read as a table: {error}"
            raise BadLine(block.lines.start, fault) from None

    def _refuse_unless_blank(self, row: csv.InvalidRow, line: int) -> None:
        if not row.text.strip(" \t\x1a" + self.header.separator):  # DOS ends a file with \x1a.
            return
        remedy = "Mend or delete that line; a file cut short ends in one."
        if line == self.header.line + 1 and row.actual_columns == row.expected_columns + 1:
            remedy = (
                "Mend that line; or, if every row has a cell more, as the row names from R's "
                "write.table are, give that column a name in the header."
            )
        raise BadLine(
            line,
            f"has {row.actual_columns} cells, where its header has {row.expected_columns}: "
            f"{row.text[:80]!r}. {remedy}",
        )

    def _refuse_stray_quotes(self, block: Block) -> None:
        """A quoted cell may span lines. But if those are rows, a stray quote has taken them in."""
        texts, lines, _ = self._read_text(block, range(len(self.header.names)))
        separator = self.header.separator
        rows = pc.binary_join_element_wise(*texts.values(), separator)
        for i, row in enumerate(rows.cast(pa.binary()).to_pylist()):
            if len(spanned := row.splitlines()) > 1:
                cells = [text.cast(pa.binary())[i].as_py() for text in texts.values()]
                if hides_rows(_decoded(spanned), separator, _decoded(cells)):
                    raise BadLine(lines[i], OPEN_QUOTE)

    def _numbers(self, j: int, text: pa.Array, lines: NDArray[np.int64]) -> pa.Array:
        """Column j as float64, or as it is if some of its text is no plain number."""
        if self.is_mark_open:
            row = pc.index(pc.match_substring_regex(text, _EITHER_MARK), True).as_py()
            if row >= 0:
                raise BadLine(
                    lines[row],
                    f"has {text[row].as_py()!r}, and the first rows do not show whether its point "
                    'marks decimals or thousands. Name the decimal mark: decimal="." or ",".',
                )
        tidy = pc.ascii_lower(pc.ascii_trim_whitespace(text))
        tidy = pc.if_else(pc.is_in(tidy, _MISSING), _NULL, tidy)
        if self.decimal == ",":  # A point then marks thousands, so it must fail the cast.
            tidy = pc.replace_substring(pc.replace_substring(tidy, ".", "?"), ",", ".")
        try:
            # A failing cast writes a message for every cell, so try a few cells first.
            tidy[:_TRIAL_CELLS].cast(pa.float64())
            return tidy.cast(pa.float64())
        except pa.ArrowInvalid:
            self.have_text.add(j)
            return text


def _decoded(texts: list[bytes]) -> list[str]:
    return [text.decode(errors="replace") for text in texts]
