"""The IB solver on the GPU.

Every time is a whole public call, checks and result included, divided by its sweeps if any.
"""

import math

import numpy as np
import plain_torch
import pytest
import torch

import infobottle as ib
from support.tables import make_table

DTYPES = {"f8": torch.float64, "f4": torch.float32}


def draw(*shape, dtype="f8"):
    generator = torch.Generator("cuda").manual_seed(math.prod(shape))
    return torch.rand(shape, generator=generator, dtype=DTYPES[dtype], device="cuda") ** 4 + 1e-6


def gap(ours, theirs):
    return (ours - theirs).abs().max()


def name(dtype):
    return np.dtype(dtype).name


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n_tables", "n_betas", "n_x", "n_y", "n_z", "sweeps", "target"),
    [
        (256, 1, 32, 32, 32, 1000, 20),
        (1, 16, 20000, 20, 64, 300, 3),
        (1, 100, 330, 330, 330, 50, 1.3),
        (1, 1, 8192, 2048, 1024, 100, 0.95),
        (256, 1, 32, 32, 32, 10, None),
        (10000, 1, 7, 9, 5, 100, None),
        (1, 1, 257, 131, 77, 200, None),
    ],
)
def test_sweep(compare, n_tables, n_betas, n_x, n_y, n_z, sweeps, target, dtype):
    stack = (n_tables,) if n_tables > 1 else ()
    joint, init = draw(*stack, n_x, n_y, dtype=dtype), draw(*stack, n_x, n_z, dtype=dtype)
    init /= init.sum(-1, keepdim=True)
    values = np.linspace(4, 8, n_betas)
    betas = torch.tensor(values).to(joint).expand(n_tables * n_betas)
    options = {"init": init, "accelerate": False, "tol": 0, "max_iter": sweeps}

    def ours():
        return ib.curve(joint, values, **options) if n_betas > 1 else ib.solve(joint, 4, **options)

    plain = plain_torch.Textbook
    baselines = {"PyTorch, batched": lambda: plain(joint).batched(init, betas, sweeps)}
    if not stack:
        baselines["PyTorch, one product"] = lambda: plain(joint).side_by_side(init, betas, sweeps)
    what = f"{n_tables:,} tables of " if stack else f"{n_betas} β by " if n_betas > 1 else ""
    compare(
        f"IB sweep, {what}{n_x}×{n_y}×{n_z}, {name(dtype)}, {sweeps:,} a call",
        ours,
        baselines,
        error=lambda a, b: gap(a[-1].encoder, b[-1]) if n_betas > 1 else gap(a.encoder, b),
        target=target if dtype == "f8" else None,
        per=sweeps,
        flops=4 * n_tables * n_betas * n_x * n_y * n_z,
        dtype=dtype,
    )


def compare_curves(compare, work, joint, betas, runs, target=None):
    """The error is the most by which our objective exceeds PyTorch's."""
    joint, betas = torch.tensor(joint, device="cuda"), np.sort(betas)[::-1].copy()
    falling = torch.tensor(betas, device="cuda")
    compare(
        work,
        lambda: ib.curve(joint, betas).objective,
        {
            f"PyTorch, annealed in {runs} run{'s' * (runs > 1)}": lambda: plain_torch.Textbook(
                joint
            ).anneal(falling, runs)
        },
        error=lambda ours, theirs: (ours - theirs).max().clamp_min(0),
        target=target,
    )


@pytest.mark.parametrize("runs", [1, 100])
def test_colour_curve(compare, shared_data, runs):
    joint = np.load(shared_data / "colour/joint.npy").astype(np.float64)
    betas = np.loadtxt(shared_data / "colour/curve_bits.csv", delimiter=",", skiprows=1)[:, 0]
    compare_curves(compare, f"The colour curve, {len(betas):,} β", joint, betas, runs, target=10)


@pytest.mark.parametrize(("family", "n_x", "n_y"), [("smooth", 64, 64), ("random", 300, 50)])
def test_curve(compare, family, n_x, n_y):
    joint = make_table(family, n_x, n_y, 0)
    betas = ib.onset(joint).beta * np.geomspace(1.05, 20, 100)
    compare_curves(compare, f"Curve, 100 β, {family} {n_x}×{n_y}", joint, betas, 100)


@pytest.mark.parametrize(("shape", "target"), [((10000, 8, 8), 20), ((330, 330), None)])
def test_onset(compare, shape, target):
    joint = draw(*shape)
    stack = f"{shape[0]:,} tables of " if len(shape) == 3 else ""
    compare(
        f"onset, {stack}{shape[-2]}×{shape[-1]}",
        lambda: ib.onset(joint).beta,
        {"PyTorch, all vertices": lambda: plain_torch.all_vertex_onset(joint)},
        error=lambda ours, theirs: (ours / theirs - 1).max().clamp_min(0),
        target=target,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("batch", "n", "m", "k"),
    [((), 64, 64, 32), ((), 10000, 10000, 50), ((1000,), 100, 90, 20), ((), 4096, 4096, 2048)],
)
def test_kl_matrix(compare, batch, n, m, k, dtype):
    p, q = draw(*batch, n, k, dtype=dtype), draw(*batch, m, k, dtype=dtype).flip(-1)
    entries = math.prod(batch) * n * m
    compare(
        f"kl_matrix, {'×'.join(map(str, (*batch, n, m)))} from rows of {k}, {name(dtype)}",
        lambda: ib.kl_matrix(p, q),
        {"PyTorch": lambda: plain_torch.kl_matrix(p, q)},
        error=gap,
        flops=2 * entries * k,
        n_bytes=p.nbytes + q.nbytes + entries * p.itemsize,
        dtype=dtype,
    )
