"""The IB sweep and the KL matrix.

A sweep is X×Y×Z, and a KL matrix n×m×k, after the length of its stack if it has one.
"""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import xlogy

import infobottle as ib
from reference.matrix_form import Textbook

SWEEPS = {
    (32, 32, 32): 3,
    (20000, 50, 64): 2,
    (330, 330, 330): 1.2,
    (1024, 1024, 1024): 1,
    (5, 3, 4): None,
    (200_000, 7, 9): None,
    (37, 30_011, 21): None,
    (3001, 2003, 3): None,
}


def gap(ours, theirs):
    return np.abs(np.asarray(ours) - np.asarray(theirs)).max()


def problem(n_x, n_y, n_z, dtype="f8"):
    rng = np.random.default_rng(0)
    joint, encoder = rng.random((n_x, n_y)) ** 3, rng.dirichlet(np.ones(n_z), n_x)
    count = int(np.clip(1.5e10 / (n_x * n_y * (n_z + 30)), 20, 2000))
    return joint.astype(dtype), encoder.astype(dtype), count


def sweeps(joint, encoder, count, **options):
    return ib.solve(joint, 5, init=encoder, accelerate=False, tol=0, max_iter=count, **options)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", SWEEPS, ids=str)
def test_sweep(compare, shape, dtype):
    joint, encoder, count = problem(*shape, dtype)
    compare(
        f"sweep {'×'.join(map(str, shape))}, {dtype}",
        lambda: sweeps(joint, encoder, count).encoder,
        {"NumPy": lambda: Textbook(joint).run(encoder, 5, count)[0]},
        error=gap,
        target=SWEEPS[shape],
        per=count,
        flops=4 * np.prod(shape),
        dtype=dtype,
    )


@pytest.mark.parametrize("shape", [(20000, 50, 64), (1024, 1024, 1024)], ids=str)
def test_two_threads(compare, shape):
    joint, encoder, count = problem(*shape)
    compare(
        f"sweep {'×'.join(map(str, shape))}, two threads",
        lambda: sweeps(joint, encoder, count, threads=2).encoder,
        {"one thread": lambda: sweeps(joint, encoder, count, threads=1).encoder},
        error=gap,
        target=1.7,
        per=count,
        flops=4 * np.prod(shape),
    )


@pytest.mark.parametrize("n_z", [4, 64])
def test_sparse_sweep(compare, n_z):
    rng = np.random.default_rng(0)
    joint = sparse.random_array((20_000, 10_000), density=0.003, format="csr", rng=rng)
    encoder = rng.dirichlet(np.ones(n_z), joint.shape[0])
    compare(
        f"sparse sweep, 600,000 non-zeros, {n_z} clusters",
        lambda: sweeps(joint, encoder, 10).encoder,
        {"SciPy": lambda: Textbook(joint).run(encoder, 5, 10)[0]},
        error=gap,
        per=10,
        flops=4 * joint.nnz * n_z,
    )


def numpy_kl(p, q):
    p, q = p / p.sum(-1, keepdims=True), q / q.sum(-1, keepdims=True)
    out = p @ np.log(q).mT
    return np.subtract(xlogy(p, p).sum(-1, keepdims=True), out, out=out)


def torch_kl(p, q):
    p, q = p / p.sum(-1, keepdim=True), q / q.sum(-1, keepdim=True)
    return (p @ q.log().mT).neg_().add_((p * p.log()).sum(-1, keepdim=True))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "shape",
    [
        (4, 3, 5),
        (330, 330, 330),
        (2048, 2048, 2048),
        (100_003, 31, 11),
        (3, 50_021, 67),
        (5001, 4999, 6),
        (5000, 8, 8, 8),
        (1, 1, 1_000_003),
        (200_000, 1, 1, 10),
    ],
    ids=str,
)
def test_kl_matrix(compare, shape, dtype):
    *batch, n, m, k = shape
    rng = np.random.default_rng(0)
    p, q = ((rng.random((*batch, rows, k)) + 1e-3).astype(dtype) for rows in (n, m))
    tensors = torch.from_numpy(p), torch.from_numpy(q)
    compare(
        f"kl_matrix {'×'.join(map(str, shape))}, {dtype}",
        lambda: ib.kl_matrix(p, q),
        {"NumPy": lambda: numpy_kl(p, q), "torch": lambda: torch_kl(*tensors)},
        error=gap,
        flops=2 * np.prod(shape),
        n_bytes=p.nbytes + q.nbytes + p.nbytes // k * m,
        dtype=dtype,
    )


def test_broadcast(compare):
    rng = np.random.default_rng(0)
    p, q = rng.random((40, 1, 30, 64)), rng.random((50, 20, 64))
    tensors = torch.from_numpy(p), torch.from_numpy(q)
    compare(
        "kl_matrix (40, 1, 30, 64) by (50, 20, 64), float64",
        lambda: ib.kl_matrix(p, q),
        {"NumPy": lambda: numpy_kl(p, q), "torch": lambda: torch_kl(*tensors)},
        error=gap,
        flops=2 * p.size * q.size // 64,
    )


def test_tensors(compare):
    p = torch.rand(256, 100) + 1e-3
    compare(
        "kl_matrix 256×256×100, torch float32",
        lambda: ib.kl_matrix(p, p),
        {"torch": lambda: torch_kl(p, p)},
        error=gap,
        flops=2 * 256 * p.numel(),
        dtype="f4",
    )
