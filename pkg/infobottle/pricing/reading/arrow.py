"""Parquet files, and frames that Arrow can take such as those of polars, as a `Table`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from infobottle.common.extras import require
from infobottle.pricing.reading.raw_table import Table, clean_names


def to_series(column: pa.ChunkedArray) -> pd.Series:
    """Text becomes categories, so that each distinct cell is made a Python string only once."""
    return column.to_pandas(strings_to_categorical=True)


def frame_table(frame: Any, label: str, decimal: str | None) -> Table:
    table = pa.table(frame)
    return _table(label, table.schema, table.column, decimal)


def parquet_table(path: Path, decimal: str | None) -> Table:
    """A file or a folder, read one column at a time."""
    from pyarrow import dataset

    # Importing this registers the types by which pandas stores Periods.
    require("pandas.core.arrays.arrow.extension_types", "pricing")
    path.stat()  # A missing file raises its usual error.

    def attempt(action: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return action(*arguments, **options)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None

    files = attempt(dataset.dataset, path, format="parquet", partitioning="hive")

    def column(j: int) -> pa.ChunkedArray:
        name = files.schema.names[j]
        return attempt(files.to_table, {name: dataset.field(name)}, use_threads=False)[0]

    return _table(str(path), files.schema, column, decimal)


def _table(
    label: str, schema: pa.Schema, column: Callable[[int], pa.ChunkedArray], decimal: str | None
) -> Table:
    typed = [pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in schema.types]
    names = clean_names(label, schema.names)
    return Table(label, names, lambda j: [to_series(column(j))], typed, decimal=decimal)
