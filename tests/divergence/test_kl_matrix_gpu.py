"""The contract of ``kl_matrix`` on the CPU and on every kind of GPU array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infobottle as ib
from reference import bottleneck as reference

TOLERANCE = {"f8": 1e-13, "f4": 1e-5}


def check(place, p_shape, q_shape, dtype):
    rng = np.random.default_rng([*p_shape, *q_shape])
    p, q = (rng.gamma(1, size=shape).astype(dtype) for shape in (p_shape, q_shape))
    p[..., ::2, 1::2] = q[..., ::3, 1:2] = 0
    result = place.get(ib.kl_matrix(place.put(p), place.put(q)))
    assert result.dtype == dtype
    assert_allclose(result, reference.kl_matrix(p, q), rtol=0, atol=TOLERANCE[dtype])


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
