"""IPCA's estimates, with or without the bottleneck, from each month's Z'Z and Z'r alone.

Given the loadings Z Γ the factors are a regression, so they are solved out and L-BFGS finds Γ.
With a bottleneck the best variances are the same for every stock and are solved out too. Writing
M for Γ over those standard deviations, in whitened instruments, twice the loss is then

    −mean over stock-months of r'Z M (M'Z'Z M + N)⁻¹ M'Z'r  +  λ ln det(I + M'M).

Some factors g may be given: observed ones, and a constant whose loading is the intercept. Then r
stands for the returns less Z Δ g, and the loss also falls by the squares that this removes.
"""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.checks import memory_size
from infobottle.common.exceptions import ConvergenceWarning, UnavailableError
from infobottle.common.thread_limit import blas_limit
from infobottle.pricing.evaluation.ipca_draws import MIN_SHARE, Design
from infobottle.pricing.evaluation.ipca_tests import Sample, identified
from infobottle.pricing.models import penalty
from infobottle.pricing.models.identification import Floor, min_stocks, reported_columns
from infobottle.pricing.models.moments import Moments
from infobottle.pricing.models.observed import RANK_TOLERANCE
from infobottle.pricing.models.regression import RIDGE, solve, training_factors

_MAX_ITERATIONS = 2000
#: The gain in R² below which L-BFGS stops.
_TOLERANCE = 1e-10
#: A search that stalls has converged only if its gradient promises less R² than this.
_STALLED_GAIN = 1e-7
#: Searches to begin afresh, each from where the last one stalled.
_MAX_RESTARTS = 3
#: The least squared length of a starting column of M, since the gradient vanishes at zero.
_MIN_START = 0.01


class Solution(NamedTuple):
    """The estimates, in the units of the returns."""

    gamma: Floats  # (P + 1, K), the constant last
    delta: Floats  # (P + 1, M)
    variances: Floats  # (K,)
    factors: Floats  # (T, K)
    active: NDArray[np.bool_]  # (K,)
    floor: Floor


class Problem:
    """The loss of the module's docstring, for any λ. The moments' returns are over ``scale``."""

    def __init__(self, moments: Moments, n_factors: int, given: Floats, scale: float) -> None:
        self.moments, self.n_factors, self.scale = moments, n_factors, scale
        self.n_rows = int(moments.counts.sum())
        self.sizes = moments.counts / self.n_rows
        values, vectors = np.linalg.eigh(given.T * self.sizes @ given)
        kept = values > RANK_TOLERANCE * values.sum()
        self.given_basis = vectors[:, kept] / np.sqrt(values[kept])
        self.given, self.white_given = given, given @ self.given_basis
        self.spectrum = penalty.spectrum(moments, given=self.white_given)
        shares = self.spectrum.shares[:n_factors]
        self.shares = shares[shares > MIN_SHARE]
        if not (self.shares.size if n_factors else self.spectrum.slopes.size):
            raise UnavailableError("The instruments explain nothing of the training returns.")

    def normal_equations(
        self, coefficients: Floats, variances: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """For [Γ, Δ]: each month's matrix, its Z'Z Γ, and its Z'r less Z'Z Δ g."""
        k, products = len(self.shares), self.moments.times(coefficients)
        matrices = coefficients[:, :k].T @ products[..., :k]
        if variances is not None:
            diagonals = np.einsum("tkk->tk", matrices)  # a view
            diagonals += self.moments.counts[:, None] * variances
        explained = np.einsum("tim,tm->ti", products[..., k:], self.white_given)
        return matrices, products[..., :k], self.moments.projections - explained

    def regress(
        self, gamma: Floats, delta: Floats, variances: Floats | None
    ) -> tuple[Floats, Floor]:
        """Each month's factors, and the floor under their regressions."""
        matrices, _, projections = self.normal_equations(np.hstack([gamma, delta]), variances)
        return training_factors(
            matrices, projections @ gamma, self.moments.counts, self.moments.blanks
        )

    def loss(self, point: Floats, bottleneck: float) -> tuple[float, Floats]:
        k, coefficients = len(self.shares), self.spectrum.basis @ point
        variances = np.ones(1) if bottleneck else None
        matrices, moments_gamma, projections = self.normal_equations(coefficients, variances)
        explained = projections @ coefficients[:, :k]
        factors = solve(matrices, explained) if k else explained
        residuals = projections - (moments_gamma @ factors[..., None])[..., 0]
        removed = (self.moments.projections + projections) @ coefficients[:, k:]
        loss = -float(np.vdot(explained, factors) + np.vdot(removed, self.white_given))
        loss /= self.n_rows
        all_factors = np.hstack([factors, self.white_given])
        gradient = -2 / self.n_rows * (self.spectrum.basis.T @ (residuals.T @ all_factors))
        if bottleneck:
            weights = point[:, :k]
            spread = np.eye(k) + weights.T @ weights
            loss += bottleneck * np.linalg.slogdet(spread)[1]
            gradient[:, :k] += 2 * bottleneck * np.linalg.solve(spread, weights.T).T
        return loss, gradient

    def minimise(self, bottleneck: float) -> Floats:
        """The best [Γ, Δ] in whitened instruments, with M for Γ if there is a bottleneck.

        The search starts from the exact answer for a Z'Z / N that never changes. Each factor is
        scaled by its curvature there, which saves most of the steps.
        """
        from scipy.optimize import minimize

        shares = self.shares
        if bottleneck:
            lengths = np.maximum(shares / bottleneck - 1, _MIN_START)
            curvature = (shares * lengths / (1 + lengths) + bottleneck) / (1 + lengths)
        else:
            lengths, curvature = np.ones_like(shares), shares
        start = self.spectrum.directions[:, : len(shares)] * np.sqrt(lengths)
        start = np.hstack([start, self.spectrum.slopes])
        unit = np.ones(start.shape[1])
        unit[: len(shares)] = 1 / np.sqrt(curvature)

        def objective(point: Floats) -> tuple[float, Floats]:
            loss, gradient = self.loss(point.reshape(start.shape) * unit, bottleneck)
            return loss, (gradient * unit).ravel()

        options = {"ftol": _TOLERANCE, "gtol": 0, "maxiter": _MAX_ITERATIONS}
        point = (start / unit).ravel()
        for _ in range(1 + _MAX_RESTARTS):
            # NumPy and SciPy each have a BLAS, whose idle threads would spin against the other's.
            with blas_limit.at_most(1):
                result = minimize(objective, point, jac=True, method="L-BFGS-B", options=options)
            point = result.x
            # A line search also fails when only rounding error is left to gain, so the gradient
            # decides. The scaled curvature is near 2, which makes the gain left |gradient|² / 4.
            converged = result.success or result.jac @ result.jac / 4 < _STALLED_GAIN
            if converged or result.nit >= _MAX_ITERATIONS:
                break
        if not converged:
            stalled = result.nit < _MAX_ITERATIONS
            how = (
                "because its line search failed" if stalled else f"in {_MAX_ITERATIONS} iterations"
            )
            message = f"IPCA did not converge {how}; lower n_factors."
            warnings.warn(message, ConvergenceWarning, stacklevel=6)
        return point.reshape(start.shape) * unit

    def solve(self, bottleneck: float) -> Solution:
        basis, k = self.spectrum.basis, len(self.shares)
        weights, slopes = np.hsplit(self.minimise(bottleneck), [k])
        gamma: Floats = basis @ weights
        delta: Floats = basis @ slopes
        variances, active = np.zeros(k), np.ones(k, bool)
        if not k:
            counts, blanks = self.moments.counts, self.moments.blanks
            reported = reported_columns(blanks, counts)
            # No month needs a regression, so only the floor's counts will be used.
            floor = Floor(np.ones((1, 1, 1)), min_stocks(counts), RIDGE, reported)
            delta = self.scale * delta @ self.given_basis.T
            return Solution(gamma, delta, variances, np.empty((len(counts), 0)), active, floor)
        if bottleneck:
            directions, lengths, _ = np.linalg.svd(weights, full_matrices=False)
            variances, active = 1 / (1 + lengths**2), lengths > 1
            gamma = basis @ (directions * lengths * np.sqrt(variances))
        else:
            # Orthonormal Γ, and uncorrelated factors in descending order of mean square.
            gamma, delta = identified(gamma, delta)
            factors = self.regress(gamma, delta, None)[0]
            gamma = gamma @ np.linalg.eigh(factors.T @ factors)[1][:, ::-1]
        factors, floor = self.regress(gamma, delta, variances)
        delta = self.scale * delta @ self.given_basis.T
        # Each factor gets a positive mean, and those that do not exist are zero.
        signs = np.eye(k, self.n_factors)
        signs[factors.sum(axis=0) < 0] *= -1
        floor = Floor(signs.T @ floor.reference @ signs, floor.n_stocks, RIDGE, floor.reported)
        absent = (0, self.n_factors - k)
        variances, active = np.pad(variances, absent), np.pad(active, absent)
        factors = self.scale * (factors @ signs)
        return Solution(gamma @ signs, delta, variances, factors, active, floor)

    def sample(self) -> Sample:
        """The fit without a bottleneck, as the bootstrap tests take it."""
        basis, known, k = self.spectrum.basis, self.sizes > 0, len(self.shares)
        needed = 3 * len(known) * basis.nbytes  # Z'Z times the basis, and two copies on the way
        if needed > (memory := memory_size()):
            raise ValueError(
                f"A test on {len(basis) - 1} characteristics needs {needed / 2**30:,.1f} GiB for "
                f"these months, and there are {memory / 2**30:,.1f}. Use fewer of either."
            )
        solution = self.solve(0.0)
        grams = basis.T @ self.moments.times(basis)[known] / self.n_rows
        return Sample(
            design=Design(grams, self.sizes[known], self.white_given[known], k, RIDGE),
            portfolios=self.moments.projections[known] @ basis * (self.scale / self.n_rows),
            basis=basis,
            given_basis=self.given_basis,
            coefficients=np.hstack([solution.gamma[:, :k], solution.delta]),
            factors=np.hstack([solution.factors[:, :k], self.given])[known],
        )
