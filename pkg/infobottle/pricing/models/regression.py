"""Regressions of each month's returns on given loadings, and what follows from them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.models.identification import AnyFloor, Counts, Flags, Floor, blank_columns
from infobottle.pricing.models.state import FittedValues

#: A share of the mean diagonal: enough for fewer stocks than factors, and too small to bias.
RIDGE = 1e-9


def solve(grams: Floats, projections: Floats) -> Floats:
    """Normal equations (n, K, K), each with one right-hand side (n, K), or several (n, m, K)."""
    return _native.solve_systems(grams, projections, RIDGE, thread_limit())[0]


def training_factors(
    matrices: Floats, projections: Floats, counts: Counts, blanks: Flags | None = None
) -> tuple[Floats, Floor]:
    """The factors of the training months' normal equations, and the floor that they set."""
    floor = Floor.of_training(matrices[:, None], counts, RIDGE, blanks)
    additions = floor.additions(matrices[:, None], counts, blanks)
    return solve(matrices if additions is None else matrices + additions[:, 0], projections), floor


class Loadings(NamedTuple):
    """Float32 ``values`` for each row of a panel, or float64 ones that ``stocks`` looks up."""

    values: Floats
    stocks: NDArray[np.int32] | None = None

    def regress(
        self,
        panel: Panel,
        variances: Floats | None = None,
        *,
        held_out: bool = False,
        floor: AnyFloor | None = None,
    ) -> tuple[Floats, Floats]:
        """The factors (T, K); if asked, also the fitted values without each stock's own return."""
        if variances is None:
            variances = np.zeros(self.values.shape[1])
        run = partial(
            _native.regress_months,
            panel.offsets,
            panel.returns,
            loadings=self.values,
            stocks=self.stocks,
            variances=variances,
            ridge=RIDGE,
            leave_out=held_out,
            threads=thread_limit(),
        )
        factors, left_out, matrices = run(additions=None)
        if floor is None:
            return factors, left_out
        blanks = blank_columns(panel) if self.stocks is None else None
        additions = floor.additions(matrices[:, None], known_counts(panel), blanks)
        if additions is not None:
            factors, left_out, _ = run(additions=np.asarray(additions, np.float64))
        return factors, left_out

    def times(self, panel: Panel, factors: Floats) -> Floats:
        """Each row's loadings times its month's factors."""
        return _native.combine_months(
            panel.offsets,
            panel.returns,
            loadings=self.values,
            stocks=self.stocks,
            factors=factors,
            threads=thread_limit(),
        )

    def fitted_values(
        self, panel: Panel, factors: Floats, held_out: Floats | None, premia: RunningMean | None
    ) -> FittedValues:
        """``held_out`` is None if no stock's return has a part in the factors."""
        fitted = self.times(panel, factors)
        forecast = fitted[:0]
        if premia is not None:
            expected = premia.through(factors[:, None], known_counts(panel) > 0)[0]
            forecast = self.times(panel, expected)
        return FittedValues(
            factors[:, None], fitted, fitted if held_out is None else held_out, forecast
        )


def errors_without_each(panel: Panel, fitted: Floats, coefficients: Floats) -> Floats:
    """The rise in squared error with each characteristic at zero; coefficients are (T, P)."""
    sums = _native.sum_columns(
        panel.offsets, panel.returns - fitted, panel.characteristics, thread_limit()
    )
    products, squares = sums.swapaxes(0, 1)
    return (coefficients * (2 * products + coefficients * squares)).sum(axis=0)
