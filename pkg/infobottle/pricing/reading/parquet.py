"""A Parquet file or folder as a `Table`, read one column at a time.

The files of a folder often differ: a column begins in a later year, or holds whole numbers in one
file and fractions in the next. Arrow would force the first file's schema on them all, so files are
grouped by schema, and each group gives its own part of a column.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from infobottle.common.extras import require
from infobottle.pricing.data.column_names import find_name, name_key
from infobottle.pricing.reading.arrow import is_number_type, to_series
from infobottle.pricing.reading.raw_table import Table, clean_names


@dataclass
class _Group:
    """Files of one schema. ``fields`` has their field for each of the table's columns in them."""

    files: dataset.FileSystemDataset
    fields: dict[int, pa.Field]

    @cached_property
    def n_rows(self) -> int:
        return int(self.files.count_rows())

    def part(self, j: int) -> pd.Series:
        if j not in self.fields:
            return pd.Series(np.full(self.n_rows, np.nan))
        wanted = {"column": dataset.field(self.fields[j].name)}
        return to_series(self.files.to_table(wanted, use_threads=False)[0])


def parquet_table(path: Path, decimal: str | None, keys: Iterable[str]) -> Table:
    """``keys`` names the columns that every file must have, as one kind of value."""
    # Importing this registers the types by which pandas stores Periods.
    require("pandas.core.arrays.arrow.extension_types", "pricing")
    path.stat()  # A missing file raises its usual error.
    label, names = str(path), list[str]()
    with _as_value_error(path):
        groups = [_Group(files, _place(label, files, names)) for files in _by_schema(path)]
    if not groups:
        raise ValueError(f"{path} holds no Parquet file with any rows.")
    for key in keys:
        if (j := find_name(str(key), names)) is not None:
            _refuse_differing_keys(groups, j, names[j])

    def parts(j: int) -> list[pd.Series]:
        with _as_value_error(path):
            return [group.part(j) for group in groups]

    def locate(row: int) -> str:
        for file in (file for group in groups for file in group.files.get_fragments()):
            if row < file.metadata.num_rows:
                break
            row -= file.metadata.num_rows
        return f"row {row} of {file.path}"

    typed = [
        all(is_number_type(group.fields[j].type) for group in groups if j in group.fields)
        for j in range(len(names))
    ]
    in_folder = locate if path.is_dir() else None
    return Table(label, clean_names(label, names), parts, typed, decimal=decimal, locate=in_folder)


@contextmanager
def _as_value_error(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _by_schema(path: Path) -> Iterator[dataset.FileSystemDataset]:
    """The files that have rows, by schema. Folder names such as year=1957 are part of it."""
    found = dataset.dataset(path, format="parquet", partitioning="hive")
    files: dict[tuple[pa.Field, ...], list[dataset.ParquetFileFragment]] = {}
    for file in found.get_fragments():
        own = file.physical_schema
        in_path = dataset.get_partition_keys(file.partition_expression)
        fields = (*own, *(found.schema.field(name) for name in in_path if name not in own.names))
        if file.metadata.num_rows:
            files.setdefault(fields, []).append(file)
    for fields, alike in files.items():
        yield dataset.FileSystemDataset(alike, pa.schema(fields), found.format, found.filesystem)


def _place(label: str, files: dataset.FileSystemDataset, names: list[str]) -> dict[int, pa.Field]:
    """The files' fields by their position in ``names``, to which new ones are added.

    RET in one file and ret in another are one column, unless a file has both.
    """
    own = clean_names(label, files.schema.names)
    places = {name: j for j, name in enumerate(names)}
    spelled_otherwise = {name_key(name): places[name] for name in places.keys() - set(own)}
    fields = {}
    for name, field in zip(own, files.schema, strict=True):
        j = (
            places.pop(name)
            if name in places
            else spelled_otherwise.pop(name_key(name), len(names))
        )
        if j == len(names):
            names.append(name)
        fields[j] = field
    return fields


def _refuse_differing_keys(groups: list[_Group], j: int, name: str) -> None:
    """Raise if a file lacks key column j, or has text where another has numbers.

    The text "001004" and the number 1004 would otherwise be two stocks.
    """
    by_kind: dict[bool, str] = {}
    for group in groups:
        file = group.files.files[0]
        if j not in group.fields:
            raise ValueError(
                f"{file} has no column {name!r}, which other files of its folder have."
            )
        kind = group.fields[j].type
        values = kind.value_type if pa.types.is_dictionary(kind) else kind
        by_kind.setdefault(is_number_type(values), f"{values} in {file}")
    if len(by_kind) > 1:
        raise ValueError(
            f"Column {name!r} is {' but '.join(by_kind.values())}. Give it one type in all files."
        )
