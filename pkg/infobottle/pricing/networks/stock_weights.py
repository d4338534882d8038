"""The positions in stocks that earn given amounts of NeuralIPCA's factors.

A month's factors are A⁻¹ M'r, for its loadings M and the matrix A of its regression. So the weights
that earn the amounts e of them are M A⁻¹ e: a forecast with A⁻¹ e in place of the premia.
"""

import numpy as np
from torch import Tensor

from infobottle._native import network_penalties, network_result_rows, network_ridge, solve_systems
from infobottle.common.arrays import Floats
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel, blocks
from infobottle.pricing.models.packing import Singles, pack
from infobottle.pricing.networks.device import ComputeDevice
from infobottle.pricing.networks.fused_pass import FusedPass
from infobottle.pricing.networks.parameters import Architecture


def regression_weights(
    networks: tuple[Architecture, Tensor],
    device: ComputeDevice,
    panel: Panel,
    matrices: list[Singles],
    exposures: Floats,
) -> Floats:
    """Each row's weight, averaged over seeds.

    ``networks`` give the loadings. For each month, ``matrices`` has A, (seeds, K, K), and
    ``exposures`` has e, (seeds, K).
    """
    (architecture, parameters), n_seeds = networks, exposures.shape[1]
    penalties = device.put(np.zeros((n_seeds, len(network_penalties))))
    weights: list[Singles] = []
    for block in blocks(panel):
        months = FusedPass(architecture, pack(block, chunks=True), device)
        for month in range(len(block.months)):
            t = len(weights)
            premia = solve_systems(matrices[t], exposures[t], network_ridge, thread_limit())[0]
            rows = months.explain(parameters, penalties, month, device.put(premia), n_seeds)[1]
            weights.append(rows[0, network_result_rows.index("forecast")])
    return np.concatenate(weights, dtype=np.float64)
