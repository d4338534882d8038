"""The IB solver on the GPU.

Every time is a whole public call, checks and result included, divided by its sweeps if any.
"""

import math

import numpy as np
import pytest
import torch

import infobottle as ib
from baselines import solver_torch as baselines
from baselines.solver_torch import Textbook
from floors import Floor
from support.tables import make_table

TOLERANCES = {"float64": 1e-9, "float32": 1e-3}


def draw(*shape, dtype="float64"):
    generator = torch.Generator("cuda").manual_seed(math.prod(shape))
    uniform = torch.rand(shape, generator=generator, dtype=getattr(torch, dtype), device="cuda")
    return uniform**4 + 1e-6


def draw_encoder(*shape, dtype):
    weights = draw(*shape, dtype=dtype)
    return weights / weights.sum(-1, keepdim=True)


def textbook_options(init, n_sweeps):
    return {"init": init, "accelerate": False, "tol": 0, "max_iter": n_sweeps}


@pytest.mark.against("PyTorch, batched")
@pytest.mark.parametrize(
    ("n_tables", "n_x", "n_y", "n_z", "dtype", "n_sweeps", "target"),
    [
        (256, 32, 32, 32, "float64", 1000, 20),
        (256, 32, 32, 32, "float32", 1000, None),
        (10_000, 7, 9, 5, "float64", 100, None),
    ],
)
def test_stacked_sweep(compare, n_tables, n_x, n_y, n_z, dtype, n_sweeps, target):
    joint = draw(n_tables, n_x, n_y, dtype=dtype)
    init = draw_encoder(n_tables, n_x, n_z, dtype=dtype)
    betas = joint.new_full((n_tables,), 4)
    compare(
        f"IB sweep, {n_tables:,} tables of {n_x}×{n_y}×{n_z}, {dtype}, {n_sweeps:,} a call",
        lambda: ib.solve(joint, 4, **textbook_options(init, n_sweeps)).encoder,
        lambda: Textbook(joint).batched(init, betas, n_sweeps),
        tolerance=TOLERANCES[dtype],
        target=target,
        floor=Floor(flops=4 * joint.numel() * n_z * n_sweeps, dtype=dtype),
        per=n_sweeps,
    )


@pytest.mark.against("PyTorch, batched", "PyTorch, one product")
@pytest.mark.parametrize(
    ("n_betas", "n_x", "n_y", "n_z", "dtype", "n_sweeps", "target"),
    [
        (16, 20_000, 20, 64, "float64", 300, 3),
        (100, 330, 330, 330, "float64", 50, 1.3),
        (100, 330, 330, 330, "float32", 50, None),
        (1, 8192, 2048, 1024, "float64", 100, 0.95),
        (1, 257, 131, 77, "float64", 200, None),
    ],
)
def test_sweep(compare, n_betas, n_x, n_y, n_z, dtype, n_sweeps, target):
    joint, init = draw(n_x, n_y, dtype=dtype), draw_encoder(n_x, n_z, dtype=dtype)
    values = np.linspace(4, 8, n_betas)
    betas, options = torch.tensor(values).to(joint), textbook_options(init, n_sweeps)

    def ours():
        return ib.curve(joint, values, **options) if n_betas > 1 else ib.solve(joint, 4, **options)

    def gap_at_last_beta(found, encoders):
        solution = found[-1] if n_betas > 1 else found
        return (solution.encoder - encoders[-1]).abs().max()

    compare(
        f"IB sweep, {n_betas} β by {n_x}×{n_y}×{n_z}, {dtype}, {n_sweeps:,} a call",
        ours,
        lambda: Textbook(joint).batched(init, betas, n_sweeps),
        lambda: Textbook(joint).side_by_side(init, betas, n_sweeps),
        error=gap_at_last_beta,
        tolerance=TOLERANCES[dtype],
        target=target,
        floor=Floor(flops=4 * n_betas * joint.numel() * n_z * n_sweeps, dtype=dtype),
        per=n_sweeps,
    )


def compare_curves(compare, work, joint, betas, **options):
    """The error is the most by which our objective exceeds PyTorch's."""
    joint, betas = torch.tensor(joint, device="cuda"), np.sort(betas)[::-1].copy()
    falling = torch.tensor(betas, device="cuda")
    compare(
        work,
        lambda: ib.curve(joint, betas).objective,
        lambda: Textbook(joint).anneal(falling, runs=100),
        error=lambda ours, theirs: (ours - theirs).max().clamp_min(0),
        tolerance=1e-5,
        **options,
    )


@pytest.mark.against("PyTorch, annealed in 100 runs")
def test_colour_curve(compare, shared_data):
    joint = np.load(shared_data("colour") / "joint.npy").astype(np.float64)
    betas = np.loadtxt(shared_data("colour") / "curve_bits.csv", delimiter=",", skiprows=1)[:, 0]
    compare_curves(
        compare, f"The colour curve, {len(betas):,} β", joint, betas, target=10, rounds=3
    )


@pytest.mark.against("PyTorch, annealed in 100 runs")
@pytest.mark.parametrize(("family", "n_x", "n_y"), [("smooth", 64, 64), ("random", 300, 50)])
def test_curve(compare, family, n_x, n_y):
    joint = make_table(family, n_x, n_y, 0)
    betas = ib.onset(joint).beta * np.geomspace(1.05, 20, 100)
    compare_curves(compare, f"Curve, 100 β, {family} {n_x}×{n_y}", joint, betas)


@pytest.mark.against("PyTorch, dropping starts", "PyTorch, dropping tables")
@pytest.mark.parametrize(
    ("work", "shape", "target"),
    [("10,000 tables of 8×8", (10_000, 8, 8), 20), ("330×330", (330, 330), None)],
)
def test_onset(compare, work, shape, target):
    joint = draw(*shape)
    compare(
        f"onset, {work}",
        lambda: ib.onset(joint).beta,
        lambda: baselines.onset(joint, drop="starts"),
        lambda: baselines.onset(joint, drop="tables"),
        error=lambda ours, theirs: (ours / theirs - 1).max().clamp_min(0),
        tolerance=1e-8,
        target=target,
    )


@pytest.mark.against("PyTorch")
@pytest.mark.parametrize(
    ("stack", "n", "m", "k", "dtype"),
    [
        ((), 10_000, 10_000, 50, "float32"),
        ((1000,), 100, 90, 20, "float64"),
        ((), 4096, 4096, 2048, "float64"),
    ],
)
def test_kl_matrix(compare, stack, n, m, k, dtype):
    p, q = draw(*stack, n, k, dtype=dtype), draw(*stack, m, k, dtype=dtype).flip(-1)
    entries = math.prod(stack) * n * m
    compare(
        f"kl_matrix, {'×'.join(map(str, (*stack, n, m)))} from rows of {k}, {dtype}",
        lambda: ib.kl_matrix(p, q),
        lambda: baselines.kl_matrix(p, q),
        tolerance=TOLERANCES[dtype],
        floor=Floor(2 * entries * k, p.nbytes + q.nbytes + entries * p.itemsize, dtype),
    )
