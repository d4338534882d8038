"""The factors' tangency portfolio, and the long-short portfolio of the forecasts' deciles.

Each month's weights use only what was known before that month.
"""

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel

TARGET_VOLATILITY = 0.01
#: Factors are good to about seven digits, so smaller eigenvalues of their correlation are rounding.
_RANK_TOLERANCE = 1e-10
#: Eigenvalues are sought only if the others explain all but this share of a factor's variance.
_NEARLY_COLLINEAR = 1e-6
#: Entries of covariance matrices to hold at a time.
_BATCH_VALUES = 2**17


class RunningMean:
    """The mean of each seed's factors so far, starting from a (T, seeds, K) history."""

    def __init__(self, history: Floats) -> None:
        self.count, self._total = len(history), history.sum(axis=0)

    @property
    def mean(self) -> Floats:
        return self._total / max(self.count, 1)

    def add(self, factors: Floats) -> None:
        self.count, self._total = self.count + 1, self._total + factors

    def through(self, factors: Floats, known: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Add the known ones of these months. Gives the mean and the count before each month."""
        weights = known[:, None, None].astype(float)
        totals = np.concatenate([self._total[None], factors * weights]).cumsum(axis=0)
        counts = weights.cumsum(axis=0) + self.count
        self.count, self._total = int(counts[-1, 0, 0]), totals[-1]
        counts -= weights
        return totals[:-1] / np.maximum(counts, 1), counts


def tangency(
    history: Floats, later: Floats, known: NDArray[np.bool_], active: NDArray[np.bool_]
) -> Floats:
    """Each later month's weights (T, seeds, K) on the active factors, from known months before it.

    They are scaled to the target volatility.
    """
    running, weights = RunningMean(history), np.empty_like(later)
    centred = (history - running.mean).transpose(1, 0, 2)
    scatter = centred.mT @ centred
    size = max(_BATCH_VALUES // scatter.size, 1)
    for start in range(0, len(later), size):
        batch = slice(start, start + size)
        means, counts = running.through(later[batch], known[batch])
        # Welford's update of the scatter about the mean.
        gaps = (later[batch] - means) * np.sqrt(known[batch, None, None] * counts / (counts + 1))
        scatters = np.concatenate([scatter[None], gaps[..., None] * gaps[..., None, :]])
        scatter = scatters.cumsum(axis=0, out=scatters)[-1]
        weights[batch] = _weights(scatters[:-1], means, counts, active)
    return weights


def tangency_in_span(
    history: Floats, later: Floats, known: NDArray[np.bool_], directions: Floats
) -> Floats:
    """As `tangency`, holding only the columns of each seed's ``directions``, (seeds, K, K).

    Factors outside the span of the loadings are only rounding error, which must not be held.
    """
    active = np.count_nonzero(directions, axis=1) > 0
    weights = tangency(_times(history, directions), _times(later, directions), known, active)
    return _times(weights, directions.mT)


def _times(factors: Floats, matrices: Floats) -> Floats:
    """Each seed's factors (T, seeds, K) times its own matrix."""
    return np.ascontiguousarray((factors.swapaxes(0, 1) @ matrices).swapaxes(0, 1))


def _weights(scatters: Floats, means: Floats, counts: Floats, active: NDArray[np.bool_]) -> Floats:
    """Overwrites ``scatters``. Directions in which the factors never varied get no weight."""
    variances = np.einsum("tskk->tsk", scatters)  # a view of the diagonals
    used = active & (variances > _RANK_TOLERANCE * counts * means**2)
    scatters *= used[..., None] & used[..., None, :]
    variances += ~used
    means = means * used
    weights, independence = _native.solve_systems(scatters, means, 0.0, thread_limit())
    collinear = independence.reshape(used.shape[:2]) < _NEARLY_COLLINEAR
    if collinear.any():
        scale = used[collinear] / np.sqrt(variances[collinear])
        correlations = scatters[collinear] * scale[:, :, None] * scale[:, None, :]
        values, vectors = np.linalg.eigh(correlations)
        rotated = ((means[collinear] * scale)[:, None, :] @ vectors)[:, 0]
        rotated /= np.where(values > _RANK_TOLERANCE, values, np.inf)
        weights[collinear] = (vectors @ rotated[:, :, None])[:, :, 0] * scale
    variance = np.vecdot(weights, means)[..., None] / np.maximum(counts - 1, 1)
    return weights * (TARGET_VOLATILITY / np.sqrt(np.where(variance > 0, variance, np.inf)))


def long_short(panel: Panel, forecasts: Floats) -> Floats:
    """Each month's top less bottom decile, (T, 2): equal-weighted, then value-weighted or NaN.

    Stocks tied at a decile's edge split what is left of it. Deciles are formed before it is known
    whose return will be missing. If either then has no stock left, no position is taken.
    """
    return _native.long_short(
        panel.offsets,
        panel.returns,
        forecasts=forecasts,
        market_values=panel.market_values,
        threads=thread_limit(),
    )
