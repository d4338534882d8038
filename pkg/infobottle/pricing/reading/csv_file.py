"""CSV files and their kin as a `Table`, through Arrow's streaming reader.

The header is the line that names the date and asset columns. Arrow reads the rest as text, a block
at a time, and each block's columns are then cast to float64. So memory holds only a few blocks as
text, and a cell that is no plain number leaves its column as text only within its own block.
"""

import bisect
import codecs
import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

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

#: Also the longest line. Smaller blocks pay more per column, and larger ones leave the cache.
BLOCK_BYTES = 1 << 21
#: A column that has held text is tried as numbers on so many cells first.
_TRIAL_CELLS = 16
_MISSING, _NULL = pa.array(MISSING), pa.scalar(None, pa.string())
#: 1.500 is one and a half in London, and fifteen hundred in Berlin.
_EITHER_MARK = r"^\W*[1-9]\d{0,2}\.\d{3}\W*$"

#: Some rows' lines in the file, and their columns by position.
Block = tuple[NDArray[np.int64], dict[int, pa.Array]]


def csv_table(path: Path, request: Request) -> Table:
    label, keys = str(path), {name_key(str(name)) for name in request.keys.values()}
    with open_utf8(path, request.encoding) as stream:
        start = stream.read(BLOCK_BYTES)
        refuse_binary(label, start, start, request.encoding)
        head = start
        if len(start) == BLOCK_BYTES:
            head = start[: start.rfind(b"\n") + 1 or start.rfind(b"\r") + 1]
            if not head:
                raise ValueError(
                    f"{label} has a line of over {BLOCK_BYTES:,} bytes; it is no table."
                )
        start, head = start.removeprefix(codecs.BOM_UTF8), head.removeprefix(codecs.BOM_UTF8)
        header = find_header(
            label, head, lambda cells, _: len(keys.intersection(map(name_key, cells))) / len(keys)
        )
        reader = _Reader(label, header, head, request)
        try:
            with closing(reader.text_blocks(_Rest(start[header.end :], stream))) as text_blocks:
                blocks = list(thread_map(reader.convert, text_blocks, request.threads))
        except BadLine as error:
            raise error.within(label, first_line=1) from None
    if not blocks:
        raise ValueError(f"{label} has no rows below its header.")

    def parts(j: int) -> list[pd.Series]:
        runs = itertools.groupby((columns[j] for _, columns in blocks), lambda chunk: chunk.type)
        return [to_series(pa.chunked_array(list(run))) for _, run in runs]

    lines = np.concatenate([lines for lines, _ in blocks])
    text = {j for _, columns in blocks for j in columns if columns[j].type != pa.float64()}
    typed = [j not in text for j in range(len(header.names))]
    return Table(label, header.names, parts, typed, lines, reader.decimal, len(reader.skipped))


class _Rest:
    """A stream with some bytes put back at its start, since a pipe cannot be opened twice."""

    closed = False

    def __init__(self, start: bytes, stream: Any) -> None:
        self.start, self.stream = start, stream

    def read(self, size: int) -> bytes:
        start, self.start = self.start, b""
        return start + self.stream.read(size - len(start))


class _Reader:
    """Reads the rows below the header, and converts the wanted columns."""

    def __init__(self, label: str, header: Header, head: bytes, request: Request) -> None:
        self.header = header
        self.keys = set(key_positions(label, header.names, request))
        needed = {name_key(str(name)) for name in request.columns or ()}
        self.wanted = [
            j
            for j, name in enumerate(header.names)
            if request.columns is None or j in self.keys or name_key(name) in needed
        ]
        values = list(self._first_values(head))
        self.decimal = request.decimal or decimal_mark(values)
        # Arrow makes nulls of one spelling only, so that keys can have it back: NA is a ticker.
        self.null = max(("", "NA"), key=values.count)
        self.skipped: list[int] = []  # Blank lines with the wrong number of cells.
        self.ragged: BadLine | None = None
        self.have_text: set[int] = set()  # The columns whose cast has failed in some block.

    def _first_values(self, head: bytes) -> Iterator[str]:
        """The cells of the first lines that have a decimal mark, without dates and assets."""
        marks = re.compile(rb'[."]' if self.header.separator == "," else rb"[.,]")
        marked = filter(marks.search, lines_of(head, self.header.end))
        for line in itertools.islice(marked, HEAD_LINES):
            cells = cells_of(line, self.header.separator)
            yield from (cell for j, cell in enumerate(cells) if j not in self.keys)

    def text_blocks(self, stream: _Rest) -> Generator[Block, None, None]:
        names = [str(j) for j in range(len(self.header.names))]
        # Only without its own threads does Arrow know the number of a ragged row.
        reading = csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=self.header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,  # They stay as rows without values, so that rows count lines.
            invalid_row_handler=self._skip_if_blank,
        )
        converting = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[self.null],
            strings_can_be_null=True,
            check_utf8=False,
        )
        line = self.header.line + 1
        try:
            for batch in csv.open_csv(stream, reading, parsing, converting):
                skipped = self.skipped[bisect.bisect_left(self.skipped, line) :]
                lines = np.arange(line, line + len(batch) + len(skipped))
                lines = lines[~np.isin(lines, skipped)][: len(batch)]
                if len(lines):
                    line = lines[-1] + 1
                    yield lines, dict(enumerate(batch.columns))
        except pa.ArrowInvalid as error:
            if "Empty CSV file" in str(error):
                return
            if "straddl" in str(error):  # Arrow found no end of the row within a block.
                fault = f"is over {BLOCK_BYTES:,} bytes long, or {OPEN_QUOTE}"
            else:
                fault = f"or below it, cannot be read as a table: {error}"
            raise self.ragged or BadLine(line, fault) from None

    def _skip_if_blank(self, row: csv.InvalidRow) -> str:
        """Arrow calls this for a row whose cells do not match the header's in number."""
        line = self.header.line + row.number
        if not row.text.strip(" \t\x1a" + self.header.separator):  # DOS ends a file with \x1a.
            self.skipped.append(line)
            return "skip"
        remedy = "Mend or delete that line; a file cut short ends in one."
        if row.number == 1 and row.actual_columns == row.expected_columns + 1:
            remedy = (
                "Mend that line; or, if every row has a cell more, as the row names from R's "
                "write.table are, give that column a name in the header."
            )
        self.ragged = BadLine(
            line,
            f"has {row.actual_columns} cells, where its header has {row.expected_columns}: "
            f"{row.text[:80]!r}. {remedy}",
        )
        return "error"

    def convert(self, block: Block) -> Block:
        """The wanted columns, as float64 where all their cells are plain numbers or missing."""
        lines, texts = block
        if any(b"\n" in content or b"\r" in content for content in map(_content, texts.values())):
            self._refuse_stray_quotes(block)
        columns = {j: self._numbers(j, texts[j], lines) for j in self.wanted if j not in self.keys}
        columns |= {j: texts[j].fill_null(self.null) for j in self.keys}
        for column in columns.values():
            if column.type == pa.string():
                _content(column).decode()  # Raises if the file has another encoding.
        return lines, columns

    def _refuse_stray_quotes(self, block: Block) -> None:
        """A quoted cell may span lines. But if those are rows, a stray quote has taken them in."""
        (lines, texts), separator = block, self.header.separator
        rows = pc.binary_join_element_wise(*texts.values(), separator, null_handling="replace")
        for i, row in enumerate(rows.cast(pa.binary()).to_pylist()):
            if len(spanned := row.splitlines()) > 1:
                cells = [text.cast(pa.binary())[i].as_py() or b"" for text in texts.values()]
                if hides_rows(_decoded(spanned), separator, _decoded(cells)):
                    raise BadLine(lines[i], OPEN_QUOTE)

    def _numbers(self, j: int, text: pa.Array, lines: NDArray[np.int64]) -> pa.Array:
        # Commas between cells imply points in numbers. Other separators leave the mark open.
        if self.decimal is None and self.header.separator != ",":
            row = pc.index(pc.match_substring_regex(text, _EITHER_MARK), True).as_py()
            if row >= 0:
                raise BadLine(
                    lines[row],
                    f"has {text[row].as_py()!r}, and the first rows do not show whether its point "
                    'marks decimals or thousands. Name the decimal mark: decimal="." or ",".',
                )
        numbers = self._cast(j, text)
        if numbers is None:
            tidy = pc.ascii_lower(pc.ascii_trim_whitespace(text))
            numbers = self._cast(j, pc.if_else(pc.is_in(tidy, _MISSING), _NULL, tidy))
        return text if numbers is None else numbers

    def _cast(self, j: int, text: pa.Array) -> pa.Array | None:
        """The text as float64, or None if some of it is no plain number."""
        if self.decimal == ",":  # A point then marks thousands, so it must fail the cast.
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        try:
            # A failing cast writes a message for every cell, so try a few cells first.
            if j in self.have_text:
                text[:_TRIAL_CELLS].cast(pa.float64())
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            self.have_text.add(j)
            return None


def _decoded(texts: list[bytes]) -> list[str]:
    return [text.decode(errors="replace") for text in texts]


def _content(text: pa.Array) -> bytes:
    """The bytes of all the cells, end to end."""
    _validity, _offsets, content = text.buffers()
    return content.to_pybytes()
