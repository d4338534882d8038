"""Mutual information."""

from functools import cache, partial
from itertools import pairwise

import numpy as np
import pytest
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import harness
import infobottle as ib
import information_baselines as baselines

#: The targets for KSG in many dimensions are stated for AVX-512, and are half that without.
WIDE = 1 if ib.build_info().instruction_set == "avx512" else 0.5


def gap(ours, theirs):
    return np.abs(np.subtract(ours, theirs)).max()


def sample(n, d, dtype="f8", dy=1):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(n, d))
    y = x[:, :1] + rng.normal(size=(n, dy))
    return x.astype(dtype), y.astype(dtype)


@cache
def best_tree(n, d, dy):
    """The faster library's call. They are tried on at most 2,000 rows, since one takes minutes."""
    trials = baselines.trees(*sample(min(n, 2000 if d > 1 else 20_000), d, dy=dy))
    name = min(trials, key=lambda name: harness.timed(trials[name])[0])
    return {name: baselines.trees(*sample(n, d, dy=dy))[name]}


@pytest.mark.parametrize(
    ("n", "d", "dy", "dtype", "target"),
    [
        (5000, 32, 1, "f4", 50 * WIDE),
        (5000, 32, 1, "f8", 25 * WIDE),
        (5000, 6, 1, "f8", 8 * WIDE),
        (100_000, 1, 1, "f8", 3),
        (1_000_000, 1, 1, "f8", 3),
        (50, 1, 1, "f8", 1),
        (2000, 1, 1, "f8", 1),
        (5000, 2, 1, "f4", 1),
        (5000, 3, 3, "f8", 1),
        (50_000, 2, 1, "f8", 1),
        (50_000, 6, 1, "f4", 1),
        (3001, 13, 1, "f8", 1),
        (2000, 128, 1, "f4", 1),
    ],
)
def test_ksg(compare, n, d, dy, dtype, target):
    x, y = sample(n, d, dtype, dy)
    work = f"KSG, n = {n:,}, d = {d} + {dy}, {x.dtype}"
    ours = partial(ib.mutual_information, x, y)
    compare(work, ours, best_tree(n, d, dy), error=gap, target=target)


def network(sizes, widths, dtype):
    """ReLU layers with a few dead units, and heavy-tailed returns of which 8% are zero."""
    rng = np.random.default_rng(0)
    n = sum(sizes)
    inputs = rng.standard_normal((n, 16), np.float32)
    layers = []
    for width in widths:
        weights = rng.standard_normal((16, width), np.float32) * (np.arange(width) % 16 != 7)
        layers.append(np.maximum(inputs @ weights, 0).astype(dtype))
    y = np.where(rng.random(n) < 0.08, 0, 0.3 * inputs[:, 0] + rng.standard_t(4, n))
    return layers, y, np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])


@pytest.mark.parametrize(
    ("name", "sizes", "widths", "dtype", "target"),
    [
        ("400 groups of 3,000 by 10 layers", [3000] * 400, [32] * 10, "f4", 5),
        ("400 groups of 3,000 by 10 layers", [3000] * 400, [32] * 10, "f8", 5),
        ("60 groups of 200 by 4 layers", [200] * 60, [50, 32, 16, 6], "f4", 1),
        ("one group of 300,000 and 99 of 300", [300_000] + [300] * 99, [32, 16, 8], "f8", 1),
    ],
)
def test_layerwise_linear(compare, name, sizes, widths, dtype, target):
    layers, y, groups, bounds = network(sizes, widths, dtype)
    compare(
        f"linear, {name}, {layers[0].dtype}",
        lambda: ib.layerwise_information(layers, y, groups=groups).values,
        {"NumPy loop": lambda: baselines.linear(layers, y, bounds)},
        error=gap,
        target=target,
        flops=sum(sizes) * sum(width * (width + 5) for width in widths),
    )


def test_layerwise_ksg(compare):
    layers, y, groups, bounds = network([1000, 3000, 1500], [32, 16, 6], "f4")
    pairs = [baselines.trees(v[a:b], y[a:b]) for v in layers for a, b in pairwise(bounds)]
    compare(
        "KSG, 3 groups by 3 ReLU layers, tied y (the baseline ignores ties)",
        lambda: ib.layerwise_information(layers, y, groups=groups, method="ksg"),
        {name: lambda name=name: [pair[name]() for pair in pairs] for name in pairs[0]},
        target=1,
    )


@pytest.mark.parametrize(("n", "d"), [(50, 2), (3000, 32), (1_000_000, 4), (5000, 512)])
@pytest.mark.parametrize("method", ["linear", "copula"])
def test_read_out(compare, method, n, d):
    x, y = sample(n, d)
    theirs = {
        "linear": lambda: baselines.read_out(x, baselines.rank_target(y[:, 0])),
        "copula": lambda: baselines.copula(x, y),
    }
    ours = partial(ib.mutual_information, x, y, method=method)
    compare(f"{method}, n = {n:,}, d = {d}", ours, {"NumPy": theirs[method]}, error=gap, target=1)


@pytest.mark.parametrize(("n", "bins"), [(100, 3), (5000, 20), (1_000_000, 64)])
def test_binned(compare, n, bins):
    x, y = (v[:, 0] for v in sample(n, 1))
    ours = partial(ib.mutual_information, x, y, method="binned", bins=bins)
    theirs = {"NumPy, Miller-Madow": lambda: baselines.binned(x, y, bins)}
    compare(f"binned, n = {n:,}, {bins} bins", ours, theirs, error=gap, target=1)


@pytest.mark.parametrize(
    ("n", "d", "classes", "target"),
    [(10_000, 200, False, 5), (10_000, 50, True, 1), (100, 5, False, 1), (100_000, 6, False, 1)],
)
def test_scores(compare, n, d, classes, target):
    x, y = sample(n, d)
    y = np.digitize(y[:, 0], [-1, 0, 1]) if classes else y[:, 0]
    peer = mutual_info_classif if classes else mutual_info_regression
    jobs = ib.build_info().threads if n > 100 else None
    compare(
        f"mutual_info_scores, {n:,} by {d}" + ", 4 classes" * classes,
        lambda: ib.mutual_info_scores(x, y, classes=classes),
        {"scikit-learn": lambda: peer(x, y, n_jobs=jobs, random_state=0)},
        error=lambda ours, theirs: gap(np.maximum(ours, 0), theirs),
        target=target,
    )


@pytest.mark.parametrize("method", ["ksg", "linear"])
def test_two_threads(compare, method):
    layers, y, groups, _ = network([4000] * (8 if method == "ksg" else 100), [32] * 4, "f4")

    def run(threads):
        return ib.layerwise_information(layers, y, groups=groups, method=method, threads=threads)

    compare(
        f"{method}, two threads",
        lambda: run(2).values,
        {"one thread": lambda: run(1).values},
        error=gap,
        target=1.7,
    )
