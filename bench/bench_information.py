"""Mutual information from samples: one estimate, layers by groups, scores, matrices and tests."""

import numpy as np
import pandas as pd
import pytest
from ennemi import pairwise_mi
from scipy import sparse
from sklearn.feature_selection import mutual_info_regression

import infobottle as ib
from baselines import information as baselines
from floors import Floor, one_read
from reference import auto_information
from support.conditional_tasks import confounded
from support.information_tasks import CLASSES, TRAPS

#: The targets for KSG in many dimensions are stated for AVX-512, and are half that without.
WIDE = 1 if ib.build_info().instruction_set == "avx512" else 0.5


def sample(n, d, dtype="float64"):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(n, d))
    y = x[:, :1] + rng.normal(size=(n, 1))
    return x.astype(dtype), y.astype(dtype)


@pytest.mark.against("NumPy and SciPy")
@pytest.mark.parametrize("name", ["ReLU 32", "10 classes 32"])
def test_auto(compare, name):
    """The two draw different folds, so they agree only within their noise."""
    task = (TRAPS | CLASSES)[name]
    x, y = task.draw(np.random.default_rng(0), task.n)
    compare(
        f"auto, n = 3,000, {name}",
        lambda: ib.mutual_information(x, y),
        lambda: auto_information.estimate(x, y),
        tolerance=0.05,
        target=12,
        floor=one_read(x, y),
    )


@pytest.mark.against("scikit-learn")
def test_auto_scores(compare):
    x, y = sample(10_000, 200)
    compare(
        "mutual_info_scores, auto, 10,000 by 200",
        lambda: ib.mutual_info_scores(x, y[:, 0]),
        lambda: mutual_info_regression(x, y[:, 0], n_jobs=baselines.THREADS, random_state=0),
        tolerance=0.1,
        target=8,
        floor=one_read(x, y),
        slow_baseline=True,
    )


@pytest.mark.against("SciPy cdist in blocks", "NumPy in blocks", "scikit-learn KDTree")
@pytest.mark.parametrize(("d", "dtype", "target"), [(32, "float32", 50), (6, "float64", 8)])
def test_ksg(compare, d, dtype, target):
    """SciPy's tree is slower than scikit-learn's in so many dimensions."""
    x, y = sample(5000, d, dtype)
    compare(
        f"KSG, n = 5,000, d = {d} + 1, {dtype}",
        lambda: ib.mutual_information(x, y, method="ksg"),
        lambda: baselines.brute_force_ksg(x, y, baselines.scipy_distances),
        lambda: baselines.brute_force_ksg(x, y, baselines.numpy_distances),
        lambda: baselines.sklearn_ksg(x, y),
        tolerance=1e-4 if dtype == "float32" else 1e-12,
        target=target * WIDE,
        floor=one_read(x, y),
    )


@pytest.mark.against("SciPy KDTree")
def test_ksg_of_a_pair(compare):
    x, y = sample(100_000, 1)
    compare(
        "KSG, n = 100,000, d = 1 + 1, float64",
        lambda: ib.mutual_information(x, y, method="ksg"),
        lambda: baselines.tree_ksg(x, y),
        tolerance=1e-8,
        target=3,
        floor=one_read(x, y),
    )


@pytest.mark.against("SciPy KDTree")
def test_ksg_with_ties(compare):
    x, y = (np.round(2 * v) for v in sample(20_000, 2))
    compare(
        "KSG, n = 20,000, d = 2 + 1, heavy ties",
        lambda: ib.mutual_information(x, y, method="ksg"),
        lambda: baselines.tree_ksg(x, y, ties=True),
        tolerance=1e-12,
        target=1,
        floor=one_read(x, y),
    )


@pytest.mark.against("pandas and NumPy, a table")
def test_ksg_of_classes(compare):
    codes = np.random.default_rng(0).integers(30, size=(2, 100_000))
    x, y = (pd.Series(v.astype(str)) for v in codes)
    compare(
        "KSG, n = 100,000, 30 classes of text on each side",
        lambda: ib.mutual_information(x, y, method="ksg"),
        lambda: baselines.counted_ksg(x, y),
        tolerance=1e-3,
        target=1,
        floor=one_read(x, y),
    )


@pytest.fixture
def network():
    """Ten ReLU layers with a few dead units, and heavy-tailed returns of which 8% are zero."""
    rng, n = np.random.default_rng(0), 400 * 3000
    inputs = rng.standard_normal((n, 16), np.float32)
    alive = np.arange(32) % 16 != 7
    layers = [inputs @ (rng.standard_normal((16, 32), np.float32) * alive) for _ in range(10)]
    for layer in layers:
        np.maximum(layer, 0, out=layer)
    return layers, np.where(rng.random(n) < 0.08, 0, 0.3 * inputs[:, 0] + rng.standard_t(4, n))


@pytest.mark.against("NumPy loop")
def test_layerwise(compare, network):
    layers, y = network
    groups, bounds = np.arange(len(y)) // 3000, range(0, len(y) + 1, 3000)
    compare(
        "linear, 400 groups of 3,000 by 10 layers, float32",
        lambda: ib.layerwise_information(layers, y, groups=groups, method="linear").values,
        lambda: baselines.linear(layers, y, bounds),
        tolerance=1e-5,
        target=5,
        floor=Floor(linear_flops(len(y), 32) * len(layers), one_read(*layers, y).n_bytes),
        rounds=3,
    )


def linear_flops(n, d):
    """One triangle of the covariance of x, its mean, and its products with two targets."""
    return n * d * (d + 5)


@pytest.mark.against("NumPy")
def test_permutations(compare):
    n, d, draws = 100_000, 32, 50
    x, y = sample(n, d)
    compare(
        f"linear, n = {n:,}, d = {d}, {draws} permutations",
        lambda: ib.layerwise_information([x], y, method="linear", n_permutations=draws).values,
        lambda: baselines.shuffled(x, y[:, 0], draws)[0],
        tolerance=1e-12,
        target=1,
        floor=Floor(flops=linear_flops(n, d) + 4 * n * d * draws),
    )


@pytest.mark.against("NumPy")
def test_wide_linear(compare):
    x, y = sample(5000, 512)
    compare(
        "linear, n = 5,000, d = 512, float64",
        lambda: ib.mutual_information(x, y, method="linear"),
        lambda: baselines.linear_estimate(x, baselines.rank_target(y[:, 0])),
        tolerance=1e-12,
        target=1,
        floor=Floor(flops=linear_flops(*x.shape)),
    )


@pytest.mark.against("NumPy")
def test_copula(compare):
    x, y = sample(200_000, 4, "float32")
    compare(
        "copula, n = 200,000, d = 4, float32",
        lambda: ib.mutual_information(x, y, method="copula"),
        lambda: baselines.copula(x, y),
        tolerance=1e-12,
        target=1,
        floor=one_read(x, y),
    )


@pytest.mark.against("NumPy, Miller-Madow")
def test_binned(compare):
    x, y = (v[:, 0] for v in sample(1_000_000, 1))
    compare(
        "binned, n = 1,000,000, 64 bins",
        lambda: ib.mutual_information(x, y, method="binned", bins=64),
        lambda: baselines.binned(x, y, 64),
        tolerance=1e-5,
        target=1,
        floor=one_read(x, y),
    )


@pytest.mark.against("scikit-learn")
def test_scores(compare):
    x, y = sample(10_000, 200)
    compare(
        "mutual_info_scores, KSG, 10,000 by 200",
        # scikit-learn raises negative estimates to zero.
        lambda: np.maximum(ib.mutual_info_scores(x, y[:, 0], method="ksg"), 0),
        lambda: mutual_info_regression(x, y[:, 0], n_jobs=baselines.THREADS, random_state=0),
        tolerance=1e-4,
        target=5,
        floor=one_read(x, y),
        slow_baseline=True,
    )


@pytest.mark.against("SciPy, one product")
def test_sparse_scores(compare):
    rng = np.random.default_rng(0)
    x = sparse.random_array((20_000, 100), density=0.01, format="csr", rng=rng).ceil()
    y = rng.integers(3, size=20_000)
    compare(
        "mutual_info_scores, 20,000 by 100, 1% ones, 3 classes",
        lambda: ib.mutual_info_scores(x, y, method="ksg", classes=True),
        lambda: baselines.one_hot_scores(x, y),
        tolerance=1e-12,
        target=1,
        floor=one_read(x.data, x.indices, y),
    )


@pytest.mark.against("tigramite")
@pytest.mark.parametrize("width", [1, 3])
def test_conditional_test(compare, width):
    """tigramite adds a little noise to break ties, so a few counts differ."""
    x, y, z = confounded(np.random.default_rng(0), 2000, correlation=0.5, width=width)
    baselines.tigramite_test(x[:50], y[:50], z[:50], 10, 2)  # Numba compiles it here.
    compare(
        f"independence_test, KSG, n = 2,000, {width} given, k = 10, 100 permutations",
        lambda: ib.independence_test(x, y, z, k=10, n_permutations=100).value,
        lambda: baselines.tigramite_test(x, y, z, 10, 100, "standardize")[0],
        tolerance=1e-3,
        target=20 * WIDE,
        slow_baseline=True,
    )


@pytest.mark.against("ennemi")
def test_ksg_matrix(compare):
    x, _ = sample(2000, 20)
    compare(
        "mutual_info_matrix, KSG, 2,000 by 20",
        lambda: np.triu(ib.mutual_info_matrix(x, method="ksg"), 1),
        lambda: np.triu(pairwise_mi(x, k=3, max_threads=baselines.THREADS), 1),
        tolerance=1e-4,
        target=30,
        slow_baseline=True,
    )


@pytest.mark.against("NumPy, ranks", "NumPy, one sort without ties")
def test_copula_matrix(compare):
    x, _ = sample(10_000, 200)
    compare(
        "mutual_info_matrix, copula, 10,000 by 200",
        lambda: ib.mutual_info_matrix(x, method="copula"),
        lambda: baselines.copula_matrix_by_ranks(x),
        lambda: baselines.copula_matrix(x),
        tolerance=1e-12,
        target=2,
        floor=one_read(x),
    )
