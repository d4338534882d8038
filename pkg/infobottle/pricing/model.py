"""What every pricing model can do. A subclass only estimates, and explains one month at a time."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from infobottle._checks import whole_number
from infobottle.pricing import saving
from infobottle.pricing.fitted import (
    Explainer,
    Fitted,
    MonthFit,
    Progress,
    check_later,
    check_panel,
    known_months,
    with_characteristics,
)
from infobottle.pricing.months import (
    Floats,
    Singles,
    blocks,
    by_month,
    known_counts,
    pack,
)
from infobottle.pricing.panel import Panel
from infobottle.pricing.portfolios import FactorMoments, long_short
from infobottle.pricing.scores import Scores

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
    def _explainer(self, panel: Panel) -> Explainer: ...

    @abstractmethod
    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        """The activations after the input, ending with the loadings."""

    def _errors_without(self, panel: Panel, factors: Floats) -> Floats:
        """How much the squared error rises with each characteristic at its median, (P,)."""
        raise ValueError(f"{type(self).__name__} uses no characteristics.")

    def _factor_constants(self) -> Floats | float:
        """The part of the factors that is not a traded return."""
        return 0.0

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
        fits = self._explain(self._admit(panel, in_sample))
        columns = {"fitted": fits.fitted, "forecast": fits.forecast}
        assets = panel.assets.take(panel.asset_codes)
        return pd.DataFrame({"date": panel.dates, "asset": assets, **columns})

    def score(self, panel: Panel, *, in_sample: bool = False) -> Scores:
        """R², Sharpe ratios and their standard errors on later months. See ``Scores``."""
        return Scores.from_months(self.evaluate(panel, in_sample=in_sample))

    def evaluate(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """What the scores are made of: a row for each month that has a known return.

        The columns are ``n_stocks``; the sums of squares ``squared_returns``, ``total_error``,
        ``held_out_error`` and ``predictive_error``; the portfolio returns ``tangency``,
        ``long_short`` and ``long_short_value`` (NaN without market values); and ``n_active``.
        """
        panel = self._admit(panel, in_sample)
        known = known_months("panel", panel)
        fits = self._explain(panel)
        traded = fits.factors - self._factor_constants()
        returns, spreads = panel.returns, long_short(panel, fits.forecast)
        columns = {
            "n_stocks": known_counts(panel).astype(float),
            "squared_returns": by_month(panel, returns**2),
            "total_error": by_month(panel, (returns - fits.fitted) ** 2),
            "held_out_error": by_month(panel, (returns - fits.held_out) ** 2),
            "predictive_error": by_month(panel, (returns - fits.forecast) ** 2),
            "tangency": (self._tangency(panel, traded) * traded).sum(axis=2).mean(axis=1),
            "long_short": spreads[:, 0],
            "long_short_value": spreads[:, 1],
            "n_active": self.n_active_,
        }
        return pd.DataFrame(columns, panel.months.rename("date"))[known]

    def factors(
        self, panel: Panel | None = None, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """One seed's factors by month: of a later panel, or by default of the fit's own months.

        Seeds differ by a rotation, so their factors and loadings must never be averaged.
        """
        seed = self._check_seed(seed)
        if panel is None:
            months = pd.PeriodIndex.from_ordinals(self._state.months, freq="M")
            return self._by_factor(self._state.history[:, seed], months)
        panel = self._admit(panel, in_sample)
        known = known_months("panel", panel)
        return self._by_factor(self._explain(panel).factors[known, seed], panel.months[known])

    def tangency_weights(
        self, panel: Panel, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """The weights on one seed's factors held through each month, set the month before."""
        seed, panel = self._check_seed(seed), self._admit(panel, in_sample)
        traded = self._explain(panel).factors - self._factor_constants()
        return self._by_factor(self._tangency(panel, traded)[:, seed], panel.months)

    def loadings(self, panel: Panel, *, seed: int = 0) -> pd.DataFrame:
        """One seed's loadings, indexed by date and asset. The panel may hold any months."""
        values = self.layers(panel, seed=seed)[-1]
        months = np.repeat(np.arange(len(panel.months)), np.diff(panel.offsets))
        index = pd.MultiIndex(
            [panel.months, panel.assets], [months, panel.asset_codes], names=["date", "asset"]
        )
        return pd.DataFrame(values, index.remove_unused_levels(), self._factor_names())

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
        index = pd.Index([*panel.names, "constant"], name="portfolio")
        return pd.DataFrame({"alpha": alpha, "standard_error": spread, "t": t}, index)

    def importance(self, panel: Panel, *, in_sample: bool = False) -> pd.Series:
        """The fall in total R² when each characteristic is put at its median, largest first.

        The weights and the factors stay as they are.
        """
        panel = self._admit(panel, in_sample)
        squares = np.nansum(panel.returns**2)
        if not squares > 0:
            raise ValueError("panel holds no return other than zero, so R² is undefined.")
        factors, start = np.nan_to_num(self._explain(panel).factors), 0
        rises = np.zeros(len(panel.names))
        for block in blocks(panel):
            rises += self._errors_without(block, factors[start : start + len(block.months)])
            start += len(block.months)
        index = pd.Index(panel.names, name="characteristic")
        falls = pd.Series(rises / squares, index, name="importance")
        return falls.sort_values(ascending=False, kind="stable")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all. ``pricing.load`` reads it."""
        saving.write(path, type(self).__name__, self.settings, self._state)

    def _check_seed(self, seed: int) -> int:
        return whole_number("seed", seed, 0, len(self._state.active) - 1)

    def _by_factor(self, values: Floats, months: pd.PeriodIndex) -> pd.DataFrame:
        return pd.DataFrame(values, months.rename("date"), self._factor_names(), copy=True)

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
        return self._state.history[self._state.months < panel.months[0].ordinal]

    def _month_fits(self, panel: Panel) -> Iterator[MonthFit]:
        moments = FactorMoments(self._history_before(panel))
        for block in blocks(panel):
            explain = self._explainer(block)
            for month, count in enumerate(known_counts(block)):
                fit = explain(month, moments.mean)
                if not np.isfinite(fit.forecast + fit.fitted).all():
                    raise ValueError(
                        f"The characteristics or returns of {block.months[month]} hold values "
                        "that are missing or too large; build the panel with read_panel."
                    )
                if count:
                    moments.add(fit.factors)
                    yield fit
                else:
                    yield fit._replace(factors=fit.factors * np.nan, fitted=fit.fitted * np.nan)

    def _explain(self, panel: Panel) -> MonthFit:
        """All months' fits together. Factors are (T, seeds, K), NaN where no return is known."""
        factors, *rows = zip(*self._month_fits(panel), strict=True)
        return MonthFit(np.stack(factors), *map(np.concatenate, rows))

    def _tangency(self, panel: Panel, traded: Floats) -> Floats:
        moments = FactorMoments(self._history_before(panel) - self._factor_constants())
        weights = np.empty_like(traded)
        for month, factors in enumerate(traded):
            weights[month] = moments.tangency(self._state.active)
            if not np.isnan(factors[0, 0]):
                moments.add(factors)
        return weights
