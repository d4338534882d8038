"""Paired comparisons of two models' scores over the same months.

Both models meet the same good and bad months, so most of each score's error cancels in their
difference. The difference's error comes from the difference of the months' influences, with the
allowance for autocorrelation of Newey and West (1987).
"""

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.pricing.evaluation.scores import Estimates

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


def paired_test(a: Estimates, b: Estimates) -> Floats:
    """A row of `COLUMNS` for each score. The p-value is two-sided, from Student's t."""
    from scipy.special import stdtr

    difference = a.values - b.values
    error = newey_west_error(a.influences - b.influences)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((difference == 0) & (error == 0), 0, difference / error)
    p_value = 2 * stdtr(a.influences.shape[-1] - 1, -np.abs(t))
    return np.stack([difference, error, p_value], axis=-1)
