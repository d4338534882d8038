"""Regressions of each month's returns on given loadings, and what follows from them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel, blocks, known_counts
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.models.identification import AnyFloor, Counts, Flags, Floor, blank_columns
from infobottle.pricing.models.packing import pack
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
        run = self._kernel(panel, variances, held_out)
        factors, left_out, matrices = run(additions=None)
        if floor is not None and (additions := self._additions(panel, matrices, floor)) is not None:
            factors, left_out, _ = run(additions=np.asarray(additions, np.float64))
        return factors, left_out

    def _kernel(
        self, panel: Panel, variances: Floats | None, held_out: bool
    ) -> Callable[..., tuple[Floats, Floats, Floats]]:
        """From ``additions`` to the factors, the held-out values and each month's matrix."""
        return partial(
            _native.regress_months,
            panel.offsets,
            panel.returns,
            loadings=self.values,
            stocks=self.stocks,
            variances=np.zeros(self.values.shape[1]) if variances is None else variances,
            ridge=RIDGE,
            leave_out=held_out,
            threads=thread_limit(),
        )

    def _additions(self, panel: Panel, matrices: Floats, floor: AnyFloor) -> Floats | None:
        blanks = blank_columns(panel) if self.stocks is None else None
        return floor.additions(matrices[:, None], known_counts(panel), blanks)

    def stock_weights(
        self, panel: Panel, exposures: Floats, variances: Floats | None, floor: AnyFloor
    ) -> Floats:
        """Each row's weight in the portfolio that earns ``exposures`` (T, K) times the factors.

        The factors of `regress` are A⁻¹ L'r, so the weights are L A⁻¹ exposures.
        """
        matrices = self._kernel(panel, variances, held_out=False)(additions=None)[2]
        if (additions := self._additions(panel, matrices, floor)) is not None:
            matrices += additions[:, 0]
        return self.times(panel, solve(matrices, np.ascontiguousarray(exposures)))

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


def managed_weights(panel: Panel, amounts: Floats, min_stocks: float) -> Floats:
    """Each row's weight in the portfolio that holds ``amounts`` (T, P + 1) of the managed ones.

    Those are (Z'Z + ridge)⁻¹ Z'r, so the weights are Z (Z'Z + ridge)⁻¹ amounts.
    """
    weights = []
    for block in blocks(panel):
        own, amounts = np.split(amounts, [len(block.months)])
        counts = np.maximum(known_counts(block), 1)
        n_lacking = np.maximum(min_stocks - counts, 0)
        ridges = _native.portfolio_ridge * counts + _native.rank_variance * n_lacking
        matrices = pack(block, moments=True).moments[..., :-1].copy()
        np.einsum("tkk->tk", matrices)[...] += ridges[:, None]
        coefficients = solve(matrices, own)
        slopes = Loadings(block.characteristics).times(block, coefficients[:, :-1].copy())
        weights.append(slopes + coefficients[:, -1].repeat(np.diff(block.offsets)))
    return np.concatenate(weights)


def errors_without_each(panel: Panel, fitted: Floats, coefficients: Floats) -> Floats:
    """The rise in squared error with each characteristic at zero; coefficients are (T, P)."""
    sums = _native.sum_columns(
        panel.offsets, panel.returns - fitted, panel.characteristics, thread_limit()
    )
    products, squares = sums.swapaxes(0, 1)
    return (coefficients * (2 * products + coefficients * squares)).sum(axis=0)
