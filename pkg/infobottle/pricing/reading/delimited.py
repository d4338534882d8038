"""CSV files and their kin, parsed by Arrow.

The header is the line that names the date and asset columns, and the separator is the one that
splits it so. The rest goes to Arrow in blocks of whole lines, a block a thread, so that memory
holds only a few blocks as text. Columns are asked for as float64; one that Arrow refuses is read
as text from then on, and kept as text only in the blocks where it is more than padded numbers.
"""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from infobottle.pricing._names import name_key
from infobottle.pricing._threads import thread_map
from infobottle.pricing.reading.files import SEPARATORS, open_bytes
from infobottle.pricing.reading.sources import Request, arrow_series
from infobottle.pricing.reading.table import Table, clean_names, column_position
from infobottle.pricing.reading.values import MISSING, decimal_mark

#: Also the longest line. Smaller blocks pay more per column, and larger ones leave the cache.
BLOCK_BYTES = 1 << 21
#: The header must be among this many first lines.
HEAD_LINES = 100

_NUMBERS = pa.float64()
_PACKED_BLOCKS = 32
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")


@dataclass(frozen=True)
class _Header:
    names: list[str]
    separator: str
    line: int
    end: int
    decimal: str | None


class _BadLine(Exception):
    """A line's number within its block, and what is wrong with it."""


def delimited_table(path: Path, request: Request) -> Table:
    label = str(path)
    with open_bytes(path, request.encoding) as stream:
        if codecs.lookup(request.encoding).name not in ("utf-8", "utf-8-sig"):
            stream = pa.transcoding_input_stream(pa.input_stream(stream), request.encoding, "utf-8")
        blocks = _blocks(label, stream)
        head = next(blocks).removeprefix(codecs.BOM_UTF8)
        header = _find_header(label, head, request)
        parser = _Parser(label, header, request)
        blocks = itertools.chain([head[header.end :]], blocks)
        chunks: dict[int, list[Any]] = {j: [] for j in parser.wanted}
        line, parsed = (
            header.line + 1,
            thread_map(parser.parse, filter(len, blocks), request.threads),
        )
        try:
            for count, block in enumerate(parsed, 1):
                for column, chunk in zip(chunks.values(), block, strict=True):
                    column.append(chunk)
                line += len(block[0])
                if count % _PACKED_BLOCKS == 0:
                    _pack(list(chunks.values()))
        except _BadLine as error:
            number, fault = error.args
            raise ValueError(f"{label}, at line {line + number - 1}, {fault}") from None
    if line == header.line + 1:
        raise ValueError(f"{label} has no rows below its header.")

    def parts(j: int) -> list[pd.Series]:
        runs = itertools.groupby(chunks[j], lambda chunk: chunk.type)
        return [arrow_series(pa.chunked_array(list(run))) for _, run in runs]

    def typed(j: int) -> bool:
        return all(chunk.type == _NUMBERS for chunk in chunks[j])

    return Table(label, header.names, parts, typed, header.line + 1, header.decimal)


def _pack(columns: list[list[Any]]) -> None:
    """Move the latest chunks of numbers into one large array, with NaN for null.

    Arrow's many small buffers take a third more memory than their values.
    """
    latest = slice(-_PACKED_BLOCKS, None)
    numeric = [c for c in columns if all(chunk.type == _NUMBERS for chunk in c[latest])]
    packed = np.empty((len(numeric), sum(map(len, columns[0][latest]))))
    for column, values in zip(numeric, packed, strict=True):
        values[:] = arrow_series(pa.chunked_array(column[latest]))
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


def _find_header(label: str, head: bytes, request: Request) -> _Header:
    lines = list(itertools.islice(_LINE.finditer(head), HEAD_LINES))
    keys = [name_key(str(name)) for name in request.keys.values()]

    def cells(number: int, separator: str) -> list[str]:
        text = lines[number][1].decode()
        try:
            return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            return []

    def merit(choice: tuple[int, str]) -> tuple[int, bool, int]:
        names = cells(*choice)
        found = len({name_key(name) for name in names}.intersection(keys))
        return found, len(names) > 1 and choice[1] != " ", len(names)

    # Without any key the widest line wins, so that the error can list the file's columns.
    numbers = [
        number
        for number, line in enumerate(lines)
        if any(key in name_key.__wrapped__(line[1].decode()) for key in keys)
    ]
    number, separator = max(itertools.product(numbers or range(len(lines)), SEPARATORS), key=merit)
    names = clean_names(label, cells(number, separator))
    if not any(names):
        raise ValueError(f"{label} is empty, or has no header in its first {HEAD_LINES} lines.")
    below = (cell for later in range(number + 1, len(lines)) for cell in cells(later, separator))
    decimal = request.decimal or decimal_mark(below)
    return _Header(names, separator, number + 1, lines[number].end(), decimal)


class _Parser:
    """Turns a block into one Arrow array for each wanted column. Threads share it."""

    def __init__(self, label: str, header: _Header, request: Request) -> None:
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
        self.as_text = frozenset(self.keys)
        self.blank = re.compile(
            rb"(?:\A|(?<=[\r\n]))[ \t\x1a"
            + re.escape(header.separator.encode())
            + rb"]+(?![^\r\n])"
        )

    def parse(self, block: bytes) -> list[Any]:
        try:
            columns = self._read(block, self.as_text)
        except pa.ArrowInvalid:
            columns = self._read_as_text(block)
        if b'"' in block and (len(columns[0]) < (block.count(b"\n") or block.count(b"\r"))):
            self._check_quotes(block)
        return [
            column if j in self.keys or column.type == _NUMBERS else self._numbers(column)
            for j, column in zip(self.wanted, columns, strict=True)
        ]

    def _check_quotes(self, block: bytes) -> None:
        """Some cell spans lines. If that is for want of a closing quote, it has swallowed rows."""
        text = io.StringIO(block.decode(errors="replace"), newline="")
        reader, start = csv.reader(text, delimiter=self.header.separator, strict=True), 1
        try:
            for _ in reader:
                start = reader.line_num + 1
        except csv.Error:
            raise _BadLine(start, "opens a quote that is not closed; mend that line.") from None

    def _read_as_text(self, block: bytes) -> list[Any]:
        ragged = []

        def refuse(row: Any) -> str:
            ragged.append(row)
            return "error"

        block.decode()  # Raises if the fault lies in the encoding.
        try:
            columns = self._read(self.blank.sub(b"", block), frozenset(self.wanted), refuse)
        except pa.ArrowInvalid as error:
            if ragged:
                row = ragged[0]
                raise _BadLine(
                    row.number,
                    f"has {row.actual_columns} cells, where its header has {row.expected_columns}: "
                    f"{row.text[:80]!r}. Mend or delete that line; a file cut short ends in one.",
                ) from None
            raise ValueError(f"{self.label} cannot be read as a table: {error}") from None
        self.as_text |= {
            j for j, text in zip(self.wanted, columns, strict=True) if self._cast(text) is None
        }
        return columns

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
                decimal_point=self.header.decimal or ".",
            ),
        )
        return [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in table.columns
        ]

    def _cast(self, text: Any, missing: tuple[str, ...] = ("", "NA")) -> Any:
        """The text as float64, or None if some of it is no plain number."""
        text = pc.if_else(pc.is_in(text, pa.array(missing)), None, text)
        if self.header.decimal == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        try:
            # A failing cast writes a message for every cell, so try a few cells first.
            pc.cast(text[:8], _NUMBERS)
            return pc.cast(text, _NUMBERS)
        except pa.ArrowInvalid:
            return None

    def _numbers(self, text: Any) -> Any:
        numbers = self._cast(pc.ascii_lower(pc.ascii_trim_whitespace(text)), MISSING)
        return text if numbers is None else numbers
