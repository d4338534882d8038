"""Codes labels of any sortable type as positions among the sorted distinct ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import to_numpy
from infobottle.common.devices import find_device

#: Hashing pays only where labels repeat. Drawn from a quarter as many values as there are rows,
#: a 64th of the rows are 97% distinct.
_SAMPLED_ONE_IN, _DISTINCT_SHARE = 64, 0.97


def on_host(value: Any) -> Any:
    """A host copy of an array on a GPU; anything else as it is."""
    device = find_device(value=value)
    return device.download(value) if device else value


def label_array(name: str, value: Any) -> NDArray[Any]:
    """As NumPy converts it, but a list with text stays objects: NaN must not become text."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], str):
        return np.fromiter(value, object, len(value))
    array = to_numpy(name, value)
    is_spelled_out = array.dtype.kind == "U" and not isinstance(value, np.ndarray)
    return np.asarray(value, object) if is_spelled_out else array


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value
        return True


def _missing(name: str, row: Any) -> ValueError:
    return ValueError(f"{name}[{row}] is missing; every row needs a label.")


def _present(name: str, codes: NDArray[Any]) -> NDArray[Any]:
    """Pandas' codes, none of which may be the −1 of a missing label."""
    if len(codes) and codes.min() < 0:
        raise _missing(name, codes.argmin())
    return codes


def _is_extension(value: Any) -> bool:
    """Whether this is a pandas column whose rows NumPy would box, such as Periods or strings."""
    return hasattr(value, "factorize") and not isinstance(value.dtype, np.dtype)


def _column(name: str, value: Any) -> NDArray[Any]:
    labels = label_array(name, on_host(value))
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"{name} has shape {labels.shape}; it must be one label a row.")
    return np.ascontiguousarray(labels, object if labels.dtype.kind == "T" else None)


def _order(labels: NDArray[Any]) -> NDArray[np.int64]:
    """The rows that put the labels in order."""
    if labels.dtype.kind == "O":  # Python sorts its own objects several times as fast.
        return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), np.int64)
    row_bits = len(labels).bit_length()
    if labels.dtype.kind == "i" and len(labels):
        largest = max(-int(labels.min()), int(labels.max()))
        if largest.bit_length() + row_bits < 64:
            # NumPy sorts three times as fast as it argsorts, so each label carries its row along.
            keys = labels.astype(np.int64) << row_bits
            keys |= np.arange(len(labels))
            keys.sort()
            keys &= (1 << row_bits) - 1
            return keys
    return labels.argsort()


def _sort(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The sorted distinct labels, and each one's position. Equal ones, as 0 and −0, are merged."""
    order = _order(labels)
    ordered, position = labels.take(order), np.empty_like(order)
    is_new = np.ones(len(order), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    position[order] = is_new.cumsum() - 1
    return ordered[is_new], position


def _seldom_repeat(labels: NDArray[Any]) -> bool:
    """Whether the first rows suggest that sorting all the labels is faster than hashing them."""
    first = labels[: len(labels) // _SAMPLED_ONE_IN]
    return len(_native.label_codes(first)[1]) > _DISTINCT_SHARE * len(first)


def _refuse_missing(name: str, labels: NDArray[Any], rows: Any) -> None:
    """Raise if one of these labels, which come from ``rows``, is missing."""
    if (kind := labels.dtype.kind) in "fmMO":
        missing = np.array(list(map(_is_missing, labels))) if kind == "O" else np.isnan(labels)
        if missing.any():
            raise _missing(name, rows[missing.argmax()])


def _code_array(name: str, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """`code_labels` for an array. Hashing leaves only the distinct labels to sort."""
    if labels.dtype.kind in "iufmM" and _seldom_repeat(labels):
        _refuse_missing(name, labels, range(len(labels)))
        return _sort(labels)
    codes, rows = _native.label_codes(labels)
    distinct = labels[rows]
    _refuse_missing(name, distinct, rows)
    ordered, position = _sort(distinct)
    return ordered, position.take(codes, out=codes, mode="clip")  # "raise" would copy


def code_labels(name: str, value: Any) -> tuple[Any, NDArray[np.int64]]:
    """The sorted distinct labels, and each row's position among them."""
    try:
        if not _is_extension(value):
            return _code_array(name, _column(name, value))
        column = getattr(value, "array", value)
        if hasattr(column, "categories"):
            used, codes = _code_array(name, _present(name, column.codes))
            return column.categories.array.take(used), codes
        codes, distinct = column.factorize()
        order = distinct.argsort()
        return distinct.take(order), order.argsort().take(_present(name, codes))
    except TypeError as error:
        raise ValueError(f"{name} must hold labels of one sortable type: {error}") from None
