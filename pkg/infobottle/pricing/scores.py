"""Out-of-sample scores, from the monthly sums and returns that ``Model.evaluate`` gives."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from infobottle.pricing.months import Floats

_R2_COLUMNS = {
    "total_r2": "total_error",
    "held_out_r2": "held_out_error",
    "predictive_r2": "predictive_error",
}
_SHARPE_COLUMNS = {
    "tangency_sharpe": "tangency",
    "long_short_sharpe": "long_short",
    "value_weighted_sharpe": "long_short_value",
}


@dataclass(frozen=True, repr=False)
class Scores:
    """How well a model did. R² is an uncentred fraction; Sharpe ratios are annualised.

    Attributes
    ----------
    total_r2 : float
        From the month's own factors. It rises with the number of factors even past the truth.
    held_out_r2 : float
        The same, with each stock's own return left out of its month's factors.
    predictive_r2 : float
        From the mean of the factors through the month before.
    tangency_sharpe : float or None
        Of the tangency portfolio of the active factors. One month gives no Sharpe ratios.
    long_short_sharpe, value_weighted_sharpe : float or None
        Of the top less the bottom decile of forecasts, weighted equally or by market value. The
        second is None for a panel without market values.
    n_active : float
        Active factors, averaged over seeds and months.
    n_months : int
    standard_errors : dict
        Of the six scores, by name, with months taken as independent.
    """

    total_r2: float
    held_out_r2: float
    predictive_r2: float
    tangency_sharpe: float | None
    long_short_sharpe: float | None
    value_weighted_sharpe: float | None
    n_active: float
    n_months: int
    standard_errors: dict[str, float | None] = field(hash=False)

    @classmethod
    def from_months(cls, months: pd.DataFrame) -> Self:
        """Score the table from ``Model.evaluate``, or several refits' tables concatenated.

        Examples
        --------
        >>> from infobottle.pricing import IPCA, simulate
        >>> panel = simulate(n_assets=50, n_months=48, n_characteristics=4)
        >>> years = [IPCA(3).fit(panel[:t]).evaluate(panel[t : t + 12]) for t in (24, 36)]
        >>> Scores.from_months(pd.concat(years)).n_months
        24
        """
        if not months.index.is_unique:
            repeated = months.index[months.index.duplicated()][0]
            raise ValueError(f"months has {repeated} twice; refits must not share test months.")
        names = ["squared_returns", *_R2_COLUMNS.values(), *_SHARPE_COLUMNS.values(), "n_active"]
        return cls._from_columns({name: months[name].to_numpy() for name in names})

    @classmethod
    def _from_columns(cls, months: dict[str, Floats]) -> Self:
        squares = months["squared_returns"]
        if not squares.sum() > 0:
            raise ValueError("months holds no return other than zero, so R² is undefined.")
        pairs = {
            **{name: _r2(months[key], squares) for name, key in _R2_COLUMNS.items()},
            **{name: _sharpe(months[key]) for name, key in _SHARPE_COLUMNS.items()},
        }
        return cls(
            **{name: value for name, (value, _) in pairs.items()},  # type: ignore[arg-type]
            n_active=float(months["n_active"].mean()),
            n_months=len(squares),
            standard_errors={name: error for name, (_, error) in pairs.items()},
        )

    def __repr__(self) -> str:
        names = [*_R2_COLUMNS, *_SHARPE_COLUMNS, "n_active"]
        shown = (f"{name}={v:.4g}" for name in names if (v := getattr(self, name)) is not None)
        return f"Scores({', '.join(shown)})"


def _r2(errors: Floats, squares: Floats) -> tuple[float, float | None]:
    """One less a ratio of sums, and its standard error by the delta method."""
    ratio = float(errors.sum() / squares.sum())
    if len(errors) < 2:
        return 1 - ratio, None
    spread = _spread(errors - ratio * squares)
    return 1 - ratio, float(spread * math.sqrt(len(errors)) / squares.sum())


def _sharpe(returns: Floats) -> tuple[float | None, float | None]:
    """The annual ratio, and its standard error allowing for skewness and fat tails."""
    if len(returns) < 2 or np.isnan(returns).any():
        return None, None
    if returns.min() == returns.max():
        return (None, None) if returns[0] else (0.0, 0.0)
    mean, spread = returns.sum() / len(returns), _spread(returns)
    ratio, standard = mean / spread, (returns - mean) / spread
    influence = standard - ratio / 2 * standard**2
    return float(ratio * math.sqrt(12)), _spread(influence) * math.sqrt(12 / len(returns))


def _spread(values: Floats) -> float:
    """The sample standard deviation, in a quarter of the time that np.std takes on so few."""
    gaps = values - values.sum() / len(values)
    return math.sqrt(gaps @ gaps / (len(values) - 1))
