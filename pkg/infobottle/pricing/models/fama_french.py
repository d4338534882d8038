"""The Fama-French model: observed factors, and a time-series regression for each stock."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.exceptions import UnavailableError
from infobottle.common.public import public
from infobottle.pricing.data.column_names import is_risk_free, name_key
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.models.fixed_loadings import FixedLoadingsModel, ReturnTable, outer_rows
from infobottle.pricing.models.identification import Floor, min_stocks, spanned_directions
from infobottle.pricing.models.observed import RANK_TOLERANCE, ObservedFactors, months_of
from infobottle.pricing.models.regression import RIDGE, solve
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

#: A stock with a shorter history gets the pooled loadings.
_MIN_MONTHS = 12


@public("infobottle.pricing")
class FamaFrench(FixedLoadingsModel):
    """Observed factors, with each stock's loadings from a time-series regression on them.

    A stock with fewer than 12 training months, or than twice the number of factors, gets the
    loadings of the pooled regression.

    Parameters
    ----------
    factors : DataFrame
        Excess returns in decimals, indexed by month, as from ``read_factors``. It must cover the
        training and test months. A risk-free column, such as ``RF``, is ignored. For quarterly
        or annual returns, monthly factors are compounded.
    n_factors : int
        With French's column names: the market, SMB, HML and momentum in turn; the five-factor
        model for 5; that and momentum for 6; then any other columns. Otherwise the first columns.
    threads : int, optional
        The most to use. By default, all.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> panel = simulate("linear")
    >>> train, test = panel.split(120)
    >>> scores = FamaFrench(panel.true_factors, n_factors=3).fit(train).score(test)
    >>> scores.held_out_r2 == scores.total_r2
    True
    """

    def __init__(
        self, factors: pd.DataFrame, n_factors: int = 6, *, threads: int | None = None
    ) -> None:
        super().__init__(n_factors, threads)
        self._months, self._values, self._names = _select_factors(factors, self.n_factors)

    @property
    def settings(self) -> dict[str, Any]:
        return {"factors": self._factor_names(), "n_factors": self.n_factors}

    @classmethod
    def from_state(cls, settings: dict[str, Any], state: ModelState) -> Self:
        # The stored columns stay as they are, whatever would be chosen from them today.
        model = cls.__new__(cls)
        FixedLoadingsModel.__init__(model, settings["n_factors"])
        model._months, model._values = state.weights["months"], state.weights["factors"]
        model._names, model._fitted = list(settings["factors"]), state
        return model

    @property
    def supplied_factors(self) -> pd.DataFrame:
        """The ``n_factors`` columns in use, by month. As months arrive, assign a longer table."""
        return self._observed.to_frame()

    @supplied_factors.setter
    def supplied_factors(self, factors: pd.DataFrame) -> None:
        months_of("supplied_factors", factors)
        names = list(map(str, factors.columns))
        if lacking := [name for name in self._names if names.count(name) != 1]:
            raise ValueError(f"supplied_factors must have one column named {lacking[0]!r}.")
        columns = [names.index(name) for name in self._names]
        new = ObservedFactors.from_columns("supplied_factors", factors, columns)
        self._months, self._values = new.months, new.values
        if self._fitted is not None:
            weights = self._fitted.weights | {"factors": new.values, "months": new.months}
            self._fitted = self._fitted._replace(weights=weights)

    @property
    def _observed(self) -> ObservedFactors:
        return ObservedFactors("factors", self._months, self._values, self._names)

    def _factor_names(self) -> list[str]:
        return list(self._names)

    def check_covers(self, months: pd.PeriodIndex, months_per_period: int = 1) -> None:
        """Raise ValueError unless the factors cover these periods.

        Parameters
        ----------
        months : PeriodIndex
            The last month of each period.
        months_per_period : int
            The months that each period spans.
        """
        self._observed.over_periods(months.asi8, months_per_period)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        table, k = ReturnTable(train, validation), self.n_factors
        factors = self._observed.over_periods(table.months, train.months_per_period)
        known = table.known.astype(float)
        # The normal equations of each stock, and last those of the pooled regression.
        grams, projections = known @ outer_rows(factors), table.returns @ factors
        grams = np.vstack([grams, grams.sum(axis=0)]).reshape(-1, k, k)
        loadings = solve(grams, np.vstack([projections, projections.sum(axis=0)]))
        loadings[:-1][known.sum(axis=1) < max(_MIN_MONTHS, 2 * k)] = loadings[-1]
        weights = {"loadings": loadings, "factors": self._values, "months": self._months}
        # Only the stock weights regress on the loadings, and need a floor.
        counts, own = table.known.sum(axis=0), loadings[:-1]
        reference = (own.T * known.sum(axis=1)) @ own / counts.sum()
        floor = Floor(reference[None], min_stocks(counts), RIDGE)
        weights["reference"] = floor.reference
        values = {"assets": table.assets, **floor.values}
        return ModelState(weights, factors[:, None], np.ones((1, k), bool), values)

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        return self._loadings(panel).fitted_values(panel, self._factors(panel, 0), None, premia)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        return self._observed.of_panel(panel)

    def _directions(self) -> Floats:
        """Loadings are undetermined where the supplied factors repeat each other."""
        factors = self._state.history[:, 0]
        return spanned_directions(factors.T @ factors, self._state.active, RANK_TOLERANCE)


_ALIASES = {"mktrf": "market", "mkt": "market", "mom": "momentum", "umd": "momentum"}
_FOUR_FACTORS = ["market", "smb", "hml", "momentum"]
_SIX_FACTORS = ["market", "smb", "hml", "rmw", "cma", "momentum"]


def _select_factors(factors: pd.DataFrame, k: int) -> tuple[NDArray[np.int64], Floats, list[str]]:
    """The first ``k`` factors in the conventional order: sorted month ordinals, values, names."""
    months_of("factors", factors)
    names = list(map(str, factors.columns.tolist()))
    labels = [_ALIASES.get(key, key) for key in map(name_key, names)]
    if "momentum" not in labels:
        labels = ["momentum" if label == "wml" else label for label in labels]
    wanted = [label for label in labels if not is_risk_free(label)]
    if repeated := [label for label in wanted if wanted.count(label) > 1]:
        raise ValueError(f"factors has more than one column for {repeated[0]!r}; keep one.")
    if k > len(wanted):
        raise UnavailableError(f"n_factors={k} exceeds the {len(wanted)} supplied factors.")
    if {"market", "smb"} <= set(wanted):
        standard = _FOUR_FACTORS if k <= 4 else _SIX_FACTORS
        wanted = standard + [label for label in wanted if label not in standard]
    for label in set(wanted[:k]) - set(labels):
        raise UnavailableError(f"n_factors={k} needs the {label} factor, which was not supplied.")
    columns = [labels.index(label) for label in wanted[:k]]
    chosen = ObservedFactors.from_columns("factors", factors, columns)
    return chosen.months, chosen.values, chosen.names
