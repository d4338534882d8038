"""The "linear" and "copula" estimators against their references."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infobottle as ib
from reference import information as reference
from support.samples import sample

pytestmark = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")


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
def test_linear_and_copula_match_the_reference(n, dx, dy, dtype, kind, method):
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
