"""Tables from samples, and the closed forms."""

import numpy as np
import pytest
from scipy import linalg

import infobottle as ib


def gap(ours, theirs):
    return np.abs(np.asarray(ours) - theirs).max()


def count(x, y):
    shape = x.max() + 1, y.max() + 1
    return np.bincount(x * shape[1] + y, minlength=np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("n", [1000, 1_000_000, 10_000_000])
def test_labels(compare, n):
    x, y = np.random.default_rng(0).integers(40, size=(2, n)) * 3 - 50
    compare(
        f"joint_table, {n:,} integer labels",
        lambda: ib.joint_table(x, y),
        {"NumPy": lambda: count(*(np.unique(v, return_inverse=True)[1] for v in (x, y)))},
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
        residual = xx - xy @ linalg.solve(cov[n_x:, n_x:], xy.T, assume_a="pos")
        values, _ = linalg.eigh(residual, xx)
        return np.log(np.maximum(np.outer(betas - 1, 1 / values - 1), 1)).sum(1) / 2

    compare(
        f"gaussian_curve, {size} variables",
        lambda: ib.gaussian_curve(cov, n_x, betas).complexity,
        {"SciPy": theirs},
        error=gap,
    )


@pytest.mark.parametrize("shape", [(100, 10), (20_000, 100)])
def test_series(compare, shape):
    rng = np.random.default_rng(0)
    px, (q1, q2) = rng.dirichlet(np.ones(shape[0])), rng.random((2, *shape))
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
        f"information_series, {shape[0]:,}×{shape[1]}",
        lambda: ib.information_series(px, q0, q1, q2),
        {"NumPy, unchecked": theirs},
        error=gap,
    )
