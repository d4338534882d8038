"""The candidates that start from canonical correlations: Gaussian, variates and radial variates."""

from typing import Any

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information.gpu_auto.dense import row_products, squared_lengths, whitener
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask, Numbers
from infobottle.information.gpu_auto.neighbours import FINE, clear_negentropy, offer_neighbours
from infobottle.information.gpu_auto.sample import Sample, Side
from infobottle.information.gpu_auto.view import Canonical, Predictor, View

Candidate = formulas.Candidate


class Fit:
    """The canonical correlations of a view of x with y. ``is_raw`` says which view, by sample."""

    def __init__(self, x: View, y: View, is_raw: Mask) -> None:
        self.x, self.y, self.canonical = x, y, Canonical.of(x, y)
        self.candidates = [Candidate.gaussian_raw if raw else Candidate.gaussian for raw in is_raw]
        self.whole = self.leading(y.rank)

    def leading(self, count: Counts) -> list[Any]:
        """The estimates from the ``count`` largest: count (p + q - count) degrees of freedom."""
        p = self.x.rank + self.y.rank - count
        sums = self.canonical.log_determinant(count)
        arguments = zip(self.candidates, sums, p, count, self.x.layout.n, strict=True)
        return [formulas.gaussian_estimate(*own) for own in arguments]


def _values(estimates: list[Any]) -> Numbers:
    return np.array([estimate.value for estimate in estimates])


def _lowered(estimates: list[Any], gaps: Numbers) -> list[Any]:
    for estimate, gap in zip(estimates, gaps, strict=True):
        estimate.value -= gap
    return estimates


def _count_normal(layout: Layout, variates: Array, not_normal: Counts) -> Counts:
    """How many leading variates are jointly normal, given a count of them that is not."""
    normal = np.zeros_like(not_normal)
    while (unsettled := normal + 1 < not_normal).any():
        count = (normal + not_normal) // 2
        fails = clear_negentropy(layout, variates, count * unsettled) > 0
        not_normal = np.where(fails, count, not_normal)
        normal = np.where(unsettled & ~fails, count, normal)
    return normal


def _offer_leading_only(sample: Sample, fit: Fit, variates: Array, clear: Counts) -> Mask:
    """Offers the leading normal variates alone where the rest may only repeat them; says where."""
    beyond = _values(fit.whole) - _values(fit.leading(clear))
    deviations = np.array([estimate.deviation for estimate in fit.whole])
    doubtful = (fit.y.rank > 1) & (beyond >= formulas.GATE * deviations)
    count = fit.canonical.count_above(1 / np.sqrt(sample.n)) * doubtful
    gap = clear_negentropy(sample.layout, variates, count)
    normal = _count_normal(sample.layout, variates, count * (gap > 0))
    estimates = fit.leading(np.where(normal > 0, normal, count))
    sample.offer(_lowered(estimates, gap * (normal == 0)), gap > 0)
    return gap > 0


def offer_gaussian(sample: Sample, x: Predictor, y_scores: Array, y_width: Counts) -> View:
    """Offers the Gaussian candidates and those that use variates. Returns the better view of x."""
    layout, n = sample.layout, sample.n
    target, everywhere = View.of(layout, y_scores, y_width), np.ones(len(n), bool)
    scores, raw = Fit(x.scores, target, ~everywhere), Fit(x.raw, target, everywhere)
    raw_is_better = _values(raw.whole) > _values(scores.whole)
    view = x.scores.replaced(raw_is_better, x.raw)
    # The normal scores of one column need no check.
    if not (several := target.rank > 1).any():
        sample.offer(scores.whole, everywhere)
        sample.offer(raw.whole, everywhere)
        return view

    better = Fit(view, target, raw_is_better)
    variates = layout.standardised(better.canonical.y_weights @ target.features)
    least = formulas.least_canonical_correlation(view.rank, target.rank, n)
    clear = better.canonical.count_above(least) * several
    whole = ~_offer_leading_only(sample, better, variates, clear)
    gap = clear_negentropy(layout, variates, clear * whole)
    for fit in (scores, raw):
        sample.offer(_lowered(fit.whole, gap), whole)
    if not (found := clear > 0).any():
        return view

    width = np.minimum(clear, formulas.MOST_VARIATES)
    leading = layout.first_rows(variates, width)
    pair = sample.untied(view.held_out_readout(leading), width), sample.untied(leading, width)
    offer_neighbours(sample, Candidate.variates, (FINE,), x.side, pair, 2 * width, found)
    radial = found & formulas.tries_radial_variates(np.maximum(view.width, target.width), n)
    if radial.any():
        _offer_radial_variates(sample, x.side, view, target, radial)
    return view


def _radial_view(sample: Sample, view: View, where: Mask) -> View:
    """The features times each of some bumps in the normal score of their length."""
    layout, width = sample.layout, view.width * where
    features = layout.first_rows(view.features, width)
    radius = sample.untied(squared_lengths(features), where * 1)
    shape = len(features), formulas.RADIAL_KNOTS, layout.length
    weights = layout.compute("radial_weights", radius, shape=shape, dtype=np.float64)
    expanded = (weights[:, :, None] * features[:, None]).reshape(len(features), -1, layout.length)
    return View.of(layout, expanded, formulas.RADIAL_KNOTS * width)


def _offer_radial_variates(
    sample: Sample, x: Side, x_view: View, y_view: View, where: Mask
) -> None:
    """Offers KSG between held-out variates whose weights vary with the distance from the centre."""
    layout, folds = sample.layout, sample.layout.folds
    source, target = _radial_view(sample, x_view, where), _radial_view(sample, y_view, where)
    x_whitener, _ = whitener(layout.device, folds.outside(source.grams))
    y_whitener, _ = whitener(layout.device, folds.outside(target.grams))
    cross = folds.outside(row_products(target.by_fold, source.by_fold))
    fitted = Canonical(layout, x_whitener, y_whitener, cross)
    least = formulas.least_radial_correlation(source.rank, target.rank, sample.n)
    width = np.minimum(fitted.count_above(least[:, None]).min(1), formulas.MOST_VARIATES)
    if not width.any():
        return

    def untied_variates(weights: Array, view: View) -> Array:
        by_fold = layout.first_rows(weights, width) @ view.by_fold
        return sample.untied(folds.join(layout.standardised(by_fold, folds.valid)), width)

    a, b = untied_variates(fitted.x_weights, source), untied_variates(fitted.y_weights, target)
    # A weak last pair can cost KSG more than it adds.
    for count in (width, np.maximum(width - 1, 0)):
        pair = layout.first_rows(a, count), layout.first_rows(b, count)
        # Each fold has variates of its own, so neighbours are sought within folds.
        candidate, parts = Candidate.radial_variates, formulas.FOLDS
        offer_neighbours(sample, candidate, (FINE,), x, pair, 2 * count, count > 0, parts)
