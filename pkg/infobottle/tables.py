"""Joint tables from samples."""

import math
from decimal import Decimal
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle._arrays import Array, like, to_numpy
from infobottle._checks import whole_number
from infobottle._samples import label_codes

#: The most cells in a table: 8 GiB of counts.
MAX_CELLS = 2**30
MAX_BINS = 2**24
#: Integers that span no more than this are counted by value, with no sort.
_DIRECT_SPAN = 2048


class _Axis(NamedTuple):
    """Row i falls at ``codes[i] - low`` of ``size`` places. Unused ones go if ``trim`` is set."""

    codes: NDArray[Any]
    size: int
    low: int = 0
    trim: bool = False


def joint_table(x: Array, y: Array, *, bins: Any = None) -> Array:
    """Count how often each value of ``x`` meets each value of ``y``.

    Parameters
    ----------
    x, y : arrays, (n,) or (n, d)
        Labels of any sortable type, or numbers. With several columns, each combination that occurs
        is one value.
    bins : int or pair, optional
        The number of equal-frequency bins for numeric columns; tied values share a bin. A pair sets
        x and y apart, each as a number, an array of edges or None. With None, values are labels,
        except in a column of fractions that are mostly distinct, which gets ⌈n^⅓⌉ bins.

    Returns
    -------
    array of int64, (X, Y)
        Rows and columns follow the sorted labels, or the bins.

    Examples
    --------
    >>> joint_table(["b", "a", "b", "b"], [7, 3, 3, 7])
    array([[1, 0],
           [1, 2]])
    """
    is_pair = isinstance(bins, tuple | list) and len(bins) == 2
    x_bins, y_bins = bins if is_pair else (bins, bins)
    rows, columns = _read_axis("x", x, x_bins), _read_axis("y", y, y_bins)
    if len(rows.codes) != len(columns.codes):
        raise ValueError(
            f"x has {len(rows.codes):,} rows but y has {len(columns.codes):,}; they must match."
        )
    if rows.size * columns.size > MAX_CELLS:
        raise ValueError(
            f"x and y give a table of {rows.size:,} by {columns.size:,}, more than {MAX_CELLS:,} "
            "cells; set bins, or count into a SciPy sparse matrix."
        )
    table = np.zeros((rows.size, columns.size), np.int64)
    _loops().count_pairs(rows.codes, rows.low, columns.codes, columns.low, table)
    for axis, side in enumerate((rows, columns)):
        if side.trim and not (used := table.any(axis=1 - axis)).all():
            table = table.compress(used, axis)
    return like(like(table, x), y)


@cache
def _loops() -> Any:
    return import_module("infobottle._counting")


def _read_axis(name: str, value: Any, bins: Any) -> _Axis:
    if hasattr(value, "iloc"):
        columns = [value] if value.ndim == 1 else [value.iloc[:, j] for j in range(value.shape[1])]
    else:
        array = to_numpy(name, value)
        if array.dtype.kind == "U" and not isinstance(value, np.ndarray):
            array = np.asarray(value, object)  # NumPy has turned any NaN into text
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} has shape {array.shape}; it must be (n,) or (n, d).")
        columns = [array] if array.ndim == 1 else list(array.T)
    if not columns or not len(columns[0]):
        raise ValueError(f"{name} is empty.")
    axis = _read_column(name, columns[0], bins)
    for column in columns[1:]:
        other = _read_column(name, column, bins)
        major = axis.codes.astype(np.int64) - axis.low
        axis = _Axis(*label_codes(name, major * other.size + (other.codes - other.low)))
    return axis


def _unboxed(column: Any, bins: Any) -> Any:
    """Python objects as floats if they are all numbers, as in a table that also holds text."""
    kinds = set(map(type, column))
    if not all(issubclass(kind, Real | Decimal) for kind in kinds):
        return column
    are_labels = bins is None and all(issubclass(kind, Integral) for kind in kinds)
    return column if are_labels else np.asarray(column, np.float64)


def _read_column(name: str, column: Any, bins: Any) -> _Axis:
    if column.dtype == object and isinstance(next(iter(column)), Real | Decimal):
        column = _unboxed(column, bins)
    if getattr(column.dtype, "kind", "O") not in "biuf":
        return _Axis(*label_codes(name, column))
    values = np.asarray(column)
    if values.dtype.kind == "O":  # a nullable column with gaps, which this reports
        return _Axis(*label_codes(name, column))
    native = values.dtype.newbyteorder("=")
    if native.kind == "f":  # Numba has neither half nor extended precision
        native = np.dtype(np.float32 if native.itemsize <= 4 else np.float64)
    values = np.ascontiguousarray(values, np.int8 if values.dtype.kind == "b" else native)
    low, high = values[values.argmin()].item(), values[values.argmax()].item()
    if not (math.isfinite(low) and math.isfinite(high)):
        row = np.isfinite(values).argmin()
        raise ValueError(f"{name}[{row}] is {values[row]}; samples must be finite.")
    if bins is not None:
        return _bin(name, values, bins, low, high)
    fractions = values.dtype.kind == "f" and bool((values != np.rint(values)).any())
    if not fractions and high - low < _DIRECT_SPAN and max(-low, high) < 2**53:
        codes = values if values.dtype.kind == "i" else values.astype(np.int64)
        return _Axis(codes, int(high - low) + 1, int(low), trim=True)
    ordered = np.sort(values)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if fractions and len(distinct) > max(len(values) // 2, 8):
        return _cut(
            values, _loops().quantile_cuts(ordered, math.ceil(len(values) ** (1 / 3) - 1e-9))
        )
    return _cut(values, distinct[1:])


def _bin(name: str, values: NDArray[Any], bins: Any, low: float, high: float) -> _Axis:
    if isinstance(bins, int) or np.ndim(bins) == 0:
        return _cut(
            values,
            _loops().quantile_cuts(np.sort(values), whole_number("bins", bins, 1, MAX_BINS)),
        )
    edges = np.asarray(bins, np.float64)
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise ValueError(f"bins for {name} must be a number, or two or more increasing edges.")
    if low < edges[0] or high > edges[-1]:
        raise ValueError(
            f"{name} runs from {low:g} to {high:g}, outside its bins ({edges[0]:g} to "
            f"{edges[-1]:g}); widen them, to ±inf if need be."
        )
    return _cut(values, edges[1:-1])


def _cut(values: NDArray[Any], cuts: NDArray[Any]) -> _Axis:
    return _Axis(_loops().bin_codes(values, np.ascontiguousarray(cuts)), len(cuts) + 1)
