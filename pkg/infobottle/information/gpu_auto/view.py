"""The linear view of a side, with its held-out ridge read-outs and canonical correlations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information.gpu_auto.dense import (
    diagonal,
    eigenpairs,
    reduced,
    row_products,
    solve,
    whitener,
)
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask, Numbers
from infobottle.information.gpu_auto.sample import Sample, Side


@dataclass
class View:
    """Standardised columns, or their principal components if they are many."""

    layout: Layout
    features: Array
    width: Counts
    by_fold: Array  # the features again, split into folds
    grams: Array  # their sums of products within each fold
    whitener: Array  # times the features, it gives `rank` orthonormal rows
    rank: Counts

    @classmethod
    def of(cls, layout: Layout, stack: Array, width: Counts) -> "View":
        most = formulas.most_components(layout.n)
        features, width = reduced(layout, layout.standardised(stack), width, most, width > most)
        by_fold = layout.folds.split(features)
        grams = row_products(by_fold, by_fold)
        return cls(layout, features, width, by_fold, grams, *whitener(layout.device, grams.sum(1)))

    def replaced(self, where: Mask, other: "View") -> "View":
        """This view, but with some samples from another of the same shape."""
        if not where.any():
            return self
        if where.all():
            return other
        choose = self.layout.choose
        return View(
            self.layout,
            choose(where, other.features, self.features),
            np.where(where, other.width, self.width),
            choose(where, other.by_fold, self.by_fold),
            choose(where, other.grams, self.grams),
            choose(where, other.whitener, self.whitener),
            np.where(where, other.rank, self.rank),
        )

    def best_ridge(self, cross: Array) -> tuple[Numbers, Numbers]:
        """The penalty that best predicts held-out targets, and its error.

        ``cross`` has the targets' products with the features in each fold.
        """
        layout, device = self.layout, self.layout.device
        cross = cross[:, :, : formulas.MOST_PENALTY_TARGETS]
        gram, right = layout.folds.outside(self.grams), layout.folds.outside(cross)
        unit = device.download(diagonal(self.grams.sum(1)).sum(-1)) / self.rank
        penalties, errors = np.outer(formulas.PENALTIES, unit), []
        for penalty in penalties:
            weights = solve(device, gram, layout.spread(penalty, 4), right)
            errors.append((weights * (weights @ self.grams - 2 * cross)).sum((1, 2, 3)))
        found = device.download(layout.xp.stack(errors))
        return penalties[found.argmin(0), np.arange(len(unit))], found.min(0)

    def held_out_readout(self, targets: Array) -> Array:
        """For each row of the targets, its ridge predictions from the other folds."""
        layout, folds = self.layout, self.layout.folds
        cross = row_products(folds.split(targets), self.by_fold)
        penalty = layout.spread(self.best_ridge(cross)[0], 4)
        weights = solve(layout.device, folds.outside(self.grams), penalty, folds.outside(cross))
        return folds.join(weights @ self.by_fold)


class Predictor(NamedTuple):
    """The side from which the other is read out: as normal scores, and as it is."""

    side: Side
    scores: View
    raw: View

    @classmethod
    def of(cls, sample: Sample, side: Side) -> "Predictor":
        scores = View.of(sample.layout, sample.normal_scores(side), side.width)
        return cls(side, scores, View.of(sample.layout, sample.raw(side), side.width))


class Canonical:
    """Canonical correlation analysis, from the products of y's features with x's."""

    def __init__(self, layout: Layout, x_whitener: Array, y_whitener: Array, cross: Array) -> None:
        cross = row_products(y_whitener @ cross, x_whitener)
        squares, directions = eigenpairs(layout.device, row_products(cross, cross))
        #: The squared correlations, falling.
        self.squares: Numbers = layout.device.download(squares)
        directions = directions[..., : formulas.MOST_CHECKED_VARIATES, :]
        #: Times a side's features, these give its leading variates.
        self.x_weights, self.y_weights = directions @ cross @ x_whitener, directions @ y_whitener

    @classmethod
    def of(cls, x: View, y: View) -> "Canonical":
        return cls(x.layout, x.whitener, y.whitener, row_products(y.features, x.features))

    def count_above(self, least: Numbers) -> Counts:
        """How many of the leading correlations exceed ``least``."""
        count = (self.squares > least[..., None] ** 2).sum(-1)
        return np.minimum(count, formulas.MOST_CHECKED_VARIATES)

    def log_determinant(self, count: Counts) -> Numbers:
        """The sum of ln(1 - ρ²) over the ``count`` largest correlations."""
        terms = np.log(np.maximum(1 - self.squares, formulas.LEAST_UNEXPLAINED))
        return (terms * (np.arange(terms.shape[1]) < count[:, None])).sum(1)
