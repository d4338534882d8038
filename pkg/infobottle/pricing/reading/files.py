"""The content of a text file or a workbook as bytes, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from infobottle.common.extras import require
from infobottle.common.text import listed
from infobottle.pricing.reading.binary_files import is_workbook, workbook_as_csv

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: How binary files begin. These serve only to tell the user what a file is.
_SIGNATURES = {
    (b"PAR1",): "a Parquet file: name it .parquet",
    (b"ARROW1", b"FEA1"): "a Feather file: name it .feather",
    (b"<stata_dta>",): "a Stata file: name it .dta",
    (bytes(12) + b"\xc2\xea\x81\x60",): "a SAS file: name it .sas7bdat",
    (b"HEADER RECORD*******LIB",): "a SAS transport file: name it .xpt",
    (b"PK\x03\x04",): "a zip archive or a workbook: name it .zip or .xlsx",
    (b"\xd0\xcf\x11\xe0",): "an old Office file: if it is a workbook, name it .xls",
    (b"\x1f\x8b",): "compressed by gzip: name it .gz, or if R saved it, write it as CSV",
    (b"RDX2\n", b"RDX3\n", b"X\n\x00\x00"): "an R data file: write it as CSV",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle: load it, and pass the frame",
    (b"\x89HDF",): "an HDF5 file: load it, and pass the frame",
    (b"MATLAB 5", b"MATLAB 7"): "a MATLAB file: write it as CSV",
    (b"\x93NUMPY",): "a NumPy array: load it, and pass it as a frame",
    (b"$FL2", b"$FL3"): "an SPSS file: write it as CSV",
    (b"SQLite format",): "an SQLite database: query it, and pass the frame",
    (b"%PDF",): "a PDF document: get the table as CSV",
}
#: Control characters make up a tenth or more of a binary file, and half of UTF-16 text.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_SNIFFED_BYTES, _MOST_CONTROL = 4096, 0.05


def text_encoding(path: Path, encoding: str, argument: str = "encoding") -> str:
    """The encoding of what `open_bytes` gives. ``argument`` is the one that names the user's."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f'{argument} is {encoding!r}; name one such as "cp1252".') from None
    return "utf-8" if is_workbook(path) else encoding


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """A stream of the file's text. Faults in it become ValueErrors that name the file."""
    suffix = path.suffix.lower()
    if is_workbook(path):
        yield io.BytesIO(workbook_as_csv(path).encode())
        return
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        try:
            if suffix == ".zip":
                stream = stack.enter_context(
                    _only_table(path, stack.enter_context(zipfile.ZipFile(stream)))
                )
            elif suffix == ".zst":
                stream = require("pyarrow", "pricing").CompressedInputStream(stream, "zstd")
            elif suffix in _OPENERS:
                stream = stack.enter_context(_OPENERS[suffix](stream))
            yield stream
        except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} is damaged or cut short ({error}).") from None


@contextmanager
def open_utf8(path: Path, encoding: str) -> Iterator[Any]:
    """`open_bytes`, with the text turned into UTF-8."""
    encoding = text_encoding(path, encoding)
    with open_bytes(path) as stream:
        try:
            if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
                arrow = require("pyarrow", "pricing")
                stream = arrow.transcoding_input_stream(
                    arrow.input_stream(stream), encoding, "utf-8"
                )
            yield stream
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text ({error}). {_name_the_encoding('encoding')}"
            ) from None


def refuse_binary(
    label: str, written: bytes, as_utf8: bytes, encoding: str, argument: str = "encoding"
) -> None:
    """Raise if a file that begins with these bytes is no text, and say what it is."""
    for signatures, kind in _SIGNATURES.items():
        if written.startswith(signatures):
            raise ValueError(f"{label} is a binary file, not text. Its content is {kind}.")
    start = as_utf8[:_SNIFFED_BYTES]
    if len(_CONTROL.findall(start)) > 1 + _MOST_CONTROL * len(start):
        raise ValueError(
            f"{label} is not {encoding} text: it is UTF-16, or a binary file of an unknown kind. "
            "The kinds that can be read are CSV, Parquet, Feather, Stata, SAS and Excel. "
            + _name_the_encoding(argument)
        )


def _name_the_encoding(argument: str) -> str:
    return (
        f'Save it as UTF-8, or name its encoding: {argument}="cp1252" or "utf-16" for most files '
        "from Windows."
    )


def _only_table(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
    if len(tables) != 1:
        raise ValueError(f"{path} holds {listed(tables) or 'nothing'}; it must hold one table.")
    try:
        return archive.open(tables[0])
    except RuntimeError as error:  # A password, or a method such as Windows's Deflate64.
        cause = "needs a password" if "password" in str(error) else "is compressed in a rare way"
        raise ValueError(f"{path} {cause}. Unzip it, and pass the file inside.") from None
