"""CSV files and their kin, parsed by Arrow.

The header is the line that names the date and asset columns. The rest goes to Arrow in blocks of
whole lines, a block a thread, so that memory holds only a few blocks as text. Columns are asked for
as float64; one that Arrow refuses is read as text from then on, and kept as text only in the blocks
where it is more than padded numbers.
"""

import codecs
import itertools
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from infobottle.common.threads import thread_map
from infobottle.pricing.data.cells import MISSING, decimal_mark, to_number
from infobottle.pricing.data.column_names import find_name, name_key
from infobottle.pricing.reading.arrow import to_series
from infobottle.pricing.reading.files import open_utf8
from infobottle.pricing.reading.header import (
    HEAD_LINES,
    BadLine,
    Header,
    cells_of,
    find_header,
    lines_of,
    rows_of,
)
from infobottle.pricing.reading.raw_table import Request, Table, column_position

#: Also the longest line. Smaller blocks pay more per column, and larger ones leave the cache.
BLOCK_BYTES = 1 << 21

_NUMBERS = pa.float64()
_NULL, _NULLS, _MISSING = pa.scalar(None, pa.string()), pa.array(["", "NA"]), pa.array(MISSING)
_PACKED_BLOCKS = 32
#: 1.500 is one and a half in London, and fifteen hundred in Berlin.
_EITHER_MARK = r"^\W*[1-9]\d{0,2}\.\d{3}\W*$"


def csv_table(path: Path, request: Request) -> Table:
    label, keys = str(path), {name_key(str(name)) for name in request.keys.values()}
    with open_utf8(path, request.encoding) as stream:
        blocks = _blocks(label, stream)
        head = next(blocks).removeprefix(codecs.BOM_UTF8)
        header = find_header(
            label, head, lambda cells, _: len(keys.intersection(map(name_key, cells))) / len(keys)
        )
        parser = _Parser(label, header, head, request)
        threads = request.threads if 2 * len(head) > BLOCK_BYTES else 1
        blocks = itertools.chain([head[header.end :]], blocks)
        chunks: dict[int, list[Any]] = {j: [] for j in parser.wanted}
        line, parsed = header.line + 1, thread_map(parser.parse, filter(len, blocks), threads)
        try:
            for count, block in enumerate(parsed, 1):
                for column, chunk in zip(chunks.values(), block, strict=True):
                    column.append(chunk)
                line += len(block[0])
                if count % _PACKED_BLOCKS == 0:
                    _pack(list(chunks.values()))
        except BadLine as error:
            raise error.within(label, line) from None
    if line == header.line + 1:
        raise ValueError(f"{label} has no rows below its header.")

    def parts(j: int) -> list[Any]:
        runs = itertools.groupby(chunks[j], lambda chunk: chunk.type)
        return [to_series(pa.chunked_array(list(run))) for _, run in runs]

    typed = [all(c.type == _NUMBERS for c in chunks.get(j, ())) for j in range(len(header.names))]
    return Table(label, header.names, parts, typed, range(header.line + 1, line), parser.decimal)


def _pack(columns: list[list[Any]]) -> None:
    """Move the latest chunks of numbers into one large array, with NaN for null.

    Arrow's many small buffers take a third more memory than their values.
    """
    latest = slice(-_PACKED_BLOCKS, None)
    numeric = [c for c in columns if all(chunk.type == _NUMBERS for chunk in c[latest])]
    packed = np.empty((len(numeric), sum(map(len, columns[0][latest]))))
    for column, values in zip(numeric, packed, strict=True):
        values[:] = pa.chunked_array(column[latest]).to_numpy()
        column[latest] = [pa.array(values)]


def _blocks(label: str, stream: Any) -> Iterator[bytes]:
    """The stream in pieces that end where a row ends."""
    rest = b""
    while len(more := stream.read(BLOCK_BYTES)) == BLOCK_BYTES:
        end = _line_end(more, len(more) - 1)
        if end == 0:
            raise ValueError(f"{label} has a line of over {BLOCK_BYTES:,} bytes; it is no table.")
        block, rest = b"".join((rest, memoryview(more)[:end])), more[end:]
        if b'"' in block and block.count(b'"') % 2:
            # That line end lies within a quoted cell, or else some cell has a stray quote.
            end = _end_before_open_quote(block, len(block)) or len(block)
            block, rest = block[:end], block[end:] + rest
        yield block
    rest += more
    yield rest if rest[-1:] in b"\r\n" else rest + b"\n"


def _line_end(data: bytes, before: int) -> int:
    return data.rfind(b"\n", 0, before) + 1 or data.rfind(b"\r", 0, before) + 1


def _end_before_open_quote(data: bytes, end: int) -> int:
    quotes = 1
    while end and quotes % 2:
        start = _line_end(data, end - 1)
        quotes += data.count(b'"', start, end)
        end = start
    return end


class _Parser:
    """Turns a block into one Arrow array for each wanted column. Threads share it."""

    def __init__(self, label: str, header: Header, head: bytes, request: Request) -> None:
        self.label, self.header = label, header
        self.keys = {
            column_position(label, header.names, name, argument)
            for argument, name in request.keys.items()
        }
        needed = {name_key(str(name)) for name in request.columns or ()}
        self.wanted = [
            j
            for j, name in enumerate(header.names)
            if request.columns is None or j in self.keys or name_key(name) in needed
        ]
        self.decimal = request.decimal or decimal_mark(self._first_values(head))
        # Commas between cells imply points in numbers. Other separators leave the mark open.
        self.open_mark = self.decimal is None and header.separator != ","
        self.as_text = frozenset(
            self.wanted if self.open_mark else self._likely_text(head, request)
        )
        self.blank = re.compile(
            rb"(?:\A|(?<=[\r\n]))[ \t\x1a"
            + re.escape(header.separator.encode())
            + rb"]+(?![^\r\n])"
        )

    def _first_values(self, head: bytes) -> Iterator[str]:
        """The cells of the first lines that may show a decimal mark, without dates and assets."""
        marks = re.compile(rb'[."]' if self.header.separator == "," else rb"[.,]")
        for line in itertools.islice(
            filter(marks.search, lines_of(head, self.header.end)), HEAD_LINES
        ):
            cells = cells_of(line, self.header.separator)
            yield from (cell for j, cell in enumerate(cells) if j not in self.keys)

    def _likely_text(self, head: bytes, request: Request) -> Iterator[int]:
        """A guess, which spares most files a second reading of their first block."""
        first = cells_of(next(lines_of(head, self.header.end), b""), self.header.separator)
        lettered = any(head.find(letter, self.header.end) >= 0 for letter in (b"B", b"C"))
        yield from self.keys
        yield from (j for j, cell in enumerate(first) if to_number(cell, self.decimal) is None)
        if lettered and (j := find_name(str(request.returns), self.header.names)) is not None:
            yield j

    def parse(self, block: bytes) -> list[Any]:
        try:
            columns = self._read(block, self.as_text)
        except pa.ArrowInvalid:
            columns = self._read_as_text(block)
        if b'"' in block and (len(columns[0]) < (block.count(b"\n") or block.count(b"\r"))):
            # Some cell spans lines. If that is for a stray quote, it has swallowed rows.
            deque(rows_of(block, self.header.separator), 0)
        return [
            column if j in self.keys or column.type == _NUMBERS else self._numbers(column)
            for j, column in zip(self.wanted, columns, strict=True)
        ]

    def _read_as_text(self, block: bytes) -> list[Any]:
        try:
            columns = self._read(block, frozenset(self.wanted))
        except pa.ArrowInvalid:
            columns = self._read_ragged(block)
        self.as_text |= {
            j for j, text in zip(self.wanted, columns, strict=True) if self._cast(text) is None
        }
        return columns

    def _read_ragged(self, block: bytes) -> list[Any]:
        """Blank rows may have any number of cells, and no others."""
        ragged = []

        def refuse(row: Any) -> str:
            ragged.append(row)
            return "error"

        block.decode()  # Raises if the fault lies in the encoding.
        try:
            return self._read(self.blank.sub(b"", block), frozenset(self.wanted), refuse)
        except pa.ArrowInvalid as error:
            if ragged:
                row = ragged[0]
                raise BadLine(
                    row.number,
                    f"has {row.actual_columns} cells, where its header has {row.expected_columns}: "
                    f"{row.text[:80]!r}. Mend or delete that line; a file cut short ends in one.",
                ) from None
            raise ValueError(f"{self.label} cannot be read as a table: {error}") from None

    def _read(self, block: bytes, as_text: frozenset[int], on_ragged: Any = None) -> list[Any]:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(block) + 1,
                column_names=[str(j) for j in range(len(self.header.names))],
            ),
            # An empty line stays, as a row without values, so that rows count lines. Line
            # ends within quotes need no option: it guides only Arrow's own cutting into blocks.
            pyarrow.csv.ParseOptions(
                delimiter=self.header.separator,
                quote_char='"' if b'"' in block else False,  # Without, it parses faster.
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={
                    str(j): pa.string() if j in as_text else _NUMBERS for j in self.wanted
                },
                include_columns=[str(j) for j in self.wanted],
                null_values=["", "NA"] if b"N" in block else [""],
                decimal_point=self.decimal or ".",
            ),
        )
        return [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in table.columns
        ]

    def _cast(self, text: Any, missing: Any = _NULLS) -> Any:
        """The text as float64, or None if some of it is no plain number."""
        text = pc.if_else(pc.is_in(text, missing), _NULL, text)
        if self.decimal == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        try:
            # A failing cast writes a message for every cell, so try a few cells first.
            pc.cast(text[:8], _NUMBERS)
            return pc.cast(text, _NUMBERS)
        except pa.ArrowInvalid:
            return None

    def _numbers(self, text: Any) -> Any:
        if self.open_mark:
            row = pc.index(pc.match_substring_regex(text, _EITHER_MARK), True).as_py()
            if row >= 0:
                raise BadLine(
                    row + 1,
                    f"has {text[row].as_py()!r}, and the first rows do not show whether its point "
                    'marks decimals or thousands. Name the decimal mark: decimal="." or ",".',
                )
        numbers = self._cast(pc.ascii_lower(pc.ascii_trim_whitespace(text)), _MISSING)
        return text if numbers is None else numbers
