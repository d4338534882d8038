"""Converts x and y, be they numbers, class labels or sparse, into what the estimators take."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle.common.arrays import Array, to_floats
from infobottle.common.devices import Device, find_device
from infobottle.counting.labels import code_labels, label_array


@dataclass(slots=True)
class Side:
    """One argument as (n, d) floats. Unordered labels are one column of ``n_classes`` codes."""

    name: str
    values: Array
    n_classes: int = 0

    @property
    def n_rows(self) -> int:
        return len(self.values)


class SparseColumns(Side):
    """A sparse matrix. ``values`` is one column: the stored entries, and then a zero.

    Column c has the entries ``starts[c]:starts[c + 1]``, and ``rows`` has the row of each.
    """

    def __init__(self, name: str, matrix: Any) -> None:
        columns = matrix.tocsc(copy=True)
        columns.check_format()
        columns.sum_duplicates()
        entries = to_floats(name, columns.data)
        super().__init__(name, np.append(entries, entries.dtype.type(0))[:, None])
        self.shape: tuple[int, int] = columns.shape
        self.starts, self.rows = columns.indptr.astype(np.int64), columns.indices.astype(np.int64)
        for at in np.flatnonzero(~np.isfinite(entries)):
            column = self.starts.searchsorted(at, "right") - 1
            raise _not_finite_at(name, entries[at], (self.rows[at], column))

    @property
    def n_rows(self) -> int:
        return self.shape[0]


def _is_categorical(dtype: Any) -> bool:
    names = "category", "Categorical", "Enum"  # as pandas and polars print them
    return not isinstance(dtype, np.dtype) and str(dtype).startswith(names)


def _holds_classes(name: str, value: Any) -> tuple[bool, Any]:
    """Whether these are text or categorical labels, and the value, converted if that was needed."""
    if _is_categorical(getattr(value, "dtype", "")):
        return True, value
    if hasattr(value, "columns") and any(map(_is_categorical, getattr(value, "dtypes", ()))):
        return True, value
    if hasattr(value, "factorize") and str(value.dtype).startswith(("str", "large_str")):
        return True, value
    array = label_array(name, value)
    kind = array.dtype.kind
    if kind in "UST" or (kind == "O" and any(isinstance(v, str | bytes) for v in array.flat)):
        return True, value if hasattr(value, "factorize") else array
    return False, array


def _read_classes(name: str, value: Any, device: Device | None) -> Side:
    if len(shape := tuple(np.shape(value))) > 1 and shape[1:] != (1,):
        raise ValueError(
            f"{name} has shape {shape} and holds text or categories. Class labels must be a "
            "single column; pass only numbers otherwise."
        )
    labels, codes = code_labels(name, value)
    if (n_classes := len(labels)) > max(2, len(codes) // 2):
        raise ValueError(
            f"{name} has {n_classes:,} classes in {len(codes):,} rows, too many to learn from. "
            "If these are numbers, pass them as numbers."
        )
    values = codes.astype(np.float64)[:, None]
    return Side(name, device.upload(values) if device else values, n_classes)


def read_side(name: str, value: Any, device: Device | None, *, classes: bool = False) -> Side:
    """Convert samples, copying only what the kernels cannot read in place."""
    if hasattr(value, "toarray"):
        value = value.toarray()
    if not (device or classes):
        classes, value = _holds_classes(name, value)
    if classes:
        return _read_classes(name, value, device)
    array = device.floats(name, value) if device else to_floats(name, value)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {tuple(array.shape)}; it must be (n,) or (n, d).")
    if array.ndim == 2 and array.shape[1] == 0:
        raise ValueError(f"{name} has shape {tuple(array.shape)}; it needs at least one column.")
    return Side(name, array[:, None] if array.ndim == 1 else array)


def read_matrix(name: str, value: Any, device: Device | None) -> Side:
    """As ``read_side``, but a sparse matrix stays sparse."""
    if hasattr(value, "tocsc") and value.ndim == 2 and 0 not in value.shape:
        return SparseColumns(name, value)
    return read_side(name, value, device)


def _not_finite_at(name: str, value: Any, index: tuple[Any, ...]) -> ValueError:
    return ValueError(
        f"{name}[{', '.join(map(str, index))}] is {float(value)}; samples must be finite. "
        f"Drop row {index[0]} or fill it in."
    )


def not_finite(side: Side) -> ValueError:
    """The error for the first NaN or infinity in a side."""
    xp = device.xp if (device := find_device(values=side.values)) else np
    row, column = map(int, xp.argwhere(~xp.isfinite(side.values))[0])
    index = (row, column) if side.values.shape[1] > 1 else (row,)
    return _not_finite_at(side.name, side.values[row, column], index)
