"""What stands behind `Model`: the parts that a subclass supplies, and the passes made of them.

A subclass supplies the estimation, and the loadings and factors of a panel. From those, the methods
here check a panel, extend the factor history through it, and form portfolios and monthly sums.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.checks import thread_count, whole_number
from infobottle.common.thread_limit import limit_threads
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.months import (
    decile_columns,
    error_columns,
    scoring_of,
    trading_columns,
)
from infobottle.pricing.evaluation.naive import naive_forecasts
from infobottle.pricing.evaluation.portfolios import RunningMean, tangency_in_span
from infobottle.pricing.evaluation.scores import PERIOD_COLUMN, squared_errors
from infobottle.pricing.evaluation.trading import with_all_stocks_ahead
from infobottle.pricing.models.checks import (
    check_finite,
    check_later,
    check_panel,
    known_months,
    warn_if_skipped,
    with_characteristics,
    with_period,
)
from infobottle.pricing.models.identification import AnyFloor, Floor, RunningFloor, mean_rank
from infobottle.pricing.models.packing import Singles
from infobottle.pricing.models.regression import RIDGE, Loadings
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

MAX_FACTORS = 256

Method = TypeVar("Method", bound=Callable[..., Any])


def on_own_threads(method: Method) -> Method:
    """A decorator that holds all of a method's work to the model's ``threads``."""

    @wraps(method)
    def limited(self: "ModelCore", *arguments: Any, **options: Any) -> Any:
        with limit_threads(self.threads):
            return method(self, *arguments, **options)

    return cast(Method, limited)


class ModelCore(ABC):
    """The state and the private methods of `Model`."""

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

    def __getstate__(self) -> dict[str, Any]:
        """The attributes, with the state as a dict, so that a pickle names no private class."""
        return vars(self) | {"_fitted": self._fitted and self._fitted._asdict()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        state = attributes["_fitted"]
        vars(self).update(attributes, _fitted=state and ModelState(**state))

    @property
    def _state(self) -> ModelState:
        if self._fitted is None:
            raise ValueError(f"{self!r} has not been fitted; call fit(train, validation) first.")
        return self._fitted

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
            panel = with_period("panel", panel, state.values.get("months_per_period"))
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
        return tangency_in_span(history, traded, known, directions[seeds]), traded

    @on_own_threads
    def _monthly_columns(
        self, panel: Panel, in_sample: bool, cost_bps: float, weights: str, turnover: bool = True
    ) -> tuple[NDArray[np.bool_], dict[str, Floats]]:
        """Which months have a known return, and the columns of `Model.evaluate` in those months.

        Without ``turnover`` and costs, no stock weights are formed.
        """
        panel = self._following(panel, in_sample, stacklevel=4)
        scoring = scoring_of(panel, cost_bps, weights)
        counts, directions = known_counts(panel), self._directions()
        known = known_months("panel", counts)
        values = self._explain(panel, forecasts=True, held_out=True)
        exposures, returns = self._tangency(panel, values.factors, known, directions)
        naive = naive_forecasts(panel, self._state.values, len(self._history_before(panel)))
        columns = {
            "n_stocks": counts.astype(float),
            **error_columns(panel, values.fitted, values.held_out, values.forecast, scoring),
            "tangency": np.einsum("tsk,tsk->t", exposures, returns) / returns.shape[1],
            **decile_columns(panel, values.forecast, scoring),
            "n_active": np.full(len(known), mean_rank(directions)),
            "naive_error": squared_errors(panel, naive, scoring.row_weights),
        }
        if turnover or scoring.cost:
            columns |= trading_columns(panel, self._positions(panel, values, exposures))
            columns["tangency"] -= scoring.cost * columns["tangency_traded"]
        if panel.months_per_period != 1:
            columns[PERIOD_COLUMN] = np.full(len(known), float(panel.months_per_period))
        return known, {name: column[known] for name, column in columns.items()}
