"""Converts x and y, be they numbers, class labels or sparse, into what the estimators take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle.common.arrays import Array, to_floats
from infobottle.common.devices import Device, find_device
from infobottle.counting.labels import code_labels, label_array, on_host

#: The most classes that a column of labels may have beside other columns.
MOST_INDICATORS = 1000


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


def keyed_layers(layers: Any) -> Mapping[Any, Array]:
    """A mapping or sequence of layers, by key or by position."""
    if (shape := getattr(layers, "shape", None)) is not None and len(shape) < 3:
        raise ValueError(
            f"layers is one array of shape {tuple(shape)}; pass a list of layers, such as [x]."
        )
    keyed = layers if isinstance(layers, Mapping) else dict(enumerate(layers))
    if not keyed:
        raise ValueError("layers is empty; it needs at least one layer.")
    return keyed


def device_of_samples(given: Any, **samples: Any) -> Device | None:
    """The GPU that holds the samples, if one does. Nothing can be given there."""
    device = find_device(**samples)
    if given is not None and (device or find_device(given=given)):
        raise ValueError("With given, all the samples must be on the CPU; move them there.")
    return device


def is_categorical(dtype: Any) -> bool:
    names = "category", "Categorical", "Enum"  # as pandas and polars print them
    return not isinstance(dtype, np.dtype) and str(dtype).startswith(names)


def _holds_classes(name: str, value: Any) -> tuple[bool, Any]:
    """Whether these are text or categorical labels, and the value, converted if that was needed."""
    if is_categorical(getattr(value, "dtype", "")):
        return True, value
    if hasattr(value, "columns") and any(map(is_categorical, getattr(value, "dtypes", ()))):
        return True, value
    if hasattr(value, "factorize") and str(value.dtype).startswith(("str", "large_str")):
        return True, value
    array = label_array(name, value)
    kind = array.dtype.kind
    if kind in "UST" or (kind == "O" and any(isinstance(v, str | bytes) for v in array.flat)):
        is_table_or_column = hasattr(value, "columns") or hasattr(value, "factorize")
        return True, value if is_table_or_column else array
    return False, array


def mixed_columns(name: str, value: Any) -> dict[str, Any] | None:
    """The columns, by their names in messages, if any holds text or categories; else None."""
    if hasattr(value, "toarray") or not (found := _holds_classes(name, value))[0]:
        return None
    if hasattr(value, "iloc") and value.ndim == 2:  # pandas, whose names may repeat
        keys, columns = list(value.columns), [column for _, column in value.items()]
    elif hasattr(value, "get_columns"):  # polars
        keys, columns = value.columns, value.get_columns()
    elif np.ndim(found[1]) == 2:
        columns = list(np.asarray(found[1]).T)
        keys = list(range(len(columns)))
    else:
        return {name: value}
    if len(set(keys)) < len(keys):
        keys = list(range(len(keys)))
    return {f"{name}[:, {key!r}]": column for key, column in zip(keys, columns, strict=True)}


def _read_mixed(name: str, columns: dict[str, Any]) -> Side:
    """Columns of numbers and of labels as one side, with an indicator column for each class."""
    blocks = []
    for key, column in columns.items():
        side = read_side(key, column, None)
        if side.n_classes > MOST_INDICATORS:
            raise ValueError(
                f"{key} has {side.n_classes:,} classes, but beside other columns it may have at "
                f"most {MOST_INDICATORS:,}. Pass it alone, or merge its rare classes."
            )
        check_finite(side)
        blocks.append(side.values == np.arange(side.n_classes) if side.n_classes else side.values)
    return Side(name, np.hstack(blocks, dtype=np.float64))


def most_classes(n_rows: int) -> int:
    """With more classes than this, most rows are nearly alone in theirs."""
    return max(2, n_rows // 2)


def _read_classes(name: str, value: Any, device: Device | None) -> Side:
    """Labels as codes. With several columns, as in one-hot labels, each distinct row is a class."""
    if len(shape := tuple(np.shape(value))) == 2 and shape[1] > 1:
        side = read_side(name, on_host(value), None)
        check_finite(side)
        # Reversed, one-hot columns sort as their integer labels do.
        value = np.unique(side.values[:, ::-1], axis=0, return_inverse=True)[1].ravel()
    labels, codes = code_labels(name, value)
    if (n_classes := len(labels)) > most_classes(len(codes)):
        raise ValueError(
            f"{name} has {n_classes:,} classes in {len(codes):,} rows, too many to learn from. "
            "If these are numbers, pass them as numbers."
        )
    values = codes.astype(np.float64)[:, None]
    return Side(name, device.upload(values) if device else values, n_classes)


def read_side(name: str, value: Any, device: Device | None, *, classes: bool | None = None) -> Side:
    """Convert samples, copying only what the kernels cannot read in place.

    Unless ``classes`` says otherwise, text and categories are labels, and the rest are numbers.
    """
    if isinstance(value, Side):
        return value
    if hasattr(value, "toarray"):
        value = value.toarray()
    if classes is None and not device:
        classes, value = _holds_classes(name, value)
        if classes and np.ndim(value) == 2 and len(columns := mixed_columns(name, value) or {}) > 1:
            return _read_mixed(name, columns)
    elif not (classes or device) and _holds_classes(name, label_array(name, value))[0]:
        raise ValueError(f"{name} holds text, but classes=False says that it is numbers.")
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


def check_finite(side: Side) -> None:
    """Raise for the first NaN or infinity in a side on the CPU."""
    if not np.isfinite(side.values).all():
        raise not_finite(side)


def not_finite(side: Side) -> ValueError:
    """The error for the first NaN or infinity in a side."""
    xp = device.xp if (device := find_device(values=side.values)) else np
    row, column = map(int, xp.argwhere(~xp.isfinite(side.values))[0])
    index = (row, column) if side.values.shape[1] > 1 else (row,)
    return _not_finite_at(side.name, side.values[row, column], index)
