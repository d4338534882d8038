"""Paired comparisons of two models' scores over the same months.

Both models meet the same good and bad months, so most of each score's error cancels in their
difference. The difference's error comes from the difference of the months' influences, with the
allowance for autocorrelation of Newey and West (1987).
"""

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.pricing.evaluation.scores import MONTHS_A_YEAR, SHARPE_COLUMNS, Estimates, estimates

COLUMNS = ("difference", "standard_error", "p_value")


def newey_west_error(series: Floats) -> Floats:
    """The standard error of the mean along the last axis, with Bartlett's weights."""
    count = series.shape[-1]
    if count < 2:
        return np.full(series.shape[:-1], np.nan)
    n_lags = int(4 * (count / 100) ** (2 / 9))  # Their rule of 1994: 3 for 48 months, 5 for 360.
    centred = series - series.mean(axis=-1, keepdims=True)
    total = np.vecdot(centred, centred)
    for lag in range(1, n_lags + 1):
        weight = 1 - lag / (n_lags + 1)
        total += 2 * weight * np.vecdot(centred[..., lag:], centred[..., :-lag])
    return np.sqrt(np.maximum(total, 0) / (count * (count - 1)))


def paired_estimates(months: dict[str, Floats], months_per_period: float = 1) -> Estimates:
    """As `estimates`, with the months' influences on the Sharpe ratios from the jackknife.

    The delta method understates what one extreme month does to a Sharpe ratio. On 48 months of US
    stocks, its paired errors were a sixth smaller than a bootstrap's.
    """
    found = estimates(months, months_per_period)
    returns = np.array([months[column] for column in SHARPE_COLUMNS.values()])
    influences = found.influences[-len(returns) :]  # a view
    varies = (returns != returns[:, :1]).any(axis=1)
    influences[varies] = np.sqrt(MONTHS_A_YEAR / months_per_period) * _jackknife(returns[varies])
    return found


def _jackknife(returns: Floats) -> Floats:
    """Each month's influence on each row's Sharpe ratio, from the ratio without that month."""
    count = returns.shape[1]
    if count < 3:
        return np.full(returns.shape, np.nan)
    mean = returns.mean(axis=1, keepdims=True)
    squares = (returns - mean) ** 2
    means = mean - (returns - mean) / (count - 1)
    variances = (squares.sum(axis=1, keepdims=True) - squares * count / (count - 1)) / (count - 2)
    ratios = means / np.sqrt(np.where(variances > 0, variances, np.inf))
    return (count - 1) * (ratios.mean(axis=1, keepdims=True) - ratios)


def paired_test(a: Estimates, b: Estimates) -> Floats:
    """A row of `COLUMNS` for each score, from two `paired_estimates`. The p-value is two-sided."""
    from scipy.special import stdtr

    difference = a.values - b.values
    error = newey_west_error(a.influences - b.influences)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((difference == 0) & (error == 0), 0, difference / error)
    p_value = 2 * stdtr(a.influences.shape[-1] - 1, -np.abs(t))
    return np.stack([difference, error, p_value], axis=-1)
