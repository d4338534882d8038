"""Agglomerative IB, against plain greedy merges and SciPy's tools for hierarchies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import infobottle as ib
from reference import bottleneck, clustering
from support.tables import FAMILIES, make_table


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(2, 30), (37, 40), (150, 61)])
def test_it_makes_the_greedy_merges(family, shape, form):
    joint = make_table(family, *shape, 0)
    assert_allclose(ib.agglomerate(form(joint)), clustering.agglomerate(joint), atol=1e-12, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_heights_are_the_relevance_lost_even_with_ties_and_empty_rows(seed):
    joint = np.random.default_rng(seed).poisson(0.5, (40, 4))
    merges = ib.agglomerate(joint)
    assert hierarchy.is_valid_linkage(merges)
    assert hierarchy.is_monotonic(merges)
    whole, labels = bottleneck.information(joint / joint.sum()), np.arange(40)
    for step, (first, second, height, size) in enumerate(merges):
        labels[(labels == first) | (labels == second)] = 40 + step
        assert np.sum(labels == 40 + step) == size
        assert ib.evaluate(joint, labels).relevance == pytest.approx(whole - height, abs=1e-12)


def test_stored_zeros_change_nothing():
    joint = make_table("sparse", 30, 40, 1)
    stored = sparse.csr_array(joint + 1)
    stored.data = joint.ravel()
    assert_allclose(ib.agglomerate(stored), ib.agglomerate(joint), atol=1e-14)


def test_threads_do_not_change_the_result():
    joint = make_table("random", 400, 150, 0)
    assert_array_equal(ib.agglomerate(joint, threads=1), ib.agglomerate(joint, threads=3))


def test_one_row_needs_no_merge():
    assert ib.agglomerate([[1, 2]]).shape == (0, 4)


@pytest.mark.parametrize(
    ("joint", "message"),
    [
        ([[1, 2], [3, -1]], r"joint\[1, 1\] is -1"),
        (np.ones((2, 2, 2)), r"must be a table \(X, Y\)\."),
        (sparse.eye_array(2 * 10**6), "Use partition"),
    ],
)
def test_bad_input(joint, message):
    with pytest.raises(ValueError, match=message):
        ib.agglomerate(joint)
