"""What every pricing model can do. A subclass only estimates, and explains a panel's returns."""

import inspect
import os
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.checks import whole_number
from infobottle.pricing.data.panel import Panel, known_counts, listed_assets
from infobottle.pricing.evaluation.portfolios import RunningMean, long_short, tangency
from infobottle.pricing.evaluation.scores import Scores
from infobottle.pricing.models import saving
from infobottle.pricing.models.checks import (
    Fits,
    Fitted,
    Progress,
    check_finite,
    check_later,
    check_panel,
    known_months,
    with_characteristics,
)
from infobottle.pricing.models.packing import Floats, Singles, pack, squared_errors

MAX_FACTORS = 256


class Model(ABC):
    """A factor model of returns, r = loadings · factors + error.

    A fitted model remembers its factors through the training and validation months. Each method
    that takes a later panel extends that history month by month, and leaves the model unchanged.
    Those methods refuse months that the fit has seen, unless given ``in_sample=True``.
    """

    uses_characteristics: ClassVar[bool] = True

    def __init__(self, n_factors: int) -> None:
        self.n_factors = whole_number("n_factors", n_factors, maximum=MAX_FACTORS)
        self._fitted: Fitted | None = None

    @abstractmethod
    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> Fitted:
        """The fitted state, with a row of history for every month that has a known return."""

    @abstractmethod
    def _fits(self, panel: Panel, premia: RunningMean | None, held_out: bool) -> Fits:
        """Forecasts are wanted only with ``premia``, which each known month's factors join."""

    @abstractmethod
    def _factors(self, panel: Panel, seed: int) -> Floats:
        """One seed's factors alone, (T, K)."""

    @abstractmethod
    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        """The activations after the input, ending with the loadings."""

    def _errors_without(self, panel: Panel, fits: Fits) -> Floats:
        """How much the squared error rises with each characteristic at its median, (P,)."""
        raise ValueError(f"{type(self).__name__} uses no characteristics.")

    def _factor_constants(self) -> Floats:
        """The part of the factors that is not a traded return, (seeds, K)."""
        return np.zeros(self._state.active.shape)

    def _factor_names(self) -> list[str]:
        return [f"F{k + 1}" for k in range(self.n_factors)]

    @classmethod
    def _restore(cls, settings: dict[str, Any], fitted: Fitted) -> Self:
        model = cls(**settings)
        model._fitted = fitted
        return model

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
    def _state(self) -> Fitted:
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
        """The factors whose loadings' mean square exceeds their variance, averaged over seeds."""
        return float(self._state.active.sum(axis=1).mean())

    @property
    def candidates_(self) -> pd.DataFrame:
        """The penalties that were tried, each with its validation held-out R²."""
        return pd.DataFrame(self._state.values.get("candidates"))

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
        months = check_panel("train", train).months.asi8[known_months("train", train)]
        if validation is not None:
            check_panel("validation", validation)
            check_later("validation", validation, months[-1], "Cut the panel with split.")
            later = validation.months.asi8[known_months("validation", validation)]
            months = np.concatenate([months, later])
            if self.uses_characteristics:
                validation = with_characteristics("validation", validation, train.names)
        fitted = self._estimate(train, validation, progress)
        self._fitted = replace(fitted, months=months, names=tuple(train.names))
        return self

    def predict(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """A row for each row of the panel: ``date``, ``asset``, ``fitted`` and ``forecast``.

        ``forecast`` uses only what was known before ``date``. ``fitted`` uses that month's factors,
        so it is NaN in a month with no known return. Both are in decimals, averaged over seeds.
        """
        panel = self._admit(panel, in_sample)
        fits, known = self._explain(panel, forecasts=True), known_counts(panel) > 0
        if not known.all():
            fits.fitted[np.repeat(~known, np.diff(panel.offsets))] = np.nan
        assets = panel.assets.array.take(panel.asset_codes)
        columns = panel.dates.array, assets, fits.fitted, fits.forecast
        table = pd.DataFrame(dict(enumerate(columns)), copy=False)
        table.columns = _labels("date", "asset", "fitted", "forecast")
        return table

    def score(self, panel: Panel, *, in_sample: bool = False) -> Scores:
        """R², Sharpe ratios and their standard errors on later months. See ``Scores``."""
        return Scores._from_columns(self._monthly(self._admit(panel, in_sample))[0])

    def evaluate(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """What the scores are made of: a row for each month that has a known return.

        The columns are ``n_stocks``; the sums of squares ``squared_returns``, ``total_error``,
        ``held_out_error`` and ``predictive_error``; the portfolio returns ``tangency``,
        ``long_short`` and ``long_short_value`` (NaN without market values); and ``n_active``.
        """
        panel = self._admit(panel, in_sample)
        columns, known = self._monthly(panel)
        return _by_month(np.array(list(columns.values())).T, panel.months, list(columns), known)

    def factors(
        self, panel: Panel | None = None, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """One seed's factors by month: of a later panel, or by default of the fit's own months.

        Seeds differ by a rotation, so their factors and loadings must never be averaged.
        """
        seed = self._check_seed(seed)
        if panel is None:
            months = pd.PeriodIndex.from_ordinals(self._state.months, freq="M")
            return _by_month(self._state.history[:, seed].copy(), months, self._factor_names())
        panel = self._admit(panel, in_sample)
        known = known_months("panel", panel)
        check_finite(panel, factors := self._factors(panel, seed))
        return _by_month(factors[known], panel.months, self._factor_names(), known)

    def tangency_weights(
        self, panel: Panel, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """The weights on one seed's factors held through each month, set the month before."""
        seed, panel = self._check_seed(seed), self._admit(panel, in_sample)
        check_finite(panel, factors := self._factors(panel, seed))
        own = slice(seed, seed + 1)
        weights = self._tangency(panel, factors[:, None], known_counts(panel) > 0, own)[0]
        return _by_month(weights[:, 0], panel.months, self._factor_names())

    def loadings(self, panel: Panel, *, seed: int = 0) -> pd.DataFrame:
        """One seed's loadings, indexed by date and asset. The panel may hold any months."""
        values = self.layers(panel, seed=seed)[-1]
        (assets, codes), n = listed_assets(panel), len(panel.months)
        months = np.arange(n, dtype=np.min_scalar_type(-n - 1)).repeat(np.diff(panel.offsets))
        index = pd.MultiIndex(
            [panel.months, assets], [months, codes], names=["date", "asset"], verify_integrity=False
        )
        return pd.DataFrame(values, index, _labels(*self._factor_names()), copy=False)

    def layers(self, panel: Panel, *, seed: int = 0) -> list[Singles]:
        """One seed's activations, each (rows, width): characteristics, hidden layers, loadings.

        Rows are the panel's own, of any months. PCA and Fama-French have loadings only.
        """
        seed, panel = self._check_seed(seed), self._admit(panel, in_sample=True)
        inputs = panel.characteristics.view()
        inputs.flags.writeable = False
        return [inputs] * self.uses_characteristics + self._layers(panel, seed)

    def pricing_errors(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """The mean monthly residual of each managed portfolio, in decimals.

        A row for each characteristic and the constant: ``alpha``, ``standard_error`` and ``t``.
        """
        panel = self._admit(panel, in_sample)
        known = known_months("panel", panel)
        if known.sum() < 2:
            raise ValueError("panel has one month of returns; pricing errors need at least two.")
        residuals = replace(panel, returns=panel.returns - self._explain(panel).fitted)
        errors = pack(residuals, portfolios=True).portfolios[known]
        alpha, spread = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
        t = np.divide(alpha, spread, out=np.zeros_like(alpha), where=spread > 0)
        index = _labels(*panel.names, "constant", name="portfolio")
        table = np.column_stack([alpha, spread, t])
        return pd.DataFrame(table, index, _labels("alpha", "standard_error", "t"), copy=False)

    def importance(self, panel: Panel, *, in_sample: bool = False) -> pd.Series:
        """The fall in total R² when each characteristic is put at its median, largest first.

        The weights and the factors stay as they are.
        """
        panel = self._admit(panel, in_sample)
        squares = squared_errors(panel).sum()
        if not squares > 0:
            raise ValueError("panel holds no return other than zero, so R² is undefined.")
        falls = self._errors_without(panel, self._explain(panel)) / squares
        order = np.argsort(-falls, kind="stable")
        index = _labels(*panel.names, name="characteristic").take(order)
        return pd.Series(falls[order], index, name="importance")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all. ``pricing.load`` reads it."""
        saving.write(path, type(self).__name__, self.settings, self._state)

    def _check_seed(self, seed: int) -> int:
        return whole_number("seed", seed, 0, len(self._state.active) - 1)

    def _admit(self, panel: Panel, in_sample: bool) -> Panel:
        state = self._state
        check_panel("panel", panel)
        if self.uses_characteristics:
            panel = with_characteristics("panel", panel, state.names)
        if not in_sample:
            remedy = "Pass later months, or in_sample=True for a result that is not out of sample."
            check_later("panel", panel, state.months[-1], remedy)
        return panel

    def _history_before(self, panel: Panel) -> Floats:
        return self._state.history[: self._state.months.searchsorted(panel.months.asi8[0])]

    def _explain(self, panel: Panel, forecasts: bool = False, held_out: bool = False) -> Fits:
        premia = RunningMean(self._history_before(panel)) if forecasts else None
        fits = self._fits(panel, premia, held_out)
        check_finite(panel, fits.factors, fits.fitted, fits.forecast)
        return fits

    def _tangency(
        self, panel: Panel, factors: Floats, known: NDArray[np.bool_], seeds: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The weights on these seeds' factors, and the traded part of those factors."""
        constants = self._factor_constants()[seeds]
        history, traded = self._history_before(panel)[:, seeds] - constants, factors - constants
        return tangency(history, traded, known, self._state.active[seeds]), traded

    def _monthly(self, panel: Panel) -> tuple[dict[str, Floats], NDArray[np.bool_]]:
        """The columns of ``evaluate``, and which of the panel's months they hold."""
        known = known_months("panel", panel)
        fits = self._explain(panel, forecasts=True, held_out=True)
        weights, traded = self._tangency(panel, fits.factors, known)
        spreads = long_short(panel, fits.forecast)
        columns = {
            "n_stocks": known_counts(panel).astype(float),
            "squared_returns": squared_errors(panel),
            "total_error": squared_errors(panel, fits.fitted),
            "held_out_error": squared_errors(panel, fits.held_out),
            "predictive_error": squared_errors(panel, fits.forecast),
            "tangency": np.einsum("tsk,tsk->t", weights, traded) / traded.shape[1],
            "long_short": spreads[:, 0],
            "long_short_value": spreads[:, 1],
            "n_active": np.full(len(known), self.n_active_),
        }
        return {name: column[known] for name, column in columns.items()}, known


@lru_cache(maxsize=64)
def _shared_labels(labels: tuple[str, ...]) -> pd.Index:
    return pd.Index(labels)


def _labels(*labels: str, name: str | None = None) -> pd.Index:
    """Pandas takes longer to build an index of text than a small panel takes to score."""
    index = _shared_labels(labels).view()
    index.name = name
    return index


def _by_month(
    values: Floats,
    months: pd.PeriodIndex,
    columns: list[str],
    kept: NDArray[np.bool_] | None = None,
) -> pd.DataFrame:
    """``values`` has a row for each of the months that are kept."""
    index = months.view() if len(values) == len(months) else months[kept]
    index.name = "date"
    return pd.DataFrame(values, index, _labels(*columns), copy=False)
