"""`Model`: the public methods that every pricing model has. `core` does their work."""

import inspect
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from infobottle.common.exceptions import UnavailableError
from infobottle.common.public import public
from infobottle.common.text import listed
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.alphas import Alphas, mean_errors, time_series_alphas
from infobottle.pricing.evaluation.naive import no_returns, with_returns_of
from infobottle.pricing.evaluation.scores import Scores, market_values_of, squared_errors
from infobottle.pricing.evaluation.trading import decile_weights, with_all_stocks_ahead
from infobottle.pricing.models import saving
from infobottle.pricing.models.checks import (
    check_finite,
    check_later,
    check_panel,
    known_months,
    with_characteristics,
    with_period,
)
from infobottle.pricing.models.core import ModelCore, on_own_threads
from infobottle.pricing.models.frames import by_month, by_month_and_asset, by_row
from infobottle.pricing.models.identification import mean_rank, min_stocks
from infobottle.pricing.models.observed import matched_returns
from infobottle.pricing.models.packing import Singles, pack
from infobottle.pricing.models.state import ModelState, Progress

_PORTFOLIOS = ["tangency", "long_short", "long_short_value"]


@public("infobottle.pricing")
class Model(ModelCore):
    """A factor model of returns, r = loadings · factors + error.

    A fitted model remembers its factors through the training and validation months. Each method
    that takes a later panel extends that history month by month, and leaves the model unchanged.
    Those methods refuse months that the fit has seen, unless given ``in_sample=True``.
    Only `update` makes later months part of the history for good.

    Parameters
    ----------
    n_factors : int
        K, the number of factors.
    threads : int, optional
        The most that any method uses. By default, all.
    """

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: ModelState) -> Self:
        """The fitted model that a saved file describes. Users call ``pricing.load``.

        Parameters
        ----------
        settings : dict
            As `settings` gave them.
        state : ModelState
            The arrays and values of the fit.
        """
        model = cls(**settings)
        model._fitted = state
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
        return mean_rank(self._directions())

    @property
    def candidates_(self) -> pd.DataFrame:
        """The penalties that were tried, each with its validation held-out R²."""
        return pd.DataFrame(self._state.values.get("candidates"))

    @on_own_threads
    def fit(
        self, train: Panel, validation: Panel | None = None, *, progress: Progress = None
    ) -> Self:
        """Estimate the model.

        Parameters
        ----------
        train : Panel
            The months on which to estimate.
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
            validation = with_period("validation", validation, train.months_per_period)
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
            **no_returns(),
            **state.values,
        }
        for part in filter(None, (train, validation)):
            values = with_returns_of(part, values)
        self._fitted = state._replace(months=months, names=tuple(train.names), values=values)
        return self

    @on_own_threads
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
            values=with_returns_of(panel, state.values),
        )
        return self

    @on_own_threads
    def predict(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """Each stock's fitted and forecast return, in decimals, averaged over seeds.

        Parameters
        ----------
        panel : Panel
            Months after those of the fit.
        in_sample : bool
            Allow months that the fit has seen.

        Returns
        -------
        DataFrame
            A row for each of the panel's: ``date``, ``asset``, ``fitted`` and ``forecast``.
            ``forecast`` uses only what was known before ``date``. ``fitted`` uses that month's
            factors, so it is NaN in a month with no known return.
        """
        panel = self._following(panel, in_sample, stacklevel=3)
        values = self._explain(panel, forecasts=True)
        values.fitted[np.repeat(known_counts(panel) == 0, np.diff(panel.offsets))] = np.nan
        return by_row(panel, fitted=values.fitted, forecast=values.forecast)

    def score(
        self, panel: Panel, cost_bps: float = 0, weights: str = "equal", *, in_sample: bool = False
    ) -> Scores:
        """R², Sharpe ratios, their standard errors and turnover on later months. See ``Scores``.

        Parameters
        ----------
        panel : Panel
            Months after those of the fit.
        cost_bps : float
            The cost of each purchase and each sale, in basis points of the amount. The Sharpe
            ratios are net of it. Observed factors pay for the stocks that `portfolio` gives.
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
        """What `score` is made of: a row for each month with a known return.

        Parameters
        ----------
        panel : Panel
            Months after those of the fit.
        cost_bps : float
            The cost of trading, as in `score`. The portfolios' returns are net of it.
        weights : {"equal", "value"}
            How stocks count in the sums of squares, as in `score`.
        in_sample : bool
            Allow months that the fit has seen.

        Returns
        -------
        DataFrame
            ``n_stocks``; the sums of squares ``squared_returns``, ``total_error``,
            ``held_out_error`` and ``predictive_error``; the portfolio returns ``tangency``,
            ``long_short`` and ``long_short_value`` (NaN without market values); ``n_active``; the
            sum of squares ``naive_error``; the tangency portfolio's purchases plus sales,
            ``tangency_traded``, and long plus short positions, ``tangency_gross``; and ``opening``,
            which is 1 in the month that buys the whole portfolio. Returns that are not monthly add
            ``months_per_period``.
        """
        known, columns = self._monthly_columns(panel, in_sample, cost_bps, weights)
        table = np.column_stack(list(columns.values()))
        return by_month(table, panel.months[known], list(columns))

    @on_own_threads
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
            Months after those of the fit.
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
            return by_row(panel, weight=self._positions(panel, values, exposures))
        sizes = market_values_of(panel) if kind == "long_short_value" else None
        forecasts = self._explain(panel, forecasts=True).forecast
        return by_row(panel, weight=decile_weights(with_all_stocks_ahead(panel), forecasts, sizes))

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

    @on_own_threads
    def factors(
        self, panel: Panel | None = None, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """One seed's factors, by month.

        Seeds differ by a rotation, so their factors and loadings must never be averaged.

        Parameters
        ----------
        panel : Panel, optional
            Later months. By default, those of the fit and of any `update`.
        seed : int
            Which of an ensemble's networks, from 0. Other models have only 0.
        in_sample : bool
            Allow months that the fit has seen.
        """
        seed = self._check_seed(seed)
        if panel is None:
            months = pd.PeriodIndex.from_ordinals(self._state.months, freq="M")
            return by_month(self._state.history[:, seed], months, self._factor_names())
        panel = self._checked(panel, in_sample)
        known = known_months("panel", known_counts(panel))
        check_finite(panel, factors := self._factors(panel, seed))
        return by_month(factors[known], panel.months[known], self._factor_names())

    @on_own_threads
    def tangency_weights(
        self, panel: Panel, *, seed: int = 0, in_sample: bool = False
    ) -> pd.DataFrame:
        """The weights on one seed's factors held through each month, set the month before.

        Parameters
        ----------
        panel : Panel
            Months after those of the fit.
        seed : int
            Which of an ensemble's networks, from 0. Other models have only 0.
        in_sample : bool
            Allow months that the fit has seen.
        """
        seed, panel = self._check_seed(seed), self._following(panel, in_sample, stacklevel=3)
        check_finite(panel, factors := self._factors(panel, seed))
        own = slice(seed, seed + 1)
        known = known_counts(panel) > 0
        weights = self._tangency(panel, factors[:, None], known, self._directions(), own)[0]
        return by_month(weights[:, 0], panel.months, self._factor_names())

    def loadings(self, panel: Panel, *, seed: int = 0) -> pd.DataFrame:
        """One seed's loadings, indexed by date and asset.

        Parameters
        ----------
        panel : Panel
            Any months, those of the fit included.
        seed : int
            Which of an ensemble's networks, from 0. Other models have only 0.
        """
        return by_month_and_asset(self.layers(panel, seed=seed)[-1], panel, self._factor_names())

    @on_own_threads
    def layers(self, panel: Panel, *, seed: int = 0) -> list[Singles]:
        """One seed's activations: the characteristics, each hidden layer, and the loadings.

        Parameters
        ----------
        panel : Panel
            Any months, those of the fit included.
        seed : int
            Which of an ensemble's networks, from 0. Other models have only 0.

        Returns
        -------
        list of float32 arrays
            Each is (rows, width). PCA and Fama-French have loadings only.
        """
        seed, panel = self._check_seed(seed), self._checked(panel, in_sample=True)
        inputs = panel.characteristics.view()
        inputs.flags.writeable = False
        return [inputs] * self.uses_characteristics + self._layers(panel, seed)

    @on_own_threads
    def pricing_errors(self, panel: Panel, *, in_sample: bool = False) -> pd.DataFrame:
        """The mean monthly residual of each managed portfolio, in decimals.

        Parameters
        ----------
        panel : Panel
            Months after those of the fit.
        in_sample : bool
            Allow months that the fit has seen.

        Returns
        -------
        DataFrame
            A row for each characteristic and the constant: ``alpha``, ``standard_error`` and ``t``.
        """
        panel = self._checked(panel, in_sample)
        known = known_months("panel", known_counts(panel))
        if known.sum() < 2:
            raise ValueError("panel has one month of returns; pricing errors need at least two.")
        residuals = replace(panel, returns=panel.returns - self._explain(panel).fitted)
        errors = pack(residuals, portfolios=True, min_stocks=self._min_stocks).portfolios[known]
        return mean_errors(errors, pd.Index([*panel.names, "constant"], name="portfolio"))

    @on_own_threads
    def importance(self, panel: Panel, *, in_sample: bool = False) -> pd.Series:
        """The fall in total R² when each characteristic is put at its median, largest first.

        The weights and the factors stay as they are.

        Parameters
        ----------
        panel : Panel
            Months after those of the fit.
        in_sample : bool
            Allow months that the fit has seen.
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
        """Write the fitted model to one file, whole or not at all. ``pricing.load`` reads it.

        Parameters
        ----------
        path : str or Path
            By convention it ends in ``.safetensors``. A file that is there is replaced.
        """
        self._check_weights()
        if type(self).__module__ != Model.__module__:
            raise ValueError(
                f"{type(self).__name__} is not one of infobottle's own models, so pricing.load "
                "could not make it again from a file; pickle it."
            )
        type(self).from_state(self.settings, self._state)  # refuses settings that load would
        saving.write(path, type(self).__name__, self.settings, self._state)
