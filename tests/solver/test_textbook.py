"""``accelerate=False`` is Algorithm 1, sweep for sweep."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import infobottle as ib
from reference import bottleneck as reference
from support.solver_checks import check_textbook

pytestmark = pytest.mark.kernel
TOLERANCE = {np.float64: 1e-12, np.float32: 2e-4}


def problem(n_x, n_y, n_z, zeros):
    rng = np.random.default_rng([n_x, n_y, n_z])
    joint = rng.random((n_x, n_y)) * (rng.random((n_x, n_y)) >= zeros)
    joint[0, 0] = 1
    return joint, rng.random((n_x, n_z)) ** 4


def sweeps(joint, encoder, n, beta=6.0, **options):
    return ib.solve(joint, beta, init=encoder, accelerate=False, tol=0, max_iter=n, **options)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("zeros", [0, 0.5])
def test_awkward_sizes(dtype, zeros):
    for shape in [*itertools.product([1, 7, 17, 257], repeat=3), (1500, 9, 13)]:
        joint, encoder = problem(*shape, zeros)
        found = sweeps(joint.astype(dtype), encoder, 3)
        expected = reference.iterate(joint, encoder, 6.0, 3)
        assert (found.encoder.dtype, found.n_iter, found.n_clusters) == (dtype, 3, shape[2])
        np.testing.assert_allclose(found.encoder, expected, atol=TOLERANCE[dtype], rtol=0)
        np.testing.assert_allclose(
            [found.complexity, found.relevance, found.objective],
            reference.stats(joint, expected, 6.0),
            atol=10 * TOLERANCE[dtype],
        )


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("beta", [0, 2, 40, 1e6])
def test_alpha_and_extreme_beta(alpha, beta):
    joint, encoder = problem(17, 7, 5, 0.3)
    found = sweeps(joint, encoder, 4, beta, alpha=alpha)
    expected = reference.iterate(joint, encoder, beta, 4, alpha)
    np.testing.assert_allclose(found.encoder, expected, atol=1e-9)
    assert found.objective == pytest.approx(reference.stats(joint, expected, beta, alpha)[2])


def test_zeros_in_the_start_stay_zero():
    joint, _ = problem(7, 17, 7, 0.8)
    start = np.c_[np.eye(7), np.zeros(7)]
    found = sweeps(joint, start, 5, beta=1.5).encoder
    np.testing.assert_allclose(found, reference.iterate(joint, start, 1.5, 5), atol=1e-13)
    assert not found[:, -1].any()


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("n_z", [1, 7, 17, 257])
def test_sparse_tables_match_dense(dtype, n_z):
    joint, encoder = problem(65, 33, n_z, 0.9)
    found = sweeps(sparse.coo_array(joint.astype(dtype)), encoder, 3).encoder
    np.testing.assert_allclose(found, sweeps(joint, encoder, 3).encoder, atol=TOLERANCE[dtype])


@pytest.mark.parametrize("shape", [(300, 200, 100), (5000, 20, 30)])
def test_threads_do_not_change_the_result(shape):
    joint, encoder = problem(*shape, 0.1)
    one, three = (sweeps(joint, encoder, 3, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one.encoder, three.encoder)
    assert one.objective == three.objective


def test_a_curve_starts_every_beta_from_init():
    joint, encoder = problem(17, 7, 5, 0)
    found = ib.curve(joint, [9, 30], init=encoder, accelerate=False, tol=0, max_iter=4)
    for point in found:
        expected = reference.iterate(joint, encoder, point.beta, 4)
        np.testing.assert_allclose(point.encoder, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    ("shape", "n_clusters"), [((1, 1), 1), ((7, 17), 7), ((257, 7), 17), ((5, 17, 9), 4)]
)
def test_textbook_iterations_match_the_reference(place, shape, n_clusters, dtype):
    check_textbook(place, shape, n_clusters, dtype)


@pytest.mark.parametrize("alpha", [0.0, 0.4])
@pytest.mark.parametrize("n_clusters", [5, 66])
def test_alpha_sharpens_the_encoder(place, alpha, n_clusters):
    check_textbook(place, (12, 6), n_clusters, alpha=alpha, beta=30.0, sweeps=2)
