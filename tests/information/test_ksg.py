"""The KSG estimators against references and published values."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
    for case in json.loads((shared_data("ksg") / "expected.json").read_text()):
        data = np.loadtxt(shared_data("ksg") / case["file"], comments="%")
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
    assert ib.mutual_information(x, y, method="ksg") == pytest.approx(expected, abs=1e-10)
