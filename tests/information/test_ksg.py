"""The estimators of mutual information against references and published values."""

import json
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib
from reference import information as reference
from support.samples import KINDS, sample

pytestmark = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")


@pytest.mark.kernel
@pytest.mark.parametrize("algorithm", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "dx", "dy", "k", "dtype"),
    [
        (2, 1, 1, 1, "f8"),
        (7, 1, 7, 3, "f8"),
        (17, 17, 1, 16, "f4"),
        (257, 3, 1, 3, "f8"),
        (257, 33, 2, 1, "f4"),
        (530, 2, 1, 7, "f4"),
        (1100, 1, 1, 3, "f8"),
        (700, 4, 3, 3, "f8"),
        (600, 1, 1, 40, "f8"),
        (600, 5, 1, 550, "f4"),
    ],
)
def test_ksg_matches_the_reference(n, dx, dy, k, dtype, kind, algorithm):
    x, y = sample(n, dx, dy, kind, dtype)
    found = ib.mutual_information(x, y, method=["ksg", "ksg2"][algorithm - 1], k=k)
    assert found == pytest.approx(reference.ksg(x, y, k, algorithm), abs=1e-11)


@pytest.mark.kernel
@pytest.mark.parametrize("k", [3, 20])
@pytest.mark.parametrize("dx", [1, 3])
def test_ksg_on_values_too_rare_for_a_sample_to_see(dx, k):
    rare = np.random.default_rng(0).random((1500, 4)) < [0.002, 0.05, 0.004, 0.004]
    x, y = rare[:, 1 : 1 + dx] * 1.0, rare[:, 0] * 1.0
    assert ib.mutual_information(x, y, k=k) == pytest.approx(reference.ksg(x, y, k), abs=1e-11)


@pytest.mark.parametrize("algorithm", [1, 2])
@pytest.mark.parametrize("seed", range(12))
def test_ksg_on_tables_with_full_thin_and_empty_cells(seed, algorithm):
    rng = np.random.default_rng(seed)
    n, k, dtype = rng.choice([30, 400]), rng.choice([1, 3, 25]), rng.choice(["f4", "f8"])
    x = rng.geometric(0.6, (n, 1 + seed % 2)) - 1.0
    y = x[:, :1] // 2 + rng.poisson(0.3, (n, 1 + seed % 3 // 2))
    x[rng.random(n) < 0.05] *= -(1 + np.finfo(dtype).eps)  # −0, and values that all but tie
    x[rng.random(n) < 0.3] *= -1
    x, y = x.astype(dtype), y.astype(dtype)
    found = ib.mutual_information(x, y, method=["ksg", "ksg2"][algorithm - 1], k=k)
    assert found == pytest.approx(reference.ksg(x, y, k, algorithm), abs=1e-11)


def test_a_table_meets_the_same_shuffles_as_a_tree():
    """Rows that differ by less than the margin of a tie are too many for a table."""
    x, y = sample(500, 1, 1, "discrete", np.float32)
    blurred = x + np.linspace(0, 1e-7, 500)[:, None]
    result = ib.layerwise_information([x, blurred], y, method="ksg", n_permutations=4)
    assert_allclose(result.null[:, 0], result.null[:, 1], atol=1e-12)
    assert len(np.unique(result.null[:, 0])) == 4


@pytest.mark.parametrize("method", ["ksg", "ksg2"])
def test_row_order_carries_no_distance_across_the_margin_of_a_tie(method):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x, y = rng.integers(2, size=(2, 40)) + rng.random((2, 40)) * 4e-15
        orders = (rng.permutation(40) for _ in range(4))
        assert np.ptp([ib.mutual_information(x[o], y[o], method=method) for o in orders]) < 1e-13


@pytest.mark.kernel
def test_ksg2_matches_kraskovs_own_program(shared_data):
    for case in json.loads((shared_data / "ksg" / "expected.json").read_text()):
        data = np.loadtxt(shared_data / "ksg" / case["file"], comments="%")
        x, y = data[:, case["x_cols"]], data[:, case["y_cols"]]
        found = [ib.mutual_information(x, y, method="ksg2", k=k) for k in case["k"]]
        assert_allclose(found, case["expected_nats"], rtol=0, atol=1e-7)


@pytest.mark.kernel
@pytest.mark.parametrize(("dx", "dy"), [(1, 1), (2, 2), (6, 1)])
def test_ksg_matches_scipys_tree_on_many_leaves(dx, dy):
    from scipy.spatial import KDTree
    from scipy.special import digamma

    x, y = (v / v.std(0) for v in sample(9000, dx, dy))
    joint = np.hstack([x, y])
    radius = KDTree(joint).query(joint, [4], p=np.inf)[0][:, 0] - 1e-13
    counts = [KDTree(v).query_ball_point(v, radius, p=np.inf, return_length=True) for v in (x, y)]
    expected = digamma(9000) + digamma(3) - digamma(counts).sum(0).mean()
    assert ib.mutual_information(x, y) == pytest.approx(expected, abs=1e-10)


@pytest.mark.kernel
@pytest.mark.parametrize("method", ["linear", "copula"])
@pytest.mark.parametrize("kind", ["normal", "heavy", "relu", "discrete"])
@pytest.mark.parametrize(
    ("n", "dx", "dy", "dtype"),
    [
        (7, 1, 1, "f8"),
        (17, 7, 1, "f4"),
        (257, 17, 3, "f8"),
        (400, 130, 7, "f4"),
        (30_001, 9, 1, "f8"),
        (70_001, 1, 1, "f4"),
    ],
)
def test_read_outs_match_the_reference(n, dx, dy, dtype, kind, method):
    x, y = sample(n, dx, dy, kind, dtype)
    x = np.hstack([x, 0 * x[:, :1], 2 * x[:, -1:]])
    expected = getattr(reference, method)(x, y)
    assert ib.mutual_information(x, y, method=method) == pytest.approx(expected, abs=1e-8)


@pytest.mark.kernel
@pytest.mark.parametrize("kind", ["heavy", "relu", "discrete"])
@pytest.mark.parametrize(
    ("n", "dx", "dy", "dtype"), [(7, 3, 1, "f8"), (61, 1030, 2, "f4"), (9001, 37, 1, "f8")]
)
def test_linear_scores_equal_separate_calls(n, dx, dy, dtype, kind):
    x, y = sample(n, dx, dy, kind, dtype)
    x[:, 1], x[:, 2] = 0.1, x[:, 2] * np.finfo(dtype).max ** 0.75
    expected = [ib.mutual_information(column, y, method="linear") for column in x.T]
    scores = ib.mutual_info_scores(x, y, method="linear")
    assert_allclose(scores, expected, atol=1e-10, rtol=np.finfo(dtype).eps)


@pytest.mark.kernel
@pytest.mark.parametrize("method", ["linear", "copula"])
def test_later_batches_of_shuffles_meet_the_same_factor(method):
    """Two marked rows of 45 have 990 placings, so every draw must be one of those estimates."""
    x = sample(45, 36, 1)[0]
    x = np.c_[x[:, 0], 0 * x[:, 0], x]
    marks = [np.isin(np.arange(45), pair) for pair in combinations(range(45), 2)]
    possible = np.array([ib.mutual_information(x, y, method=method) for y in marks])
    null = ib.layerwise_information([x], marks[0], method=method, n_permutations=300).null
    assert abs(null[:, 0] - possible).min(1).max() < 1e-10
    assert len(np.unique(null[127:].round(9))) > 140


@pytest.mark.parametrize("kind", ["normal", "rounded", "relu", "discrete"])
@pytest.mark.parametrize(("n", "dx", "dy", "bins"), [(17, 1, 1, 2), (257, 1, 1, 7), (600, 2, 1, 4)])
def test_binned_matches_the_reference(n, dx, dy, bins, kind):
    x, y = sample(n, dx, dy, kind)
    found = ib.mutual_information(x, y, method="binned", bins=bins)
    assert found == pytest.approx(reference.binned(x, y, bins), abs=1e-10)


@pytest.mark.parametrize("method", ["ksg", "ksg2", "linear", "copula", "binned"])
def test_groups_equal_separate_calls_for_any_threads(method):
    labels = np.random.default_rng(0).permutation(np.repeat([5, -1, 3, 9], [40, 6000, 700, 90]))
    x, y = sample(len(labels), 3, 1, "relu")
    layers = [x, x[:, 0].astype(np.float32), x[:, 1:]]
    options = {"groups": labels, "method": method, "n_permutations": 2}
    result = ib.layerwise_information(layers, y, threads=1, **options)
    expected = [
        [
            ib.mutual_information(v[labels == g], y[labels == g], method=method)
            for g in (-1, 3, 5, 9)
        ]
        for v in layers
    ]
    assert_array_equal(result.groups, [-1, 3, 5, 9])
    assert_allclose(result.values, expected, atol=1e-12)
    for threads in (2, 5):
        again = ib.layerwise_information(layers, y, threads=threads, **options)
        assert_array_equal(again.values, result.values)
        assert_array_equal(again.null, result.null)
