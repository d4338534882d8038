"""``infobottle.jit`` gives Python's results, errors and warnings inside compiled functions."""

import inspect
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infobottle as ib
from infobottle import jit
from support.interruption import interrupted
from support.tables import make_table

EXAMPLE = Path(__file__).parents[2] / "examples/numba_loop.py"
JOINT = make_table("random", 30, 7, 0)
INIT = np.random.default_rng(0).random((30, 4))
X = np.random.default_rng(1).normal(size=(300, 2))
Y = X[:, 0] + np.random.default_rng(2).normal(size=300)
TABLES = [JOINT, JOINT.astype(np.float32)[::-1, ::2], (JOINT * 1e4).astype(np.int32).T]


def assert_same(found, expected):
    for name in found._fields:
        assert_array_equal(getattr(found, name), getattr(expected, name), name)
        assert np.result_type(np.asarray(getattr(found, name))) == np.result_type(
            np.asarray(getattr(expected, name))
        )


@numba.njit
def solve_with(joint, beta, n_clusters, alpha, init, accelerate, tol, max_iter, seed, threads):
    return jit.solve(joint, beta, n_clusters, alpha, init, accelerate, tol, max_iter, seed, threads)


OPTIONS = {
    **{"joint": JOINT, "beta": 12.0, "n_clusters": 5, "alpha": 0.9, "init": INIT},
    **{"accelerate": True, "tol": 1e-9, "max_iter": 5000, "seed": 1, "threads": 2},
}


@pytest.mark.parametrize("name", ["kl_matrix", "solve", "onset", "mutual_information"])
def test_the_defaults_are_pythons(name):
    python = inspect.signature(getattr(ib, name)).parameters
    for parameter in inspect.signature(getattr(jit, name).py_func).parameters.values():
        assert parameter.default == python[parameter.name].default


@pytest.mark.parametrize("table", TABLES, ids=["packed", "strided float32", "transposed integers"])
def test_tables_of_any_layout(table):
    @numba.njit
    def run(table):
        return jit.kl_matrix(table, table[:3]), jit.solve(table, 12), jit.onset(table)

    divergences, solution, onset = run(table)
    assert_array_equal(divergences, ib.kl_matrix(table, table[:3]), strict=True)
    assert_same(solution, ib.solve(table, 12))
    assert_same(onset, ib.onset(table))


def test_mixed_precision():
    single = JOINT.astype(np.float32)
    assert_array_equal(jit.kl_matrix(single, JOINT), ib.kl_matrix(single, JOINT), strict=True)


@pytest.mark.parametrize("change", [{}, {"accelerate": False, "tol": 0.0, "max_iter": 3}])
def test_every_option(change):
    assert_same(solve_with(**OPTIONS | change), ib.solve(**OPTIONS | change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"joint": -JOINT}, "Entries"),
        ({"joint": np.ones((30, 0))}, "empty"),
        ({"beta": -1.0}, "beta"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"alpha": np.nan}, "alpha"),
        ({"init": INIT[1:]}, "init"),
        ({"init": 0 * INIT}, "init"),
        ({"tol": -1.0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        solve_with(**OPTIONS | change)


def test_wrong_types_and_shapes_are_refused():
    with pytest.raises(numba.TypingError, match="real array of 2 dimensions"):
        jit.onset(JOINT[None])
    with pytest.raises(numba.TypingError, match="whole number"):
        jit.onset(JOINT, max_iter=2.5)
    with pytest.raises(ValueError, match="equally long"):
        jit.kl_matrix(JOINT, INIT)


def test_warnings_and_interrupts_pass_through():
    with pytest.warns(ib.ConvergenceWarning):
        assert not solve_with(**OPTIONS | {"max_iter": 1}).converged
    with interrupted():
        solve_with(**OPTIONS | {"accelerate": False, "tol": 0.0, "max_iter": 10**8})


def test_mutual_information():
    @numba.njit(nogil=True)
    def estimate(x, y, method):
        return jit.mutual_information(x, y, method=method, k=4)

    x = X.astype(np.float32)
    for method in ("ksg", "ksg2", "linear", "copula", "binned"):
        assert estimate(x, Y, method) == ib.mutual_information(x, Y, method=method, k=4)
    with pytest.warns(ib.EstimateWarning):
        estimate(np.repeat(x, 2, 0), np.repeat(Y, 2), "ksg")
    with pytest.raises(ValueError, match="method"):
        estimate(x, Y, "kde")
    with pytest.raises(ValueError, match="same number of rows"):
        estimate(x, Y[1:], "ksg")


def test_prange_works_and_its_errors_are_not_silent():
    """In a process of its own, since Numba's threads do not survive the forks of other tests."""
    script = """
import numba, numpy as np, infobottle as ib
from infobottle import jit
@numba.njit(parallel=True)
def onsets(tables):
    out = np.zeros(len(tables))
    for i in numba.prange(len(tables)):
        out[i] = jit.onset(tables[i]).beta
    return out
tables = np.random.default_rng(0).random((200, 5, 4))
assert (onsets(tables) == ib.onset(tables).beta).all()
tables[-1] = -1
try:
    onsets(tables)
except Exception as error:
    print(error, error.__cause__)
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0
    assert b"Entries must be" in done.stdout + done.stderr


def test_the_example_loads_from_the_cache_in_a_new_process(tmp_path):
    script = shutil.copy(EXAMPLE, tmp_path)
    names = runpy.run_path(script, run_name="__main__")
    assert names["low"] < ib.onset(names["counts"]).beta < names["high"]
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    printed = subprocess.check_output([sys.executable, script], text=True, env=environment)
    assert "data loaded" in printed
    assert "data saved" not in printed
    assert f"{names['low']:.2f} and {names['high']:.2f}" in printed
