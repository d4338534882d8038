"""Mutual information.

The floor of KSG is one read of the samples. A baseline that only counts a table suits nothing but
discrete data, and skips the checks and, for classes, the correction for chance. The hooks beside
`record_layers` do not copy the input.
"""

from functools import cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import harness
import infobottle as ib
import information_baselines as baselines

#: The targets for KSG in many dimensions are stated for AVX-512, and are half that without.
WIDE = 1 if ib.build_info().instruction_set == "avx512" else 0.5


def gap(ours, theirs):
    return np.abs(np.subtract(ours, theirs)).max()


def size(*arrays):
    """The floor of KSG and of whatever sorts or counts: one read of the samples, in bytes.

    A search prunes most pairs, so brute force is no floor, and nothing comes near this one.
    """
    return sum(np.asarray(array).nbytes for array in arrays)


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
        (2000, 1, 1, "f4", 1),
        (5000, 3, 3, "f8", 1),
        (20_000, 4, 1, "f4", 1),
        (1000, 128, 1, "f4", 1),
    ],
)
def test_ksg(compare, n, d, dy, dtype, target):
    x, y = sample(n, d, dtype, dy)
    work = f"KSG, n = {n:,}, d = {d} + {dy}, {x.dtype}"
    ours = partial(ib.mutual_information, x, y)
    compare(work, ours, best_tree(n, d, dy), error=gap, target=target, n_bytes=size(x, y))


@pytest.mark.parametrize(
    "kind", ["DataFrame", "Cauchy", "ties", "large k", "ksg2", "rare", "classes"]
)
def test_ksg_in_other_forms(compare, kind):
    options, rng = {}, np.random.default_rng(0)
    if kind == "DataFrame":
        x, y = sample(3001, 13)
        work, x, theirs = (
            "n = 3,001, d = 13 + 1, DataFrame",
            pd.DataFrame(x),
            best_tree(3001, 13, 1),
        )
    elif kind == "Cauchy":
        x, y = sample(10_000, 3)
        work, x = "n = 10,000, d = 3 + 1, Cauchy x", x / rng.normal(size=x.shape)
        theirs = baselines.trees(x, y)
    elif kind == "ties":
        x, y = (np.round(2 * v) for v in sample(20_000, 2))
        work, theirs = "n = 20,000, d = 2 + 1, heavy ties", baselines.trees(x, y, ties=True)
    elif kind == "large k":
        (x, y), options = sample(2500, 1), {"k": 1024}
        work, theirs = "n = 2,500, d = 1 + 1, k = 1,024", baselines.trees(x, y, 1024)
    elif kind == "ksg2":
        (x, y), options = sample(20_000, 2), {"method": "ksg2"}
        work = "algorithm 2, n = 20,000, d = 2 + 1"
        theirs = {"SciPy KDTree": lambda: baselines.tree_ksg2(x, y)}
    else:
        if kind == "rare":
            work = "n = 100,000, booleans of which 5% and 0.2% are true"
            x, y = rng.random((2, 100_000)) < [[0.05], [0.002]]
        else:
            work = "n = 100,000, 30 classes of text on each side"
            x, y = (pd.Series(v.astype(str)) for v in rng.integers(30, size=(2, 100_000)))
        theirs = {"pandas and NumPy, a table": lambda: baselines.counted_ksg(x, y)}
    ours = partial(ib.mutual_information, x, y, **options)
    compare(f"KSG, {work}", ours, theirs, error=gap, target=1, n_bytes=size(x, y))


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
        n_bytes=size(*layers, y),
    )


def test_shuffled_groups(compare):
    x, y = sample(250_000, 8)
    y, groups = y[:, 0], np.random.default_rng(0).permutation(250_000) % 10_000
    compare(
        "linear, 10,000 shuffled groups of 25, d = 8",
        lambda: ib.layerwise_information([x], y, groups=groups).values[0],
        {"NumPy, batched": lambda: baselines.equal_groups(x, y, groups)},
        error=gap,
        target=1,
        n_bytes=size(x, y, groups),
    )


def test_permutations(compare):
    n, d, draws = 100_000, 32, 50
    x, y = sample(n, d)
    compare(
        f"linear, n = {n:,}, d = {d}, {draws} permutations",
        lambda: ib.layerwise_information([x], y, n_permutations=draws).values,
        {"NumPy": lambda: baselines.shuffled(x, y[:, 0], draws)[0]},
        error=gap,
        target=1,
        flops=n * d * (d + 5 + 4 * draws),
    )


def test_layerwise_ksg(compare):
    layers, y, groups, bounds = network([600, 1500, 900], [32, 16, 6], "f4")
    pairs = [baselines.trees(v[a:b], y[a:b]) for v in layers for a, b in pairwise(bounds)]
    compare(
        "KSG, 3 groups by 3 ReLU layers, tied y (the baseline ignores ties)",
        lambda: ib.layerwise_information(layers, y, groups=groups, method="ksg"),
        {name: lambda name=name: [pair[name]() for pair in pairs] for name in pairs[0]},
        target=1,
        n_bytes=size(*layers, y),
    )


@pytest.mark.parametrize(
    ("method", "n", "d", "form"),
    [
        ("linear", 50, 2, "float64"),
        ("linear", 3000, 32, "torch float32"),
        ("linear", 1_000_000, 4, "float64"),
        ("linear", 5000, 512, "float64"),
        ("copula", 50, 2, "float64"),
        ("copula", 200_000, 4, "float32"),
        ("copula", 2000, 512, "float64"),
    ],
)
def test_read_out(compare, method, n, d, form):
    x, y = sample(n, d, form.split()[-1])
    theirs = {
        "linear": lambda: baselines.read_out(x, baselines.rank_target(y[:, 0])),
        "copula": lambda: baselines.copula(x, y),
    }
    given = map(torch.from_numpy, (x, y)) if "torch" in form else (x, y)
    compare(
        f"{method}, n = {n:,}, d = {d}, {form}",
        partial(ib.mutual_information, *given, method=method),
        {"NumPy": theirs[method]},
        error=gap,
        target=1,
        flops=n * d * (d + 5),
        n_bytes=size(x, y),
    )


@pytest.mark.parametrize(("n", "bins"), [(100, 3), (1_000_000, 64)])
def test_binned(compare, n, bins):
    x, y = (v[:, 0] for v in sample(n, 1))
    ours = partial(ib.mutual_information, x, y, method="binned", bins=bins)
    theirs = {"NumPy, Miller-Madow": lambda: baselines.binned(x, y, bins)}
    compare(
        f"binned, n = {n:,}, {bins} bins", ours, theirs, error=gap, target=1, n_bytes=size(x, y)
    )


@pytest.mark.parametrize(
    ("n", "d", "classes", "target"),
    [(10_000, 200, False, 5), (10_000, 20, True, 1), (100, 5, False, 1), (300, 200, False, 1)],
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
        n_bytes=size(x, y),
    )


@pytest.mark.parametrize(("n", "d"), [(20_000, 300), (300, 20_000)])
def test_linear_scores(compare, n, d):
    x, y = sample(n, d)
    compare(
        f"mutual_info_scores, linear, {n:,} by {d:,}",
        lambda: ib.mutual_info_scores(x, y, method="linear"),
        {"NumPy": lambda: baselines.linear_scores(x, y[:, 0])},
        error=gap,
        target=1,
        n_bytes=size(x, y),
    )


@pytest.mark.parametrize("entries", ["counts", "ones"])
def test_sparse_scores(compare, entries):
    """On counts the estimators differ: scikit-learn's is the plain information of their table."""
    rng = np.random.default_rng(0)
    x, y = (
        sparse.random_array((20_000, 100), density=0.01, format="csr", rng=rng),
        rng.integers(3, size=20_000),
    )
    x.data = np.ceil(x.data * (5 if entries == "counts" else 1))
    theirs = {
        "counts": {"scikit-learn": lambda: mutual_info_classif(x, y)},
        "ones": {"SciPy, one product": lambda: baselines.one_hot_scores(x, y)},
    }
    compare(
        f"mutual_info_scores, 20,000 by 100, 1% {entries}, 3 classes",
        lambda: ib.mutual_info_scores(x, y, classes=True),
        theirs[entries],
        error=gap,
        target=1,
        n_bytes=size(x.data, x.indices, y),
    )


def test_record_layers(compare):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        *(layer for _ in range(3) for layer in (torch.nn.Linear(64, 64), torch.nn.ReLU(True)))
    ).requires_grad_(False)
    batches = torch.randn(12_800, 64).split(256)

    def ours():
        with ib.record_layers(model) as layers:
            for batch in batches:
                model(batch)
        return list(layers.values())

    compare(
        "record_layers, 6 layers of 64, 50 batches of 256",
        ours,
        {"forward hooks": lambda: baselines.hooked(model, batches)},
        error=gap,
        flops=3 * 2 * 12_800 * 64 * 64,
        n_bytes=8 * size(*batches),  # the input is read, and it and six outputs are written
        dtype="f4",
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
        n_bytes=size(*layers, y),
    )
