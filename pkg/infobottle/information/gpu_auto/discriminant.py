"""The discriminant candidate: the gain in log-likelihood of ridge linear discriminant analysis.

The scores are tempered to suit the held-out rows. At that temperature, the gains on training and
on held-out rows lie equally far on either side of the model's true gain, so their mean is taken.
"""

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information.gpu_auto.dense import row_products, solve
from infobottle.information.gpu_auto.layout import Layout, Mask, Numbers
from infobottle.information.gpu_auto.sample import Sample, Side
from infobottle.information.gpu_auto.view import Predictor, View

#: Indicators are formed for this many classes at a time, which bounds their memory.
CLASSES_AT_ONCE = 64


def _class_sums(layout: Layout, by_fold: Array, codes: Array, n_classes: int) -> Array:
    """(samples, folds, classes, variables): the sums over each class's rows."""
    classes, parts = layout.device.arange(n_classes)[:, None], []
    for first in range(0, n_classes, CLASSES_AT_ONCE):
        members = codes == classes[first : first + CLASSES_AT_ONCE]
        parts.append(row_products(layout.device.contiguous(members, np.float64), by_fold))
    return layout.xp.concatenate(parts, axis=2)


def _fit(view: View, sums: Array, sizes: Array, penalty: Numbers) -> tuple[Array, Array]:
    """The weights and offsets of the classifier that the rows outside each fold give."""
    layout, outside = view.layout, view.layout.folds.outside
    totals, sizes = outside(sums), outside(sizes)
    n = sizes.sum(axis=2, keepdims=True)
    means, centre = totals / sizes.clip(1, None), totals.sum(axis=2, keepdims=True) / n
    within = outside(view.grams) - totals.swapaxes(-1, -2) @ means
    means = (means - centre) * (sizes > 0)
    weights = n * solve(layout.device, within, layout.spread(penalty, 4), means)
    return weights, -(weights * (centre + means / 2)).sum(axis=-1, keepdims=True)


class Scores:
    """Every class's score for the ``scored`` rows of each fold."""

    def __init__(
        self, layout: Layout, scores: Array, codes: Array, scored: Array, log_prior: Array
    ) -> None:
        self.layout, self.scores, self.scored, self.log_prior = layout, scores, scored, log_prior
        self.own = layout.device.take(scores, codes, -2)

    def gain(self, temperature: Numbers) -> Numbers:
        """(3, samples): the mean gain in log-likelihood, and its two derivatives."""
        xp, scale = self.layout.xp, self.layout.spread(temperature, 4)
        logits = scale * self.scores + self.log_prior
        largest = xp.amax(logits, 2)[:, :, None]
        weights = xp.exp(logits - largest)
        total = weights.sum(axis=2, keepdims=True)
        weighted = weights * self.scores / total
        mean = weighted.sum(axis=2, keepdims=True)
        variance = (weighted * self.scores).sum(axis=2, keepdims=True) - mean * mean
        terms = xp.stack([scale * self.own - largest - xp.log(total), self.own - mean, -variance])
        means = (terms * self.scored).sum((2, 3, 4)) / self.scored.sum((1, 2, 3))
        return self.layout.device.download(means)


def _best_temperature(scores: Scores, where: Mask) -> tuple[Numbers, Numbers]:
    """The temperature of the largest gain, and that gain, by Newton's method within a bracket."""
    low, high = formulas.LEAST_TEMPERATURE, formulas.MOST_TEMPERATURE
    temperature, (best, best_gain) = np.ones(len(where)), np.zeros((2, len(where)))
    for _ in range(formulas.MOST_TEMPERATURE_STEPS):
        gain, slope, curvature = scores.gain(temperature)
        better = where & (gain > best_gain)
        best[better], best_gain[better] = temperature[better], gain[better]
        low, high = np.where(slope > 0, temperature, low), np.where(slope > 0, high, temperature)
        with np.errstate(all="ignore"):
            step = temperature - slope / curvature
        step = np.where((low < step) & (step < high), step, (low + high) / 2)
        where = where & (slope * (step - temperature) >= formulas.TEMPERATURE_TOLERANCE)
        if not where.any():
            break
        temperature = step
    return best, best_gain


def offer_discriminant(sample: Sample, x: Predictor, labels: Side, where: Mask) -> View:
    """Offers the candidate, and returns the view of x that fits better."""
    layout, device, xp, folds = sample.layout, sample.device, sample.layout.xp, sample.layout.folds
    codes = folds.split(labels.codes() * layout.spread(where))
    n_classes = int(labels.n_distinct[where].max())
    # The view and the penalty are those that best regress the classes' indicators.
    of_scores = _class_sums(layout, x.scores.by_fold, codes, n_classes)
    of_raw = _class_sums(layout, x.raw.by_fold, codes, n_classes)
    scores_penalty, scores_error = x.scores.best_ridge(of_scores)
    raw_penalty, raw_error = x.raw.best_ridge(of_raw)
    is_raw = where & (raw_error < scores_error)
    view, sums = x.scores.replaced(is_raw, x.raw), layout.choose(is_raw, of_raw, of_scores)
    sizes = _class_sums(layout, device.contiguous(folds.valid, np.float64), codes, n_classes)
    weights, offsets = _fit(view, sums, sizes, np.where(is_raw, raw_penalty, scores_penalty))

    # A class that a sample lacks has a prior of 0, and so no weight.
    log_prior = xp.log(sizes.sum(axis=1, keepdims=True) / layout.spread(sample.n, 4))
    most_rows = formulas.MOST_SCORES // labels.n_distinct.clip(1, n_classes) // formulas.FOLDS
    longest = int(most_rows[where].max())
    features, codes, valid = (a[..., :longest] for a in (view.by_fold, codes, folds.valid))
    scored = valid & (layout.positions[: valid.shape[-1]] < layout.spread(most_rows, 4))
    held_out = Scores(layout, weights @ features + offsets, codes, scored, log_prior)
    temperature, held_out_gain = _best_temperature(held_out, where)
    # Each fold is scored again, by the classifier of the fold before, which was trained on it.
    scores = xp.roll(weights, 1, 1) @ features + xp.roll(offsets, 1, 1)
    trained_gain = Scores(layout, scores, codes, scored, log_prior).gain(temperature)[0]
    deviations = formulas.chi_square_deviation(view.rank * (labels.n_distinct - 1), sample.n)
    values = (held_out_gain + trained_gain) / 2
    sample.offer_values(formulas.Candidate.discriminant, values, deviations, where)
    return view
