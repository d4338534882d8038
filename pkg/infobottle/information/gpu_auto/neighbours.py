"""The candidates that count nearest neighbours, against numbers or labels, and negentropy."""

from typing import Any

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information import samples
from infobottle.information.gpu_auto.dense import reduced
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask, Numbers
from infobottle.information.gpu_auto.sample import Sample, Side
from infobottle.information.gpu_auto.view import View
from infobottle.information.gpu_kernels import run_kernels
from infobottle.information.groups import Groups
from infobottle.information.problem import EstimatorOptions, Problem

FINE, COARSE = formulas.NEIGHBOURS
#: Comparing every pair of rows takes n² steps. Past this many rows, KSG against labels takes the
#: tiled search, and negentropy averages over this many.
MOST_ROWS_IN_PAIRS = 2**15


def _wanted(k: int, scales: tuple[int, ...], x: Side) -> Mask:
    """Where KSG tries this k. Wide neighbourhoods would jump between a discrete x's cells."""
    return np.where(x.discrete, k == FINE, k in scales)


def _ksg(
    layout: Layout, a: Array, b: Array, k: int, rows: Counts, blocks: Counts, n_classes: int = 0
) -> Numbers:
    """The mean of KSG's estimates in each sample's first ``blocks`` blocks of ``rows`` rows."""
    device, values = layout.device, np.zeros(len(rows))
    neighbours = np.minimum(k, rows - 1) * (blocks > 0)
    for count in np.unique(neighbours[neighbours > 0]).tolist():
        where = neighbours == count
        used = layout.positions < layout.spread(rows * blocks * where, 2)
        a_rows, b_rows = (device.contiguous(stack.swapaxes(1, 2)[used]) for stack in (a, b))
        groups = Groups(None, np.append(0, rows[where].repeat(blocks[where]).cumsum()))
        x, y = samples.Side("x", a_rows), samples.Side("y", b_rows, n_classes)
        problem = Problem([x], y, groups, EstimatorOptions("ksg", count), by_column=False)
        found = device.download(run_kernels(problem, device).values)[0, 0]
        owners = np.flatnonzero(where).repeat(blocks[where])
        values += np.bincount(owners, found / blocks[owners], len(rows))
    return values


def offer_neighbours(
    sample: Sample,
    candidate: Any,
    scales: tuple[int, ...],
    x: Side,
    pair: tuple[Array, Array],
    width: Counts,
    where: Mask,
    n_parts: int = 1,
) -> None:
    """Offers KSG between a pair of stacks, the first made from x, with ``width`` rows together.

    Neighbours are sought only within each of ``n_parts`` equal ranges of the observations.
    """
    n = sample.n
    all_blocks = n_parts * np.ceil(n / formulas.most_block_rows(width) / n_parts).astype(np.int64)
    blocks, rows = np.minimum(all_blocks, formulas.MOST_BLOCKS), n // all_blocks
    for k in formulas.NEIGHBOURS:
        wanted = where & _wanted(k, scales, x)
        wanted &= sample.could_win(formulas.neighbour_deviation(k, rows * blocks))
        found = zip(_ksg(sample.layout, *pair, k, rows, blocks * wanted), rows, blocks, strict=True)
        estimates = (formulas.ksg_estimate(candidate, value, k, *size) for value, *size in found)
        sample.offer(estimates, wanted)


def _class_terms(
    layout: Layout, points: Array, labels: Side, n: Counts, n_queries: Counts, *, euclidean: bool
) -> Numbers:
    """(scales, samples): KSG against labels among the first n rows, from the first queries."""
    shape = len(n), len(formulas.NEIGHBOURS), max(1, int(n_queries.max()))
    terms = layout.compute(
        "class_terms", points, labels.codes(), n, euclidean, shape=shape, dtype=np.float64
    )
    return layout.device.download(terms.sum(-1)).T / np.maximum(n_queries, 1)


def offer_against_labels(
    sample: Sample, candidate: Any, x: Side, points: Array, labels: Side, where: Mask
) -> None:
    """Offers KSG between labels and a few untied columns made from x, in the maximum norm."""
    layout, n = sample.layout, sample.n
    many = n > MOST_ROWS_IN_PAIRS
    paired = n * (where & ~many)
    found = _class_terms(layout, points, labels, paired, paired, euclidean=False)
    codes = layout.device.contiguous(labels.codes(), np.float64)
    for k, values in zip(formulas.NEIGHBOURS, found, strict=True):
        wanted = where & _wanted(k, (FINE, COARSE), x)
        tiled = _ksg(layout, points, codes, k, n, (wanted & many) * 1, labels.n_distinct.max())
        deviations = formulas.neighbour_deviation(k, n)
        sample.offer_values(candidate, np.where(many, tiled, values), deviations, wanted)


def offer_class_neighbours(sample: Sample, x: Side, view: View, labels: Side, where: Mask) -> None:
    """Offers KSG against labels: on normal scores, or on many columns' principal components."""
    layout, candidate = sample.layout, formulas.Candidate.class_neighbours
    narrow = where & (x.width <= formulas.MOST_RANKED_CLASS_COLUMNS)
    if narrow.any():
        offer_against_labels(sample, candidate, x, sample.untied_side(x, narrow), labels, narrow)
    n_queries = np.minimum(sample.n, formulas.MOST_QUERIES)
    where = where & ~narrow & sample.could_win(formulas.neighbour_deviation(COARSE, n_queries))
    if not where.any():
        return
    n, axes = np.minimum(sample.n, formulas.MOST_POINTS), formulas.MOST_CLASS_AXES
    points = view.features * (layout.positions < formulas.MOST_POINTS)
    too_wide = where & ((view.rank > axes) | (view.width > 2 * axes))
    points, width = reduced(layout, points, view.width, axes, too_wide)
    width = width * where
    points = layout.first_rows(points, width)
    seeds = sample.next_seeds(width)
    noise = layout.compute("draw_units", seeds, shape=points.shape, dtype=np.float64)
    spread = layout.xp.sqrt((points[:, :1] ** 2).sum(axis=-1, keepdims=True) / layout.spread(n))
    points = points + formulas.DISTANCE_NOISE * spread * layout.first_rows(noise, width)
    found = _class_terms(layout, points, labels, n * where, n_queries * where, euclidean=True)
    for k, values in zip(formulas.NEIGHBOURS, found, strict=True):
        deviations = formulas.neighbour_deviation(k, n_queries)
        sample.offer_values(candidate, values, deviations, where & _wanted(k, (FINE, COARSE), x))


def clear_negentropy(layout: Layout, variates: Array, count: Counts) -> Numbers:
    """The negentropy of the first ``count`` white variates, or 0 if chance could explain it."""
    if not count.any():
        return np.zeros(len(count))
    n = np.minimum(layout.n, formulas.most_block_rows(count))
    n_queries = np.minimum(n, MOST_ROWS_IN_PAIRS)
    points, shape = layout.first_rows(variates, count), (len(n), 1, int(n_queries.max()))
    sides = layout.compute("log_sides", points, n * (count > 0), shape=shape, dtype=np.float64)
    gap = formulas.negentropy_from(layout.device.download(sides.sum((1, 2))) / n_queries, count, n)
    return np.where(gap > formulas.least_negentropy(count, n), gap, 0)
