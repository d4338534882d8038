"""The error and the floor of a solver's row."""

import numpy as np


def objective_gap(ours, theirs):
    """The most by which ours is worse or, if that is below 1e-6, by which it is better."""
    gaps = np.atleast_1d(np.subtract(ours, theirs, dtype=float))
    return gaps.max() if gaps.max() > 1e-6 else gaps.min()


def sweep_flops(joint, result):
    """Two products for each sweep that was taken, with only the clusters that were kept."""
    entries = joint.nnz if hasattr(joint, "nnz") else np.prod(joint.shape[-2:])
    return 4 * entries * np.sum(np.asarray(result.n_iter) * np.asarray(result.n_clusters))
