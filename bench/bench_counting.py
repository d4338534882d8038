"""Joint tables counted from labels and from binned samples."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import infobottle as ib
from floors import Floor, one_read


def count(x, y):
    shape = x.max() + 1, y.max() + 1
    return np.bincount(x * shape[1] + y, minlength=np.prod(shape)).reshape(shape)


def factorize(values):
    return pd.factorize(values, sort=True)[0]


@pytest.mark.against("pandas")
def test_text_labels(compare):
    rng = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(300)])
    x, y = pd.Series(words[rng.zipf(1.3, 200_000) % 300]), rng.integers(7, size=200_000)
    compare(
        "joint_table, 200,000 uneven labels, pandas text",
        lambda: ib.joint_table(x, y),
        lambda: count(factorize(x), factorize(y)),
        tolerance=0,
        floor=Floor(n_bytes=2 * y.nbytes),
    )


@pytest.mark.against("NumPy")
def test_distinct_labels(compare):
    x = np.random.default_rng(0).permutation(1_000_000) * 7919
    y = x % 3
    compare(
        "joint_table, 1,000,000 distinct labels",
        lambda: ib.joint_table(x, y),
        lambda: count(np.unique(x, return_inverse=True)[1], y),
        tolerance=0,
        # Two columns are read, and three are written.
        floor=Floor(n_bytes=5 * x.nbytes),
    )


@pytest.mark.against("pandas")
def test_integer_labels(compare):
    x, y = np.random.default_rng(0).integers(40, size=(2, 10_000_000)) * 3 - 50
    compare(
        "joint_table, 10,000,000 integer labels",
        lambda: ib.joint_table(x, y),
        lambda: count(factorize(x), factorize(y)),
        tolerance=0,
        floor=one_read(x, y),
    )


@pytest.mark.against("pandas and SciPy")
def test_sparse(compare):
    n, rng = 2_000_000, np.random.default_rng(0)
    x, y = rng.integers(50_000, size=n), rng.zipf(1.3, n) % 100_000
    compare(
        "joint_table, 2,000,000 words in 50,000 documents, sparse",
        lambda: ib.joint_table(x, y, sparse=True),
        lambda: csr_array((np.ones(n, np.int64), (factorize(x), factorize(y)))),
        tolerance=0,
        error=lambda ours, theirs: abs(ours - theirs).max(),
        floor=one_read(x, y),
    )


@pytest.mark.against("NumPy")
def test_bins(compare):
    n, bins = 1_000_000, 20
    x, y = np.random.default_rng(0).normal(size=(2, n))

    def codes(values):
        return np.sort(values)[n // bins :: n // bins].searchsorted(values, "right")

    compare(
        f"joint_table, {n:,} samples in {bins} bins",
        lambda: ib.joint_table(x, y, bins=bins),
        lambda: count(codes(x), codes(y)),
        tolerance=0,
        floor=one_read(x, y),
    )
