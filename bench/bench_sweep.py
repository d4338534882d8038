"""One sweep of the textbook iteration, which is the inner loop of every solver."""

import numpy as np
import pytest
from scipy import sparse

import infobottle as ib
from floors import Floor
from reference.matrix_form import Textbook

BETA = 5
TOLERANCES = {"float64": 1e-12, "float32": 1e-4}


def problem(n_x, n_y, n_z, dtype="float64"):
    rng = np.random.default_rng(0)
    joint, encoder = rng.random((n_x, n_y)) ** 3, rng.dirichlet(np.ones(n_z), n_x)
    return joint.astype(dtype), encoder.astype(dtype)


def sweep(joint, encoder, n_sweeps, **options):
    options |= {"init": encoder, "accelerate": False, "tol": 0, "max_iter": n_sweeps}
    return ib.solve(joint, BETA, **options).encoder


@pytest.mark.against("NumPy")
@pytest.mark.parametrize(
    ("n_x", "n_y", "n_z", "dtype", "n_sweeps", "target"),
    [
        (32, 32, 32, "float64", 2000, 3),
        (20_000, 50, 64, "float64", 30, 2),
        (20_000, 50, 64, "float32", 30, 2),
        (330, 330, 330, "float64", 60, 1.2),
        (1024, 1024, 1024, "float32", 15, 1),
    ],
)
def test_sweep(compare, n_x, n_y, n_z, dtype, n_sweeps, target):
    joint, encoder = problem(n_x, n_y, n_z, dtype)
    compare(
        f"sweep {n_x}×{n_y}×{n_z}, {dtype}",
        lambda: sweep(joint, encoder, n_sweeps),
        lambda: Textbook(joint).run(encoder, BETA, n_sweeps)[0],
        tolerance=TOLERANCES[dtype],
        target=target,
        floor=Floor(flops=4 * joint.size * n_z * n_sweeps, dtype=dtype),
        per=n_sweeps,
    )


@pytest.mark.against("one thread")
def test_two_threads(compare):
    joint, encoder = problem(20_000, 50, 64)
    compare(
        "sweep 20000×50×64, two threads",
        lambda: sweep(joint, encoder, 30, threads=2),
        lambda: sweep(joint, encoder, 30, threads=1),
        tolerance=0,
        target=1.7,
        floor=Floor(flops=4 * joint.size * 64 * 30),
        per=30,
    )


@pytest.mark.against("SciPy")
def test_sparse_sweep(compare):
    rng = np.random.default_rng(0)
    joint = sparse.random_array((20_000, 10_000), density=0.003, format="csr", rng=rng)
    encoder = rng.dirichlet(np.ones(64), joint.shape[0])
    compare(
        "sparse sweep, 600,000 non-zeros, 64 clusters",
        lambda: sweep(joint, encoder, 10),
        lambda: Textbook(joint).run(encoder, BETA, 10)[0],
        tolerance=TOLERANCES["float64"],
        floor=Floor(flops=4 * joint.nnz * 64 * 10),
        per=10,
    )
