"""Frames that Arrow can take, such as those of polars, as a `Table`."""

from typing import Any

import pandas as pd
import pyarrow as pa

from infobottle.pricing.reading.raw_table import Table, clean_names


def to_series(column: pa.ChunkedArray) -> pd.Series:
    """Text becomes categories, so that each distinct cell is made a Python string only once."""
    return column.to_pandas(strings_to_categorical=True)


def is_number_type(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def frame_table(frame: Any, label: str, decimal: str | None) -> Table:
    table = pa.table(frame)
    names = clean_names(label, table.schema.names)
    typed = [is_number_type(kind) for kind in table.schema.types]
    return Table(label, names, lambda j: [to_series(table.column(j))], typed, decimal=decimal)
