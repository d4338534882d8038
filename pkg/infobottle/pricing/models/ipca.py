"""Instrumented PCA: loadings, and an intercept, that are linear in the characteristics Z.

    r = Z α + Z Γ f + Z Δ g + error

The latent factors f come from each month's regression, and g are observed. The intercept is treated
as the loading on one more given factor, which is always 1. `ipca_fit` finds the coefficients.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.checks import whole_number
from infobottle.common.exceptions import UnavailableError
from infobottle.common.public import public
from infobottle.common.text import listed
from infobottle.common.thread_limit import blas_limit, limit_threads, thread_limit
from infobottle.pricing.data.column_names import find_name
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.ipca_tests import BootstrapTest, Sample, column_test, row_test
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.evaluation.scores import squared_errors
from infobottle.pricing.models import penalty
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import known_months, training_parts
from infobottle.pricing.models.core import MAX_FACTORS
from infobottle.pricing.models.identification import Floor, spanned_directions
from infobottle.pricing.models.ipca_fit import Problem, Solution
from infobottle.pricing.models.moments import Moments, moments_of
from infobottle.pricing.models.observed import RANK_TOLERANCE, ObservedFactors, all_factors
from infobottle.pricing.models.packing import Singles, return_scale
from infobottle.pricing.models.regression import RIDGE, Loadings, errors_without_each, solve
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

#: A test needs this many more months than the model has factors, to leave residuals to draw from.
_SPARE_MONTHS = 10
#: Loadings are float32, so a direction below this share of their mean square is rounding error.
_LOADINGS_TOLERANCE = 1e-6


@public("infobottle.pricing")
class IPCA(Model):
    """Instrumented PCA (Kelly, Pruitt and Su, 2019): loadings linear in the characteristics.

    Parameters
    ----------
    n_factors : int
        The latent factors: at most the number of instruments. With ``observed`` it may be 0.
    bottleneck : None, float or "auto"
        λ of the information bottleneck on the latent factors' loadings. ``"auto"`` chooses it on
        the validation months, and then estimates on all months.
    constant : bool
        Whether a constant joins the instruments.
    intercept : bool
        Whether the instruments may also earn a return that no factor explains. See `test_alpha`.
    observed : DataFrame, optional
        Factors to use besides the latent ones: excess returns in decimals, indexed by month, as
        from ``read_factors``. Every column counts, except a risk-free one such as ``RF``. It must
        cover the training and test months; assign a longer table to ``observed`` as months arrive.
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

    intercept: bool = False
    #: The months, values and names of the observed factors, as plain data for pickles.
    _table: tuple[NDArray[np.int64], Floats, list[str]] | None = None

    def __init__(
        self,
        n_factors: int = 6,
        bottleneck: penalty.Bottleneck = None,
        constant: bool = True,
        *,
        intercept: bool = False,
        observed: pd.DataFrame | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(1, threads)
        self.n_factors = whole_number("n_factors", n_factors, int(observed is None), MAX_FACTORS)
        self.bottleneck = penalty.check_bottleneck(bottleneck)
        if self.bottleneck and not self.n_factors:
            raise ValueError("bottleneck acts on latent factors, and n_factors is 0; leave it out.")
        if not isinstance(intercept, bool | np.bool_):
            raise ValueError(f"intercept is {intercept!r}; it must be True or False.")
        self.constant, self.intercept = bool(constant), bool(intercept)
        self.observed = observed

    @property
    def observed(self) -> pd.DataFrame | None:
        """A copy of the observed factors. A fitted model takes a new table of the same columns."""
        return None if self._observed is None else self._observed.to_frame()

    @observed.setter
    def observed(self, factors: pd.DataFrame | None) -> None:
        new = None if factors is None else all_factors(factors)
        if self._fitted is not None:
            if (new.names if new else []) != self._observed_names:
                raise ValueError(
                    f"The model was fitted with observed={self._observed_names or None}; assign "
                    "a table of those columns, or make a new model."
                )
            self._fitted = self._fitted._replace(weights=self._fitted.weights | _to_store(new))
        self._table = None if new is None else (new.months, new.values, new.names)

    @property
    def _observed(self) -> ObservedFactors | None:
        return None if self._table is None else ObservedFactors("observed", *self._table)

    @property
    def _observed_names(self) -> list[str]:
        return [] if self._observed is None else list(self._observed.names)

    def check_covers(self, months: pd.PeriodIndex, months_per_period: int = 1) -> None:
        """Raise ValueError unless any observed factors cover these periods.

        Parameters
        ----------
        months : PeriodIndex
            The last month of each period.
        months_per_period : int
            The months that each period spans.
        """
        if self._observed is not None:
            self._observed.over_periods(months.asi8, months_per_period)

    @property
    def settings(self) -> dict[str, Any]:
        """``intercept`` and ``observed`` are left out when off, since studies hash the settings."""
        optional = {"intercept": self.intercept, "observed": self._observed_names}
        usual = {name: value for name, value in super().settings.items() if name not in optional}
        return usual | {name: value for name, value in optional.items() if value}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: ModelState) -> Self:
        if names := settings.get("observed"):
            months, values = state.weights["observed_months"], state.weights["observed"]
            table = ObservedFactors("observed", months, values, names)
            settings = settings | {"observed": table.to_frame()}
        return super().from_state(settings, state)

    def _check_weights(self) -> None:
        weights = self._state.weights
        if (self.n_factors, self.intercept) != (weights["gamma"].shape[1], "alpha" in weights):
            raise ValueError("The model's settings no longer match its weights; fit it again.")

    def _factor_names(self) -> list[str]:
        return super()._factor_names() + self._observed_names

    @property
    def gamma_(self) -> pd.DataFrame:
        """The loadings' coefficients, instruments by factors: the latent ones, then the observed.

        Without a bottleneck the latent columns are orthonormal, and the others orthogonal to them.
        """
        names = self._instrument_names()
        gamma = _coefficients(self._state.weights)[: len(names)]
        return pd.DataFrame(gamma, names, self._factor_names())

    @property
    def alpha_(self) -> pd.Series:
        """The intercept's coefficient on each instrument, in decimals a period; 0 without one."""
        names = self._instrument_names()
        alpha = self._state.weights.get("alpha", np.zeros((len(names), 1)))
        return pd.Series(alpha[: len(names), 0], names, name="alpha", copy=True)

    def _instrument_names(self) -> list[str]:
        return [*self._state.names, *["constant"] * self.constant]

    def test_alpha(self, panel: Panel, n_draws: int = 1000, *, seed: int = 0) -> BootstrapTest:
        """Test that the intercept is zero: that the factors explain all expected returns.

        Parameters
        ----------
        panel : Panel
            The months to test on, usually those of the fit. The test estimates the model on them
            afresh, and leaves this one as it is.
        n_draws : int
            Of the wild bootstrap. The least p-value is 1 / (n_draws + 1).
        seed : int
            Sets the draws.

        Returns
        -------
        BootstrapTest
            Its ``statistic`` is the sum of squares of `alpha_`.

        Examples
        --------
        >>> from infobottle.pricing import simulate
        >>> panel = simulate("linear", n_characteristics=5)
        >>> IPCA(1, intercept=True).fit(panel).test_alpha(panel, n_draws=99).p_value
        0.01
        """
        if not self.intercept:
            raise ValueError("test_alpha needs an intercept; fit IPCA(..., intercept=True).")
        with limit_threads(self.threads):
            return column_test(self._sample(panel), [-1], n_draws, seed)

    def test_observed(
        self,
        panel: Panel,
        n_draws: int = 1000,
        *,
        names: str | Sequence[str] | None = None,
        seed: int = 0,
    ) -> BootstrapTest:
        """Test that no stock loads on the observed factors, beyond what the latent ones explain.

        Parameters
        ----------
        panel : Panel
            The months to test on, as for `test_alpha`.
        n_draws : int
            Of the wild bootstrap.
        names : str or sequence of str, optional
            The observed factors to test together, given the others. By default, all.
        seed : int
            Sets the draws.

        Returns
        -------
        BootstrapTest
            Its ``statistic`` is the sum of squares of those factors' columns of `gamma_`.

        Examples
        --------
        >>> from infobottle.pricing import simulate
        >>> panel = simulate("linear", n_characteristics=5)
        >>> model = IPCA(2, observed=panel.true_factors[["f1"]]).fit(panel)
        >>> model.test_observed(panel, n_draws=99).p_value
        0.01
        """
        if self._observed is None:
            raise ValueError("test_observed needs observed factors; fit IPCA(..., observed=...).")
        columns = _positions(names, self._observed_names)
        with limit_threads(self.threads):
            return column_test(self._sample(panel), columns, n_draws, seed)

    def test_characteristics(
        self,
        panel: Panel,
        n_draws: int = 1000,
        *,
        names: str | Sequence[str] | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Test, for each characteristic in turn, that it enters no loading, given the others.

        Parameters
        ----------
        panel : Panel
            The months to test on, as for `test_alpha`.
        n_draws : int
            Of the wild bootstrap, for each characteristic.
        names : str or sequence of str, optional
            The characteristics to test. By default, all.
        seed : int
            Sets the draws.

        Returns
        -------
        DataFrame
            For each, ``statistic``, the sum of squares of its row of `gamma_`, and ``p_value``.

        Examples
        --------
        >>> from infobottle.pricing import simulate
        >>> panel = simulate("linear", n_characteristics=5)
        >>> table = IPCA(3).fit(panel).test_characteristics(panel, n_draws=99)
        >>> list(table.index[table.p_value <= 0.01])
        ['c1', 'c2', 'c3']
        """
        rows, results = _positions(names, self._state.names), []
        with limit_threads(self.threads):
            sample = self._sample(panel)
            n_loadings = sample.coefficients.shape[1] - self.intercept
            for row in rows:
                result = row_test(sample, row, n_loadings, n_draws, seed)
                results.append((result.statistic, result.p_value))
        index = pd.Index([self._state.names[row] for row in rows], name="characteristic")
        return pd.DataFrame(results, index, ["statistic", "p_value"])

    def _sample(self, panel: Panel) -> Sample:
        """A fit to this panel, from which a test can draw."""
        panel = self._checked(panel, in_sample=True)
        if self.bottleneck:
            raise ValueError("The tests hold for least squares; fit IPCA without a bottleneck.")
        n_months = int(known_months("panel", known_counts(panel)).sum())
        needed = len(self._factor_names()) + self.intercept + _SPARE_MONTHS
        if n_months < needed:
            raise ValueError(f"panel has returns in {n_months} months; this test needs {needed}.")
        # A threaded BLAS may round differently, which would show in the draws.
        with blas_limit.at_most(1):
            scale = return_scale(panel)
            (moments,) = moments_of([panel], scale, self.constant)
            sample = Problem(moments, self.n_factors, self._given(panel), scale).sample()
        if sample.design.n_latent >= (rank := sample.basis.shape[1]):
            raise UnavailableError(
                f"The latent factors span all {rank} independent instruments, which leaves "
                "nothing to test; lower n_factors."
            )
        return sample

    def _observed_in(self, panel: Panel) -> Floats:
        if self._observed is None:
            return np.empty((len(panel.months), 0))
        return self._observed.of_panel(panel)

    def _given(self, panel: Panel) -> Floats:
        """The observed factors of each month, and then a 1 if there is an intercept."""
        ones = np.ones((len(panel.months), int(self.intercept)))
        return np.hstack([self._observed_in(panel), ones])

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        instruments = len(train.names) + self.constant
        if self.n_factors > instruments:
            raise UnavailableError(
                f"n_factors={self.n_factors} exceeds the {instruments} instruments."
                + ("" if train.names else " The panel has no characteristics.")
            )
        if self.bottleneck == "auto":
            train, validation = training_parts(train, validation)
        scale, n_observed = return_scale(train), len(self._observed_names)
        panels = [train] if validation is None else [train, validation]
        given = [self._given(panel) for panel in panels]
        parts = moments_of(panels, scale, self.constant)
        moments = sum(parts[1:], parts[0])
        problem = Problem(moments, self.n_factors, np.vstack(given), scale)
        values: dict[str, object] = {"lambda_max": problem.spectrum.lambda_max}
        chosen = self.bottleneck or 0.0
        if chosen == "auto":
            early = Problem(parts[0], self.n_factors, given[0], scale)
            chosen, values["candidates"] = _tune(early, panels[1], given[1])
        solution = problem.solve(chosen)
        if chosen and not solution.active.any():
            if self.bottleneck != "auto":
                raise penalty.switched_off(chosen, problem.spectrum.lambda_max)
            solution = problem.solve(chosen := 0.0)
        values |= {"bottleneck": chosen or None, **solution.floor.values}
        history = np.hstack([solution.factors, problem.given[:, :n_observed]])
        active = np.append(solution.active, np.ones(n_observed, bool))
        weights = self._weights_of(solution, moments)
        return ModelState(weights, history[moments.counts > 0, None], active[None], values)

    def _weights_of(self, solution: Solution, moments: Moments) -> dict[str, NDArray[Any]]:
        """The arrays that the model stores. ``delta`` and ``alpha`` are there only if in use."""
        gamma, reference = solution.gamma, solution.floor.reference
        weights = {"gamma": gamma, "variances": solution.variances, "reference": reference}
        if self._is_all_latent:
            return weights
        per_stock = moments.pooled() / moments.counts.sum()
        delta, alpha = np.hsplit(solution.delta, [len(self._observed_names)])
        if self._observed is not None:
            joint = np.hstack([gamma, delta])
            weights |= {"delta": delta, "joint_reference": (joint.T @ per_stock @ joint)[None]}
            weights |= _to_store(self._observed)
        if self.intercept:
            weights["alpha"] = alpha
        if self.intercept and self.n_factors:
            weights["alpha_slopes"] = solve(reference, alpha.T @ per_stock @ gamma)
        return weights

    def _regress(self, panel: Panel, latent: Loadings, held_out: bool) -> tuple[Floats, Floats]:
        """The latent factors of these returns and, if asked, their held-out fitted values."""
        if not self.n_factors:
            return np.empty((len(panel.months), 0)), np.zeros(len(panel.returns) * held_out)
        variances = self._state.weights["variances"]
        return latent.regress(panel, variances, held_out=held_out, floor=self._floor(RIDGE))

    def _given_part(self, panel: Panel) -> Floats:
        """Each row's Z Δ g + Z α."""
        weights = self._state.weights
        parts = [weights[name] for name in ("delta", "alpha") if name in weights]
        return _loadings(panel, np.hstack(parts)).times(panel, self._given(panel))

    def _intercepts(self, panel: Panel) -> Floats:
        return _loadings(panel, self._state.weights["alpha"]).values[:, 0]

    @property
    def _is_all_latent(self) -> bool:
        return self._observed is None and not self.intercept

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        weights = self._state.weights
        latent = _loadings(panel, weights["gamma"])
        if self._is_all_latent:
            return latent.fitted_values(panel, *self._regress(panel, latent, held_out), premia)
        given_part = self._given_part(panel)
        factors, left_out = self._regress(_less(panel, given_part), latent, held_out)
        factors = np.hstack([factors, self._observed_in(panel)])
        loadings = _loadings(panel, _coefficients(weights))
        left_out = left_out + given_part if held_out else left_out
        values = loadings.fitted_values(panel, factors, left_out, premia)
        if not self.intercept:
            return values
        intercepts = self._intercepts(panel)
        forecast = values.forecast if premia is None else values.forecast + intercepts
        return values._replace(fitted=values.fitted + intercepts, forecast=forecast)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        rest = panel if self._is_all_latent else _less(panel, self._given_part(panel))
        latent = _loadings(panel, self._state.weights["gamma"])
        return np.hstack([self._regress(rest, latent, False)[0], self._observed_in(panel)])

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [_loadings(panel, _coefficients(self._state.weights)).values]

    def _errors_without(self, panel: Panel, values: FittedValues) -> Floats:
        weights = self._state.weights
        coefficients = values.factors[:, 0] @ _coefficients(weights)[:-1].T
        if self.intercept:
            coefficients += weights["alpha"][:-1, 0]
        return errors_without_each(panel, values.fitted, coefficients)

    def _stock_weights(self, panel: Panel, exposures: Floats) -> Floats:
        """Observed factors are no portfolios of the stocks, so then the loadings are matched."""
        if self._observed is None:
            return super()._stock_weights(panel, exposures)
        weights, values = self._state.weights, self._state.values
        reference = weights["joint_reference"]
        # With more factors than instruments, no stocks have some combinations of loadings.
        span = spanned_directions(reference, self._state.active, _LOADINGS_TOLERANCE)[0]
        variances = np.pad(weights["variances"], (0, len(self._observed_names)))
        floor = Floor.from_values(reference, values, RIDGE)
        loadings = _loadings(panel, _coefficients(weights))
        return loadings.stock_weights(panel, exposures[:, 0] @ span @ span.T, variances, floor)

    def _directions(self) -> Floats:
        """Loadings are undetermined where the observed factors repeat each other."""
        active, k = self._state.active, self.n_factors
        directions = active[:, None, :] * np.eye(active.shape[1])
        if self._observed is not None:
            observed = self._state.history[:, 0, k:]
            grams = observed.T @ observed
            directions[:, k:, k:] = spanned_directions(grams, active[:, k:], RANK_TOLERANCE)
        return directions

    def _factor_constants(self) -> Floats:
        """A latent factor is a portfolio's return, less that portfolio's share of the intercept."""
        constants = np.zeros(self._state.active.shape)
        constants[:, : self.n_factors] -= self._state.weights.get("alpha_slopes", 0.0)
        return constants

    def _tangency(
        self,
        panel: Panel,
        factors: Floats,
        known: NDArray[np.bool_],
        directions: Floats,
        seeds: slice = slice(None),
    ) -> tuple[Floats, Floats]:
        """Weights allow for the intercept's usual share, and returns for the month's own."""
        weights, traded = super()._tangency(panel, factors, known, directions, seeds)
        if self.intercept and self.n_factors:
            intercepts = np.where(np.isnan(panel.returns), np.nan, self._intercepts(panel))
            latent = _loadings(panel, self._state.weights["gamma"])
            slopes = self._regress(replace(panel, returns=intercepts), latent, False)[0]
            traded[:, 0, : self.n_factors] = factors[:, 0, : self.n_factors] + slopes
        return weights, traded


def _to_store(observed: ObservedFactors | None) -> dict[str, NDArray[Any]]:
    if observed is None:
        return {}
    return {"observed_months": observed.months, "observed": observed.values}


def _positions(names: str | Sequence[str] | None, among: Sequence[str]) -> NDArray[np.int64]:
    """Where these names stand, whatever their letter case and spacing. None means all."""
    if names is None:
        return np.arange(len(among))
    names = [names] if isinstance(names, str) else list(names)
    positions = [find_name(str(name), among) for name in names]
    if not names or None in positions:
        raise ValueError(f"names is {names!r}; it must be some of {listed(list(among))}.")
    return np.array(positions)


def _coefficients(weights: dict[str, NDArray[Any]]) -> Floats:
    """[Γ, Δ], with a column for every factor."""
    return np.hstack([weights[name] for name in ("gamma", "delta") if name in weights])


def _loadings(panel: Panel, gamma: Floats) -> Loadings:
    if not gamma.size:
        return Loadings(np.empty((len(panel.returns), 0), np.float32))
    singles = gamma.astype(np.float32)
    return Loadings(_native.project_rows(panel.characteristics, singles, thread_limit()))


def _less(panel: Panel, part: Floats) -> Panel:
    return replace(panel, returns=panel.returns - part)


def _tune(
    problem: Problem, validation: Panel, given: Floats
) -> tuple[float, dict[str, list[float]]]:
    """The λ that the validation months choose, and the table of candidates."""
    lambda_max = problem.spectrum.lambda_max
    lambdas = penalty.candidates("auto", lambda_max)
    solutions = [problem.solve(value) for value in lambdas]
    rows = []
    for solution in solutions:
        rest = validation
        if given.size:
            rest = _less(rest, _loadings(rest, solution.delta).times(rest, given))
        _, held_out = _loadings(rest, solution.gamma).regress(
            rest, solution.variances, held_out=True, floor=solution.floor
        )
        rows.append(squared_errors(rest, held_out))
    errors = np.array(rows)[:, known_counts(validation) > 0]
    n_active = np.array([solution.active.sum() for solution in solutions], float)
    table = penalty.describe(errors, validation, bottleneck=lambdas, n_active=n_active.tolist())
    return lambdas[penalty.choose(lambdas, errors, n_active, lambda_max)], table
