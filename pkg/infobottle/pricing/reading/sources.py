"""Opens a path or a frame as a `Table`. A pandas frame needs no pyarrow."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from infobottle.common.extras import needing
from infobottle.pricing.reading.binary_files import FRAME_FORMATS, is_workbook, read_frame
from infobottle.pricing.reading.raw_table import Request, Table, clean_names, is_typed

_PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")


def is_text(source: Any) -> bool:
    """Whether the source is a file whose header has to be found: text, or a workbook."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    return not path.is_dir() and path.suffix.lower() not in (*_PARQUET_SUFFIXES, *FRAME_FORMATS)


def source_label(source: Any, frame_label: str) -> str:
    """What messages call the source: its path, if it is a file."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else frame_label


def open_table(source: Any, request: Request, label: str) -> Table:
    """``label`` is what messages call a frame; a file goes by its path."""
    if not is_text(source):
        return open_typed(source, label, request.decimal, request.keys.values())
    with needing("pricing"):
        from infobottle.pricing.reading.csv_file import csv_table
    path = Path(source).expanduser()
    # A workbook's numbers come with points, and the stated mark may be meant for another file.
    return csv_table(path, replace(request, decimal=None) if is_workbook(path) else request)


def open_typed(source: Any, label: str, decimal: str | None, keys: Iterable[str] = ()) -> Table:
    """A frame, or a file whose columns have names and types. ``keys`` must be in all its files."""
    if isinstance(source, pd.DataFrame):
        return _pandas_table(source, label, decimal)
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and path.suffix.lower() in FRAME_FORMATS:
        return _pandas_table(read_frame(path), str(path), decimal)
    with needing("pricing"):
        from infobottle.pricing.reading import arrow, parquet
    if path:
        return parquet.parquet_table(path, decimal, keys)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):
        source = source.collect()  # A lazy polars frame.
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return arrow.frame_table(source, label, decimal)
    raise ValueError(
        f"What was passed as {label} is a {type(source).__name__}; it must be the path of a file, "
        "or a pandas or polars DataFrame."
    )


def _pandas_table(frame: pd.DataFrame, label: str, decimal: str | None) -> Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = clean_names(label, [*frame.columns, *levels])
    columns = [column for _, column in frame.items()]
    columns += [pd.Series(frame.index.get_level_values(name)) for name in levels]
    typed = [is_typed(column) for column in columns]
    return Table(label, names, lambda j: [columns[j]], typed, decimal=decimal)


def release_memory() -> None:
    """Hand back what Arrow's allocator would keep for itself: twice the size of a panel."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
