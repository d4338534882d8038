"""The matrix of KL divergences between two sets of rows."""

import math

import numpy as np
import pytest
import torch
from scipy.special import xlogy

import infobottle as ib
from floors import Floor


def numpy_kl(p, q):
    p, q = p / p.sum(-1, keepdims=True), q / q.sum(-1, keepdims=True)
    out = p @ np.log(q).mT
    return np.subtract(xlogy(p, p).sum(-1, keepdims=True), out, out=out)


def torch_kl(p, q):
    p, q = p / p.sum(-1, keepdim=True), q / q.sum(-1, keepdim=True)
    return (p @ q.log().mT).neg_().add_((p * p.log()).sum(-1, keepdim=True))


@pytest.mark.against("NumPy", "torch")
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((330, 330, 330), "float64"),
        ((2048, 2048, 2048), "float32"),
        ((100_003, 31, 11), "float64"),
        ((200_000, 1, 1, 10), "float32"),
    ],
    ids=str,
)
def test_kl_matrix(compare, shape, dtype):
    *stack, n, m, k = shape
    rng = np.random.default_rng(0)
    p, q = ((rng.random((*stack, rows, k)) + 1e-3).astype(dtype) for rows in (n, m))
    tensors = torch.from_numpy(p), torch.from_numpy(q)
    result_bytes = p.nbytes // k * m
    compare(
        f"kl_matrix {'×'.join(map(str, shape))}, {dtype}",
        lambda: ib.kl_matrix(p, q),
        lambda: numpy_kl(p, q),
        lambda: torch_kl(*tensors),
        tolerance=1e-12 if dtype == "float64" else 1e-4,
        floor=Floor(2 * math.prod(shape), p.nbytes + q.nbytes + result_bytes, dtype),
    )
