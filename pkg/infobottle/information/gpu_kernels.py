"""Runs KSG or "linear" in the GPU's kernels, in memory that the caller's framework allocates."""

from functools import partial
from itertools import pairwise

import numpy as np

from infobottle.common.arrays import Array
from infobottle.common.devices import Device
from infobottle.information.diagnostics import too_few_rows
from infobottle.information.problem import Problem, Results
from infobottle.information.samples import Side, not_finite

#: From this many rows in a lone group, "linear" has the framework sort y: a radix sort then
#: replaces nine or more passes of the kernels' merge sort.
LEAST_ROWS_TO_ARGSORT = 2**18


def _without_dead_columns(device: Device, problem: Problem, side: Side, order: Array) -> Side:
    """A wide side less the columns that vary in no group, or the CPU's error if too many do.

    The GPU forms the covariance of all columns, which could exhaust its memory.
    """
    values, sizes, too_wide = side.values, problem.groups.sizes, device.kernels.too_wide
    if not too_wide(live=values.shape[1], n=sizes.min()):
        return side
    if not device.xp.isfinite(values).all():
        raise not_finite(side)
    spans = (slice(*span) for span in pairwise(problem.groups.bounds.tolist()))
    blocks = (values[span if order is None else order[span]] for span in spans)
    varies = device.download(device.xp.stack([(rows != rows[0]).any(0) for rows in blocks]))
    for group, live in enumerate(varies.sum(1)):
        if too_wide(live=live, n=sizes[group]):
            raise too_few_rows(problem, group, f"{side.name} ({live:,} varying columns)")
    varies[0, 0] = True  # the kernels need a column
    kept = device.upload(np.flatnonzero(varies.any(0)))
    return Side(side.name, device.contiguous(values[:, kept]))


def run_kernels(problem: Problem, device: Device) -> Results:
    layers, y, groups, options = problem.layers, problem.y, problem.groups, problem.options
    order = None if groups.order is None else device.upload(groups.order)
    y_order = None
    if options.method == "linear":
        narrowed = partial(_without_dead_columns, device, problem, order=order)
        y = narrowed(y)
        if not problem.by_column:
            layers = [narrowed(layer) for layer in layers]
        if len(groups.sizes) == y.values.shape[1] == 1 and y.n_rows >= LEAST_ROWS_TO_ARGSORT:
            y_order = device.xp.argsort(y.values[:, 0])
    shape = layers[0].values.shape[1] if problem.by_column else len(layers), len(groups.sizes)
    values = device.empty((1 + options.n_permutations, *shape), np.float64)
    live, status = device.empty(shape, np.int64), device.empty(shape, np.int8)
    run = partial(
        device.call,
        "layerwise_information",
        values=values,
        live=live,
        status=status,
        layers=[device.export(layer.values) for layer in layers],
        y=y.values,
        y_classes=y.n_classes > 0,
        bounds=groups.bounds.tolist(),
        order=order,
        y_order=y_order,
        by_column=problem.by_column,
        options=options,
    )
    workspace_bytes = run(workspace=None)
    run(workspace=device.empty(workspace_bytes, np.uint8))
    return Results(values, live, device.download(status))
