"""Cuts a problem into stacks of like samples that fit in memory, and collects their estimates.

A stack holds groups of similar size, layers of equal width, and their permutations.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from infobottle._native import EstimatorStatus
from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.common.devices import Device
from infobottle.information.gpu_auto.candidates import offer_candidates
from infobottle.information.gpu_auto.layout import Counts, Layout
from infobottle.information.gpu_auto.sample import Sample, Side
from infobottle.information.gpu_auto.variable import Classes, Variable
from infobottle.information.problem import Problem, Results
from infobottle.information.samples import not_finite

#: The most numbers in a stack, unless one sample has more. Some twenty stacks exist at a time.
MOST_ENTRIES = 2**24
#: Past this many samples the host's loops over them take the time, so larger stacks gain nothing.
MOST_SAMPLES = 2**12
#: The read-outs and sorts of a sample take about as much memory as this many more columns.
WORKING_COLUMNS = 8


def _stack_size(length: int, width: int) -> int:
    """How many samples of this shape a stack may hold."""
    return min(max(1, MOST_ENTRIES // (length * (width + WORKING_COLUMNS))), MOST_SAMPLES)


def _similar_groups(sizes: Counts, width: int) -> Iterator[Counts]:
    """Sets of groups, each of which fills at least half of the stack that it shares."""
    left = np.argsort(-sizes, kind="stable")
    while len(left):
        longest = int(sizes[left[0]])
        groups = left[: _stack_size(longest, width)]
        groups = groups[2 * sizes[groups] >= longest]
        yield groups
        left = left[len(groups) :]


def _layer_stacks(problem: Problem, device: Device, rows: Array) -> Iterator[tuple[Counts, Array]]:
    """The numbers of some layers, and their stack: each layer's groups, which have these rows."""
    n_groups, length = rows.shape
    if problem.by_column:
        matrix, step = problem.layers[0].values, max(1, _stack_size(length, 1) // n_groups)
        for first in range(0, matrix.shape[1], step):
            columns = matrix[:, first : first + step].T[:, rows]
            stack = device.contiguous(columns, np.float64).reshape(-1, 1, length)
            yield first + np.arange(len(columns)), stack
        return
    widths = np.array([layer.values.shape[1] for layer in problem.layers])
    for width in np.unique(widths).tolist():
        alike, step = (
            np.flatnonzero(widths == width),
            max(1, _stack_size(length, width) // n_groups),
        )
        for layers in np.split(alike, range(step, len(alike), step)):
            stacks = [_stack_of(device, problem.layers[i].values, rows) for i in layers]
            yield layers, device.xp.concatenate(stacks)


def _stack_of(device: Device, values: Array, rows: Array) -> Array:
    return device.contiguous(values[rows].swapaxes(1, 2), np.float64)


def _best_estimates(
    given: Layout, x: Side, y: Side, *, from_x: bool, table_alone: bool
) -> list[Any]:
    """The estimate that each sample's choice ends with."""
    ceilings = np.minimum(x.variable.ceiling[x.samples], y.variable.ceiling[y.samples])
    choices = [formulas.Choice(ceiling) for ceiling in ceilings]
    pairs = given.runs(x.codes() * given.length + y.codes())
    if not table_alone:
        sample = Sample(given, x, y, pairs, choices)
        offer_candidates(sample, *((sample.x, sample.y) if from_x else (sample.y, sample.x)))
    if (tabled := x.may_be_labels & y.may_be_labels).any():
        for i, cells in Classes(given, pairs).sizes(tabled).items():
            margins = x.variable.sizes[x.samples[i]], y.variable.sizes[y.samples[i]]
            choices[i].offer(formulas.table_estimate(*margins, cells))
    return [choice.best() for choice in choices]


def _kinds(
    x: Variable, y: Variable, of_y: Counts, n: Counts
) -> Iterator[tuple[Counts, bool, bool]]:
    """Sets of x's samples that take one route: (samples, read out from x, by the table alone)."""
    labels, width, distinct = y.labels[of_y], y.width[of_y], y.n_distinct[of_y]
    from_x = formulas.reads_out_from_x(x.labels, x.width, x.n_distinct, labels, width, distinct)
    table_alone = (x.labels & labels) | formulas.table_suffices(x.n_distinct, distinct, n)
    table_alone &= x.may_be_labels & y.may_be_labels[of_y]
    routes = np.column_stack([from_x, table_alone, x.labels | labels])
    varies = (x.width > 0) & (width > 0)
    for route in np.unique(routes[varies], axis=0):
        yield np.flatnonzero(varies & (routes == route).all(1)), route[0], route[1]


def _working_width(side: Variable, other: Variable) -> int:
    """A side's columns, or its classes if the discriminant may hold a score for each."""
    scored = formulas.tries_discriminant(side.n_distinct, other.width.max(), side.labels)
    return int(np.maximum(side.width, side.n_distinct * (scored & side.may_be_labels)).max())


def _partners(problem: Problem, groups: Counts, draws: Counts, length: int) -> Counts:
    """(samples, length): the row of y that goes with each row of x, in each group and draw."""
    n = problem.groups.sizes[groups]
    if problem.shifts is None:
        return formulas.partners(problem.options.seed, groups, draws, n, length)
    shifts = np.where(draws > 0, problem.shifts[draws - 1, groups], 0)
    return (np.arange(length) + shifts[:, None]) % n[:, None]


def _estimate_stack(
    problem: Problem, layout: Layout, x: Variable, y: Variable, cells: Counts, results: Results
) -> None:
    """Fills in every draw's results. ``cells`` has a row for the layer and one for the group."""
    device, options, length = layout.device, problem.options, layout.length
    of_y, n_draws = np.arange(len(layout.n)) % len(y.width), 1 + options.n_permutations
    assert results.chosen is not None
    step = _stack_size(length, _working_width(x, y) + _working_width(y, x))
    for members, from_x, table_alone in _kinds(x, y, of_y, layout.n):
        total = n_draws * len(members)
        for first in range(0, total, step):
            draws, at = np.divmod(np.arange(first, min(first + step, total)), len(members))
            samples = members[at]
            (layers, groups), n = cells[:, samples], layout.n[samples]
            rows = partners = layout.positions[None, None]
            if draws.any():
                partners = device.upload(_partners(problem, groups, draws, length)[:, None])
            sides = Side(device, x, samples, rows), Side(device, y, of_y[samples], partners)
            given = Layout(device, n, length)
            best = _best_estimates(given, *sides, from_x=from_x, table_alone=table_alone)
            results.values[draws, layers, groups] = [estimate.value for estimate in best]
            for i in np.flatnonzero(draws == 0):
                results.chosen[layers[i], groups[i]] = best[i].candidate.value
                if best[i].saturated and n[i] >= formulas.FEWEST_ROWS_TO_SATURATE:
                    results.status[layers[i], groups[i]] = EstimatorStatus.saturated.value


def run_auto(problem: Problem, device: Device) -> Results:
    """The results of "auto" for samples on a GPU."""
    for side in (problem.y, *problem.layers):
        if not device.xp.isfinite(side.values).all():
            raise not_finite(side)
    widths, sizes = [layer.values.shape[1] for layer in problem.layers], problem.groups.sizes
    shape = widths[0] if problem.by_column else len(widths), len(sizes)
    values = np.zeros((1 + problem.options.n_permutations, *shape))
    live = np.zeros(shape, np.int64)
    status, chosen = np.zeros(shape, np.int8), np.zeros(shape, np.int8)
    results = Results(values, live, status, chosen)
    order = None if problem.groups.order is None else device.upload(problem.groups.order)
    y_classes = True if problem.y.n_classes else problem.options.classes
    widest = max(problem.y.values.shape[1], 1 if problem.by_column else max(widths))

    for groups in _similar_groups(sizes, widest):
        layout = Layout(device, sizes[groups], int(sizes[groups].max()))
        # A group's first row fills its padding.
        starts = layout.spread(problem.groups.bounds[groups], 2)
        rows = starts + layout.positions * layout.valid[:, 0]
        rows = rows if order is None else order[rows]
        y = Variable(layout, _stack_of(device, problem.y.values, rows), y_classes)
        for layers, stack in _layer_stacks(problem, device, rows):
            cells = np.stack([layers.repeat(len(groups)), np.tile(groups, len(layers))])
            stacked = Layout(device, sizes[cells[1]], layout.length)
            x = Variable(stacked, stack, classes=None)
            live[cells[0], cells[1]] = x.width
            _estimate_stack(problem, stacked, x, y, cells, results)
    return Results(device.upload(values), device.upload(live), status, chosen)
