"""The model of observed factors."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing._names import name_key
from infobottle.pricing.bottleneck import UnavailableError
from infobottle.pricing.fitted import Explainer, Fitted, MonthFit, Progress
from infobottle.pricing.months import Floats, known_counts, month_rows
from infobottle.pricing.panel import Panel
from infobottle.pricing.regression import regularised
from infobottle.pricing.static.common import ReturnTable, StaticModel, outer_rows


class FamaFrench(StaticModel):
    """Observed factors, with each stock's loadings from a time-series regression on them.

    A stock with fewer than 12 training months, or than twice the number of factors, gets the
    loadings of the pooled regression.

    Parameters
    ----------
    factors : DataFrame
        Excess returns in decimals, indexed by month, as from ``read_factors``. It must cover the
        training and test months. A column ``RF`` is ignored.
    n_factors : int
        With French's column names: the market, SMB, HML and momentum in turn; the five-factor
        model for 5; that and momentum for 6; then any other columns. Otherwise the first columns.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> panel = simulate("linear")
    >>> train, test = panel.split(120)
    >>> scores = FamaFrench(panel.true_factors, n_factors=3).fit(train).score(test)
    >>> scores.held_out_r2 == scores.total_r2
    True
    """

    def __init__(self, factors: pd.DataFrame, n_factors: int = 6) -> None:
        super().__init__(n_factors)
        self._months, self._values, self._names = _select_factors(factors, self.n_factors)

    @property
    def settings(self) -> dict[str, Any]:
        return {"factors": self._factor_names(), "n_factors": self.n_factors}

    @classmethod
    def _restore(cls, settings: dict[str, Any], fitted: Fitted) -> Self:
        months = pd.PeriodIndex.from_ordinals(fitted.weights["months"], freq="M")
        table = pd.DataFrame(fitted.weights["factors"], months, settings["factors"])
        return super()._restore({**settings, "factors": table}, fitted)

    @property
    def _table(self) -> pd.DataFrame:
        months = pd.PeriodIndex.from_ordinals(self._months, freq="M")
        return pd.DataFrame(self._values, months, self._names)

    def _factor_names(self) -> list[str]:
        return list(self._names)

    def _observed(self, months: pd.PeriodIndex, needed: Any = True) -> Floats:
        """These months' factors, with zeros for any that are neither known nor needed."""
        rows = np.minimum(self._months.searchsorted(months.asi8), len(self._months) - 1)
        values = np.where((self._months[rows] == months.asi8)[:, None], self._values[rows], np.nan)
        absent = ~np.isfinite(values)
        for month, column in np.argwhere(absent & np.reshape(needed, (-1, 1)))[:1]:
            raise ValueError(
                f"factors has no value of {self._names[column]!r} for "
                f"{months[month]}; supply it, or leave that month "
                "out of the panel."
            )
        return np.where(absent, 0.0, values)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> Fitted:
        table, k = ReturnTable(train, validation), self.n_factors
        factors = self._observed(table.months)
        sums = table.known.astype(float) @ np.column_stack(
            [outer_rows(factors), np.ones(len(factors))]
        )
        grams, projections = sums[:, :-1].reshape(-1, k, k), table.returns @ factors
        grams = regularised(np.vstack([grams, grams.sum(axis=0, keepdims=True)]), 0.0)
        projections = np.vstack([projections, projections.sum(axis=0)])
        loadings = np.linalg.solve(grams, projections[..., None])[..., 0]
        loadings[:-1][sums[:, -1] < max(12, 2 * k)] = loadings[-1]
        weights = {"loadings": loadings, "factors": self._values, "months": self._months}
        active = np.ones((1, self.n_factors), bool)
        return Fitted(weights, factors[:, None], active, {"assets": table.assets})

    def _explainer(self, panel: Panel) -> Explainer:
        loadings, stocks = self._state.weights["loadings"], self._stock_rows(panel)
        factors = self._observed(panel.months, known_counts(panel) > 0)

        def explain(month: int, premia: Floats) -> MonthFit:
            own = loadings[stocks[month_rows(panel, month)]]
            fitted, forecast = (np.einsum("ik,k->i", own, f) for f in (factors[month], premia[0]))
            return MonthFit(factors[month, None], fitted, fitted, forecast)

        return explain


_ALIASES = {"mktrf": "market", "mkt": "market", "mom": "momentum", "umd": "momentum"}
_FOUR_FACTORS = ["market", "smb", "hml", "momentum"]
_SIX_FACTORS = ["market", "smb", "hml", "rmw", "cma", "momentum"]


def _select_factors(factors: pd.DataFrame, k: int) -> tuple[NDArray[np.int64], Floats, list[str]]:
    """The first ``k`` factors in the conventional order: sorted month ordinals, values, names."""
    if not isinstance(factors, pd.DataFrame) or not isinstance(
        factors.index, pd.PeriodIndex | pd.DatetimeIndex
    ):
        raise ValueError("factors must be a DataFrame indexed by month, as read_factors gives.")
    months = factors.index
    if isinstance(months, pd.DatetimeIndex):
        months = months.tz_localize(None).to_period("M")
    if months.freqstr[0] not in "MDB" or months.empty:
        raise ValueError(
            f"factors has {len(months)} rows of frequency {months.freqstr}; it must be monthly."
        )
    months = months if months.freqstr == "M" else months.asfreq("M")
    if not months.is_unique:
        raise ValueError(
            f"factors has several rows for {months[months.duplicated()][0]}; it must be monthly."
        )
    names = list(map(str, factors.columns.tolist()))
    labels = [_ALIASES.get(key, key) for key in map(name_key, names)]
    wanted = [label for label in labels if label != "rf"]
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
    order = months.asi8.argsort()
    try:
        values = factors.to_numpy(na_value=np.nan)[order[:, None], columns].astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"factors must hold numbers: {error}") from None
    sizes = np.abs(values[np.isfinite(values)])
    if sizes.size and np.median(sizes) > 0.5:
        raise ValueError(
            f"factors are in percent (their median size is {np.median(sizes):.3g}); divide by 100."
        )
    return months.asi8[order], values, [names[column] for column in columns]
