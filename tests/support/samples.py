"""Dependent samples with the faults of real ones."""

import numpy as np
from scipy import optimize, stats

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


def normal_pair(seed, n=2000, rho=0.6):
    """True information: −½ ln(1 − ρ²), which is 0.223 by default."""
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def relu_layer(seed, strength, n=3000, width=32):
    """ReLU units of 12 inputs, two of them dead, and returns with Student-t noise and 8% zeros.

    The returns depend on the first input alone, which the first two units determine.
    """
    rng = np.random.default_rng(seed)
    inputs, weights = rng.normal(size=(n, 12)), rng.normal(size=(12, width))
    weights[:, :2] = np.outer(np.arange(12) == 0, [1, -1])
    weights[:, -2:] = 0
    returns = strength * inputs[:, 0] + rng.standard_t(4, n)
    return np.maximum(inputs @ weights, 0), np.where(rng.random(n) < 0.08, 0, returns)


def relu_layer_strength(information):
    """The strength at which `relu_layer` holds this information, by quadrature."""
    signal, weights = np.polynomial.hermite_e.hermegauss(60)
    angle = np.linspace(-np.pi / 2, np.pi / 2, 4001)[1:-1]
    y, noise = np.tan(angle), stats.t(4)

    def excess(strength):
        density = noise.pdf(y[:, None] - strength * signal) @ weights / weights.sum()
        entropy = np.trapezoid(-density * np.log(density) * (1 + y * y), angle)
        return 0.92 * (entropy - noise.entropy()) - information

    return optimize.brentq(excess, 0, 3) if information else 0.0
