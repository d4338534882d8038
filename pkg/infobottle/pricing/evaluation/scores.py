"""Out-of-sample scores, from the monthly sums and returns that ``Model.evaluate`` gives."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.public import public
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel, known_counts

_R2_COLUMNS = {
    "total_r2": "total_error",
    "held_out_r2": "held_out_error",
    "predictive_r2": "predictive_error",
}
SHARPE_COLUMNS = {
    "tangency_sharpe": "tangency",
    "long_short_sharpe": "long_short",
    "value_weighted_sharpe": "long_short_value",
}
MONTHS_A_YEAR = 12
#: The column of `Model.evaluate` that only returns over more than a month have.
PERIOD_COLUMN = "months_per_period"
NAMES = (*_R2_COLUMNS, *SHARPE_COLUMNS)
#: Columns of `Model.evaluate` that a stored model or a stored study may lack.
_OPTIONAL_COLUMNS = ("naive_error", "tangency_traded", "tangency_gross", "opening")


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
        The months scored.
    standard_errors : dict
        Of those six scores and of ``naive_r2``, by name, with months taken as independent. To tell
        two models apart, use `compare`.
    turnover : float or None
        The tangency portfolio's purchases plus sales in a period, as a share of its long plus
        short positions. The first purchase does not count, so one month gives None.
    naive_r2 : float or None
        The predictive R² of one forecast for all stocks: the mean of every earlier return. None
        for a model fitted by release 0.1.0, which did not keep that mean.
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
    turnover: float | None = None
    naive_r2: float | None = None

    @classmethod
    def from_months(cls, months: pd.DataFrame) -> Self:
        """Score the table from ``Model.evaluate``, or several refits' tables concatenated.

        Parameters
        ----------
        months : DataFrame
            A row for each month, none of them twice.

        Examples
        --------
        >>> from infobottle.pricing import IPCA, simulate
        >>> panel = simulate(n_assets=50, n_months=48, n_characteristics=4)
        >>> years = [IPCA(3).fit(panel[:t]).evaluate(panel[t : t + 12]) for t in (24, 36)]
        >>> Scores.from_months(pd.concat(years)).n_months
        24
        """
        return cls.from_columns(*_as_columns(months))

    @classmethod
    def from_columns(cls, months: dict[str, Floats], months_per_period: float = 1) -> Self:
        """As `from_months`, for the table's columns as arrays.

        Parameters
        ----------
        months : dict
            Each column of `Model.evaluate`, by name.
        months_per_period : float
            The months that each return covers.
        """
        unknown = np.full(len(months["n_active"]), np.nan)
        naive, *trading = (months.get(name, unknown) for name in _OPTIONAL_COLUMNS)
        parts = estimates(months, months_per_period), _r2(naive[None], months["squared_returns"])
        names = (*NAMES, "naive_r2")
        values = np.concatenate([part.values for part in parts])
        errors = np.concatenate([part.standard_errors for part in parts])
        return cls(
            **dict(zip(names, map(_defined, values), strict=True)),  # type: ignore[arg-type]
            n_active=float(months["n_active"].mean()),
            n_months=len(unknown),
            standard_errors=dict(zip(names, map(_defined, errors), strict=True)),
            turnover=_turnover(*trading),
        )

    def __repr__(self) -> str:
        names = [*_R2_COLUMNS, "naive_r2", *SHARPE_COLUMNS, "turnover", "n_active"]
        shown = (f"{name}={v:.4g}" for name in names if (v := getattr(self, name)) is not None)
        return f"Scores({', '.join(shown)})"


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _turnover(traded: Floats, gross: Floats, opening: Floats) -> float | None:
    """Without the months that buy the whole portfolio, of which yearly refits would have many."""
    rebalanced = opening == 0
    if np.isnan(traded).any() or not rebalanced.any():
        return None
    positions = gross[rebalanced].sum()
    return float(traded[rebalanced].sum() / positions) if positions else 0.0


def _as_columns(months: pd.DataFrame) -> tuple[dict[str, Floats], float]:
    """The table of `Model.evaluate` as arrays by name, and the months that each return covers."""
    if not months.index.is_unique:
        repeated = months.index[months.index.duplicated()][0]
        raise ValueError(f"months has {repeated} twice; refits must not share test months.")
    names = ["squared_returns", *_R2_COLUMNS.values(), *SHARPE_COLUMNS.values(), "n_active"]
    names += [name for name in _OPTIONAL_COLUMNS if name in months]
    # A column that is missing, or empty after a concatenation, stands for monthly returns.
    lengths = set(months[PERIOD_COLUMN].fillna(1)) if PERIOD_COLUMN in months else {1}
    if len(lengths) > 1:
        raise ValueError("months mixes returns over periods of different lengths.")
    return {name: months[name].to_numpy() for name in names}, lengths.pop()


def squared_errors(
    panel: Panel, fitted: Floats | None = None, weights: Floats | None = None
) -> Floats:
    """Each month's sum of weight · (return − fitted)², or of return², over the known returns."""
    returns = panel.returns
    if weights is not None:
        returns, fitted = np.sqrt(weights) * (returns if fitted is None else returns - fitted), None
    return _native.squared_errors(panel.offsets, returns, fitted, thread_limit())


def market_values_of(panel: Panel) -> Floats:
    if panel.market_values is None or not (panel.market_values > 0).any():
        raise ValueError(
            "Value weights need market values, and the panel has none; name their column with "
            "market_value= in read_panel."
        )
    return panel.market_values


def value_weights(panel: Panel) -> Floats:
    """Each row's market value, scaled to average 1 over its month's known returns; 0 if missing.

    Unscaled, the months in which the market stood highest would count most.
    """
    values = market_values_of(panel)
    values = np.where((values > 0) & ~np.isnan(panel.returns), values, 0.0)
    totals = np.add.reduceat(values, panel.offsets[:-1])
    scales = known_counts(panel) / np.where(totals > 0, totals, np.inf)
    return values * scales.repeat(np.diff(panel.offsets))


def errors_of_each(returns: Floats, fitted: Floats) -> Floats:
    """The sum of squared errors of each row of ``fitted``, over one month's known returns."""
    errors = returns - fitted
    errors[:, np.isnan(returns)] = 0
    return np.einsum("ij,ij->i", errors, errors)


class Estimates(NamedTuple):
    """Scores, and each month's influence on them. What is undefined is NaN.

    To first order, a score's error is the mean of its influences (the delta method).
    """

    values: Floats  # (scores,)
    influences: Floats  # (scores, T)

    @property
    def standard_errors(self) -> Floats:
        """With months taken as independent."""
        return self.influences.std(axis=-1) / _degrees(self.influences.shape[-1]) ** 0.5


def estimates(months: dict[str, Floats], months_per_period: float = 1) -> Estimates:
    """The scores in `NAMES`, from the monthly columns."""
    errors = np.array([months[column] for column in _R2_COLUMNS.values()])
    returns = np.array([months[column] for column in SHARPE_COLUMNS.values()])
    r2, sharpe = _r2(errors, months["squared_returns"]), _sharpe(returns, months_per_period)
    return Estimates(*map(np.concatenate, zip(r2, sharpe, strict=True)))


def _degrees(count: int) -> float:
    """NaN for one month, which has no standard deviation."""
    return count - 1 or math.nan


def _r2(errors: Floats, squares: Floats) -> Estimates:
    if not squares.sum() > 0:
        raise ValueError("months holds no return other than zero, so R² is undefined.")
    shares = errors.sum(axis=1) / squares.sum()
    return Estimates(1 - shares, (shares[:, None] * squares - errors) / squares.mean())


def _sharpe(returns: Floats, months_per_period: float) -> Estimates:
    """Annual Sharpe ratios. Their influences allow for skewness and fat tails."""
    count = returns.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, spread = returns.mean(axis=1), returns.std(axis=1) * (count / _degrees(count)) ** 0.5
        ratios, standard = mean / spread, (returns - mean[:, None]) / spread[:, None]
        influences = standard - ratios[:, None] / 2 * (standard**2 - 1)
    # Returns that never vary have no Sharpe ratio, except that no position at all scores 0.
    constant = (returns == returns[:, :1]).all(axis=1)
    ratios[constant] = np.where((returns[constant, 0] == 0) & (count > 1), 0, np.nan)
    influences[constant] = ratios[constant, None]
    annual = math.sqrt(MONTHS_A_YEAR / months_per_period)
    return Estimates(annual * ratios, annual * influences)
