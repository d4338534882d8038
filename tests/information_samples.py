"""Dependent samples with the faults of real ones."""

import numpy as np

KINDS = ["normal", "heavy", "rounded", "relu", "discrete"]


def sample(n, dx, dy, kind="normal", dtype=np.float64, seed=0):
    rng = np.random.default_rng([seed, n, dx, dy])
    x, y = rng.normal(size=(n, dx)), rng.normal(size=(n, dy))
    if kind == "heavy":
        x, y = rng.standard_cauchy((n, dx)), rng.standard_cauchy((n, dy))
    y += x[:, :1]
    if kind == "rounded":
        x, y = x.round(1), y.round(1)
    elif kind == "relu":
        x, y = np.maximum(x - 0.7, 0), np.where(rng.random((n, 1)) < 0.3, 0, y)
    elif kind == "discrete":
        x, y = x.round(), np.sign(y)
    return x.astype(dtype), y.astype(dtype)
