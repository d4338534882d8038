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
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.evaluation.scores import squared_errors
from infobottle.pricing.models import penalty
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import training_parts
from infobottle.pricing.models.packing import Singles, pack, return_scale
from infobottle.pricing.models.regression import Loadings, errors_without_each, solve
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

_MAX_ITERATIONS = 2000
#: The gain in R² below which L-BFGS stops.
_TOLERANCE = 1e-10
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
        self, n_factors: int = 6, bottleneck: penalty.Bottleneck = None, constant: bool = True
    ) -> None:
        super().__init__(n_factors)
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
            )
        if self.bottleneck == "auto":
            train, validation = training_parts(train, validation)
        scale = return_scale(train)
        panels = [train] if validation is None else [train, validation]
        counts = np.concatenate([known_counts(panel) for panel in panels])
        moments = np.concatenate([pack(panel, scale, moments=True).moments for panel in panels])
        if not self.constant:
            moments[:, -1] = moments[:, :, -2] = 0
        problem = _Problem(moments, counts, self.n_factors)
        values: dict[str, object] = {"lambda_max": problem.spectrum.lambda_max}
        chosen = self.bottleneck or 0.0
        if chosen == "auto":
            months = len(train.months)
            early = _Problem(moments[:months], counts[:months], self.n_factors)
            chosen, values["candidates"] = _tune(early, panels[1])
        solution = problem.solve(chosen)
        if chosen and not solution.active.any():
            if self.bottleneck != "auto":
                raise penalty.switched_off(chosen, problem.spectrum.lambda_max)
            solution = problem.solve(chosen := 0.0)
        return ModelState(
            {"gamma": solution.gamma, "variances": solution.variances},
            scale * solution.factors[counts > 0, None],
            solution.active[None],
            {**values, "bottleneck": chosen or None},
        )

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        weights = self._state.weights
        loadings = _loadings(panel, weights["gamma"])
        factors, left_out = loadings.regress(panel, weights["variances"], held_out=held_out)
        return loadings.fitted_values(panel, factors, left_out, premia)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        weights = self._state.weights
        return _loadings(panel, weights["gamma"]).regress(panel, weights["variances"])[0]

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [_loadings(panel, self._state.weights["gamma"]).values]

    def _errors_without(self, panel: Panel, values: FittedValues) -> Floats:
        coefficients = values.factors[:, 0] @ self._state.weights["gamma"][:-1].T
        return errors_without_each(panel, values.fitted, coefficients)


def _loadings(panel: Panel, gamma: Floats) -> Loadings:
    return Loadings(_native.project_rows(panel.characteristics, gamma.astype(np.float32)))


class _Solution(NamedTuple):
    gamma: Floats  # (P + 1, K), the constant last
    variances: Floats  # (K,)
    factors: Floats  # (T, K)
    active: NDArray[np.bool_]  # (K,)


class _Problem:
    """The loss of the module's docstring, for any λ."""

    def __init__(self, moments: Floats, counts: NDArray[np.int64], n_factors: int) -> None:
        self.spectrum = penalty.spectrum(moments, counts)
        self.moments, self.projections = moments, moments[..., -1].copy()
        self.counts, self.n_rows, self.n_factors = counts[:, None], int(counts.sum()), n_factors
        shares = self.spectrum.shares[:n_factors]
        self.shares = shares[shares > _MIN_SHARE]
        if not self.shares.size:
            raise UnavailableError("The instruments explain nothing of the training returns.")

    def regress(self, gamma: Floats, variances: Floats | None) -> tuple[Floats, Floats]:
        """Each month's factors, and its Z'Z Γ."""
        months, width = self.projections.shape
        stacked = self.moments.reshape(-1, width + 1)[:, :-1]  # every month's Z'Z
        moments_gamma = (stacked @ gamma).reshape(months, width, -1)
        grams = gamma.T @ moments_gamma
        if variances is not None:
            grams.reshape(months, -1)[:, :: gamma.shape[1] + 1] += self.counts * variances
        return solve(grams, self.projections @ gamma), moments_gamma

    def loss(self, weights: Floats, bottleneck: float) -> tuple[float, Floats]:
        gamma = self.spectrum.basis @ weights
        factors, moments_gamma = self.regress(gamma, np.ones(1) if bottleneck else None)
        residuals = self.projections - np.einsum("tik,tk->ti", moments_gamma, factors)
        loss = -float(np.vdot(self.projections @ gamma, factors)) / self.n_rows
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
        result = minimize(
            objective, (start / unit).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        # Not result.success, which is also false when only rounding error is left to gain.
        if result.nit >= _MAX_ITERATIONS:
            warnings.warn(
                f"IPCA did not converge in {_MAX_ITERATIONS} iterations; lower n_factors.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return result.x.reshape(start.shape) * unit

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
        factors = self.regress(basis @ weights, variances)[0]
        signs = np.where(factors.sum(axis=0) < 0, -1.0, 1.0)
        gamma, factors = basis @ weights * signs, factors * signs
        absent = (0, self.n_factors - len(active))  # factors that do not exist are zero
        gamma, factors = (np.pad(part, [(0, 0), absent]) for part in (gamma, factors))
        return _Solution(gamma, np.pad(variances, absent), factors, np.pad(active, absent))


def _tune(problem: _Problem, validation: Panel) -> tuple[float, dict[str, list[float]]]:
    """The λ that the validation months choose, and the table of candidates."""
    lambda_max = problem.spectrum.lambda_max
    lambdas = penalty.candidates("auto", lambda_max)
    solutions = [problem.solve(value) for value in lambdas]
    rows = []
    for solution in solutions:
        loadings = _loadings(validation, solution.gamma)
        _, held_out = loadings.regress(validation, solution.variances, held_out=True)
        rows.append(squared_errors(validation, held_out))
    errors = np.array(rows)[:, known_counts(validation) > 0]
    n_active = np.array([solution.active.sum() for solution in solutions], float)
    table = penalty.describe(errors, validation, bottleneck=lambdas, n_active=n_active.tolist())
    return lambdas[penalty.choose(lambdas, errors, n_active, lambda_max)], table
