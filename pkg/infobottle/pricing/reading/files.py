"""The bytes of a text file, compressed or not."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from infobottle._checks import require
from infobottle.pricing._names import listed

SEPARATORS = (",", ";", "\t", "|", " ")

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OTHER_FORMATS = {
    ".xlsx": "read_excel",
    ".xls": "read_excel",
    ".dta": "read_stata",
    ".sas7bdat": "read_sas",
    ".feather": "read_feather",
}


@contextmanager
def open_bytes(path: Path, encoding: str) -> Iterator[Any]:
    """A binary stream of the file's content. Faults in it become ValueErrors that name the file."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(
            f"{path} is not a text file. Save it as CSV, or load it with "
            f"pandas.{_OTHER_FORMATS[suffix]} and pass the DataFrame."
        )
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f'encoding is {encoding!r}; name one such as "cp1252".') from None
        try:
            if suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_table(path, archive.namelist())))
            elif suffix == ".zst":
                stream = require("pyarrow", "pricing").CompressedInputStream(stream, "zstd")
            elif suffix in _OPENERS:
                stream = stack.enter_context(_OPENERS[suffix](stream))
            yield stream
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text ({error}). Save it as UTF-8, or name its "
                'encoding: encoding="cp1252" or "utf-16" for most files from Windows.'
            ) from None
        except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} is damaged or cut short ({error}).") from None


def _only_table(path: Path, members: list[str]) -> str:
    files = [name for name in members if not name.endswith("/") and "__MACOSX" not in name]
    tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
    if len(tables) != 1:
        raise ValueError(f"{path} holds {listed(tables) or 'nothing'}; it must hold one table.")
    return tables[0]
