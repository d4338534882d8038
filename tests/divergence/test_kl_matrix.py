"""``kl_matrix`` against its definition, on the CPU and on every kind of GPU array."""

import itertools

import numpy as np
import pytest
import torch
from scipy import sparse

import infobottle as ib
from reference import bottleneck as reference

pytestmark = pytest.mark.kernel
TOLERANCE = {np.float64: 1e-13, np.float32: 2e-5}
PLACE_TOLERANCE = {"f8": 1e-13, "f4": 1e-5}
FEW_ROWS = [(1, 1, 3), (4, 4, 255), (3, 2, 256), (9, 7, 1301), (1, 1, 20_001)]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("zeros", [0, 0.02])
def test_matches_the_definition_on_awkward_sizes(dtype, zeros):
    rng = np.random.default_rng(0)
    for n, m, k in [*itertools.product([1, 7, 17, 257], repeat=3), (2, 1500, 300), *FEW_ROWS]:
        p, q = (rng.random((r, k)) * (rng.random((r, k)) >= zeros) for r in (n, m))
        p[:, 0] = q[:, -1] = 0.5
        found = ib.kl_matrix(p.astype(dtype), q.astype(dtype))
        assert found.dtype == dtype
        np.testing.assert_allclose(found, reference.kl_matrix(p, q), atol=TOLERANCE[dtype], rtol=0)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((300,), (300,)),
        ((3,), ()),
        ((), (3,)),
        ((2, 1), (4,)),
        ((2, 3), (3,)),
        ((1, 3, 4, 1), (2, 1, 4, 1)),
        ((0,), ()),
        ((1,), (0,)),
    ],
)
def test_leading_axes_broadcast(left, right):
    rng = np.random.default_rng(1)
    p, q = rng.random((*left, 5, 6)), rng.random((*right, 2, 6))
    np.testing.assert_allclose(ib.kl_matrix(p, q), reference.kl_matrix(p, q), atol=1e-14)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_logarithms_are_accurate_over_the_whole_range(dtype):
    small = np.geomspace(np.finfo(dtype).smallest_subnormal, 1e-3, 3000).astype(dtype)
    q = np.stack([small, 1 - small], axis=1)
    p, expected = np.array([[1, 0]], dtype), -np.log(small.astype(float))
    for sides in ((p, q), (np.tile(p, (len(q), 1, 1)), q[:, None])):
        found = ib.kl_matrix(*sides).ravel()
        np.testing.assert_allclose(found, expected, rtol=3 * np.finfo(dtype).eps)


def test_threads_do_not_change_the_result():
    p = np.random.default_rng(2).random((700, 90))
    np.testing.assert_array_equal(ib.kl_matrix(p, p, threads=1), ib.kl_matrix(p, p, threads=3))


def test_tensors_give_a_tensor():
    p = torch.rand(3, 4, dtype=torch.bfloat16, requires_grad=True) + 0.1
    found = ib.kl_matrix(p, p)
    assert found.dtype == torch.float32
    assert found.diagonal().max() < 1e-6


@pytest.mark.parametrize(
    ("p", "q", "message"),
    [
        ([[1, -0.2]], [[1, 1]], r"p\[0, 1\] is -0.2"),
        ([[1, 1]], [[1, 1], [np.nan, 1]], r"q\[1, 0\] is nan"),
        ([[np.inf, 1]], [[1, 1]], r"p\[0, 0\] is inf"),
        ([[1, 1]], [[0, 0]], r"q\[0\] is all zero"),
        ([[1, 1]], [[1, 1, 1]], "equally long"),
        ([1, 1], [[1, 1]], r"p has shape \(2,\)"),
        (np.ones((2, 1, 1)), np.ones((3, 1, 1)), "must broadcast"),
        ([["a"]], [[1]], "p has dtype"),
        (np.ones((10**7, 1)), np.ones((10**7, 1)), "memory"),
    ],
)
def test_bad_input(p, q, message):
    with pytest.raises(ValueError, match=message):
        ib.kl_matrix(p, q)


@pytest.mark.parametrize("p", [sparse.csr_array(np.eye(2)), torch.eye(2).to_sparse()])
def test_sparse_rows_are_refused_by_name(p):
    with pytest.raises(ValueError, match=r"p is a sparse .* make it dense"):
        ib.kl_matrix(p, np.ones((1, 2)))


def check(place, p_shape, q_shape, dtype):
    rng = np.random.default_rng([*p_shape, *q_shape])
    p, q = (rng.gamma(1, size=shape).astype(dtype) for shape in (p_shape, q_shape))
    p[..., ::2, 1::2] = q[..., ::3, 1:2] = 0
    result = place.get(ib.kl_matrix(place.put(p), place.put(q)))
    assert result.dtype == dtype
    np.testing.assert_allclose(
        result, reference.kl_matrix(p, q), rtol=0, atol=PLACE_TOLERANCE[dtype]
    )


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    ("p_shape", "q_shape"),
    [
        ((1, 1), (1, 1)),
        ((7, 17), (257, 17)),
        ((150, 7), (34, 7)),
        ((17, 257), (7, 257)),
        ((3, 5, 520), (4, 520)),
        ((2, 1, 33, 9), (3, 6, 9)),
        ((33, 70), (2, 18, 70)),
    ],
)
def test_divergences_match_the_reference(place, p_shape, q_shape, dtype):
    check(place, p_shape, q_shape, dtype)


@pytest.mark.parametrize("length", [3000, 17000])
def test_long_rows(torch_gpu, length):
    check(torch_gpu, (2, length), (3, length), "f8")


@pytest.mark.parametrize(("dtype", "tiny"), [("f8", 1e-320), ("f4", 1e-37)])
def test_the_least_mass_counts(place, dtype, tiny):
    rows = np.array([[1, tiny], [1, 0], [1, 1]], dtype)
    result = place.get(ib.kl_matrix(place.put(rows), place.put(rows)))
    assert result[0, 1] == np.inf
    assert result[1, 0] == pytest.approx(0, abs=1e-30)
    assert result[2, 0] == pytest.approx(np.log(0.5) - np.log(float(rows[0, 1])) / 2, rel=1e-6)


def test_mixed_precision_and_no_rows(place):
    result = ib.kl_matrix(place.put(np.ones((0, 3), "f4")), place.put(np.ones((2, 3), "i8")))
    assert place.get(result).shape == (0, 2)
    assert place.get(result).dtype == np.float64


@pytest.mark.parametrize(
    ("row", "message"),
    [([1, -1], r"q\[1, 1\] is -1"), ([np.nan, 1], r"q\[1, 0\] is nan"), ([0, 0], "all zero")],
)
def test_bad_rows_are_named(place, row, message):
    with pytest.raises(ValueError, match=message):
        ib.kl_matrix(place.put(np.ones((3, 2))), place.put(np.array([[1.0, 1], row])))
