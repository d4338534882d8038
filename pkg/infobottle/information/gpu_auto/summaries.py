"""The summary candidates: KSG on one or two columns that hold what read-outs of x say about y.

The read-outs are a ridge regression and a quadratic form for each of two targets, and the distance
from x's centre. Canonical correlation analysis combines those that beat chance.
"""

import math

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information.gpu_auto.dense import reduced, row_products, squared_lengths
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask, Numbers
from infobottle.information.gpu_auto.neighbours import (
    COARSE,
    offer_against_labels,
    offer_neighbours,
)
from infobottle.information.gpu_auto.sample import Sample, Side
from infobottle.information.gpu_auto.view import Canonical, Predictor, View


def _quadratic_readout(layout: Layout, white: Array, target: Array, least: Numbers) -> Array:
    """u'M⁵u for each whitened observation u, where M sums target · uu' over the other folds.

    It is zero where the moments show that its correlation with the target is hopeless.
    """
    xp, folds = layout.xp, layout.folds
    moments = row_products(white * folds.split(target), white)
    outside = folds.outside(moments)
    square = outside @ outside
    forms = square @ square @ outside
    norms = (forms * forms).sum(axis=(2, 3), keepdims=True)
    forms = forms / xp.sqrt(xp.where(norms > 0, norms, np.inf))
    correlation = (forms * moments).sum((1, 2, 3))[:, None, None] / math.sqrt(2)
    readout = folds.join(((forms @ white) * white).sum(axis=2, keepdims=True))
    return readout * (xp.abs(correlation) >= layout.spread(least / 2))


def _second_adds_to_first(layout: Layout, summaries: Array, targets: View, least: Numbers) -> Mask:
    """Whether the second summary adds to the first, its size and its square."""
    xp, first = layout.xp, summaries[:, :1]
    columns = xp.concatenate([first, xp.abs(first), first * first, summaries[:, 1:2]], axis=1)

    def unexplained(count: int) -> Numbers:
        view = View.of(layout, columns[:, :count], np.full(len(columns), count))
        return Canonical.of(view, targets).log_determinant(targets.rank)

    return unexplained(3) - unexplained(4) > least**2


def _summaries_of(
    sample: Sample, x: Predictor, view: View, targets: Array, where: Mask
) -> tuple[Array, Counts]:
    """At most one summary for each target, strongest first, and how many there are: often none."""
    layout, xp = sample.layout, sample.layout.xp
    least = formulas.least_readout_correlation(sample.n)
    where, targets = where & (least < 1), layout.standardised(targets)
    axes, most = x.scores, formulas.MOST_QUADRATIC_AXES
    if (too_wide := axes.width > most).any():
        axes = View.of(layout, *reduced(layout, axes.features, axes.width, most, too_wide))
    white, count = axes.whitener[:, None] @ axes.by_fold, targets.shape[1]
    quadratic = [
        _quadratic_readout(layout, white, targets[:, t, None], least) for t in range(count)
    ]
    radius = xp.log(1 + squared_lengths(x.scores.features))
    readouts = xp.concatenate([view.held_out_readout(targets), *quadratic, radius], axis=1)
    readouts = layout.standardised(readouts)

    beats_chance = xp.abs(row_products(readouts, targets)) > layout.spread(least * sample.n)
    kept = beats_chance.any(-1)[..., None] & layout.spread(where)
    n_kept = layout.device.download(kept.sum((1, 2)))
    if not n_kept.any():
        return readouts, n_kept
    source = View.of(layout, readouts * kept, n_kept)
    target = View.of(layout, targets, count * where)
    canonical = Canonical.of(source, target)
    summaries = layout.standardised(canonical.x_weights @ source.features)
    width = canonical.count_above(least)
    if (width == 2).any():
        width -= (width == 2) & ~_second_adds_to_first(layout, summaries, target, least)
    return sample.untied(summaries, width), width


def offer_summaries(
    sample: Sample, x: Predictor, view: View, y: Side, y_scores: Array, where: Mask
) -> None:
    """``view`` is the one of x's two that the linear read-out takes."""
    layout, target = sample.layout, y_scores[:, :1]
    # A y of several columns is reduced to its distance from its centre.
    if (several := where & (y.width > 1)).any():
        radius = sample.untied(squared_lengths(sample.normal_scores(y)), several * 1)
        target = layout.choose(several, radius, target)
    targets = layout.xp.concatenate([target, layout.xp.abs(target)], axis=1)
    summaries, width = _summaries_of(sample, x, view, targets, where)
    for count in range(1, width.max() + 1):
        pair, columns = (summaries[:, :count], target), np.full(len(width), count + 1)
        candidate = formulas.Candidate.summaries
        offer_neighbours(sample, candidate, (COARSE,), x.side, pair, columns, width >= count)


def offer_class_summaries(
    sample: Sample, x: Predictor, view: View, labels: Side, where: Mask
) -> None:
    layout = sample.layout
    classes = layout.device.arange(formulas.MOST_SUMMARY_CLASSES - 1)[:, None]
    indicators = layout.device.contiguous(labels.codes() == classes, np.float64)
    targets = layout.first_rows(indicators, (labels.n_distinct - 1) * where)
    summaries, width = _summaries_of(sample, x, view, targets, where)
    if width.any():
        candidate = formulas.Candidate.class_summaries
        offer_against_labels(sample, candidate, x.side, summaries, labels, width > 0)
