"""The cost of a tiny call from Python, Numba and Cython, and a check that calls leak no memory."""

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


@pytest.mark.against("SciPy")
def test_kl_matrix_from_python(compare):
    def theirs():
        rows = JOINT / JOINT.sum(1, keepdims=True)
        return rel_entr(rows[:, None], rows).sum(-1)

    compare("kl_matrix from Python", lambda: ib.kl_matrix(JOINT, JOINT), theirs, tolerance=1e-14)


@pytest.mark.against("NumPy")
def test_solve_from_python(compare):
    compare(
        "solve from Python, one sweep from init",
        lambda: ib.solve(JOINT, 5.0, init=START, accelerate=False, tol=0.0, max_iter=1).encoder,
        lambda: reference.iterate(JOINT, START, 5.0, 1),
        tolerance=1e-14,
    )


def loop_over(solve):
    def loop(table):
        total = 0.0
        for _ in range(CALLS):
            total += solve(table, 5.0, accelerate=False, tol=0.0, max_iter=1).relevance
        return total / CALLS

    return loop


COMPILED_LOOP = numba.njit(loop_over(jit.solve))


@pytest.mark.against("from Python")
def test_solve_from_numba(compare):
    COMPILED_LOOP(JOINT)  # The first call compiles it.
    compare(
        "solve from Numba, one sweep",
        lambda: COMPILED_LOOP(JOINT),
        lambda: loop_over(ib.solve)(JOINT),
        tolerance=0,
        per=CALLS,
    )


@pytest.fixture(scope="module")
def cython_example(tmp_path_factory):
    source = Path(__file__).parents[1] / "examples/cython_loop.pyx"
    return build_module(source, tmp_path_factory.mktemp("cython"), "-O2")


@pytest.mark.against("from Python")
def test_solve_from_cython(compare, cython_example):
    tables = np.tile(JOINT, (CALLS, 1, 1))
    compare(
        "solve from Cython, below the onset",
        lambda: cython_example.relevances(tables, 0.5),
        lambda: [ib.solve(table, 0.5, n_clusters=2).relevance for table in tables],
        tolerance=0,
        per=CALLS,
    )


def resident_mib():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


def test_memory_stays_level_under_eight_threads():
    """The first two rounds fill the allocator's arenas; a leak would show in the next three."""
    levels = []
    for _ in range(5):
        assert mixed_calls.count_mismatches(10_000, 8) == 0
        levels.append(resident_mib())
    growth_each_round = (levels[-1] - levels[1]) / 3
    assert growth_each_round < 2
