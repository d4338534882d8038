"""Cuts the text of a CSV file into blocks of whole rows, which threads can parse side by side."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from infobottle.pricing.reading.header import OPEN_QUOTE, BadLine, Header

#: Also the longest line. Smaller blocks pay more per column, and larger ones leave the cache.
BLOCK_BYTES = 1 << 21


class Block(NamedTuple):
    """Whole rows, and the numbers of their lines in the file."""

    text: memoryview
    lines: range


def read_start(stream: Any) -> tuple[bytes, bytes]:
    """The stream's first bytes, and those of them that are whole lines."""
    start = stream.read(BLOCK_BYTES)
    return start, start if len(start) < BLOCK_BYTES else start[: _line_end(start, len(start))]


def row_blocks(header: Header, start: bytes, stream: Any) -> Iterator[Block]:
    """The rows below the header. ``start`` is what has been read from the stream already."""
    text, line = start[header.end :], header.line + 1
    while more := stream.read(BLOCK_BYTES):
        if end := _row_end(text, header.separator):
            yield (block := _block(text, end, line))
            line = block.lines.stop
        elif len(text) >= BLOCK_BYTES:
            raise BadLine(line, f"is over {BLOCK_BYTES:,} bytes long, or {OPEN_QUOTE}")
        text = text[end:] + more
    if text:
        text += b"" if text.endswith((b"\n", b"\r")) else b"\n"
        yield _block(text, len(text), line)


def _block(text: bytes, end: int, first_line: int) -> Block:
    """The text up to ``end``, without a copy. NumPy counts several times as fast as bytes do."""
    n_lines = np.count_nonzero(np.frombuffer(text, np.uint8, end) == ord("\n"))
    if b"\r" in text:
        n_lines += text.count(b"\r", 0, end) - text.count(b"\r\n", 0, end)
    return Block(memoryview(text)[:end], range(first_line, first_line + n_lines))


def _row_end(text: bytes, separator: str) -> int:
    """Where the last whole row ends, or 0. A line that ends inside a quoted cell ends no row."""
    end = _line_end(text, len(text) - 1)  # A final \r may be half of \r\n.
    if b'"' not in text:
        return end
    # As for Arrow, a quote opens a cell only at its start, and is doubled inside it.
    in_cell = rf"[^{re.escape(separator)}\r\n]"
    quoted, literal = rf'(?<!{in_cell})"(?:[^"]++|"")*+"', rf'(?<={in_cell})"'
    until_open_quote = re.compile(rf'(?:[^"]++|{quoted}|{literal})*+'.encode())
    while (closed := until_open_quote.match(text, 0, end)) and closed.end() < end:
        end = _line_end(text, closed.end())
    return end


def _line_end(text: bytes, before: int) -> int:
    """Where the last whole line of ``text[:before]`` ends, or 0 if there is none."""
    return text.rfind(b"\n", 0, before) + 1 or text.rfind(b"\r", 0, before) + 1
