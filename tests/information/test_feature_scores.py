"""`mutual_info_scores` on dense and sparse features, and inside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest, mutual_info_classif, mutual_info_regression

import infobottle as ib
from support.samples import sample


def test_scores_equal_scikit_learns_before_its_clipping():
    x, y = sample(1500, 12, 1)
    y, labels = y[:, 0], np.digitize(y[:, 0], [-1, 0, 1])
    scores = ib.mutual_info_scores(x, y, method="ksg")
    assert scores.min() < 0
    assert_allclose(np.maximum(scores, 0), mutual_info_regression(x, y, random_state=0), atol=1e-9)
    scores = np.maximum(ib.mutual_info_scores(x, labels, classes=True, method="ksg"), 0)
    assert_allclose(scores, mutual_info_classif(x, labels, random_state=0), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("target", ["numbers", "integers", "text"])
def test_select_k_best(form, target):
    x = np.maximum(np.random.default_rng(0).normal(size=(1000, 8)), -0.5) + 0.5
    x[:, 0] = 1
    y = np.cos(2 * x[:, 2]) + x[:, 5]
    if target != "numbers":
        y = np.array([2, 0, 1])[np.digitize(y, [0.3, 1.2])].astype(str if target == "text" else int)
    selector = SelectKBest(ib.mutual_info_scores, k=2).fit(form(x), y)
    assert_array_equal(selector.get_support(indices=True), [2, 5])
    assert_allclose(selector.scores_, [ib.mutual_information(column, y) for column in x.T])


@pytest.mark.kernel
@pytest.mark.parametrize("method", ["ksg", "ksg2", "linear", "copula", "binned"])
@pytest.mark.parametrize("target", ["numbers", "rounded", "mixed", "classes", "two columns"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
def test_sparse_scores_equal_dense_ones(dtype, target, method):
    rng = np.random.default_rng(0)
    shares = [0, 0.001, 0.004, 0.02, 0.1, 0.3, 0.9, 1]
    x = (rng.normal(1, 2, (1200, 8)) * (rng.random((1200, 8)) < shares)).astype(dtype)
    y = x[:, 3:5].sum(1) + rng.normal(size=1200)
    y = {
        "numbers": y,
        "rounded": y.round(),
        "mixed": np.where(y > 2, y, 0),
        "classes": np.clip(y.round(), *(0, 1) if method in ("linear", "copula") else (-9, 9)),
        "two columns": np.c_[y > 0, rng.integers(3, size=1200)],
    }[target]
    options = {"method": method, "classes": target == "classes"}
    scores = ib.mutual_info_scores(sparse.csr_array(x), y, **options)
    expected = ib.mutual_info_scores(x, y, **options)
    assert scores.dtype == expected.dtype
    assert_allclose(scores, expected, atol=1e-11)


@pytest.mark.parametrize("method", ["ksg", "linear"])
def test_scores_of_a_sparse_matrix_too_large_to_fill_in(method):
    """Unsummed entries and a stored zero, in the last of 200,000 columns."""
    rows = np.array([2, 4, 2, 6, 8, 10, 12, 14, 3])
    starts = np.append(np.zeros(200_000, int), 9)
    x = sparse.csc_array((np.append(np.ones(8), 0), rows, starts), (200_000, 200_000))
    y = np.arange(200_000) % 2
    scores = ib.mutual_info_scores(x, y, method=method)
    assert not scores[:-1].any()
    assert_allclose(scores[-1:], ib.mutual_info_scores(x[:, [-1]].toarray(), y, method=method))
    assert_array_equal(x.indices, rows)


@pytest.mark.parametrize("method", ["ksg", "linear"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scores_name_a_bad_entry(form, method):
    x, y = sample(50, 4, 1)
    x[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[7, 2\] is nan"):
        ib.mutual_info_scores(form(x), y, method=method)
