"""Samples and group labels, in the form that the estimators of mutual information take."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle._arrays import Array, to_floats, to_numpy
from infobottle._gpu import Device, find_device


@dataclass(slots=True)
class Side:
    """One argument as (n, d) floats. Unordered labels are one column of ``n_classes`` codes."""

    name: str
    values: Array
    n_classes: int = 0


@dataclass(slots=True)
class Groups:
    """Group g is rows ``order[bounds[g]:bounds[g + 1]]``; no ``order`` means the rows as given."""

    labels: NDArray[Any] | None
    bounds: NDArray[np.int64]
    order: NDArray[np.int64] | None = None

    def place(self, group: int) -> str:
        """The words that name a group in a message."""
        return "" if self.labels is None else f" in group {self.labels[group]!s}"


def _missing(name: str, row: Any) -> ValueError:
    return ValueError(f"{name}[{row}] is missing; every row needs a label.")


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value
        return True


def _code_objects(name: str, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Hashing first spares a sort of Python objects."""
    first_seen: dict[Any, int] = {}
    codes = np.array([first_seen.setdefault(label, len(first_seen)) for label in labels], np.int64)
    for label, code in first_seen.items():
        if _is_missing(label):
            raise _missing(name, (codes == code).argmax())
    distinct, position = np.unique(np.fromiter(first_seen, object), return_inverse=True)
    return distinct, position[codes]


def _sortable(name: str, value: Any) -> tuple[NDArray[Any] | None, NDArray[Any]]:
    """Keys that NumPy sorts quickly; if they are codes, also the sorted labels behind them."""
    if hasattr(value, "factorize") and not (
        isinstance(value.dtype, np.dtype) and value.dtype.kind != "O"
    ):
        # pandas need not box each row's Period or string.
        codes, distinct = sys.modules["pandas"].factorize(value, sort=True)
        if (codes < 0).any():
            raise _missing(name, codes.argmin())
        return np.asarray(distinct), codes
    labels = to_numpy(name, value)
    if labels.dtype.kind == "U" and not isinstance(value, np.ndarray):
        labels = np.asarray(value, object)  # NumPy has turned any NaN into text
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} has shape {labels.shape}; it must be one label a row.")
    return _code_objects(name, labels) if labels.dtype.kind in "OT" else (None, labels)


def _runs(name: str, value: Any) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]:
    """The sorted distinct labels; each run of equal rows' position among them; the runs' bounds.

    Labels usually come in long runs, so this leaves little to sort, or to copy from a GPU.
    """
    if (device := find_device(value=value)) and value.ndim == 1 and len(value) > 0:
        with device:
            keys = device.contiguous(value)
            starts = device.xp.argwhere(keys[1:] != keys[:-1])[:, 0] + 1
            bounds = np.concatenate(([0], device.download(starts), [len(keys)]))
            labels, heads = None, device.download(keys[device.upload(bounds[:-1])])
    else:
        try:
            labels, keys = _sortable(name, on_host(value))
        except TypeError as error:
            raise ValueError(f"{name} must hold labels of one sortable type: {error}") from None
        changes = np.ones(len(keys) + 1, bool)
        np.not_equal(keys[1:], keys[:-1], out=changes[1:-1])
        bounds = np.flatnonzero(changes)
        heads = keys[bounds[:-1]]
    if labels is not None:
        return labels, heads, bounds
    if heads.dtype.kind in "fmM" and np.isnan(heads).any():
        raise _missing(name, bounds[np.isnan(heads).argmax()])
    labels = np.unique(heads)
    return labels, labels.searchsorted(heads), bounds


def label_codes(name: str, value: Any) -> tuple[NDArray[np.int64], int]:
    """Each row's position among the sorted distinct labels, and their number."""
    labels, codes, bounds = _runs(name, value)
    return codes.repeat(np.diff(bounds)), len(labels)


def on_host(value: Any) -> Any:
    """A host copy of an array on a GPU; anything else as it is."""
    device = find_device(value=value)
    return device.download(value) if device else value


def read_groups(groups: Any, n: int) -> Groups:
    """Index the rows by label. Labels are not samples, so they may live on any device."""
    if groups is None:
        return Groups(None, np.array((0, n), np.int64))
    labels, codes, bounds = _runs("groups", groups)
    if bounds[-1] != n:
        raise ValueError(f"groups has {bounds[-1]:,} labels but y has {n:,} rows; they must match.")
    if (codes[1:] > codes[:-1]).all():
        return Groups(labels, bounds)
    # NumPy has a radix sort for integers of up to 16 bits.
    codes = codes.astype(np.min_scalar_type(-len(labels))).repeat(np.diff(bounds))
    order = codes.argsort(kind="stable")
    return Groups(labels, np.concatenate(([0], np.bincount(codes).cumsum())), order)


def _is_categorical(dtype: Any) -> bool:
    return str(dtype).startswith(("category", "Categorical", "Enum"))


def _holds_classes(name: str, value: Any) -> tuple[bool, Any]:
    """Whether these are text or categorical labels, and the value, converted if that was needed."""
    if type(value) is not np.ndarray:
        if _is_categorical(getattr(value, "dtype", "")):
            return True, value
        if hasattr(value, "columns") and any(map(_is_categorical, getattr(value, "dtypes", ()))):
            return True, value
    array = to_numpy(name, value)
    kind = array.dtype.kind
    if kind in "UST" or (kind == "O" and any(isinstance(v, str | bytes) for v in array.flat)):
        return True, value
    return False, array


def _read_classes(name: str, value: Any, device: Device | None) -> Side:
    if len(shape := tuple(np.shape(value))) > 1 and shape[1:] != (1,):
        raise ValueError(
            f"{name} has shape {shape} and holds text or categories. Class labels must be a "
            "single column; pass only numbers otherwise."
        )
    codes, n_classes = label_codes(name, value)
    if n_classes > max(2, len(codes) // 2):
        raise ValueError(
            f"{name} has {n_classes:,} classes in {len(codes):,} rows, too many to learn from. "
            "If these are numbers, pass them as numbers."
        )
    values = codes.astype(np.float64)[:, None]
    return Side(name, device.upload(values) if device else values, n_classes)


def read_side(name: str, value: Any, device: Device | None = None, classes: bool = False) -> Side:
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


def not_finite_at(name: str, value: Any, *index: int) -> ValueError:
    return ValueError(
        f"{name}[{', '.join(map(str, index))}] is {float(value)}; samples must be finite. "
        f"Drop row {index[0]} or fill it in."
    )


def not_finite(side: Side) -> ValueError:
    """The error for the first NaN or infinity in a side."""
    xp = device.xp if (device := find_device(values=side.values)) else np
    row, column = map(int, xp.argwhere(~xp.isfinite(side.values))[0])
    index = (row, column) if side.values.shape[1] > 1 else (row,)
    return not_finite_at(side.name, side.values[row, column], *index)
