"""Picks the null that suits a problem's rows, and draws its circular shifts.

Shuffles treat the rows as exchangeable. Two slow series are not: by chance alone they share far
more than their shuffles do. A circular shift keeps each one's own serial dependence, so it is the
null if both sides are clearly autocorrelated in the order given, and neither is merely sorted.
"""

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.devices import find_device
from infobottle.counting.labels import on_host
from infobottle.information.groups import Groups
from infobottle.information.problem import Problem
from infobottle.information.samples import Side

#: Autocorrelation is measured on the first rows, and on columns spread evenly over a side.
MOST_ROWS, MOST_COLUMNS = 8192, 32
#: An autocorrelation is clear beyond this many standard errors.
STANDARD_ERRORS = 3.5
#: Autocorrelations with the product p raise the null's variance by about (1 + p) / (1 − p). Below
#: this, shuffles give at most 6% of false alarms at the 5% level.
LEAST_PRODUCT = 0.04
#: A column is sorted if this share of its changes go the same way.
SORTED_SHARE = 0.95
#: What z explains is taken out by polynomials in its ranks, with up to this many terms in all.
MOST_DEGREE, MOST_TERMS = 8, 32


def draw_shifts(groups: Groups, n_permutations: int, seed: int) -> NDArray[np.int64]:
    """How far y moves in each draw and group. Short shifts count too, or p-values would run low."""
    shape = n_permutations, len(groups.sizes)
    return np.random.default_rng(seed).integers(1, groups.sizes, shape)


def shifted_rows(groups: Groups, shifts: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each row, the row that lies its group's shift further on, around the group's end."""
    starts, sizes = groups.bounds[:-1].repeat(groups.sizes), groups.sizes.repeat(groups.sizes)
    places = np.arange(len(starts))
    moved = starts + (places - starts + shifts.repeat(groups.sizes)) % sizes
    partners = moved.astype(np.int64, copy=False)
    if groups.order is None:
        return partners
    rows = np.empty_like(partners)
    rows[groups.order] = groups.order[partners]
    return rows


def serial_layer(problem: Problem) -> Side | None:
    """The first layer that shares serial dependence with y, beyond what is given; or None."""
    rows = _LeadingRows(problem)
    of_y = rows.autocorrelation(problem.y)
    if of_y == 0:
        return None
    serial = (x for x in problem.layers if rows.autocorrelation(x) * of_y > LEAST_PRODUCT)
    return next(serial, None)


def _centred_ranks(values: Floats) -> Floats:
    """Each column's mid-ranks, mapped into (−1, 1)."""
    ranks = np.empty(values.shape)
    for c, column in enumerate(values.T):
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, c] = (2 * counts.cumsum() - counts)[codes]
    return ranks / len(values) - 1


class _LeadingRows:
    """The first rows of a problem, group by group, and the serial dependence of a side on them."""

    def __init__(self, problem: Problem) -> None:
        groups, given = problem.groups, problem.given
        n = min(problem.y.n_rows, MOST_ROWS)
        self.rows = np.arange(n) if groups.order is None else groups.order[:n]
        self.group = groups.bounds.searchsorted(np.arange(n), "right") - 1
        self.in_one_group = self.group[1:] == self.group[:-1]
        # Means are taken out within strata: the groups, and the classes of z if it has them.
        self.stratum, self.curves = self.group, None
        if given is not None and given.n_classes:
            keys = self.group * given.n_classes + given.values[self.rows, 0]
            self.stratum = np.unique(keys, return_inverse=True)[1]
        elif given is not None:
            ranks = _centred_ranks(given.values[self.rows])
            degree = np.clip(min(MOST_TERMS, n // 10) // ranks.shape[1], 1, MOST_DEGREE)
            self.curves = self._centred(legvander(ranks, degree)[..., 1:].reshape(n, -1))

    def autocorrelation(self, side: Side) -> float:
        """The largest size of a lag-1 autocorrelation in a side; 0 if it is unclear, or sorted.

        It is that of the ranks, or of their distance from the middle, which shows clustered spread.
        """
        values = self._read(side)
        if not np.isfinite(values).all() or any(map(self._is_sorted, values.T)):
            return 0
        levels = self._residuals(_centred_ranks(values))
        features = np.hstack((levels, self._residuals(abs(levels))))
        squares = (features**2).sum(0)
        before, after = features[:-1], features[1:]
        # Taking out a stratum's mean leaves its rows with the correlation −1 / (size − 1).
        others = np.maximum(np.bincount(self.stratum)[self.stratum[1:]] - 1, 1)
        correction = (self.stratum[1:] == self.stratum[:-1]) / others
        products = self.in_one_group @ (before * after) + correction @ after**2
        varies = squares > np.finfo(float).eps * len(values)
        largest = float(abs(products[varies] / squares[varies]).max(initial=0))
        return largest if largest > STANDARD_ERRORS / np.sqrt(len(values)) else 0

    def _read(self, side: Side) -> Floats:
        device = find_device(values=side.values)
        step = -(-side.values.shape[1] // MOST_COLUMNS)
        rows = device.upload(self.rows) if device else self.rows
        return np.asarray(on_host(side.values[:, ::step][rows]), np.float64)

    def _is_sorted(self, column: Floats) -> bool:
        """Whether a column only rises, or only falls, or has each value in one run, as classes may.

        A column that seldom leaves one value, like a rarely active unit, is not judged.
        """
        steps = np.diff(column)[self.in_one_group]
        n_up, n_down = (steps > 0).sum(), (steps < 0).sum()
        counts = np.unique(column, return_counts=True)[1]
        if n_up + n_down == 0 or counts.max() > SORTED_SHARE * len(column):
            return False
        in_blocks = 2 * len(counts) <= len(column) and n_up + n_down == len(counts) - 1
        return bool(in_blocks or max(n_up, n_down) >= SORTED_SHARE * (n_up + n_down))

    def _centred(self, columns: Floats) -> Floats:
        sums = np.stack([np.bincount(self.stratum, column) for column in columns.T], 1)
        return columns - (sums / np.bincount(self.stratum)[:, None])[self.stratum]

    def _residuals(self, columns: Floats) -> Floats:
        columns = self._centred(columns)
        if self.curves is None:
            return columns
        return columns - self.curves @ np.linalg.lstsq(self.curves, columns, rcond=None)[0]
