"""The one route from samples to estimates: read them, check them, run, and report."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Array, like
from infobottle.common.checks import thread_count
from infobottle.information.cpu import run_on_cpu
from infobottle.information.diagnostics import (
    check_problem,
    check_results,
    warn_of_serial_dependence,
)
from infobottle.information.gpu import run_on_gpu
from infobottle.information.groups import read_groups
from infobottle.information.problem import EstimatorOptions, Problem
from infobottle.information.samples import device_of_samples, read_matrix, read_side
from infobottle.information.significance.nulls import draw_shifts, serial_layer


class Estimates(NamedTuple):
    """Arrays in the framework of the samples, and the groups' sorted labels if they have any."""

    values: Array  # (1 + permutations, layers, groups)
    live: Array  # (layers, groups)
    labels: NDArray[Any] | None
    chosen: NDArray[np.int8] | None  # (layers, groups), on the host, as in Results
    null_kind: str  # "shuffle" or "shift"


def estimate(
    named: dict[str, Any],
    y: Any,
    options: EstimatorOptions,
    *,
    threads: int | None,
    given: Any = None,
    groups: Any = None,
    scores: bool = False,
    keep_float64: bool = False,
) -> Estimates:
    """I(x; y | given) for each named x, or, as ``scores`` of a single x, for each of its columns.

    The values are float32 if every x is, unless ``keep_float64``.
    """
    n_threads = thread_count(threads)
    device = device_of_samples(given, **named, y=y)
    with device or nullcontext():
        by_column = scores and len(named) == 1
        read = read_matrix if by_column else read_side
        layers = [read(name, value, device) for name, value in named.items()]
        target = read_side("y", y, device, classes=options.classes)
        problem = Problem(layers, target, read_groups(groups, target.n_rows), options, by_column)
        if given is not None:
            problem.given = read_side("given", given, None)
        check_problem(problem)
        chooses_null = options.null == "auto" and options.n_permutations > 0
        serial = serial_layer(problem) if chooses_null else None
        null_kind = "shift" if options.null == "shift" or serial else "shuffle"
        if null_kind == "shift":
            problem.shifts = draw_shifts(problem.groups, options.n_permutations, options.seed)
        results = run_on_gpu(problem, device) if device else run_on_cpu(problem, n_threads)
        # Among scores, a column that determines y is no surprise: it simply scores highest.
        check_results(problem, results, warn=not scores)
        if serial:
            warn_of_serial_dependence(serial)

        float32 = not keep_float64 and all(layer.values.itemsize == 4 for layer in layers)
        dtype = np.float32 if float32 else np.float64
        if device:
            values, live = device.contiguous(results.values, dtype), results.live
        else:
            source = next(iter(named.values()))
            values = like(results.values.astype(dtype, copy=False), source)
            live = like(results.live, source)
    return Estimates(values, live, problem.groups.labels, results.chosen, null_kind)
