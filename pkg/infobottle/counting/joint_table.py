"""Joint tables from samples.

Each column is turned into integer codes, by its labels or by bins. The codes of a side's columns
are combined into one axis of the table, and a native loop counts the pairs.
"""

import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, like
from infobottle.common.checks import thread_count, whole_number
from infobottle.counting.labels import code_labels, label_array

#: The most cells in a table: 8 GiB of counts.
MAX_CELLS = 2**30
MAX_BINS = 2**24
#: The dtypes that the kernels read.
_NATIVE = frozenset(map(np.dtype, ("f4", "f8", "i4", "i8")))
#: A table with this many cells costs little, even if most are unused.
_SMALL_TABLE = 4096
#: A column with so few distinct values is never binned unasked, or renumbered to save space.
_FEW_VALUES = 8


class _Axis(NamedTuple):
    """Row i falls at ``codes[i] - low`` of ``size`` places. Unused ones go if ``trim`` is set."""

    codes: NDArray[Any]
    size: int
    low: int = 0
    trim: bool = False


def joint_table(x: Array, y: Array, *, bins: Any = None, threads: int | None = None) -> Array:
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
    threads : int, optional
        The default is every processor that the process may use.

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
    workers = thread_count(threads)
    rows, cols = _read_axis("x", x, x_bins, workers), _read_axis("y", y, y_bins, workers)
    if len(rows.codes) != len(cols.codes):
        raise ValueError(
            f"x has {len(rows.codes):,} rows but y has {len(cols.codes):,}; they must match."
        )
    if rows.size * cols.size > max(4 * len(rows.codes), _SMALL_TABLE):
        rows, cols = _without_unused("x", rows), _without_unused("y", cols)
    if rows.size * cols.size > MAX_CELLS:
        raise ValueError(
            f"x and y give a table of {rows.size:,} by {cols.size:,}, more than {MAX_CELLS:,} "
            "cells; set bins, or count into a SciPy sparse matrix."
        )
    table = np.zeros((rows.size, cols.size), np.int64)
    _native.count_pairs(
        x=rows.codes, x_low=rows.low, y=cols.codes, y_low=cols.low, table=table, threads=workers
    )
    for axis, side in enumerate((rows, cols)):
        if side.trim and np.count_nonzero(used := np.einsum(table, [0, 1], [axis])) < side.size:
            table = table.compress(used, axis)
    return like(like(table, x), y)


def _read_axis(name: str, value: Any, bins: Any, threads: int) -> _Axis:
    """One side of the table: a code for each combination of its columns' codes."""
    if hasattr(value, "iloc"):
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
    else:
        array = label_array(name, value)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} has shape {array.shape}; it must be (n,) or (n, d).")
        columns = [array] if array.ndim == 1 else list(array.T)
    if not columns or not len(columns[0]):
        raise ValueError(f"{name} is empty.")
    axis = _read_column(name, columns[0], bins, threads)
    for column in columns[1:]:
        other = _read_column(name, column, bins, threads)
        if axis.size * other.size > 2**62:
            axis = _labelled(name, axis.codes)
        codes = np.subtract(axis.codes, axis.low, dtype=np.int64)
        codes *= other.size
        codes += other.codes  # If this wraps around, the next line wraps back.
        codes -= other.low
        axis = _Axis(codes, axis.size * other.size, trim=True)
    return axis


def _without_unused(name: str, axis: _Axis) -> _Axis:
    return _labelled(name, axis.codes) if axis.trim and axis.size > _FEW_VALUES else axis


def _labelled(name: str, column: Any) -> _Axis:
    labels, codes = code_labels(name, column)
    return _Axis(codes, len(labels))


def _unboxed(column: Any, bins: Any) -> Any:
    """Python objects as floats if they are all numbers, as in a table that also holds text."""
    kinds = set(map(type, column))
    if not all(issubclass(kind, Real | Decimal) for kind in kinds):
        return column
    are_labels = bins is None and all(issubclass(kind, Integral) for kind in kinds)
    return column if are_labels else np.asarray(column, np.float64)


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    """The numbers in a dtype that the kernels read, which holds them exactly where one can."""
    kind, size = values.dtype.kind, values.itemsize
    if kind == "f":
        return values.astype("f4" if size <= 4 else "f8")
    if kind == "u" and size == 8 and values.max() >= 2**63:
        return values.astype("f8")
    return values.astype("i4" if size < 4 else "i8")


def _read_column(name: str, column: Any, bins: Any, threads: int) -> _Axis:
    """One column's codes: by bins if they are given or the values are continuous, else by label."""
    if column.dtype == object and isinstance(next(iter(column)), Real | Decimal):
        column = _unboxed(column, bins)
    if getattr(column.dtype, "kind", "O") not in "biuf":
        return _labelled(name, column)
    given = values = np.asarray(column)
    if values.dtype.kind == "O":  # a nullable column with gaps, which this reports
        return _labelled(name, column)
    values = np.ascontiguousarray(values if values.dtype in _NATIVE else _widened(values))
    values = values if values.flags.aligned else values.copy()
    extent = _native.column_extent(values, threads)
    low, high = extent.low, extent.high
    if not extent.finite:
        row = np.isfinite(values).argmin()
        raise ValueError(f"{name}[{row}] is {values[row]}; samples must be finite.")
    if bins is not None:
        return _bin(name, values, bins=bins, extent=extent, threads=threads)
    if extent.whole:
        # Integers serve as their own codes if two such axes span no more cells than the data.
        span = int(high) - int(low) + 1
        if max(-low, high) >= 2**53 or span * span > max(len(values), _SMALL_TABLE):
            return _labelled(name, given)
        codes = values if values.dtype.kind == "i" else values.astype(np.int64)
        return _Axis(codes, span, low=int(low), trim=True)
    ordered = np.sort(values)
    cuts = ordered[1:][ordered[1:] != ordered[:-1]]  # a bin for each distinct value
    if len(cuts) >= max(len(values) // 2, _FEW_VALUES):
        cuts = _native.quantile_cuts(ordered, math.ceil(len(values) ** (1 / 3) - 1e-9))
    return _cut(values, cuts, threads)


def _bin(
    name: str, values: NDArray[Any], bins: Any, extent: _native.ColumnExtent, threads: int
) -> _Axis:
    if np.ndim(bins) == 0:
        count = whole_number("bins", bins, maximum=MAX_BINS)
        return _cut(values, _native.quantile_cuts(np.sort(values), count), threads)
    edges = np.asarray(bins, np.float64)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"bins for {name} must be a number, or two or more increasing edges.")
    if extent.low < edges[0] or extent.high > edges[-1]:
        raise ValueError(
            f"{name} runs from {extent.low:g} to {extent.high:g}, outside its bins "
            f"({edges[0]:g} to {edges[-1]:g}); widen them, to ±inf if need be."
        )
    return _cut(values.astype(np.float64, copy=False), edges[1:-1].copy(), threads)


def _cut(values: NDArray[Any], cuts: NDArray[Any], threads: int) -> _Axis:
    return _Axis(_native.bin_codes(values, cuts, threads), len(cuts) + 1)
