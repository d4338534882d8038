"""Which candidates a stack of samples gets, and in what order."""

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information.gpu_auto.discriminant import offer_discriminant
from infobottle.information.gpu_auto.gaussian import offer_gaussian
from infobottle.information.gpu_auto.layout import Mask
from infobottle.information.gpu_auto.neighbours import (
    COARSE,
    FINE,
    offer_class_neighbours,
    offer_neighbours,
)
from infobottle.information.gpu_auto.sample import Sample, Side
from infobottle.information.gpu_auto.summaries import offer_class_summaries, offer_summaries
from infobottle.information.gpu_auto.view import Predictor, View


def _neighbours_could_win(sample: Sample) -> Mask:
    return sample.could_win(formulas.neighbour_deviation(COARSE, sample.n))


def _offer_for_numbers(
    sample: Sample, x: Predictor, view: View, y: Side, y_scores: Array, where: Mask
) -> None:
    """The KSG candidates that take y as numbers. ``view`` is the Gaussian candidates' choice."""
    where = where & _neighbours_could_win(sample)
    where &= ~(y.may_be_labels & formulas.classes_suffice(x.side.width, y.n_distinct))
    width = x.side.width + y.width
    if (narrow := where & (width <= formulas.MOST_ALL_COLUMNS)).any():
        pair = sample.untied_side(x.side, narrow), y_scores[:, : int(y.width[narrow].max())]
        candidate = formulas.Candidate.all_columns
        offer_neighbours(sample, candidate, (FINE, COARSE), x.side, pair, width, narrow)
    has_class_summaries = y.may_be_labels & (y.n_distinct <= formulas.MOST_SUMMARY_CLASSES)
    if (wide := where & (x.side.width > 1) & ~has_class_summaries).any():
        offer_summaries(sample, x, view, y, y_scores, wide)


def _offer_for_labels(sample: Sample, x: Predictor, y: Side, where: Mask) -> None:
    """The candidates that take the distinct rows of y as classes."""
    view = x.scores
    if (tried := where & formulas.tries_discriminant(y.n_distinct, view.rank, y.labels)).any():
        view = offer_discriminant(sample, x, y, tried)
    where = where & _neighbours_could_win(sample)
    if (few := where & (y.n_distinct <= formulas.MOST_SUMMARY_CLASSES) & (x.side.width > 1)).any():
        offer_class_summaries(sample, x, view, y, few)
    offer_class_neighbours(sample, x.side, view, y, where)


def offer_candidates(sample: Sample, x: Side, y: Side) -> None:
    """Offers all but the table, reading y out from x. y is labels in every sample or in none."""
    predictor, everywhere = Predictor.of(sample, x), np.ones(len(sample.n), bool)
    if y.labels.all():
        _offer_for_labels(sample, predictor, y, everywhere)
        return
    y_scores = sample.untied_side(y, everywhere)
    view = offer_gaussian(sample, predictor, y_scores, y.width)
    arbitrary = ~everywhere
    if y.may_be_labels.any():
        as_numbers = [choice.best() for choice in sample.choices]
        _offer_for_labels(sample, predictor, y, y.may_be_labels)
        for i in np.flatnonzero(y.may_be_labels):
            as_classes = sample.choices[i].best()
            arbitrary[i] = formulas.order_is_arbitrary(as_numbers[i], as_classes, y.n_distinct[i])
    if (x_as_labels := x.may_be_labels & ~y.may_be_labels).any():
        _offer_for_labels(sample, Predictor.of(sample, y), x, x_as_labels)
    _offer_for_numbers(sample, predictor, view, y, y_scores, ~arbitrary)
