"""Instrumented PCA, with or without the bottleneck, from each month's Z'Z and Z'r alone.

Given the loadings Z Γ the factors are a regression, so they are solved out and L-BFGS finds Γ.
With a bottleneck the best variances are the same for every stock and are solved out too. Writing
M for Γ over those standard deviations, in whitened instruments, twice the loss is then

    −mean over stock-months of r'Z M (M'Z'Z M + N)⁻¹ M'Z'r  +  λ ln det(I + M'M).
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.exceptions import ConvergenceWarning, UnavailableError
from infobottle.common.public import public
from infobottle.common.thread_limit import blas_limit, thread_limit
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.evaluation.scores import squared_errors
from infobottle.pricing.models import penalty
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import training_parts
from infobottle.pricing.models.identification import Floor
from infobottle.pricing.models.moments import Moments, moments_of
from infobottle.pricing.models.packing import Singles, return_scale
from infobottle.pricing.models.regression import (
    RIDGE,
    Loadings,
    errors_without_each,
    solve,
    training_factors,
)
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

_MAX_ITERATIONS = 2000
#: The gain in R² below which L-BFGS stops.
_TOLERANCE = 1e-10
#: A search that stalls has converged only if its gradient promises less R² than this.
_STALLED_GAIN = 1e-7
#: Searches to begin afresh, each from where the last one stalled.
_MAX_RESTARTS = 3
#: A factor that explains less does not exist, as with collinear instruments or few months.
_MIN_SHARE = 1e-12
#: The least squared length of a starting column of M, since the gradient vanishes at zero.
_MIN_START = 0.01


@public("infobottle.pricing")
class IPCA(Model):
    """Instrumented PCA (Kelly, Pruitt and Su, 2019): loadings linear in the characteristics.

    Parameters
    ----------
    n_factors : int
        At most the number of instruments.
    bottleneck : None, float or "auto"
        λ of the information bottleneck. ``"auto"`` chooses it on the validation months, and then
        estimates on all months.
    constant : bool
        Whether a constant joins the instruments.
    threads : int, optional
        The most to use. By default, all.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> train, test = simulate("linear").split(120)
    >>> model = IPCA(n_factors=3).fit(train)
    >>> model.score(test).total_r2 > 0.3
    True
    >>> model.gamma_.shape
    (51, 3)
    """

    def __init__(
        self,
        n_factors: int = 6,
        bottleneck: penalty.Bottleneck = None,
        constant: bool = True,
        *,
        threads: int | None = None,
    ) -> None:
        super().__init__(n_factors, threads)
        self.bottleneck = penalty.check_bottleneck(bottleneck)
        self.constant = bool(constant)

    @property
    def gamma_(self) -> pd.DataFrame:
        """Γ, instruments by factors. Without a bottleneck its columns are orthonormal."""
        names = [*self._state.names, *["constant"] * self.constant]
        gamma = self._state.weights["gamma"][: len(names)]
        return pd.DataFrame(gamma, names, self._factor_names(), copy=True)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        instruments = len(train.names) + self.constant
        if self.n_factors > instruments:
            raise UnavailableError(
                f"n_factors={self.n_factors} exceeds the {instruments} instruments."
                + ("" if train.names else " The panel has no characteristics.")
            )
        if self.bottleneck == "auto":
            train, validation = training_parts(train, validation)
        scale = return_scale(train)
        panels = [train] if validation is None else [train, validation]
        parts = moments_of(panels, scale, self.constant)
        moments = sum(parts[1:], parts[0])
        problem = _Problem(moments, self.n_factors)
        values: dict[str, object] = {"lambda_max": problem.spectrum.lambda_max}
        chosen = self.bottleneck or 0.0
        if chosen == "auto":
            early = _Problem(parts[0], self.n_factors)
            chosen, values["candidates"] = _tune(early, panels[1])
        solution = problem.solve(chosen)
        if chosen and not solution.active.any():
            if self.bottleneck != "auto":
                raise penalty.switched_off(chosen, problem.spectrum.lambda_max)
            solution = problem.solve(chosen := 0.0)
        return ModelState(
            {
                "gamma": solution.gamma,
                "variances": solution.variances,
                "reference": solution.floor.reference,
            },
            scale * solution.factors[moments.counts > 0, None],
            solution.active[None],
            {**values, "bottleneck": chosen or None, **solution.floor.values},
        )

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        weights = self._state.weights
        loadings = _loadings(panel, weights["gamma"])
        factors, left_out = loadings.regress(
            panel, weights["variances"], held_out=held_out, floor=self._floor(RIDGE)
        )
        return loadings.fitted_values(panel, factors, left_out, premia)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        weights = self._state.weights
        loadings = _loadings(panel, weights["gamma"])
        return loadings.regress(panel, weights["variances"], floor=self._floor(RIDGE))[0]

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [_loadings(panel, self._state.weights["gamma"]).values]

    def _errors_without(self, panel: Panel, values: FittedValues) -> Floats:
        coefficients = values.factors[:, 0] @ self._state.weights["gamma"][:-1].T
        return errors_without_each(panel, values.fitted, coefficients)


def _loadings(panel: Panel, gamma: Floats) -> Loadings:
    singles = gamma.astype(np.float32)
    return Loadings(_native.project_rows(panel.characteristics, singles, thread_limit()))


class _Solution(NamedTuple):
    gamma: Floats  # (P + 1, K), the constant last
    variances: Floats  # (K,)
    factors: Floats  # (T, K)
    active: NDArray[np.bool_]  # (K,)
    floor: Floor


class _Problem:
    """The loss of the module's docstring, for any λ."""

    def __init__(self, moments: Moments, n_factors: int) -> None:
        self.spectrum = penalty.spectrum(moments)
        self.moments, self.projections = moments, moments.projections
        self.n_rows, self.n_factors = int(moments.counts.sum()), n_factors
        shares = self.spectrum.shares[:n_factors]
        self.shares = shares[shares > _MIN_SHARE]
        if not self.shares.size:
            raise UnavailableError("The instruments explain nothing of the training returns.")

    def normal_equations(self, gamma: Floats, variances: Floats | None) -> tuple[Floats, Floats]:
        """The matrix of each month's regression, and its Z'Z Γ."""
        moments_gamma = self.moments.times(gamma)
        matrices = gamma.T @ moments_gamma
        if variances is not None:
            diagonals = np.einsum("tkk->tk", matrices)  # a view
            diagonals += self.moments.counts[:, None] * variances
        return matrices, moments_gamma

    def regress(self, gamma: Floats, variances: Floats | None) -> tuple[Floats, Floor]:
        """Each month's factors, and the floor under their regressions."""
        matrices = self.normal_equations(gamma, variances)[0]
        return training_factors(
            matrices, self.projections @ gamma, self.moments.counts, self.moments.blanks
        )

    def loss(self, weights: Floats, bottleneck: float) -> tuple[float, Floats]:
        gamma = self.spectrum.basis @ weights
        matrices, moments_gamma = self.normal_equations(gamma, np.ones(1) if bottleneck else None)
        explained = self.projections @ gamma
        factors = solve(matrices, explained)
        residuals = self.projections - (moments_gamma @ factors[..., None])[..., 0]
        loss = -float(np.vdot(explained, factors)) / self.n_rows
        gradient = -2 / self.n_rows * (self.spectrum.basis.T @ (residuals.T @ factors))
        if bottleneck:
            spread = np.eye(weights.shape[1]) + weights.T @ weights
            loss += bottleneck * np.linalg.slogdet(spread)[1]
            gradient += 2 * bottleneck * np.linalg.solve(spread, weights.T).T
        return loss, gradient

    def minimise(self, bottleneck: float) -> Floats:
        """The best Γ in whitened instruments, or M if there is a bottleneck.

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
        unit = 1 / np.sqrt(curvature)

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

    def solve(self, bottleneck: float) -> _Solution:
        weights, basis = self.minimise(bottleneck), self.spectrum.basis
        if bottleneck:
            directions, lengths, _ = np.linalg.svd(weights, full_matrices=False)
            variances, active = 1 / (1 + lengths**2), lengths > 1
            weights = directions * lengths * np.sqrt(variances)
        else:
            # Orthonormal Γ, and uncorrelated factors in descending order of mean square.
            weights = weights @ np.linalg.inv(np.linalg.qr(basis @ weights, mode="r"))
            factors = self.regress(basis @ weights, None)[0]
            weights = weights @ np.linalg.eigh(factors.T @ factors)[1][:, ::-1]
            variances, active = np.zeros_like(self.shares), np.ones(len(self.shares), bool)
        factors, floor = self.regress(basis @ weights, variances)
        # Each factor gets a positive mean, and those that do not exist are zero.
        signs = np.eye(len(active), self.n_factors)
        signs[factors.sum(axis=0) < 0] *= -1
        floor = Floor(signs.T @ floor.reference @ signs, floor.n_stocks, RIDGE, floor.reported)
        absent = (0, self.n_factors - len(active))
        variances, active = np.pad(variances, absent), np.pad(active, absent)
        return _Solution(basis @ weights @ signs, variances, factors @ signs, active, floor)


def _tune(problem: _Problem, validation: Panel) -> tuple[float, dict[str, list[float]]]:
    """The λ that the validation months choose, and the table of candidates."""
    lambda_max = problem.spectrum.lambda_max
    lambdas = penalty.candidates("auto", lambda_max)
    solutions = [problem.solve(value) for value in lambdas]
    rows = []
    for solution in solutions:
        loadings = _loadings(validation, solution.gamma)
        _, held_out = loadings.regress(
            validation, solution.variances, held_out=True, floor=solution.floor
        )
        rows.append(squared_errors(validation, held_out))
    errors = np.array(rows)[:, known_counts(validation) > 0]
    n_active = np.array([solution.active.sum() for solution in solutions], float)
    table = penalty.describe(errors, validation, bottleneck=lambdas, n_active=n_active.tolist())
    return lambdas[penalty.choose(lambdas, errors, n_active, lambda_max)], table
