"""Turns samples into one axis of a table of counts.

Each column becomes integer codes, by its labels or by bins, and the codes of several columns are
combined into one. docs/tables.md says which columns are binned by default.
"""

import datetime
import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import to_floats, to_numpy
from infobottle.common.checks import whole_number
from infobottle.counting.labels import code_labels, label_array

MAX_BINS = 2**24
#: A table with this many cells costs little, even if most are unused.
SMALL_TABLE = 4096
#: A column with so few distinct values is never binned unasked, or renumbered to save space.
FEW_VALUES = 8
#: Whole floats are labels up to this many distinct values, or this many for each default bin.
_FEW_WHOLE_FLOATS, _WHOLE_FLOATS_PER_BIN = 20, 3
#: Combined codes stay below the first, to fit an int64. Up to the second, floats are exact.
_MOST_PLACES, _LARGEST_EXACT = 2**62, 2**53
#: The dtypes that the kernels read.
_NATIVE = frozenset(map(np.dtype, ("f4", "f8", "i4", "i8")))
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Axis(NamedTuple):
    """Row i falls at ``codes[i] - low`` of ``size`` places. Unused ones go if ``trim`` is set.

    A single column has ``labels``: one for each place, or the ``size + 1`` edges of its bins.
    """

    codes: NDArray[Any]
    size: int
    low: int = 0
    trim: bool = False
    labels: Any = None


def read_columns(name: str, value: Any, bins: Any, threads: int) -> list[Axis]:
    """The codes of each column of samples of shape (n,) or (n, d)."""
    bins = _checked_bins(bins)
    # The columns of a frame are read one by one, so that each keeps its own dtype.
    if hasattr(value, "iloc"):
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
    elif hasattr(value, "iter_columns"):
        columns = [label_array(name, column) for column in value.iter_columns()]
    else:
        array = label_array(name, value)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} has shape {array.shape}; it must be (n,) or (n, d).")
        columns = [array] if array.ndim == 1 else list(array.T)
    if not columns or not len(columns[0]):
        raise ValueError(f"{name} is empty.")
    return [_read_column(name, column, bins, threads) for column in columns]


def combine(name: str, columns: list[Axis]) -> Axis:
    """An axis with a place for each combination of the columns' codes, in their sorted order."""
    axis = columns[0]
    for other in columns[1:]:
        if axis.size * other.size > _MOST_PLACES:
            axis = _labelled(name, axis.codes)
        codes = np.subtract(axis.codes, axis.low, dtype=np.int64)
        codes *= other.size
        codes += other.codes  # If this wraps around, the next line wraps back.
        codes -= other.low
        axis = Axis(codes, axis.size * other.size, trim=True)
    return axis


def trimmed(name: str, axis: Axis) -> Axis:
    """The axis numbered from 0, without the unused places that ``trim`` asks to drop."""
    return _labelled(name, axis.codes) if axis.trim else axis


def axis_labels(columns: list[Axis], axis: Axis) -> NDArray[Any]:
    """What the places of the columns' combined and trimmed axis stand for.

    One column gives its labels or edges. Several give shape (places, columns), where a bin is
    named by its lower edge.
    """
    if len(columns) == 1 and not columns[0].trim:
        return np.asarray(columns[0].labels)
    example_rows = np.empty(axis.size, np.int64)
    example_rows[axis.codes] = np.arange(len(axis.codes))
    found = [np.asarray(one.labels)[one.codes[example_rows] - one.low] for one in columns]
    if len(found) == 1:
        return found[0]
    if len({labels.dtype for labels in found}) > 1:
        found = [np.fromiter(labels, object) for labels in found]
    return np.stack(found, axis=1)


def checked_edges(name: str, edges: NDArray[Any], low: Any, high: Any) -> NDArray[Any]:
    """The edges, if they are in order and hold the values of ``name``, from low to high."""
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] >= edges[:-1]).all():
        raise ValueError(f"bins for {name} must be a number, or two or more increasing edges.")
    if low < edges[0] or high > edges[-1]:
        raise ValueError(
            f"{name} runs from {low} to {high}, outside its bins ({edges[0]} to {edges[-1]}); "
            "widen them, to ±inf if need be."
        )
    return edges


def _checked_bins(bins: Any) -> int | NDArray[Any] | None:
    """None, a number of bins, or a copy of their edges."""
    if bins is None:
        return None
    edges = to_numpy("bins", bins)
    return edges.copy() if edges.ndim else whole_number("bins", bins, maximum=MAX_BINS)


def _labelled(name: str, column: Any) -> Axis:
    labels, codes = code_labels(name, column)
    return Axis(codes, len(labels), labels=labels)


def _default_bins(n_rows: int) -> int:
    """⌈n^⅓⌉, where the root of an exact cube must not round up."""
    return math.ceil(n_rows ** (1 / 3) - 1e-9)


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
    if kind == "u" and size == 8 and values.max() > np.iinfo(np.int64).max:
        return values.astype("f8")
    return values.astype("i4" if size < 4 else "i8")


def _holds_times(column: Any) -> bool:
    if column.dtype == object:
        return isinstance(next(iter(column)), _TIMES)
    return getattr(column.dtype, "kind", "O") in "mM" or str(column.dtype).startswith("period")


def _read_column(name: str, column: Any, bins: Any, threads: int) -> Axis:
    """One column's codes: by bins if they are given or it holds measurements, else by label."""
    if _holds_times(column):
        return _read_times(name, column, bins, threads)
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
    if not extent.finite:
        row = np.isfinite(values).argmin()
        raise ValueError(f"{name}[{row}] is {values[row]}; samples must be finite.")
    if np.ndim(bins) > 0:
        edges = to_floats("bins", bins).astype(np.float64)
        checked_edges(name, edges, extent.low, extent.high)
        return _cut(values.astype(np.float64, copy=False), edges[1:-1], edges, threads)
    if bins is None and extent.whole:
        return _read_whole_numbers(name, given, values, extent)
    return _read_measurements(values, bins, threads)


def _read_whole_numbers(
    name: str, given: NDArray[Any], values: NDArray[Any], extent: _native.ColumnExtent
) -> Axis:
    """Whole numbers as labels. ``values`` is ``given`` in a dtype that the kernels read."""
    n, low, high = len(values), int(extent.low), int(extent.high)
    span, most_labels = high - low + 1, n
    if given.dtype.kind == "f":
        most_labels = max(_FEW_WHOLE_FLOATS, _WHOLE_FLOATS_PER_BIN * _default_bins(n))
    # Integers serve as their own codes if two such axes span no more cells than the data.
    is_narrow = span <= most_labels and span * span <= max(n, SMALL_TABLE)
    if is_narrow and max(-low, high) < _LARGEST_EXACT:
        codes = values if values.dtype.kind == "i" else values.astype(np.int64)
        labels = np.arange(low, high + 1).astype(given.dtype)
        return Axis(codes, span, low=low, trim=True, labels=labels)
    axis = _labelled(name, given)
    if axis.size > most_labels:
        raise ValueError(
            f"{name} holds {axis.size:,} different whole numbers as floats, which could be labels "
            f"or measurements. Pass labels as integers, or set bins for {name}."
        )
    return axis


def _read_measurements(values: NDArray[Any], bins: Any, threads: int) -> Axis:
    """Bins of equal frequency. By default, a column with few distinct values keeps them."""
    ordered = np.sort(values)
    if bins is None:
        bins = _default_bins(len(values))
        if len(distinct := _distinct(ordered)) <= max(bins, FEW_VALUES):
            return _cut(values, distinct[1:], distinct, threads)
    cuts = _equal_frequency_cuts(ordered, bins)
    return _cut(values, cuts, np.concatenate((ordered[:1], cuts, ordered[-1:])), threads)


def _distinct(ordered: NDArray[Any]) -> NDArray[Any]:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def _equal_frequency_cuts(ordered: NDArray[Any], bins: int) -> NDArray[Any]:
    """The values at which the bins after the first begin.

    Quantiles would put rare values, such as small classes, into one bin and leave others empty. So
    if there are bins enough, each value gets its own.
    """
    cuts = _native.quantile_cuts(ordered, bins)
    n_filled = len(_distinct(np.append(ordered[:1], cuts)))
    if n_filled < bins and n_filled < len(distinct := _distinct(ordered)) <= bins:
        return np.pad(distinct[1:], (0, bins - len(distinct)), mode="edge")
    return cuts


def _read_times(name: str, column: Any, bins: Any, threads: int) -> Axis:
    """Dates, times and durations are binned by their ranks, which every such type has."""
    distinct, ranks = code_labels(name, column)
    if np.ndim(bins) == 0:
        axis = _read_measurements(ranks, bins, threads)
        return axis._replace(labels=distinct[axis.labels])
    times = np.asarray(distinct)
    try:
        checked_edges(name, bins, times[0], times[-1])
    except TypeError:
        raise ValueError(f"{name} holds times, so its bins need edges of the same type.") from None
    return _cut(ranks, times.searchsorted(bins[1:-1]), bins, threads)


def _cut(values: NDArray[Any], cuts: NDArray[Any], labels: NDArray[Any], threads: int) -> Axis:
    """A new place begins at each of the cuts, which have the values' dtype."""
    return Axis(_native.bin_codes(values, cuts, threads), len(cuts) + 1, labels=labels)
