"""Held-out relevance, which shows how much of a curve from sampled counts is real.

A solution's decoder is estimated from the training counts, with ½ added to each. It then scores
each held-out sample (x, y) by Σ_z q(z|x) ln[q(y|z) / p(y)], its gain in log-likelihood. The mean
score is the held-out relevance, whose expectation is at most about the encoder's true I(Y;Z).
"""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from infobottle.common.arrays import Array, Floats
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.evaluate import cluster_table
from infobottle.solver.host import checked_counts, host_counts, host_matrix, on_host, refuse_gpu

#: Added to each count of a decoder (Jeffreys' prior), so that no held-out sample is impossible.
PSEUDO_COUNT = 0.5
#: Solutions within so many standard errors of the highest held-out relevance count as equally
#: good. With fewer, clusters for single unusual rows are often kept; with more, weak ones are lost.
STANDARD_ERRORS = 2.0
#: The products for so many cells and clusters are held at once.
BLOCK_ENTRIES = 2**20


def split_counts(joint: Array, validation: Any, seed: int) -> tuple[CpuJoint, Any]:
    """The table to solve, and the held-out counts as a NumPy or CSR array."""
    refuse_gpu("curve with validation", joint=joint, validation=validation)
    table = CpuJoint(joint)
    counts = host_matrix(table)
    if not (isinstance(validation, numbers.Real) or getattr(validation, "shape", None) == ()):
        held_out = host_counts("validation", validation)
        if held_out.shape != table.shape:
            raise ValueError(
                f"validation has shape {held_out.shape}; it must be a share between 0 and 1, or "
                f"a table with the rows and columns of joint, {table.shape}."
            )
        # Weighted counts will do, but rows that sum to 1 or less would drown in the pseudo-counts.
        if not _are_whole(counts) and counts.sum(axis=1).max() < 1 + PSEUDO_COUNT:
            raise ValueError("joint holds probabilities, but validation needs its counts.")
        return table, checked_counts("validation", held_out).copy()

    if not 0 < (share := float(validation)) < 1:
        raise ValueError(f"validation is {share:g}; as a share it must be between 0 and 1.")
    if not _are_whole(counts):
        raise ValueError(
            "joint does not hold whole counts, so no samples can be held out of it. Pass the "
            "counts, or a second table as validation."
        )
    # Binomial thinning holds out each sample independently. Empty cells draw no random numbers, so
    # a dense and a sparse table split alike.
    held_out = counts.copy()
    _entries(held_out)[:] = np.random.default_rng(seed).binomial(
        _entries(counts).astype(np.int64), share
    )
    training = table.values - _entries(held_out)
    if not (training.any() and _entries(held_out).any()):
        raise ValueError(
            f"joint has only {counts.sum():g} samples, too few to hold out the share {share:g}."
        )
    table.values = training.astype(table.dtype)
    return table, held_out


def _entries(counts: Any) -> Floats:
    return counts if isinstance(counts, np.ndarray) else counts.data


def _are_whole(counts: Any) -> bool:
    entries = _entries(counts)
    return bool((entries == np.rint(entries)).all() and entries.max() < 2**63)


class HeldOutScores:
    """Scores encoders of the training table on the held-out counts."""

    def __init__(self, table: CpuJoint, held_out: Any) -> None:
        self.training = host_matrix(table)
        self.rows, self.columns = held_out.nonzero()
        counts = np.asarray(held_out[self.rows, self.columns]).ravel()
        self.weights = counts / counts.sum()
        # A table of probabilities stands for the truth, which has no sampling error.
        self.n_samples = counts.sum() if counts.sum() > 1 + PSEUDO_COUNT else np.inf
        column_counts = self.training.sum(axis=0)
        #: The columns that get pseudo-counts: those that either table uses.
        self.used = column_counts + held_out.sum(axis=0) > 0
        self.log_py = self.log_smoothed(column_counts)

    def log_smoothed(self, counts: Floats) -> Floats:
        """The logarithms of each row's distribution, after the pseudo-counts."""
        smoothed = counts + PSEUDO_COUNT
        return np.log(smoothed / smoothed[..., self.used].sum(axis=-1, keepdims=True))

    def scores(self, encoder: Array) -> Floats:
        """The score of each held-out cell."""
        encoder = on_host(encoder).astype(np.float64)
        scores = np.zeros(len(self.rows))
        if encoder.shape[1] == 1:
            return scores
        log_ratio = (self.log_smoothed(cluster_table(self.training, encoder)) - self.log_py).T
        step = 1 + BLOCK_ENTRIES // encoder.shape[1]
        for first in range(0, len(scores), step):
            block = slice(first, first + step)
            scores[block] = np.vecdot(encoder[self.rows[block]], log_ratio[self.columns[block]])
        return scores

    def relevance(self, encoder: Array) -> float:
        return float(self.weights @ self.scores(encoder))

    def choose(self, relevance: Floats, n_clusters: Array, encoder: Callable[[int], Array]) -> int:
        """The best point with the fewest clusters that is not clearly behind the best of all."""
        top = int(relevance.argmax())
        spread = self.weights @ (self.scores(encoder(top)) - relevance[top]) ** 2
        good = relevance >= relevance[top] - STANDARD_ERRORS * np.sqrt(spread / self.n_samples)
        simplest = good & (n_clusters == n_clusters[good].min())
        return int(np.where(simplest, relevance, -np.inf).argmax())
