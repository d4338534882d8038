"""How near an encoder is to a curve, after Zaslavsky, Kemp, Regier and Tishby (2018).

The encoder's objective exceeds the optimum by ΔF(β). That is convex in β, and its derivative is the
optimal relevance less the encoder's. So ΔF is least where the curve has the encoder's relevance,
which a `TargetSearch` finds between the points of any grid.
"""

from dataclasses import dataclass

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.evaluate import measure
from infobottle.solver.host import entropy_terms, on_host, table_information
from infobottle.solver.solution import Solution
from infobottle.solver.target import ROUNDING, TargetSearch


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class CurveFit:
    """The place on a curve that an encoder comes nearest to.

    Attributes
    ----------
    beta : float
        The β at which the encoder's objective exceeds the optimum by least, ΔF.
    epsilon : float
        The inefficiency ΔF / β, in nats; 0 for an optimal encoder.
    gnid : float
        The generalised normalised information distance from the optimal encoder; 0 if they agree.
    solution : Solution
        The optimal solution at ``beta``.
    """

    beta: float
    epsilon: float
    gnid: float
    solution: Solution

    def __repr__(self) -> str:
        return short_repr(self, "beta", "epsilon", "gnid")


def fit_encoder(search: TargetSearch, encoder: Floats) -> CurveFit:
    """The fit of a checked encoder (X, Z) to the curve of the search's table."""
    stats, _ = measure(search.joint, encoder, beta=0.0)
    # Such an encoder can lie above the curve, and would then pass for optimal.
    if stats["n_clusters"] > search.most_clusters:
        raise ValueError(
            f"encoder has {stats['n_clusters']:.0f} clusters, but the curve allows only "
            f"{search.most_clusters}; make it with a larger n_clusters, or with none."
        )
    solution, beta, optimum = search.tangent(float(stats["relevance"]))
    px = search.joint.sum(axis=1)
    randomness = (1 - solution.alpha) * (px @ entropy_terms(encoder).sum(axis=1))
    excess = stats["complexity"] + randomness - beta * stats["relevance"] - optimum
    distance = gnid(px, encoder, on_host(solution.encoder).astype(np.float64))
    return CurveFit(beta, max(float(excess), 0.0) / beta, distance, solution)


def gnid(px: Floats, first: Floats, second: Floats) -> float:
    """1 − I(W;V) / max(I(W;W′), I(V;V′)), where each letter encodes the same X independently."""

    def shared(one: Floats, other: Floats) -> float:
        return table_information((px[:, None] * one).T @ other)

    most = max(shared(first, first), shared(second, second))
    return 1 - shared(first, second) / most if most > ROUNDING else 0.0
