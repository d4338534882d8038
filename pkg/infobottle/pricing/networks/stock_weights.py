"""The positions in stocks that earn given amounts of the networks' factors.

A factor is linear in the month's returns, so it is a portfolio. ``exposures`` are the amounts,
(months, seeds, K), and the result has a weight for each row of the panel, averaged over seeds.
"""

import numpy as np
from torch import Tensor

from infobottle import _native
from infobottle._native import network_result_rows, network_summary_rows
from infobottle.common.arrays import Floats
from infobottle.pricing.models.identification import AnyFloor
from infobottle.pricing.models.regression import solve
from infobottle.pricing.networks.fused_pass import FusedPass


def regression_weights(
    months: FusedPass, models: tuple[Tensor, Tensor], exposures: Floats, floor: AnyFloor
) -> Floats:
    """For factors A⁻¹ M'r the weights are M A⁻¹ exposures: a forecast with those premia."""
    device, (_, n_seeds, k) = months.device, exposures.shape
    loss, grams = device.empty(1, n_seeds), device.empty(1, n_seeds, k, k)
    summary = device.empty(1, n_seeds, len(network_summary_rows), k)
    weights = []
    for month in range(len(exposures)):
        own = slice(month, month + 1)
        months.run(*models, months.positions[own], loss=loss, grams=grams, summary=summary)
        matrices = grams.numpy(force=True).astype(np.float64)
        ridges = _native.network_ridge * np.einsum("tskk->ts", matrices)[..., None] / k
        diagonals = np.einsum("tskk->tsk", matrices)  # a view
        diagonals += summary.numpy(force=True)[..., network_summary_rows.index("variances"), :]
        additions = floor.additions(matrices, months.table["n_known"][own], months.blanks[own])
        diagonals += ridges
        if additions is not None:
            matrices += additions
        premia = device.put(solve(matrices[0], exposures[month]))
        rows = months.explain(*models, month, premia, n_seeds)[1]
        weights.append(rows[0, network_result_rows.index("forecast")])
    return np.concatenate(weights, dtype=np.float64)
