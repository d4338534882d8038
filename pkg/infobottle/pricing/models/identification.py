"""What to do when loadings cannot identify a factor, in one month or in all of them.

With few stocks, or a characteristic that is not yet reported, a month's regression is nearly
singular, and its factors would be wild. Whitened by the training months' mean matrix per stock, an
ordinary month's normal equations have eigenvalues near its number of stocks. `Floor` raises those
that fall far below that, which shrinks only what the month cannot tell and leaves other months
exact. `spanned_directions` finds the directions in which loadings have rank at all.

A month that lacks a characteristic has a higher floor. What is left of a loading may be a small
part of it, and a regression on that part scales the factor up, however many stocks there are.

Matrices are (months, seeds, K, K), ``counts`` are the months' numbers of known returns, and
``blanks`` are as from `blank_columns`.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, month_rows

Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]

#: The floor is this share of a typical month's stocks, but never more than so many stocks.
_FLOOR_SHARE, _MAX_FLOOR = 0.1, 30.0
#: In a month that lacks a characteristic, the floor is at least this share of its own stocks.
_INCOMPLETE_SHARE = 0.5
#: Rows of each month to look at first, which spares most columns a full reading.
_PROBED_ROWS = 16
#: For loadings that are all zero.
_MIN_RIDGE = 1e-30


def blank_columns(panel: Panel) -> Flags:
    """Which characteristics are missing for every stock, by month: (T, P)."""
    z, sizes = panel.characteristics, np.diff(panel.offsets)
    probed = panel.offsets[:-1] + np.arange(_PROBED_ROWS)[:, None] * sizes // _PROBED_ROWS
    blanks = (z[probed] == 0).all(axis=0)
    for month in np.flatnonzero(blanks.any(axis=1)).tolist():
        suspects = np.flatnonzero(blanks[month])
        blanks[month, suspects] = ~z[month_rows(panel, month), suspects].any(axis=0)
    return blanks


def reported_columns(blanks: Flags, counts: Counts) -> Flags:
    """The characteristics that some training month has. No month can be said to lack the others."""
    return np.count_nonzero(~blanks[counts > 0], axis=0) > 0


def _typical_count(counts: Counts) -> float:
    """The median; or the mean if that is larger, as it is when most months are thin."""
    known = counts[counts > 0]
    return float(max(np.median(known), known.mean()))


def min_stocks(counts: Counts) -> float:
    """The stocks' worth of evidence that a factor needs, given the training months' counts."""
    return min(_FLOOR_SHARE * _typical_count(counts), _MAX_FLOOR)


def ample_months(counts: Counts, training_counts: Counts, n_factors: int) -> NDArray[np.bool_]:
    """The months whose regression needs no floor, judged by size alone; or all, if none is."""
    needed = min(min_stocks(training_counts) + 2 * n_factors, _typical_count(training_counts) / 2)
    ample = counts >= needed
    return ample if ample.any() else counts > 0


def _with_ridge(matrices: Floats, share: float) -> Floats:
    """The matrices as the kernels solve them, with a share of the mean diagonal added to it."""
    ridged = matrices.astype(np.float64)
    diagonals = np.einsum("...kk->...k", ridged)  # a view
    diagonals += share * diagonals.mean(axis=-1, keepdims=True) + _MIN_RIDGE
    return ridged


class Floor:
    """No month may hold less evidence than ``n_stocks`` typical stocks, in any direction.

    ``reference`` is a typical stock's part of the normal equations, (seeds, K, K). ``ridge`` is
    the kernel's own, which already settles the directions that no month has. ``reported`` is as
    from `reported_columns`, or None for loadings that use no characteristics.
    """

    def __init__(
        self, reference: Floats, n_stocks: float, ridge: float, reported: Flags | None = None
    ) -> None:
        self.reference, self.n_stocks, self.ridge = reference, n_stocks, ridge
        self.reported = reported
        self._per_stock = _with_ridge(reference, ridge)

    @classmethod
    def of_training(
        cls, matrices: Floats, counts: Counts, ridge: float, blanks: Flags | None = None
    ) -> Self:
        reported = None if blanks is None else reported_columns(blanks, counts)
        return cls(matrices.sum(axis=0) / counts.sum(), min_stocks(counts), ridge, reported)

    @property
    def values(self) -> dict[str, Any]:
        """All that a model must store besides ``reference``, in types that JSON can hold."""
        reported = None if self.reported is None else self.reported.tolist()
        return {"min_stocks": self.n_stocks, "reported": reported}

    @classmethod
    def from_values(cls, reference: Floats, values: dict[str, Any], ridge: float) -> Self:
        reported = None if values["reported"] is None else np.array(values["reported"], bool)
        return cls(reference, values["min_stocks"], ridge, reported)

    def additions(
        self, matrices: Floats, counts: Counts, blanks: Flags | None = None
    ) -> Floats | None:
        """What lifts each matrix to the floor: exactly zero if it is above, and None if all are."""
        floors = np.full(len(counts), self.n_stocks)
        if blanks is not None and self.reported is not None:
            incomplete = (blanks & self.reported).any(axis=1)
            floors = np.maximum(floors, _INCOMPLETE_SHARE * counts * incomplete)
        # Values that are not finite are refused later, by the month that holds them.
        solvable = (counts > 0) & np.isfinite(matrices).all(axis=(1, 2, 3))
        ridged, floors = _with_ridge(matrices[solvable], self.ridge), floors[solvable, None, None]
        if _are_positive_definite(ridged - floors[..., None] * self._per_stock):
            return None
        scales, axes = np.linalg.eigh(self._per_stock)
        roots = np.sqrt(np.maximum(scales, self.ridge * scales.mean(-1, keepdims=True)))[:, None]
        whitening, colouring = axes / roots, axes * roots
        stocks, directions = np.linalg.eigh(whitening.mT @ ridged @ whitening)
        lacking = colouring @ directions * np.sqrt(np.maximum(floors - stocks, 0))[..., None, :]
        additions = np.zeros(matrices.shape)
        additions[solvable] = lacking @ lacking.mT
        return additions


class RunningFloor:
    """For a stored model that has no reference: the months that it is shown, so far, are one."""

    def __init__(self, ridge: float) -> None:
        self.ridge = ridge
        self._total: Floats | float = 0.0
        self._counts = np.empty(0, np.int64)

    def additions(
        self, matrices: Floats, counts: Counts, blanks: Flags | None = None
    ) -> Floats | None:
        """As `Floor.additions`. Months must come in order, and ``blanks`` are ignored."""
        additions = np.zeros(matrices.shape)
        for t in np.flatnonzero((counts > 0) & np.isfinite(matrices).all(axis=(1, 2, 3))):
            self._total = total = self._total + matrices[t].astype(np.float64)
            self._counts = np.append(self._counts, counts[t])
            floor = Floor(total / self._counts.sum(), min_stocks(self._counts), self.ridge)
            if (lacking := floor.additions(matrices[t : t + 1], counts[t : t + 1])) is not None:
                additions[t] = lacking[0]
        return additions if additions.any() else None


AnyFloor = Floor | RunningFloor


def _are_positive_definite(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def mean_rank(directions: Floats) -> float:
    """The mean number of columns that `spanned_directions` gives a seed."""
    return int(np.count_nonzero(directions.any(axis=1))) / len(directions)


def spanned_directions(grams: Floats, active: NDArray[np.bool_], tolerance: float) -> Floats:
    """Orthonormal columns that span each seed's active loadings, (seeds, K, K). The rest are zero.

    ``grams`` are the loadings' second moments. An eigenvalue below ``tolerance`` times their mean
    is rounding error. Loadings of full rank keep their own axes.
    """
    axes = active[:, None, :] * np.eye(active.shape[1])
    values, vectors = np.linalg.eigh(axes @ grams @ axes)
    n_active = active.sum(axis=1, keepdims=True)
    spanned = values > tolerance * values.sum(axis=1, keepdims=True) / np.maximum(n_active, 1)
    has_full_rank = spanned.sum(axis=1, keepdims=True) >= n_active
    return np.where(has_full_rank[..., None], axes, vectors * spanned[:, None, :])
