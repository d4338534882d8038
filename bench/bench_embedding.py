"""Tiny calls from Python, Numba and Cython.

Each time is for a whole call on a 2×2 table, arithmetic included, so it bounds the overhead. The
aim is an overhead below 20 µs from Python, and below 1 µs from compiled code.
"""

import resource
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy.special import rel_entr

import infobottle as ib
from infobottle import jit
from reference import bottleneck as reference
from support import mixed_calls
from support.cython_build import build_module

JOINT = np.array([[0.1, 0.4], [0.35, 0.15]])
START = np.array([[0.8, 0.2], [0.3, 0.7]])
CALLS = 1000


def gap(ours, theirs):
    return np.abs(ours - theirs).max()


def numpy_divergences():
    rows = JOINT / JOINT.sum(1, keepdims=True)
    return rel_entr(rows[:, None], rows).sum(-1)


def test_kl_matrix_from_python(compare):
    compare(
        "kl_matrix from Python",
        lambda: ib.kl_matrix(JOINT, JOINT),
        {"SciPy": numpy_divergences},
        error=gap,
        n_bytes=JOINT.nbytes,
    )


def test_one_sweep_from_python(compare):
    compare(
        "solve from Python, one sweep from init",
        lambda: ib.solve(JOINT, 5.0, init=START, accelerate=False, tol=0.0, max_iter=1).encoder,
        {"NumPy": lambda: reference.iterate(JOINT, START, 5.0, 1)},
        error=gap,
        n_bytes=JOINT.nbytes,
    )


def test_solve_from_python(compare):
    compare(
        "solve from Python, below the onset",
        lambda: ib.solve(JOINT, 0.5),
        {"one NumPy sweep": lambda: reference.iterate(JOINT, START, 0.5, 1)},
        n_bytes=JOINT.nbytes,
    )


WORK = {
    "kl_matrix from Numba": lambda api: lambda t: api.kl_matrix(t, t)[0, 1],
    "solve from Numba, below the onset": (lambda api: lambda t: api.solve(t, 0.5).relevance),
    "solve from Numba, one sweep": (
        lambda api: lambda t: api.solve(t, 5.0, accelerate=False, tol=0.0, max_iter=1).relevance
    ),
    "solve from Numba, to convergence": lambda api: lambda t: api.solve(t, 5.0).relevance,
    "onset from Numba": lambda api: lambda t: api.onset(t).beta,
}


def loop_over(call):
    def loop(table):
        total = 0.0
        for _ in range(CALLS):
            total += call(table)
        return total / CALLS

    return loop


@pytest.mark.parametrize("work", WORK)
def test_from_numba(compare, work):
    compiled, plain = numba.njit(loop_over(numba.njit(WORK[work](jit)))), loop_over(WORK[work](ib))
    compiled(JOINT)
    compare(
        work,
        lambda: compiled(JOINT),
        {"from Python": lambda: plain(JOINT)},
        error=gap,
        per=CALLS,
        n_bytes=JOINT.nbytes,
    )


def test_from_cython(compare, tmp_path):
    example = build_module(Path(__file__).parents[1] / "examples/cython_loop.pyx", tmp_path, "-O2")
    tables = np.tile(JOINT, (CALLS, 1, 1))
    compare(
        "solve from Cython, below the onset",
        lambda: example.relevances(tables, 0.5),
        {"from Python": lambda: [ib.solve(table, 0.5, n_clusters=2).relevance for table in tables]},
        error=gap,
        n_bytes=JOINT.nbytes,
        per=CALLS,
    )


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def test_memory_stays_level_under_eight_threads(compare):
    """The first rounds fill the allocator's arenas; a leak would show in those that follow."""
    levels = []
    for _ in range(5):
        assert mixed_calls.count_mismatches(10_000, 8) == 0
        levels.append(resident_mib())
    growth = (levels[-1] - levels[1]) / 3
    compare(
        f"A mixed call among eight threads (memory: {growth:+.2f} MiB each 10,000 calls)",
        lambda: mixed_calls.count_mismatches(2000, 8),
        {"one thread": lambda: mixed_calls.count_mismatches(2000, 1)},
        error=lambda ours, theirs: ours + theirs,
        per=2000,
        n_bytes=JOINT.nbytes,
    )
    assert growth < 2
