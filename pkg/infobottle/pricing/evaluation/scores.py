"""Out-of-sample scores, from the monthly sums and returns that ``Model.evaluate`` gives."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.public import public
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel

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
_MONTHS_A_YEAR = 12
#: The column of `Model.evaluate` that only returns over more than a month have.
PERIOD_COLUMN = "months_per_period"
NAMES = (*_R2_COLUMNS, *_SHARPE_COLUMNS)


@public("infobottle.pricing")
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
        # A column that is missing, or empty after a concatenation, stands for monthly returns.
        lengths = set(months[PERIOD_COLUMN].fillna(1)) if PERIOD_COLUMN in months else {1}
        if len(lengths) > 1:
            raise ValueError("months mixes returns over periods of different lengths.")
        return cls.from_columns({name: months[name].to_numpy() for name in names}, lengths.pop())

    @classmethod
    def from_columns(cls, months: dict[str, Floats], months_per_period: float = 1) -> Self:
        """As `from_months`, for the table's columns as arrays by name."""
        table = score_table(months, months_per_period)
        values, errors = (
            {name: None if math.isnan(v) else v for name, v in zip(NAMES, part, strict=True)}
            for part in table.tolist()
        )
        return cls(
            **values,  # type: ignore[arg-type]
            n_active=float(months["n_active"].mean()),
            n_months=len(months["n_active"]),
            standard_errors=errors,
        )

    def __repr__(self) -> str:
        names = [*NAMES, "n_active"]
        shown = (f"{name}={v:.4g}" for name in names if (v := getattr(self, name)) is not None)
        return f"Scores({', '.join(shown)})"


def squared_errors(panel: Panel, fitted: Floats | None = None) -> Floats:
    """Each month's sum of (return − fitted)², or of return², over the known returns."""
    return _native.squared_errors(panel.offsets, panel.returns, fitted, thread_limit())


def errors_of_each(returns: Floats, fitted: Floats) -> Floats:
    """The sum of squared errors of each row of ``fitted``, over one month's known returns."""
    errors = returns - fitted
    errors[:, np.isnan(returns)] = 0
    return np.einsum("ij,ij->i", errors, errors)


def score_table(months: dict[str, Floats], months_per_period: float = 1) -> Floats:
    """From monthly columns (..., T): the scores in `NAMES` and their standard errors, (2, 6, ...).

    What is undefined is NaN.
    """
    squares = months["squared_returns"]
    count, total = squares.shape[-1], squares.sum(-1)
    if not (total > 0).all():
        raise ValueError("months holds no return other than zero, so R² is undefined.")
    errors, returns = (
        np.array([months[key] for key in keys.values()]) for keys in (_R2_COLUMNS, _SHARPE_COLUMNS)
    )
    # NaN for one month, which has no standard deviation.
    degrees = count - 1 or math.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        # R² is one less a ratio of sums; its error is by the delta method.
        share = errors.sum(-1) / total
        share_error = (errors - share[..., None] * squares).std(-1) * count / degrees**0.5 / total
        # The Sharpe ratio's error allows for skewness and fat tails.
        mean, spread = returns.mean(-1), returns.std(-1) * (count / degrees) ** 0.5
        ratio, standard = mean / spread, (returns - mean[..., None]) / spread[..., None]
        ratio_error = (standard - ratio[..., None] / 2 * standard**2).std(-1) / degrees**0.5
    sharpe = math.sqrt(_MONTHS_A_YEAR / months_per_period) * np.array([ratio, ratio_error])
    # Returns that never vary have no Sharpe ratio, except that no position at all scores 0.
    constant = (returns == returns[..., :1]).all(-1)
    sharpe[:, constant] = np.where((returns[constant, 0] == 0) & (count > 1), 0, np.nan)
    return np.concatenate([[1 - share, share_error], sharpe], axis=1)
