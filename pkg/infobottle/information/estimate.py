"""The one route from samples to the native estimators: checks, the call, errors and warnings."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, like
from infobottle.common.checks import thread_count, whole_number
from infobottle.common.devices import Device, find_device
from infobottle.common.exceptions import EstimateWarning
from infobottle.counting.labels import Groups, read_groups
from infobottle.information.samples import Side, not_finite, read_side

# Both in the order of the enums in csrc/information/samples.hpp.
METHODS = ("ksg", "ksg2", "linear", "copula", "binned")
OK, SATURATED, REPEATED, X_NOT_FINITE, Y_NOT_FINITE, TOO_FEW_ROWS = range(6)

MAX_NEIGHBOURS = 1024
MAX_PERMUTATIONS = 1_000_000
#: From this many rows in a lone group, "linear" on a GPU has the framework sort y: a radix sort
#: then replaces nine or more passes of the kernels' merge sort.
LEAST_ROWS_TO_ARGSORT = 2**18

#: A column of the entries and a last zero, where each column's entries start, and their rows.
SparseColumns = tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]


@dataclass(slots=True)
class Options:
    """The estimator's settings, checked."""

    method: str
    k: int
    bins: int | None = None
    n_permutations: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            names = ", ".join(map(repr, METHODS))
            raise ValueError(f"method is {self.method!r}; it must be one of {names}.")
        self.k = whole_number("k", self.k, 1, MAX_NEIGHBOURS)
        if self.bins is not None:
            if self.method != "binned":
                raise ValueError(f"bins is for method='binned', but method is {self.method!r}.")
            self.bins = whole_number("bins", self.bins, 2, 2**31)
        self.n_permutations = whole_number(
            "n_permutations", self.n_permutations, 0, MAX_PERMUTATIONS
        )
        self.seed = whole_number("seed", self.seed, 0, 2**64 - 1)

    @property
    def by_neighbours(self) -> bool:
        return self.method in ("ksg", "ksg2")

    def native(self) -> tuple[int, int, int, int, int]:
        return METHODS.index(self.method), self.k, self.bins or 0, self.n_permutations, self.seed


@dataclass(slots=True)
class Estimates:
    """``values`` is (1 + permutations, layers, groups) and ``live`` is (layers, groups)."""

    values: Array
    live: Array
    groups: Groups
    single: bool
    source: Any
    device: Device | None

    def arrays(self) -> tuple[Array, Array]:
        """``values`` and ``live`` in the framework of the samples, and in their precision."""
        dtype = np.float32 if self.single else np.float64
        if self.device:
            with self.device:
                return self.device.contiguous(self.values, dtype), self.live
        return like(self.values.astype(dtype, copy=False), self.source), like(
            self.live, self.source
        )


def _too_few_rows(options: Options, groups: Groups, group: int, detail: str = "") -> ValueError:
    n = groups.bounds[group + 1] - groups.bounds[group]
    if options.by_neighbours:
        need = f"k={options.k} needs at least {options.k + 1}"
    elif not detail:
        need = "at least 2 are needed"
    elif options.method == "binned":
        need = (
            f"{detail} make more cells than that. Use fewer columns or bins, or method='ksg' or "
            "'linear'"
        )
    else:
        need = f"method={options.method!r} needs at least three more rows than columns for {detail}"
    return ValueError(f"Too few rows{groups.place(group)}: there are {n:,}, and {need}.")


def _check_sides(sides: list[Side], target: Side, options: Options) -> None:
    for side in (*sides, target):
        if len(side.values) != len(target.values):
            raise ValueError(
                f"{side.name} has {len(side.values):,} rows but y has {len(target.values):,}; "
                "they must match."
            )
        if side.n_classes > 2 and options.method in ("linear", "copula"):
            raise ValueError(
                f"{side.name} has {side.n_classes} unordered classes, but method="
                f"{options.method!r} needs ordered values. Use method='ksg' or 'binned'."
            )
    if len(target.values) == 0:
        raise ValueError("y has no rows.")


def _warn(status: NDArray[np.int8], sides: list[Side], groups: Groups) -> None:
    for kind, trouble in (
        (
            SATURATED,
            "The estimate for {name}{place} is saturated: y is a function of {name}, or nearly, "
            "or rows are duplicates. The true information may be far higher, or infinite.",
        ),
        (
            REPEATED,
            "Many rows of {name} and y{place} are duplicates of other rows, which inflates the "
            "estimate. Remove the duplicates, and resample without replacement.",
        ),
    ):
        if len(found := np.argwhere(status == kind)):
            layer, group = found[0]
            message = trouble.format(name=sides[layer].name, place=groups.place(group))
            more = f" {len(found) - 1:,} more estimates are affected." if len(found) > 1 else ""
            warnings.warn(message + more, EstimateWarning, stacklevel=4)


def _report(
    status: NDArray[np.int8], found: Estimates, sides: list[Side], target: Side, options: Options
) -> None:
    """Raise for the first fault in the data, if there is one."""
    if (status == Y_NOT_FINITE).any():
        raise not_finite(target)
    for layer, _ in np.argwhere(status == X_NOT_FINITE)[:1]:
        raise not_finite(sides[layer])
    for layer, group in np.argwhere(status == TOO_FEW_ROWS)[:1]:
        detail = f"{sides[layer].name} ({int(found.live[layer, group]):,} varying columns) and y"
        raise _too_few_rows(options, found.groups, group, detail)


def _narrowed(
    device: Device, side: Side, groups: Groups, order: Array | None, options: Options
) -> Side:
    """A wide side less the columns that vary in no group, or the CPU's error if too many do.

    The GPU forms the covariance of all columns, which could exhaust its memory.
    """
    values, sizes, too_wide = side.values, np.diff(groups.bounds), device.kernels.too_wide
    if not too_wide(values.shape[1], sizes.min()):
        return side
    if not device.xp.isfinite(values).all():
        raise not_finite(side)
    spans = (slice(*span) for span in pairwise(groups.bounds.tolist()))
    blocks = (values[span if order is None else order[span]] for span in spans)
    varies = device.download(device.xp.stack([(rows != rows[0]).any(0) for rows in blocks]))
    for group, live in enumerate(varies.sum(1)):
        if too_wide(live, sizes[group]):
            raise _too_few_rows(options, groups, group, f"{side.name} ({live:,} varying columns)")
    varies[0, 0] = True  # the kernels need a column
    kept = device.upload(np.flatnonzero(varies.any(0)))
    return Side(side.name, device.contiguous(values[:, kept]))


def _run_on_gpu(
    device: Device,
    sides: list[Side],
    target: Side,
    groups: Groups,
    options: Options,
    by_column: bool,
) -> tuple[Array, Array, NDArray[np.int8]]:
    """Only the statuses, a byte an estimate, come to the host."""
    order = None if groups.order is None else device.upload(groups.order)
    y_order = None
    if options.method == "linear":
        target = _narrowed(device, target, groups, order, options)
        if not by_column:
            sides = [_narrowed(device, side, groups, order, options) for side in sides]
        n, y_width = target.values.shape
        if len(groups.bounds) == 2 and y_width == 1 and n >= LEAST_ROWS_TO_ARGSORT:
            y_order = device.xp.argsort(target.values[:, 0])
    shape = sides[0].values.shape[1] if by_column else len(sides), len(groups.bounds) - 1
    values = device.empty((1 + options.n_permutations, *shape), np.float64)
    live, status = device.empty(shape, np.int64), device.empty(shape, np.int8)
    arguments = (
        *(values, live, status, [device.export(side.values) for side in sides]),
        *(target.values, target.n_classes > 0, groups.bounds.tolist()),
        *(order, y_order, by_column),
        *options.native(),
    )
    workspace = device.empty(device.call("layerwise_information", None, *arguments), np.uint8)
    device.call("layerwise_information", workspace, *arguments)
    return values, live, device.download(status)


def estimate(
    named: dict[str, Any],
    y: Any,
    labels: Any,
    options: Options,
    threads: int | None,
    *,
    by_column: bool = False,
    classes: bool = False,
    sparse: SparseColumns | None = None,
) -> Estimates:
    """Estimate I(x; y) for each named x, or ``by_column`` for each column of the only one.

    With ``sparse``, those are its columns, and x gives only their name, length and dtype.
    """
    n_threads = thread_count(threads)
    device = find_device(**named, y=y)
    with device or nullcontext():
        sides = [read_side(name, value, device) for name, value in named.items()]
        target = read_side("y", y, device, classes)
        _check_sides(sides, target, options)
        groups = read_groups(labels, len(target.values))
        sizes = groups.bounds[1:] - groups.bounds[:-1]
        if sizes[smallest := int(sizes.argmin())] <= (options.k if options.by_neighbours else 1):
            raise _too_few_rows(options, groups, smallest)

        if device:
            values, live, status = _run_on_gpu(device, sides, target, groups, options, by_column)
        else:
            values, live, status = _native.layerwise_information(
                [side.values for side in sides],
                [side.n_classes > 0 for side in sides],
                target.values,
                target.n_classes > 0,
                groups.bounds,
                groups.order,
                by_column,
                sparse,
                *options.native(),
                n_threads,
            )
        single = all(side.values.itemsize == 4 for side in sides)
        found = Estimates(values, live, groups, single, next(iter(named.values())), device)
        if np.count_nonzero(status):
            _report(status, found, sides * len(status) if by_column else sides, target, options)
            if not by_column:
                _warn(status, sides, groups)
    return found
