"""Families of joint tables."""

import numpy as np

FAMILIES = ("random", "smooth", "block", "sparse")


def make_table(family, n_x, n_y, seed):
    rng = np.random.default_rng(seed)
    if family == "random":
        table = rng.gamma(rng.choice([0.3, 1.0, 3.0]), size=(n_x, n_y))
    elif family == "smooth":
        x, y = np.sort(rng.random(n_x)), np.linspace(0, 1, n_y)
        table = np.exp(-0.5 * ((x[:, None] - y) / rng.uniform(0.05, 0.25)) ** 2)
        table *= rng.uniform(0.5, 1.5, (n_x, 1))
    elif family == "block":
        blocks = rng.integers(2, 6)
        same = rng.integers(blocks, size=(n_x, 1)) == rng.integers(blocks, size=n_y)
        table = (same + rng.uniform(0.02, 0.3)) * rng.uniform(0.5, 1.5, (n_x, n_y))
    else:
        table = rng.random((n_x, n_y)) * (rng.random((n_x, n_y)) < rng.uniform(0.1, 0.35))
        table[np.arange(n_x), rng.integers(n_y, size=n_x)] += 0.5
    return table / table.sum()


def softmax_table(n_x, n_y, seed, rank=8):
    """Rows like a classifier's outputs: the softmax of random logits of low rank."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(n_x, rank)) @ rng.normal(size=(rank, n_y)) * (2 / np.sqrt(rank))
    rows = np.exp(logits - logits.max(1, keepdims=True))
    return rows / rows.sum(1, keepdims=True) / n_x
