"""`Model`: fitting, forecasting, scoring and saving, as every pricing model does them.

A subclass supplies the estimation, and the loadings and factors of a panel. All else is here.
"""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.checks import thread_count, whole_number
from infobottle.common.exceptions import UnavailableError
from infobottle.common.public import public
from infobottle.common.text import listed
from infobottle.common.thread_limit import limit_threads
from infobottle.pricing.data.panel import Panel, known_counts, listed_assets
from infobottle.pricing.evaluation.alphas import Alphas, time_series_alphas
from infobottle.pricing.evaluation.months import (
    decile_columns,
    error_columns,
    scoring_of,
    trading_columns,
)
from infobottle.pricing.evaluation.portfolios import RunningMean, tangency
from infobottle.pricing.evaluation.scores import (
    PERIOD_COLUMN,
    Scores,
    market_values_of,
    naive_forecasts,
    return_sums,
    squared_errors,
)
from infobottle.pricing.evaluation.trading import decile_weights, with_all_stocks_ahead
from infobottle.pricing.models import saving
from infobottle.pricing.models.checks import (
    check_finite,
    check_later,
    check_panel,
    check_period,
    known_months,
    warn_if_skipped,
    with_characteristics,
)
from infobottle.pricing.models.identification import AnyFloor, Floor, RunningFloor, min_stocks
from infobottle.pricing.models.outside_assets import matched_returns
from infobottle.pricing.models.packing import Singles, pack
from infobottle.pricing.models.regression import RIDGE, Loadings
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

MAX_FACTORS = 256
_PORTFOLIOS = ["tangency", "long_short", "long_short_value"]

Method = TypeVar("Method", bound=Callable[..., Any])


def _on_own_threads(method: Method) -> Method:
    """A decorator that holds all of a method's work to the model's ``threads``."""

    @wraps(method)
    def limited(self: "Model", *arguments: Any, **options: Any) -> Any:
        with limit_threads(self.threads):
            return method(self, *arguments, **options)

    return cast(Method, limited)


@public("infobottle.pricing")
class Model(ABC):
    """A factor model of returns, r = loadings · factors + error.

    A fitted model remembers its factors through the training and validation months. Each method
    that takes a later panel extends that history month by month, and leaves the model unchanged.
    Those methods refuse months that the fit has seen, unless given ``in_sample=True``.
    Only `update` makes later months part of the history for good.
    """

    uses_characteristics: ClassVar[bool] = True
    threads: int | None = None

    def __init__(self, n_factors: int, threads: int | None = None) -> None:
        self.n_factors = whole_number("n_factors", n_factors, maximum=MAX_FACTORS)
        self.threads = thread_count(threads) or None
        self._fitted: ModelState | None = None

    @abstractmethod
    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        """The fitted state, with a row of history for every month that has a known return."""

    @abstractmethod
    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        """The panel's values. With ``premia``, also forecasts; the panel's factors join it."""

    @abstractmethod
    def _factors(self, panel: Panel, seed: int) -> Floats:
        """One seed's factors alone, (T, K)."""

    @abstractmethod
    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        """The activations after the input, ending with the loadings."""

    def _errors_without(self, panel: Panel, values: FittedValues) -> Floats:
        """How much the squared error rises with each characteristic at its median, (P,)."""
        raise ValueError(f"{type(self).__name__} uses no characteristics.")

    def _stock_weights(self, panel: Panel, exposures: Floats) -> Floats:
        """Each row's weight in the portfolio that earns ``exposures`` (T, seeds, K) of the factors.

        It is a mean over seeds. Unless overridden, factors are regressions on the loadings.
        """
        n_seeds, variances = exposures.shape[1], self._state.weights.get("variances")
        weights = np.zeros(len(panel.returns))
        for seed in range(n_seeds):
            loadings = Loadings(self._layers(panel, seed)[-1])
            floor = self._floor(RIDGE, slice(seed, seed + 1))
            weights += loadings.stock_weights(panel, exposures[:, seed] / n_seeds, variances, floor)
        return weights

    def _factor_constants(self) -> Floats:
        """The part of the factors that is not a traded return, (seeds, K)."""
        return np.zeros(self._state.active.shape)

    def _directions(self) -> Floats:
        """Columns that span each seed's active loadings, (seeds, K, K). The others are zero."""
        return self._state.active[:, None, :] * np.eye(self.n_factors)

    def _floor(self, ridge: float, seeds: slice = slice(None)) -> AnyFloor:
        """The floor under each month's regression, for one pass over a panel."""
        weights, values = self._state.weights, self._state.values
        if "reference" not in weights:
            return RunningFloor(ridge)
        return Floor.from_values(weights["reference"][seeds], values, ridge)

    @property
    def _min_stocks(self) -> float:
        return self._state.values.get("min_stocks", 0.0)

    def _check_weights(self) -> None:
        """Refuse settings that were changed after the fit, and no longer describe it."""
        if self.n_factors != self._state.active.shape[1]:
            raise ValueError("The model's settings no longer match its weights; fit it again.")

    def _factor_names(self) -> list[str]:
        return [f"F{k + 1}" for k in range(self.n_factors)]

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: ModelState) -> Self:
        """The fitted model that a saved file describes. Users call ``pricing.load``."""
        model = cls(**settings)
        model._fitted = state
        return model

    def __getstate__(self) -> dict[str, Any]:
        """The attributes, with the state as a dict, so that a pickle names no private class."""
        return vars(self) | {"_fitted": self._fitted and self._fitted._asdict()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        state = attributes["_fitted"]
        vars(self).update(attributes, _fitted=state and ModelState(**state))

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that can change a result, in types that JSON can hold."""
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if name != "threads"}

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = (f"{k}={v!r}" for k, v in self.settings.items() if v != defaults[k].default)
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def _state(self) -> ModelState:
        if self._fitted is None:
            raise ValueError(f"{self!r} has not been fitted; call fit(train, validation) first.")
        return self._fitted

    @property
    def bottleneck_(self) -> float | None:
        """The λ in use, or None."""
        return self._state.values.get("bottleneck")

    @property
    def lambda_max_(self) -> float | None:
        """The λ above which no linear factor survives. None for PCA and Fama-French."""
        return self._state.values.get("lambda_max")

    @property
    def n_active_(self) -> float:
        """The rank of the loadings whose mean square exceeds their variance, over seeds."""
        return _mean_rank(self._directions())

    @property
    def candidates_(self) -> pd.DataFrame:
        """The penalties that were tried, each with its validation held-out R²."""
        return pd.DataFrame(self._state.values.get("candidates"))

    @_on_own_threads
    def fit(
        self, train: Panel, validation: Panel | None = None, *, progress: Progress = None
    ) -> Self:
        """Estimate the model.

        Parameters
        ----------
        train : Panel
        validation : Panel, optional
            Later months, on which to stop training and choose penalties. Without it the last
            quarter of ``train`` serves. A model with nothing to tune estimates on both.
        progress : callable, optional
            Networks call ``progress(epochs, max_epochs)`` after each epoch.

        Raises
        ------
        UnavailableError
            If the data cannot support so many factors, or the bottleneck switches all of them off.
        """
        counts = known_counts(check_panel("train", train))
        months = train.months.asi8[known_months("train", counts)]
        if validation is not None:
            check_panel("validation", validation)
            check_later("validation", validation, months[-1], "Cut the panel with split.")
            check_period("validation", validation, train.months_per_period)
            later = validation.months.asi8[known_months("validation", known_counts(validation))]
            months = np.concatenate([months, later])
            if self.uses_characteristics:
                validation = with_characteristics("validation", validation, train.names)
        state = self._estimate(train, validation, progress)
        if not np.isfinite(state.history).all():
            raise UnavailableError(f"{self!r} finds no finite factors here; lower n_factors.")
        values: dict[str, Any] = {
            "min_stocks": min_stocks(counts),
            "months_per_period": train.months_per_period,
            "return_sums": [],
            "return_counts": [],
            **state.values,
        }
        for part in filter(None, (train, validation)):
            values = _with_returns_of(part, values)
        self._fitted = state._replace(months=months, names=tuple(train.names), values=values)
        return self

    @_on_own_threads
    def update(self, panel: Panel) -> Self:
        """Add later months to the factor history, in place. The loadings are not estimated again.

        Forecasts and portfolios are then as if these months had led their panel.

        Parameters
        ----------
        panel : Panel
            The months since the fit or the last update. Those without returns yet are left out.

        Examples
        --------
        >>> from infobottle.pricing import IPCA, simulate
        >>> train, since, latest = simulate(n_characteristics=5).split(120, 179)
        >>> IPCA(3).fit(train).update(since).predict(latest).shape
        (200, 4)
        """
        state, remedy = self._state, "Pass only the months after those."
        check_later("panel", check_panel("panel", panel), state.months[-1], remedy)
        panel = self._following(panel, in_sample=False, stacklevel=3)
        known = known_months("panel", known_counts(panel))
        self._fitted = state._replace(
            history=np.concatenate([state.history, self._explain(panel).factors[known]]),
            months=np.concatenate([state.months, panel.months.asi8[known]]),
            values=_with_returns_of(panel, state.values),
        )
        return self

    @_on_own_threads
    def predict(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """A row for each row of the panel: ``date``, ``asset``, ``fitted`` and ``forecast``.

        ``forecast`` uses only what was known before ``date``. ``fitted`` uses that month's factors,
        so it is NaN in a month with no known return. Both are in decimals, averaged over seeds.
        """
        panel = self._following(panel, in_sample, stacklevel=3)
        values = self._explain(panel, forecasts=True)
        values.fitted[np.repeat(known_counts(panel) == 0, np.diff(panel.offsets))] = np.nan
        return _by_row(panel, fitted=values.fitted, forecast=values.forecast)

    def score(
        self, panel: Panel, cost_bps: float = 0, weights: str = "equal", *, in_sample: bool = False
    ) -> Scores:
        """R², Sharpe ratios, their standard errors and turnover on later months. See ``Scores``.

        Parameters
        ----------
        panel : Panel
        cost_bps : float
            The cost of each purchase and each sale, in basis points of the amount. The Sharpe
            ratios are net of it.
        weights : {"equal", "value"}
            How stocks count in each R²: alike, or by their share of the month's market value.
        in_sample : bool
            Allow months that the fit has seen.

        Examples
        --------
        >>> from infobottle.pricing import IPCA, simulate
        >>> train, test = simulate(n_characteristics=5).split(120)
        >>> model = IPCA(3).fit(train)
        >>> model.score(test, cost_bps=25).tangency_sharpe < model.score(test).tangency_sharpe
        True
        """
        columns = self._monthly_columns(panel, in_sample, cost_bps, weights)[1]
        return Scores.from_columns(columns, panel.months_per_period)

    def evaluate(
        self, panel: Panel, cost_bps: float = 0, weights: str = "equal", *, in_sample: bool = False
    ) -> pd.DataFrame:
        """What `score` is made of, for the same arguments: a row for each month with a return.

        The columns are ``n_stocks``; the sums of squares ``squared_returns``, ``total_error``,
        ``held_out_error`` and ``predictive_error``; the portfolio returns ``tangency``,
        ``long_short`` and ``long_short_value`` (NaN without market values); ``n_active``; the sum
        of squares ``naive_error``; and the tangency portfolio's purchases plus sales,
        ``tangency_traded``, and long plus short positions, ``tangency_gross``.
        Returns that are not monthly add the column ``months_per_period``.
        """
        known, columns = self._monthly_columns(panel, in_sample, cost_bps, weights)
        table = np.column_stack(list(columns.values()))
        return _by_month(table, panel.months[known], list(columns))

    @_on_own_threads
    def _monthly_columns(
        self, panel: Panel, in_sample: bool, cost_bps: float, weights: str, turnover: bool = True
    ) -> tuple[NDArray[np.bool_], dict[str, Floats]]:
        """Which months have a known return, and the columns of `evaluate` in those months.

        Without ``turnover`` and costs, no stock weights are formed.
        """
        panel = self._following(panel, in_sample, stacklevel=4)
        scoring = scoring_of(panel, cost_bps, weights)
        counts, directions = known_counts(panel), self._directions()
        known = known_months("panel", counts)
        values = self._explain(panel, forecasts=True, held_out=True)
        exposures, returns = self._tangency(panel, values.factors, known, directions)
        columns = {
            "n_stocks": counts.astype(float),
            **error_columns(panel, values.fitted, values.held_out, values.forecast, scoring),
            "tangency": np.einsum("tsk,tsk->t", exposures, returns) / returns.shape[1],
            **decile_columns(panel, values.forecast, scoring),
            "n_active": np.full(len(known), _mean_rank(directions)),
            "naive_error": squared_errors(panel, self._naive_forecasts(panel), scoring.row_weights),
        }
        if turnover or scoring.cost:
            columns |= trading_columns(panel, self._positions(panel, values, exposures))
            columns["tangency"] -= scoring.cost * columns["tangency_traded"]
        if panel.months_per_period != 1:
            columns[PERIOD_COLUMN] = np.full(len(known), float(panel.months_per_period))
        return known, {name: column[known] for name, column in columns.items()}

    @_on_own_threads
    def portfolio(
        self, panel: Panel, kind: str = "tangency", *, in_sample: bool = False
    ) -> pd.DataFrame:
        """The weight on each stock through each month: ``date``, ``asset`` and ``weight``.

        Weights times returns sum to the column of `evaluate` that is named ``kind``. So a stock
        whose return is missing has weight 0, except in a month with no returns yet. Observed
        factors are no portfolios of the panel's stocks: for them the weights are the smallest that
        have the same loadings, and earn the stocks' own errors besides.

        Parameters
        ----------
        panel : Panel
        kind : {"tangency", "long_short", "long_short_value"}
            The factors' tangency portfolio, at 1% volatility a period; or 1 in the top decile of
            forecasts and −1 in the bottom one, weighted equally or by market value.
        in_sample : bool
            Allow months that the fit has seen.

        Examples
        --------
        >>> from infobottle.pricing import IPCA, simulate
        >>> train, test = simulate(n_characteristics=5).split(120)
        >>> list(IPCA(3).fit(train).portfolio(test))
        ['date', 'asset', 'weight']
        """
        if kind not in _PORTFOLIOS:
            raise ValueError(f"kind is {kind!r}; choose from {listed(_PORTFOLIOS)}.")
        panel = self._following(panel, in_sample, stacklevel=3)
        if kind == "tangency":
            values, known = self._explain(panel), known_counts(panel) > 0
            exposures = self._tangency(panel, values.factors, known, self._directions())[0]
            return _by_row(panel, weight=self._positions(panel, values, exposures))
        sizes = market_values_of(panel) if kind == "long_short_value" else None
        forecasts = self._explain(panel, forecasts=True).forecast
        return _by_row(panel, weight=decile_weights(with_all_stocks_ahead(panel), forecasts, sizes))

    def price(
        self, returns: pd.DataFrame, panel: Panel, *, seed: int = 0, in_sample: bool = False
    ) -> Alphas:
        """Test whether the model's factors explain the mean returns of outside assets.

        Parameters
        ----------
        returns : DataFrame
            Excess returns in decimals, months by assets, as from ``read_factors``.
        panel : Panel
            The stocks from which the factors are formed. The months that both have are used.
        seed : int
            Which network's factors to use.
        in_sample : bool
            Allow months that the fit has seen.

        Examples
        --------
        >>> from infobottle.pricing import IPCA, simulate
        >>> train, test = simulate("linear", n_characteristics=5).split(120)
        >>> IPCA(3).fit(train).price(test.true_factors, test).alphas.shape
        (3,)
        """
        factors = self.factors(panel, seed=seed, in_sample=in_sample)
        returns = matched_returns(returns, factors.index, panel.months_per_period)
        traded = factors.loc[returns.index].to_numpy() - self._factor_constants()[seed]
        spanned = traded @ self._directions()[seed]
        return time_series_alphas(returns.to_numpy(), spanned, returns.columns)

    @_on_own_threads
    def factors(
        self, panel: Panel | None = None, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """One seed's factors by month: of a later panel, or by default of the fit's own months.

        Seeds differ by a rotation, so their factors and loadings must never be averaged.
        """
        seed = self._check_seed(seed)
        if panel is None:
            months = pd.PeriodIndex.from_ordinals(self._state.months, freq="M")
            return _by_month(self._state.history[:, seed], months, self._factor_names())
        panel = self._checked(panel, in_sample)
        known = known_months("panel", known_counts(panel))
        check_finite(panel, factors := self._factors(panel, seed))
        return _by_month(factors[known], panel.months[known], self._factor_names())

    @_on_own_threads
    def tangency_weights(
        self, panel: Panel, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """The weights on one seed's factors held through each month, set the month before."""
        seed, panel = self._check_seed(seed), self._following(panel, in_sample, stacklevel=3)
        check_finite(panel, factors := self._factors(panel, seed))
        own = slice(seed, seed + 1)
        known = known_counts(panel) > 0
        weights = self._tangency(panel, factors[:, None], known, self._directions(), own)[0]
        return _by_month(weights[:, 0], panel.months, self._factor_names())

    def loadings(self, panel: Panel, *, seed: int = 0) -> pd.DataFrame:
        """One seed's loadings, indexed by date and asset. The panel may hold any months."""
        values = self.layers(panel, seed=seed)[-1]
        assets, asset_codes = listed_assets(panel)
        month_codes = np.arange(len(panel.months)).repeat(np.diff(panel.offsets))
        index = pd.MultiIndex(
            [panel.months, assets], [month_codes, asset_codes], names=["date", "asset"]
        )
        return pd.DataFrame(values, index, self._factor_names(), copy=False)

    @_on_own_threads
    def layers(self, panel: Panel, *, seed: int = 0) -> list[Singles]:
        """One seed's activations, each (rows, width): characteristics, hidden layers, loadings.

        Rows are the panel's own, of any months. PCA and Fama-French have loadings only.
        """
        seed, panel = self._check_seed(seed), self._checked(panel, in_sample=True)
        inputs = panel.characteristics.view()
        inputs.flags.writeable = False
        return [inputs] * self.uses_characteristics + self._layers(panel, seed)

    @_on_own_threads
    def pricing_errors(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """The mean monthly residual of each managed portfolio, in decimals.

        A row for each characteristic and the constant: ``alpha``, ``standard_error`` and ``t``.
        """
        panel = self._checked(panel, in_sample)
        known = known_months("panel", known_counts(panel))
        if known.sum() < 2:
            raise ValueError("panel has one month of returns; pricing errors need at least two.")
        residuals = replace(panel, returns=panel.returns - self._explain(panel).fitted)
        errors = pack(residuals, portfolios=True, min_stocks=self._min_stocks).portfolios[known]
        alpha, spread = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
        t = np.divide(alpha, spread, out=np.zeros_like(alpha), where=spread > 0)
        index = pd.Index([*panel.names, "constant"], name="portfolio")
        return pd.DataFrame({"alpha": alpha, "standard_error": spread, "t": t}, index)

    @_on_own_threads
    def importance(self, panel: Panel, *, in_sample: bool = False) -> pd.Series:
        """The fall in total R² when each characteristic is put at its median, largest first.

        The weights and the factors stay as they are.
        """
        panel = self._checked(panel, in_sample)
        squares = squared_errors(panel).sum()
        if not squares > 0:
            raise ValueError("panel holds no return other than zero, so R² is undefined.")
        falls = self._errors_without(panel, self._explain(panel)) / squares
        index = pd.Index(panel.names, name="characteristic")
        series = pd.Series(falls, index, name="importance")
        return series.sort_values(ascending=False, kind="stable")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all. ``pricing.load`` reads it."""
        self._check_weights()
        if type(self).__module__ != Model.__module__:
            raise ValueError(
                f"{type(self).__name__} is not one of infobottle's own models, so pricing.load "
                "could not make it again from a file; pickle it."
            )
        type(self).from_state(self.settings, self._state)  # refuses settings that load would
        saving.write(path, type(self).__name__, self.settings, self._state)

    def _check_seed(self, seed: int) -> int:
        return whole_number("seed", seed, 0, len(self._state.active) - 1)

    def _checked(self, panel: Panel, in_sample: bool) -> Panel:
        """The panel with the fit's order of characteristics, if the model may be run on it."""
        state = self._state
        check_panel("panel", panel)
        if self.uses_characteristics:
            panel = with_characteristics("panel", panel, state.names)
        if not in_sample:
            remedy = "Pass later months, or in_sample=True for a result that is not out of sample."
            check_later("panel", panel, state.months[-1], remedy)
            check_period("panel", panel, state.values.get("months_per_period"))
        return panel

    def _following(self, panel: Panel, in_sample: bool, stacklevel: int) -> Panel:
        """As `_checked`, for results that build on the history, which should reach the panel."""
        panel, state = self._checked(panel, in_sample), self._state
        if not in_sample:
            period = state.values.get("months_per_period", panel.months_per_period)
            warn_if_skipped(panel, state.months[-1], period, stacklevel + 1)
        return panel

    def _history_before(self, panel: Panel) -> Floats:
        return self._state.history[: self._state.months.searchsorted(panel.months.asi8[0])]

    def _naive_forecasts(self, panel: Panel) -> Floats:
        values, before = self._state.values, slice(len(self._history_before(panel)))
        if "return_sums" not in values:  # A stored model may lack them.
            return np.full(len(panel.returns), np.nan)
        earlier = sum(values["return_sums"][before]), sum(values["return_counts"][before])
        return naive_forecasts(panel, *earlier)

    def _positions(self, panel: Panel, values: FittedValues, exposures: Floats) -> Floats:
        """`_stock_weights` on the stocks that each month holds, and zero on the others."""
        held = with_all_stocks_ahead(panel)
        if held is panel and values.stock_weights:
            weights = values.stock_weights(exposures)
        else:
            weights = self._stock_weights(held, exposures)
        weights[np.isnan(held.returns)] = 0
        return weights

    def _explain(
        self, panel: Panel, *, forecasts: bool = False, held_out: bool = False
    ) -> FittedValues:
        premia = RunningMean(self._history_before(panel)) if forecasts else None
        values = self._fitted_values(panel, premia, held_out)
        check_finite(panel, values.factors, values.fitted, values.forecast)
        return values

    def _tangency(
        self,
        panel: Panel,
        factors: Floats,
        known: NDArray[np.bool_],
        directions: Floats,
        seeds: slice = slice(None),
    ) -> tuple[Floats, Floats]:
        """The weights on these seeds' factors, and the traded part of those factors."""
        constants = self._factor_constants()[seeds]
        history, traded = self._history_before(panel)[:, seeds] - constants, factors - constants
        # Factors outside the span of the loadings are only rounding error, which must not be held.
        directions = directions[seeds]
        spanned = [_times(part, directions) for part in (history, traded)]
        weights = tangency(spanned[0], spanned[1], known, np.abs(directions).sum(axis=1) > 0)
        return _times(weights, directions.mT), traded


def _with_returns_of(panel: Panel, values: dict[str, Any]) -> dict[str, Any]:
    """The state's values with this later panel's monthly sums, from which naive forecasts come."""
    if "return_sums" not in values:
        return values
    counts = known_counts(panel)
    return values | {
        "return_sums": values["return_sums"] + return_sums(panel)[counts > 0].tolist(),
        "return_counts": values["return_counts"] + counts[counts > 0].tolist(),
    }


def _by_row(panel: Panel, **columns: Floats) -> pd.DataFrame:
    labels = {"date": panel.dates, "asset": panel.assets.take(panel.asset_codes)}
    return pd.DataFrame(labels | columns, copy=False)


def _times(factors: Floats, matrices: Floats) -> Floats:
    """Each seed's factors (T, seeds, K) times its own matrix."""
    return np.ascontiguousarray((factors.swapaxes(0, 1) @ matrices).swapaxes(0, 1))


def _mean_rank(directions: Floats) -> float:
    return int(np.count_nonzero(directions.any(axis=1))) / len(directions)


def _by_month(values: Floats, months: pd.PeriodIndex, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(values, months.rename("date"), columns, copy=True)
