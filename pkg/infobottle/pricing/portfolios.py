"""Portfolios formed from what was known before their month."""

import numpy as np
from numpy.typing import NDArray

from infobottle.pricing.months import Floats, month_rows
from infobottle.pricing.panel import Panel

TARGET_VOLATILITY = 0.01
#: Factors are good to about seven digits, so smaller eigenvalues of their correlation are rounding.
_RANK_TOLERANCE = 1e-10


class FactorMoments:
    """The running mean and covariance of each seed's factors, from a (T, seeds, K) history."""

    def __init__(self, history: Floats) -> None:
        self.count = len(history)
        self.mean = history.sum(axis=0) / max(self.count, 1)
        centred = (history - self.mean).transpose(1, 0, 2)
        self.scatter = centred.mT @ centred

    def add(self, factors: Floats) -> None:
        self.count += 1
        gap = factors - self.mean
        self.mean = self.mean + gap / self.count
        self.scatter += (1 - 1 / self.count) * gap[:, :, None] * gap[:, None, :]

    def tangency(self, active: NDArray[np.bool_]) -> Floats:
        """Weights (seeds, K) on the active factors, scaled to the target monthly volatility.

        Directions in which the factors never varied get no weight.
        """
        variances = self.scatter.diagonal(axis1=1, axis2=2)
        rounding = _RANK_TOLERANCE * self.count * self.mean**2
        scale = _reciprocal(np.sqrt(variances), active & (variances > rounding))
        values, vectors = np.linalg.eigh(self.scatter * scale[:, :, None] * scale[:, None, :])
        means = ((self.mean * scale)[:, None, :] @ vectors)[:, 0]
        rotated = means * _reciprocal(values, values > _RANK_TOLERANCE)
        volatility = np.sqrt((rotated * means).sum(axis=1, keepdims=True) / max(self.count - 1, 1))
        weights = (vectors @ rotated[:, :, None])[:, :, 0] * scale
        return weights * TARGET_VOLATILITY * _reciprocal(volatility, volatility > 0)


def _reciprocal(values: Floats, where: NDArray[np.bool_]) -> Floats:
    return np.divide(1.0, values, out=np.zeros(values.shape), where=where)


def top_decile(forecasts: Floats) -> Floats:
    """Each stock's share in the top tenth. Stocks tied at its edge split what is left equally."""
    size = max(len(forecasts) // 10, 1)
    edge = np.partition(forecasts, -size)[-size]
    above, tied = forecasts > edge, forecasts == edge
    return above + tied * ((size - np.count_nonzero(above)) / np.count_nonzero(tied))


def long_short(panel: Panel, forecasts: Floats) -> Floats:
    """Each month's top less bottom decile, (T, 2): equal-weighted, then value-weighted or NaN.

    Deciles are formed before it is known whose return will be missing. If either then has no
    stock left, no position is taken.
    """
    spreads = np.full((len(panel.months), 2), np.nan)
    for month, spread in enumerate(spreads):
        rows = month_rows(panel, month)
        known = ~np.isnan(panel.returns[rows])
        returns = np.where(known, panel.returns[rows], 0.0)
        legs = np.stack([top_decile(forecasts[rows]), top_decile(-forecasts[rows])]) * known
        spread[0] = _spread(legs, returns)
        if panel.market_values is not None:
            values = panel.market_values[rows]
            spread[1] = _spread(legs * np.where(values > 0, values, 0.0), returns)
    return spreads


def _spread(legs: Floats, returns: Floats) -> float:
    totals = legs.sum(axis=1)
    if not totals.all():
        return 0.0
    top, bottom = (legs * returns).sum(axis=1) / totals
    return top - bottom
