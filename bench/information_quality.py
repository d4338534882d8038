"""Print the bias and spread of each estimator of mutual information, as a Markdown table.

PYTHONPATH=tests python bench/information_quality.py
"""

from functools import partial

import numpy as np
from scipy import stats

import infobottle as ib
from support.samples import normal_pair, relu_layer, relu_layer_strength

METHODS = ["ksg", "ksg2", "linear", "copula", "binned"]
DRAWS = 100


def gaussian(seed, d, n=3000):
    """0.1 nats, spread evenly over d columns."""
    x = np.random.default_rng(seed).normal(size=(n, d + 1))
    return x[:, 1:], x[:, 0] + np.sqrt(np.expm1(0.2) / d) * x[:, 1:].sum(1)


def sparse_units(seed, n=3000):
    """Each unit fires in 2% of the rows."""
    x = np.random.default_rng(seed).normal(size=(n, 33))
    return np.maximum(x[:, 1:] - 2, 0), x[:, 0]


def parabola(seed):
    x, noise = normal_pair(seed, rho=0)
    return x, x * x + noise


def parabola_truth():
    x, y = np.linspace(-8, 8, 1601), np.linspace(-8, 60, 3401)
    density = np.trapezoid(stats.norm.pdf(y[:, None] - x * x) * stats.norm.pdf(x), x)
    return np.trapezoid(-density * np.log(density), y) - stats.norm.entropy()


def cell(draw, method):
    try:
        values = [ib.mutual_information(*draw(seed), method=method) for seed in range(DRAWS)]
    except ValueError:
        return "refused"
    return f"{np.mean(values):z.3f} ± {np.std(values, ddof=1):.3f}".replace("-", "−")


def main():
    pair = -0.5 * np.log(0.64)
    cases = [
        ("Normal pair, n = 2,000", pair, normal_pair),
        ("The same, n = 200", pair, partial(normal_pair, n=200)),
        ("Normal pair, rounded to 0.1", pair, lambda seed: np.round(normal_pair(seed), 1)),
        (
            "Normal pair, exp(2x) and exp(2y)",
            pair,
            lambda s: np.exp(np.multiply(2, normal_pair(s))),
        ),
        ("Independent, 84% zeros", 0, lambda s: np.maximum(np.array(normal_pair(s, rho=0)) - 1, 0)),
        ("y = x² + noise", parabola_truth(), parabola),
        *[(f"Gaussian, d = {d}", 0.1, partial(gaussian, d=d)) for d in (1, 6, 12, 24)],
        *[
            ("32 ReLU units", truth, partial(relu_layer, strength=relu_layer_strength(truth)))
            for truth in (0, 0.05, 0.1)
        ],
        ("32 units, 98% zeros", 0, sparse_units),
    ]
    print("| Sample | Truth | " + " | ".join(f'`"{method}"`' for method in METHODS) + " |")
    print("| --- |" + " ---: |" * 6)
    for name, truth, draw in cases:
        print(f"| {name} | {truth:.3f} | " + " | ".join(cell(draw, m) for m in METHODS) + " |")


if __name__ == "__main__":
    main()
