"""Cuts the text of a CSV file into blocks of whole rows, which threads can parse side by side."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from infobottle.pricing.reading.header import OPEN_QUOTE, BadLine, Header

#: Also the longest line. Smaller blocks pay more per column, and larger ones leave the cache.
BLOCK_BYTES = 1 << 21


class Block(NamedTuple):
    """Whole rows, and the numbers of their lines in the file."""

    text: bytes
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
            yield (block := _numbered(text[:end], line))
            line = block.lines.stop
        elif len(text) >= BLOCK_BYTES:
            raise BadLine(line, f"is over {BLOCK_BYTES:,} bytes long, or {OPEN_QUOTE}")
        text = text[end:] + more
    if text:
        yield _numbered(text if text.endswith((b"\n", b"\r")) else text + b"\n", line)


def _numbered(text: bytes, first_line: int) -> Block:
    n_lines = text.count(b"\n")
    if b"\r" in text:
        n_lines += text.count(b"\r") - text.count(b"\r\n")
    return Block(text, range(first_line, first_line + n_lines))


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
