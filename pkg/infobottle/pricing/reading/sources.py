"""Opens a path or a frame as a `Table`. A pandas frame needs no pyarrow."""

import os
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from infobottle.common.extras import needing
from infobottle.pricing.reading.raw_table import Request, Table, clean_names, is_typed


def open_table(source: Any, request: Request, label: str) -> Table:
    """``label`` is what messages call a frame; a file goes by its path."""
    if isinstance(source, pd.DataFrame):
        return _pandas_table(source, label, request.decimal)
    with needing("pricing"):
        from infobottle.pricing.reading import arrow, csv_file
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq"):
            return arrow.parquet_table(path, request.decimal)
        return csv_file.csv_table(path, request)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):
        source = source.collect()  # A lazy polars frame.
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return arrow.frame_table(source, label, request.decimal)
    raise ValueError(
        f"{label} is a {type(source).__name__}; it must be the path of a CSV or Parquet file, "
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
