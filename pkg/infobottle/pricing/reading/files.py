"""The content of a text file as UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from infobottle.common.extras import require
from infobottle.common.text import listed

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OTHER_FORMATS = {
    ".xlsx": "read_excel",
    ".xls": "read_excel",
    ".dta": "read_stata",
    ".sas7bdat": "read_sas",
    ".feather": "read_feather",
}


@contextmanager
def open_utf8(path: Path, encoding: str, argument: str = "encoding") -> Iterator[Any]:
    """A binary stream. Faults in it become ValueErrors that name the file.

    ``argument`` is the one by which the user names this file's encoding.
    """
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
            raise ValueError(f'{argument} is {encoding!r}; name one such as "cp1252".') from None
        try:
            if suffix == ".zip":
                stream = stack.enter_context(
                    _only_table(path, stack.enter_context(zipfile.ZipFile(stream)))
                )
            elif suffix == ".zst":
                stream = require("pyarrow", "pricing").CompressedInputStream(stream, "zstd")
            elif suffix in _OPENERS:
                stream = stack.enter_context(_OPENERS[suffix](stream))
            if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
                arrow = require("pyarrow", "pricing")
                stream = arrow.transcoding_input_stream(
                    arrow.input_stream(stream), encoding, "utf-8"
                )
            yield stream
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text ({error}). Save it as UTF-8, or name its "
                f'encoding: {argument}="cp1252" or "utf-16" for most files from Windows.'
            ) from None
        except (OSError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} is damaged or cut short ({error}).") from None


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
