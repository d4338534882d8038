"""IPCA's estimates for many bootstrap draws at once, by L-BFGS on monthly moments.

The draws share each month's Z'Z and differ in its Z'r. Instruments are whitened, and moments are
divided by the number of stock-months. An estimate is [Γ, Δ]: the loadings on the latent factors,
and those on the given ones, which are the observed factors and a constant for the intercept.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats

#: A factor that explains less does not exist, as with collinear instruments or few months.
MIN_SHARE = 1e-12
MAX_ITERATIONS = 2000
#: Past steps from which L-BFGS learns the curvature.
_MEMORY = 8
#: A step must gain this share of what its slope promises (Armijo), or is cut by this factor.
_SUFFICIENT_GAIN, _BACKTRACK = 1e-4, 0.3

#: From the numbers of some problems and a point for each, to their losses and gradients.
Objective = Callable[[NDArray[np.int64], Floats], tuple[Floats, Floats]]


class Design(NamedTuple):
    """What all draws share."""

    grams: Floats  # (T, L, L): Z'Z, which sums to the identity
    sizes: Floats  # (T,): each month's share of the stock-months
    given: Floats  # (T, M): uncorrelated, and of mean square one over stock-months
    n_latent: int
    ridge: float


def balanced_solution(portfolios: Floats, given: Floats) -> tuple[Floats, Floats, Floats]:
    """The exact estimates if Z'Z per stock never changed: shares of variance, Γ and Δ.

    The rows of ``portfolios`` (..., T, L) and ``given`` (T, M) are weighted so that the columns
    of ``given`` are orthonormal. Γ holds all L principal components, largest first.
    """
    slopes = portfolios.mT @ given
    residuals = portfolios - given @ slopes.mT
    shares, directions = np.linalg.eigh(residuals.mT @ residuals)
    return shares[..., ::-1], directions[..., ::-1], slopes


def estimate(design: Design, portfolios: Floats, tolerance: float) -> tuple[Floats, int]:
    """Each draw's [Γ, Δ] from its Z'r (draws, T, L), and how many draws did not converge.

    A search ends when less than ``tolerance`` is left to gain. It runs on one thread.
    """
    k, roots = design.n_latent, np.sqrt(design.sizes)[:, None]
    shares, directions, slopes = balanced_solution(portfolios / roots, design.given * roots)
    start = np.concatenate([directions[..., :k], slopes], axis=-1)
    # In these units the curvature at the start is near 2 in every direction.
    units = np.ones((len(start), 1, start.shape[-1]))
    units[:, 0, :k] = 1 / np.sqrt(np.maximum(shares[:, :k], MIN_SHARE * shares[:, :1]))

    def objective(draws: NDArray[np.int64], points: Floats) -> tuple[Floats, Floats]:
        losses, gradients = _native.ipca_losses(
            design.grams,
            portfolios,
            given=design.given,
            draws=draws,
            points=points.reshape(-1, *start.shape[1:]) * units[draws],
            ridge=design.ridge,
            threads=1,
        )
        return losses, (gradients * units[draws]).reshape(points.shape)

    points, n_left = _minimise_each(objective, (start / units).reshape(len(start), -1), tolerance)
    return points.reshape(start.shape) * units, n_left


def _minimise_each(objective: Objective, start: Floats, tolerance: float) -> tuple[Floats, int]:
    """The minimum from each row of ``start``, and how many searches ran out of iterations.

    SciPy takes one problem at a time, and its steps would cost more than these losses do.
    """
    points, searching = start.copy(), np.arange(len(start))
    losses, gradients = objective(searching, points)
    lengths = np.ones(len(points))
    memory: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
    scales = np.full(len(points), 0.5)
    for _ in range(MAX_ITERATIONS):
        steps = -lengths[:, None] * _over_curvature(gradients, memory, scales)
        promised = -np.vecdot(steps, gradients)
        if not (going := promised > tolerance).all():
            if not going.any():
                return points, 0
            searching, losses, gradients = searching[going], losses[going], gradients[going]
            steps, promised = steps[going], promised[going]
            lengths, scales = lengths[going], scales[going]
            memory = deque(((s[going], y[going], r[going]) for s, y, r in memory), _MEMORY)
        new_losses, new_gradients = objective(searching, points[searching] + steps)
        accepted = new_losses <= losses - _SUFFICIENT_GAIN * promised
        changes = new_gradients - gradients
        # A step that was refused, or found no upward curvature, is remembered with no weight.
        curvatures = np.vecdot(steps, changes)
        useful = accepted & (curvatures > 0)
        weights = np.divide(1, curvatures, out=np.zeros(len(steps)), where=useful)
        memory.append((steps, changes, weights))
        np.divide(curvatures, np.vecdot(changes, changes), out=scales, where=useful)
        points[searching[accepted]] += steps[accepted]
        losses[accepted], gradients[accepted] = new_losses[accepted], new_gradients[accepted]
        lengths = np.where(accepted, 1.0, _BACKTRACK * lengths)
    return points, len(searching)


def _over_curvature(
    gradients: Floats, memory: deque[tuple[Floats, Floats, Floats]], scales: Floats
) -> Floats:
    """Each gradient times its estimate of the inverse Hessian, by the two-loop recursion."""
    result, coefficients = gradients.copy(), []
    for steps, changes, weights in reversed(memory):
        coefficients.append(weights * np.vecdot(steps, result))
        result -= coefficients[-1][:, None] * changes
    result *= scales[:, None]
    for steps, changes, weights in memory:
        result += (coefficients.pop() - weights * np.vecdot(changes, result))[:, None] * steps
    return result
