"""``information_series``."""

import numpy as np
import pytest

import infobottle as ib
from reference import bottleneck as reference


@pytest.mark.parametrize("seed", range(5))
def test_the_series_matches_the_exact_information(seed):
    # Two old clusters, one that appears at first order, one at second, and one that never does.
    rng = np.random.default_rng(seed)
    px, q0 = rng.dirichlet(np.ones(6)), np.array([0.6, 0.4, 0, 0, 0])
    q1, q2 = rng.random((2, 6, 5))
    q1[:, 3:] = q2[:, 4] = 0
    for q in (q1, q2):
        q[:, 0] -= q.sum(1)
    first, second = ib.information_series(px, q0, q1, q2)
    step = 1e-4
    exact = reference.information(px[:, None] * (q0 + step * q1 + step**2 * q2))
    assert (exact - step * first) / step**2 == pytest.approx(second, rel=5e-3)


@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd"])
def test_repeating_the_rows_leaves_the_series(dtypes):
    rng = np.random.default_rng(0)
    px, q0, terms = rng.random(7), np.array([0.6, 0.4, 0, 0, 0]), rng.random((2, 7, 5), np.float32)
    expected = ib.information_series(px, q0, *terms.astype(float))
    q1, q2 = (np.tile(q, (3000, 1)).astype(dtype) for q, dtype in zip(terms, dtypes, strict=True))
    found = {ib.information_series(np.tile(px, 3000), q0, q1, q2, threads=n) for n in (1, 3)}
    assert list(found) == [pytest.approx(expected, rel=1e-11)]


def test_a_logarithmic_term_has_no_finite_coefficient():
    first, second = ib.information_series([1, 1], [1, 0], [[-1, 1], [0, 0]], [[0, 0], [-1, 1]])
    assert (first, second) == (pytest.approx(np.log(2) / 2), -np.inf)


@pytest.mark.parametrize(
    ("px", "q0", "q1", "message"),
    [
        ([1, -1], [1, 0], np.zeros((2, 2)), r"px\[1\] is -1"),
        ([1, 1], [0.3, 0.3], np.zeros((2, 2)), "q0 sums to 0.6"),
        ([1, 1], [1, 0], np.zeros((3, 2)), r"q1 has shape \(3, 2\)"),
        ([1, 1], [1, 0], [[1, -1], [0, 0]], r"q1\[0, 1\] is negative"),
    ],
)
def test_bad_series(px, q0, q1, message):
    with pytest.raises(ValueError, match=message):
        ib.information_series(px, q0, q1, np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("term", "value", "weight", "message"),
    [
        (0, np.nan, 0, r"q1\[29000, 2\] is nan"),
        (1, np.inf, 1, r"q2\[29000, 2\] is inf"),
        (0, -1, 1, r"q1\[29000, 2\] is negative"),
    ],
)
def test_a_bad_entry_is_found_far_down(term, value, weight, message):
    px, terms = np.ones(30000), np.ones((2, 30000, 3))
    px[29000], terms[term, 29000, 2] = weight, value
    with pytest.raises(ValueError, match=message):
        ib.information_series(px, [1, 0, 0], *terms)
