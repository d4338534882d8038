"""Tables from samples, and the closed forms."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import linalg

import infobottle as ib


def gap(ours, theirs):
    return np.abs(np.asarray(ours) - theirs).max()


def count(x, y):
    shape = x.max() + 1, y.max() + 1
    return np.bincount(x * shape[1] + y, minlength=np.prod(shape)).reshape(shape)


def factorize(values):
    return pd.factorize(values, sort=True)[0]


WORDS = np.array([f"word{i}" for i in range(300)])
#: From codes to labels, and from labels to what pandas can factorize.
FORMS = {
    "text": (lambda codes: WORDS[codes], np.asarray),
    "list of text": (lambda codes: WORDS[codes].tolist(), lambda x: np.array(x, object)),
    "pandas text": (lambda codes: pd.Series(WORDS[codes]), pd.Series),
    "categorical": (lambda codes: pd.Series(WORDS[codes], dtype="category"), pd.Series),
    "tied float32": (lambda codes: (codes / 7).astype("f4"), np.asarray),
    "torch": (lambda codes: torch.from_numpy(codes * 10**9), np.asarray),
    "three columns": (
        lambda codes: np.stack([codes // 100, codes // 10 % 10, codes % 10], 1),
        lambda x: x @ [100, 10, 1],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_labels(compare, form):
    rng, (make, prepare) = np.random.default_rng(0), FORMS[form]
    x, y = make(rng.zipf(1.3, 200_000) % 300), rng.integers(7, size=200_000)
    compare(
        f"joint_table, 200,000 uneven labels, {form}",
        lambda: ib.joint_table(x, y),
        {"pandas": lambda: count(factorize(prepare(x)), factorize(y))},
        error=gap,
        n_bytes=2 * y.nbytes,
    )


def test_distinct_labels(compare):
    x = np.random.default_rng(0).permutation(1_000_000) * 7919
    y = x % 3
    compare(
        "joint_table, 1,000,000 distinct labels",
        lambda: ib.joint_table(x, y),
        {"NumPy": lambda: count(np.unique(x, return_inverse=True)[1], y)},
        error=gap,
        n_bytes=5 * x.nbytes,
    )


@pytest.mark.parametrize("n", [1000, 1_000_000, 10_000_000])
def test_labels(compare, n):
    x, y = np.random.default_rng(0).integers(40, size=(2, n)) * 3 - 50
    compare(
        f"joint_table, {n:,} integer labels",
        lambda: ib.joint_table(x, y),
        {
            "NumPy": lambda: count(*(np.unique(v, return_inverse=True)[1] for v in (x, y))),
            "pandas": lambda: count(factorize(x), factorize(y)),
        },
        error=gap,
        n_bytes=x.nbytes + y.nbytes,
    )


@pytest.mark.parametrize(("n", "bins"), [(1000, 10), (1_000_000, 20), (10_000_000, 200)])
def test_bins(compare, n, bins):
    x, y = np.random.default_rng(0).normal(size=(2, n))

    def codes(values):
        return np.sort(values)[n // bins :: n // bins].searchsorted(values, "right")

    compare(
        f"joint_table, {n:,} samples in {bins} bins",
        lambda: ib.joint_table(x, y, bins=bins),
        {"NumPy": lambda: count(codes(x), codes(y))},
        error=gap,
        n_bytes=x.nbytes + y.nbytes,
    )


@pytest.mark.parametrize("size", [20, 200, 2000])
def test_gaussian(compare, size):
    factors = np.random.default_rng(0).normal(size=(size, 2 * size))
    cov, n_x, betas = factors @ factors.T, size // 2, np.geomspace(1.01, 100, 200)

    def theirs():
        xx, xy = cov[:n_x, :n_x], cov[:n_x, n_x:]
        # NumPy's product would bring in a second pool of threads, and take far longer.
        solved = linalg.solve(cov[n_x:, n_x:], xy.T, assume_a="pos")
        values = linalg.eigvalsh(xx - linalg.blas.dgemm(1, xy, solved), xx)
        return np.log(np.maximum(np.outer(betas - 1, 1 / values - 1), 1)).sum(1) / 2

    compare(
        f"gaussian_curve, {size} variables",
        lambda: ib.gaussian_curve(cov, n_x, betas).complexity,
        {"SciPy": theirs},
        error=gap,
        flops=7 * n_x**3,  # two factorisations, two solves, a product and the eigenvalues
    )


def test_projection(compare):
    factors = np.random.default_rng(0).normal(size=(200, 400))
    cov = factors @ factors.T
    found, xx, xy = ib.gaussian_curve(cov, 100), cov[:100, :100], cov[:100, 100:]
    residual = xx - xy @ linalg.solve(cov[100:, 100:], xy.T, assume_a="pos")

    def theirs():
        values, vectors = linalg.eigh(residual, xx)
        return (vectors * np.sqrt(np.maximum(5 * (1 - values) - 1, 0) / values)).T

    compare(
        "GaussianCurve.projection, 200 variables",
        lambda: dataclasses.replace(found).projection(5),
        {"SciPy": theirs},
        error=lambda ours, theirs: gap(ours.T @ ours, theirs.T @ theirs),
        flops=5 * 100**3,
    )


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((100, 10), "float64"), ((20_000, 100), "float64"), ((7001, 33), "float32")],
)
def test_series(compare, shape, dtype):
    rng = np.random.default_rng(0)
    px, (q1, q2) = rng.dirichlet(np.ones(shape[0])).astype(dtype), rng.random((2, *shape), dtype)
    old = np.arange(shape[1]) % 2 == 0
    q0 = old / old.sum()

    def theirs():
        mean = px @ q1
        log_ratio = np.log(q1[:, ~old] / mean[~old])
        spread = px @ (q1[:, old] - mean[old]) ** 2 @ (0.5 / q0[old])
        return [
            px @ (q1[:, ~old] * log_ratio).sum(1),
            spread + px @ (q2[:, ~old] * log_ratio).sum(1),
        ]

    compare(
        f"information_series, {shape[0]:,}×{shape[1]}, {dtype}",
        lambda: ib.information_series(px, q0, q1, q2),
        {"NumPy, unchecked": theirs},
        error=gap,
        n_bytes=q1.nbytes + q2.nbytes,
    )
