"""A path or a frame as a `Table`."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.extras import require
from infobottle.pricing.reading.raw_table import Part, Table, Text, clean_names

#: For each byte of an Arrow validity bitmap, what to add to its eight values.
_NULLS = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, 0.0, np.nan)


@dataclass(frozen=True)
class Request:
    """What to read, and how.

    ``keys`` names the date and asset columns, by the caller's argument. ``columns`` names the
    others that are needed, or is None for all. ``returns`` names one that may hold CRSP's letters.
    """

    keys: dict[str, str]
    columns: list[str] | None
    returns: str
    encoding: str
    decimal: str | None
    threads: int


def open_table(source: Any, request: Request, label: str) -> Table:
    """``label`` is what messages call a frame; a file goes by its path."""
    if isinstance(source, pd.DataFrame):
        return _pandas_table(source, label, request.decimal)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        require("pyarrow", "pricing")
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq"):
            return _parquet_table(path, request.decimal)
        from infobottle.pricing.reading.csv_file import delimited_table

        return delimited_table(path, request)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):
        source = source.collect()  # A lazy polars frame.
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        table = require("pyarrow", "pricing").table(source)
        return _arrow_table(label, table.schema, table.column, request.decimal)
    raise ValueError(
        f"{label} is a {type(source).__name__}; it must be the path of a CSV or Parquet file, "
        "or a pandas or polars DataFrame."
    )


def _pandas_table(frame: pd.DataFrame, label: str, decimal: str | None) -> Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = clean_names(label, [*frame.columns, *levels])
    columns = [column for _, column in frame.items()]
    columns += [pd.Series(frame.index.get_level_values(name)) for name in levels]
    return Table(
        label, names, lambda j: [columns[j]], lambda j: is_typed(columns[j]), decimal=decimal
    )


def is_typed(column: Part) -> bool:
    """Whether the column's own type is boolean, integer or floating point."""
    return not isinstance(column, Text) and column.dtype.kind in "biuf"


def arrow_part(column: Any) -> Part:
    """A chunked Arrow array, by way of pandas only if its type is a rare one."""
    kind = str(column.type)
    if kind in ("string", "large_string") and len(column):
        coded = column.dictionary_encode().combine_chunks()
        codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
        return Text(codes.to_numpy(), coded.dictionary.to_pylist())
    if kind in ("float", "int64", "int32") and column.null_count == 0:
        return column.to_numpy()
    return arrow_floats(column) if kind == "double" else column.to_pandas()


def arrow_floats(column: Any) -> NDArray[np.float64]:
    """Arrow's own way with nulls is slow: it branches on each."""
    if column.null_count == 0:
        return column.to_numpy()
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    validity, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values = _NULLS.take(np.frombuffer(validity, np.uint8), axis=0).ravel()[span]
    with np.errstate(invalid="ignore"):
        values += np.frombuffer(data, np.float64, span.stop)[span]
    return values


def _arrow_table(label: str, schema: Any, column: Any, decimal: str | None) -> Table:
    types = require("pyarrow", "pricing").types

    def typed(j: int) -> bool:
        return types.is_floating(schema.field(j).type) or types.is_integer(schema.field(j).type)

    def parts(j: int) -> list[Part]:
        return [arrow_part(column(j))]

    return Table(label, clean_names(label, schema.names), parts, typed, decimal=decimal)


def _parquet_table(path: Path, decimal: str | None) -> Table:
    import pyarrow as pa
    import pyarrow.dataset

    # Importing this registers the types by which pandas stores Periods.
    require("pandas.core.arrays.arrow.extension_types", "pricing")
    path.stat()

    def attempt(action: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return action(*arguments, **options)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None

    dataset = attempt(pyarrow.dataset.dataset, path, format="parquet", partitioning="hive")

    def column(j: int) -> Any:
        name = dataset.schema.names[j]
        return attempt(dataset.to_table, {name: pyarrow.dataset.field(name)}, use_threads=False)[0]

    return _arrow_table(str(path), dataset.schema, column, decimal)


def release_memory() -> None:
    """Hand back what Arrow's allocator would keep for itself: twice the size of a panel."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
