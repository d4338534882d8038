"""Assigns new rows to a solution's clusters, by the IB's own rule.

The rule is q(z | row) ∝ [q(z) exp(−β KL[p(y | row) ‖ q(y|z)])]^(1/α). A row that has, for every
cluster, some y that the cluster has never seen is infinitely far from them all. Such a row is
compared with smoothed decoders instead, as if each cluster held one more row, equal to p(y).
"""

import math
from typing import Any

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.solver.host import positive

#: The least q(y|z) / p(y), as in the solver.
DECODER_FLOOR = 1e-16
#: A cluster has not seen y if q(y|z) / p(y) is below the first number. It cannot explain a row that
#: has more than the second share of its mass on such y. No row of the solved table is that far out.
UNSEEN_RATIO, UNSEEN_SHARE = 1e-12, 1e-6


def encode_rows(
    rows: Any, decoder: Floats, marginal: Floats, *, beta: float, alpha: float, n_x: int
) -> Floats:
    """q(z | row) for dense or sparse ``rows`` of p(y | row).

    ``n_x`` is the number of rows that the clusters were made from. If ``beta`` is NaN, each row
    goes to the nearest cluster.
    """
    used = marginal > 0
    py = marginal @ decoder
    # A y that no cluster has seen favours none of them.
    ratio = np.where(py > 0, decoder / positive(py), 1.0).T
    scores = rows @ np.log(ratio + DECODER_FLOOR)
    if (unseen := ratio[:, used] < UNSEEN_RATIO).any():
        unexplained = np.flatnonzero((rows @ unseen.astype(float)).min(axis=1) > UNSEEN_SHARE)
        sizes = n_x * marginal
        scores[unexplained] = rows[unexplained] @ np.log((sizes * ratio + 1) / (sizes + 1))

    if math.isnan(beta):
        # Ties, as for an empty row, go to the heaviest cluster.
        scores[:, ~used] = -np.inf
        logits = np.where(scores == scores.max(axis=1, keepdims=True), marginal, -np.inf)
    else:
        logits = np.where(used, np.log(positive(marginal)) + beta * scores, -np.inf)
    if math.isnan(beta) or alpha == 0:
        return one_hot(logits.argmax(axis=1), len(marginal))
    with np.errstate(over="ignore"):  # a tiny α sends logits to −∞, which is right
        encoder = np.exp((logits - logits.max(axis=1, keepdims=True)) / alpha)
    return encoder / encoder.sum(axis=1, keepdims=True)


def one_hot(labels: Any, n_clusters: int) -> Floats:
    """The encoder that gives each row to its label's cluster."""
    encoder = np.zeros((*labels.shape, n_clusters))
    np.put_along_axis(encoder, labels[..., None], 1.0, axis=-1)
    return encoder
