"""Codes labels of any sortable type as positions among the sorted distinct ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import to_numpy
from infobottle.common.devices import find_device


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


def _sort(distinct: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The sorted labels, and each one's position. Equal ones, such as 0 and −0, are merged."""
    if distinct.dtype.kind == "O":  # Python sorts its own objects several times as fast
        order = np.array(sorted(range(len(distinct)), key=distinct.tolist().__getitem__), np.int64)
    else:
        order = distinct.argsort()
    ordered, position = distinct.take(order), np.empty_like(order)
    is_new = np.ones(len(order), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    position[order] = is_new.cumsum() - 1
    return ordered[is_new], position


def _code_array(name: str, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """`code_labels` for an array, which hashes first and so sorts only the distinct labels."""
    codes, rows = _native.label_codes(labels)
    distinct = labels[rows]
    if (kind := distinct.dtype.kind) in "fmMO":
        missing = np.array(list(map(_is_missing, distinct))) if kind == "O" else np.isnan(distinct)
        if missing.any():
            raise _missing(name, rows[missing.argmax()])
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
