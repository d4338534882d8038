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
from infobottle.common.thread_limit import limit_threads
from infobottle.pricing.data.panel import Panel, known_counts, listed_assets
from infobottle.pricing.evaluation.portfolios import RunningMean, long_short, tangency
from infobottle.pricing.evaluation.scores import PERIOD_COLUMN, Scores, squared_errors
from infobottle.pricing.models import saving
from infobottle.pricing.models.checks import (
    check_finite,
    check_later,
    check_panel,
    check_period,
    known_months,
    with_characteristics,
)
from infobottle.pricing.models.identification import AnyFloor, Floor, RunningFloor, min_stocks
from infobottle.pricing.models.packing import Singles, pack
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

MAX_FACTORS = 256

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
        values = {"min_stocks": min_stocks(counts), "months_per_period": train.months_per_period}
        values |= state.values
        self._fitted = state._replace(months=months, names=tuple(train.names), values=values)
        return self

    @_on_own_threads
    def predict(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """A row for each row of the panel: ``date``, ``asset``, ``fitted`` and ``forecast``.

        ``forecast`` uses only what was known before ``date``. ``fitted`` uses that month's factors,
        so it is NaN in a month with no known return. Both are in decimals, averaged over seeds.
        """
        panel = self._checked(panel, in_sample)
        values = self._explain(panel, forecasts=True)
        values.fitted[np.repeat(known_counts(panel) == 0, np.diff(panel.offsets))] = np.nan
        labels = {"date": panel.dates, "asset": panel.assets.take(panel.asset_codes)}
        columns = labels | {"fitted": values.fitted, "forecast": values.forecast}
        return pd.DataFrame(columns, copy=False)

    def score(self, panel: Panel, *, in_sample: bool = False) -> Scores:
        """R², Sharpe ratios and their standard errors on later months. See ``Scores``."""
        columns = self._monthly_columns(self._checked(panel, in_sample))[1]
        return Scores.from_columns(columns, panel.months_per_period)

    def evaluate(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """What the scores are made of: a row for each month that has a known return.

        The columns are ``n_stocks``; the sums of squares ``squared_returns``, ``total_error``,
        ``held_out_error`` and ``predictive_error``; the portfolio returns ``tangency``,
        ``long_short`` and ``long_short_value`` (NaN without market values); and ``n_active``.
        Returns that are not monthly add the column ``months_per_period``.
        """
        known, columns = self._monthly_columns(self._checked(panel, in_sample))
        table = np.column_stack(list(columns.values()))
        return _by_month(table, panel.months[known], list(columns))

    @_on_own_threads
    def _monthly_columns(self, panel: Panel) -> tuple[NDArray[np.bool_], dict[str, Floats]]:
        """Which months have a known return, and the columns of `evaluate` in those months."""
        counts, directions = known_counts(panel), self._directions()
        known = known_months("panel", counts)
        values = self._explain(panel, forecasts=True, held_out=True)
        weights, traded = self._tangency(panel, values.factors, known, directions)
        equal_weighted, value_weighted = long_short(panel, values.forecast).T
        columns = {
            "n_stocks": counts.astype(float),
            "squared_returns": squared_errors(panel),
            "total_error": squared_errors(panel, values.fitted),
            "held_out_error": squared_errors(panel, values.held_out),
            "predictive_error": squared_errors(panel, values.forecast),
            "tangency": np.einsum("tsk,tsk->t", weights, traded) / traded.shape[1],
            "long_short": equal_weighted,
            "long_short_value": value_weighted,
            "n_active": np.full(len(known), _mean_rank(directions)),
        }
        if panel.months_per_period != 1:
            columns[PERIOD_COLUMN] = np.full(len(known), float(panel.months_per_period))
        return known, {name: column[known] for name, column in columns.items()}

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
        seed, panel = self._check_seed(seed), self._checked(panel, in_sample)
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

    def _history_before(self, panel: Panel) -> Floats:
        return self._state.history[: self._state.months.searchsorted(panel.months.asi8[0])]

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


def _times(factors: Floats, matrices: Floats) -> Floats:
    """Each seed's factors (T, seeds, K) times its own matrix."""
    return np.ascontiguousarray((factors.swapaxes(0, 1) @ matrices).swapaxes(0, 1))


def _mean_rank(directions: Floats) -> float:
    return int(np.count_nonzero(directions.any(axis=1))) / len(directions)


def _by_month(values: Floats, months: pd.PeriodIndex, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(values, months.rename("date"), columns, copy=True)
