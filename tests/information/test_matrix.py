"""`mutual_info_matrix`."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib

pytestmark = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")


def table(n):
    a, b, c = np.random.default_rng(n).normal(size=(3, n))
    columns = a, a**2 + b, np.exp(3 * b), (a + c).round(1), c > 0, np.maximum(b, 0), np.ones(n)
    return np.column_stack(columns)


@pytest.mark.kernel
@pytest.mark.parametrize("method", ["auto", "ksg", "ksg2", "linear", "copula", "binned"])
@pytest.mark.parametrize("n", [13, 700])
def test_each_entry_is_the_single_call(method, n):
    X = table(n)
    expected = np.array([[ib.mutual_information(x, y, method=method) for y in X.T] for x in X.T])
    found = ib.mutual_info_matrix(X, method=method, threads=1)
    assert_allclose(found, expected, atol=1e-10)
    assert_array_equal(ib.mutual_info_matrix(X, method=method, threads=3), found)
    assert_allclose(ib.mutual_info_matrix(X, X[:, 1:3], method=method), found[:, 1:3], atol=1e-10)


@pytest.mark.parametrize("method", ["auto", "ksg"])
def test_a_frame_labels_the_result(method):
    X = table(300)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "sign": np.where(X[:, 0] > 0, "up", "down")})
    found = ib.mutual_info_matrix(frame, method=method)
    assert list(found.index) == list(found.columns) == ["a", "b", "sign"]
    expected = [
        [ib.mutual_information(frame[i], frame[j], method=method) for j in frame] for i in frame
    ]
    assert_allclose(found, expected, atol=1e-12)
    assert list(ib.mutual_info_matrix(X, frame.b).columns) == ["b"]


def test_other_frameworks():
    X = table(100)[:, :2]
    assert ib.mutual_info_matrix(torch.tensor(X).float()).dtype == torch.float32
    polars = pytest.importorskip("polars")
    found = ib.mutual_info_matrix(polars.DataFrame(X, ["a", "b"]))
    assert found["column"].to_list() == ["a", "b"]
    assert_array_equal(found.drop("column"), ib.mutual_info_matrix(X))


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (np.ones((9, 2)), np.ones(8), "X has 9 rows but Y has 8"),
        (np.ones((9, 2)), np.full((9, 2), np.nan), r"Y\[0, 0\] is nan"),
        (np.ones((3, 2)), None, "Too few rows"),
        (np.ones((0, 2)), None, "X has no rows"),
    ],
)
def test_bad_tables_are_named(X, Y, message):
    with pytest.raises(ValueError, match=message):
        ib.mutual_info_matrix(X, Y)
