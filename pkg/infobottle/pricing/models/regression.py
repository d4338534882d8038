"""Regressions of each month's returns on given loadings, and what follows from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.models.checks import Fits
from infobottle.pricing.models.packing import Floats, singles

#: Of the mean diagonal: enough for a month with fewer stocks than factors, too little to bias.
_RIDGE = 1e-9


def solve(grams: Floats, projections: Floats) -> Floats:
    """Normal equations (n, K, K), each with one right-hand side (n, K), or several (n, m, K)."""
    return _native.solve_systems(grams, projections, _RIDGE)[0]


class Loadings(NamedTuple):
    """Float32 with a row for each of a panel's; or float64, and each row's place in that table."""

    values: Floats
    stocks: NDArray[np.int32] | None = None

    def regress(
        self, panel: Panel, variances: Floats | None = None, held_out: bool = False
    ) -> tuple[Floats, Floats]:
        """The factors (T, K); if asked, also the fitted values without each stock's own return."""
        if variances is None:
            variances = np.zeros(self.values.shape[1])
        arguments = self.values, self.stocks, variances, _RIDGE, held_out
        return _native.regress_months(panel.offsets, panel.returns, *arguments)

    def times(self, panel: Panel, factors: Floats) -> Floats:
        """Each row's loadings times its month's factors."""
        return _native.combine_months(panel.offsets, panel.returns, *self, factors)

    def fits(
        self, panel: Panel, factors: Floats, held_out: Floats | None, premia: RunningMean | None
    ) -> Fits:
        """``held_out`` is None if no stock's return has a part in the factors."""
        fitted = self.times(panel, factors)
        forecast = fitted[:0]
        if premia is not None:
            expected = premia.through(factors[:, None], known_counts(panel) > 0)[0]
            forecast = self.times(panel, expected)
        return Fits(factors[:, None], fitted, fitted if held_out is None else held_out, forecast)


def errors_without_each(panel: Panel, fitted: Floats, slopes: Floats) -> Floats:
    """The rise in squared error with each characteristic at zero, for monthly slopes (T, P)."""
    sums = _native.sum_columns(panel.offsets, panel.returns - fitted, singles(panel))
    return (slopes * (2 * sums[:, 0] + slopes * sums[:, 1])).sum(axis=0)
