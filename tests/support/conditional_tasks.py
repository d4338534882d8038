"""Samples of (x, y, z) with known conditional information, for the tests and the benchmarks."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def gaussian(correlation):
    return -0.5 * np.log1p(-(correlation**2))


def confounded(rng, n, curve=np.square, correlation=0.0, width=1):
    """x and y share curve(z), and noises with this correlation."""
    z, (a, b) = rng.normal(size=(n, width)), rng.normal(size=(2, n))
    shared = curve(z).reshape(n, -1).sum(1)
    return shared + a, shared + correlation * a + np.sqrt(1 - correlation**2) * b, z


def slow_series(rng, n, width, persistence=0.95):
    """Independent AR(1) series, one in each column."""
    return lfilter([1], [1, -persistence], rng.normal(size=(n + 500, width)), axis=0)[500:]


def common_spread(rng, n):
    z, a, b = rng.normal(size=(3, n))
    return a * np.exp(z), b * np.exp(z), z


def square(rng, n, width):
    x, (z, noise) = rng.normal(size=(n, width)), rng.normal(size=(2, n))
    return x + z[:, None], x[:, 0] ** 2 + 2 * z + noise, z


def wide_layer(rng, n):
    inputs, z = rng.normal(size=(n, 8)), rng.normal(size=(n, 2))
    half = np.c_[inputs, z] @ rng.normal(size=(10, 16))
    y = np.sqrt(np.expm1(0.6)) * inputs[:, 0] + z[:, 0] * z[:, 1] + rng.normal(size=n)
    return np.maximum(np.c_[half, -half], 0), y, z


def given_classes(rng, n):
    z = rng.integers(20, size=n)
    x, y, _ = confounded(rng, n, np.zeros_like, 0.6)
    means = 3 * rng.normal(size=20)[z]
    return x + means, y + means, z.astype(str)


def small_classes(rng, n):
    """z is an integer code for classes of about seven rows."""
    z = rng.integers(n // 7, size=n)
    return *(2 * rng.normal(size=n)[z] + rng.normal(size=(2, n))), z


def as_text(x, y, z):
    return x, y, z.astype(str)


def slopes_by_class(rng, n):
    kind, z = rng.integers(20, size=n), rng.normal(size=n)
    shared = 2 * rng.normal(size=20)[kind] * z + z**2
    return *(shared + rng.normal(size=(2, n))), pd.DataFrame({"z": z, "kind": kind.astype(str)})


def next_layer(rng, n):
    """x is a function of z, so it can add nothing."""
    z = rng.normal(size=(n, 16))
    y = abs(z[:, 0]) + z[:, 1] + rng.normal(size=n)
    return np.maximum(z @ rng.normal(size=(16, 32)), 0), y, z


def sharing(curve, width=1):
    """Draws an x and a y that share nothing but this curve of z."""
    return lambda rng, n: confounded(rng, n, curve, width=width)


def ten_classes(rng, n):
    """z tells which five of ten classes are possible, and x tells the class."""
    y = rng.integers(10, size=n)
    x = rng.normal(size=(n, 32)) + 3 * rng.normal(size=(10, 32))[y]
    return x, y.astype(str), 10 * (y < 5) + rng.normal(size=n)


def two_coins(rng, n):
    z = rng.normal(size=n)
    x, y = rng.normal(size=(2, n)) < 2 * z
    return x, y, z


def exclusive_or(rng, n):
    x, z = rng.integers(2, size=(2, n))
    return x, x ^ z, z


def rounded(rng, n):
    z = rng.integers(-2, 3, size=n)
    return *(z**2 + rng.normal(size=(2, n))).round(1), z


def resampled(rng, n):
    rows = rng.integers(n, size=n)
    return tuple(v[rows] for v in confounded(rng, n))


#: By name, a function from (rng, n) to (x, y, z), and I(x; y | z).
TASKS = {
    "A linear confounder": (lambda rng, n: confounded(rng, n, np.copy, 0.6), gaussian(0.6)),
    "A curved confounder": (confounded, 0),
    "The same, with a link": (lambda rng, n: confounded(rng, n, correlation=0.5), gaussian(0.5)),
    "A fast sine of z": (sharing(lambda z: 2 * np.sin(8 * z)), 0),
    "Squares of five columns": (lambda rng, n: confounded(rng, n, width=5), 0),
    "A product of three columns": (sharing(lambda z: z.prod(1), 3), 0),
    "A sine of two columns": (sharing(lambda z: 2 * np.sin(2 * z.sum(1)), 2), 0),
    "A step in z": (sharing(lambda z: 5.0 * (z > 0.3)), 0),
    "A log-normal trend": (sharing(lambda z: np.exp(2 * z)), 0),
    "A trend 100 times the noise": (sharing(lambda z: 100 * z), 0),
    "Slopes by class, in a frame": (slopes_by_class, 0),
    "Small classes, as integers": (small_classes, 0),
    "Small classes, as text": (lambda rng, n: as_text(*small_classes(rng, n)), 0),
    "A layer given the one before": (next_layer, 0),
    "A spread that z sets": (common_spread, 0),
    "A square": (lambda rng, n: square(rng, n, 1), 0.430),
    "A square among 16 columns": (lambda rng, n: square(rng, n, 16), 0.430),
    "32 ReLU units": (wide_layer, 0.3),
    "Given 20 classes": (given_classes, gaussian(0.6)),
    "Ten classes, 32 columns": (ten_classes, np.log(5)),
    "Two coins that z biases": (two_coins, 0),
    "An exclusive or": (exclusive_or, np.log(2)),
    "Rounded values": (rounded, 0),
    "Rows drawn with replacement": (resampled, 0),
}
