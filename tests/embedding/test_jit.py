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
        if parameter.name != "beta":  # Only Python can take a target in its place.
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


@pytest.mark.parametrize("y", [Y, (Y > 0) + 2.0 * (X[:, 1] > 1)], ids=["numbers", "classes"])
def test_the_default_estimator_is_pythons(y):
    assert jit.mutual_information(X, y) == ib.mutual_information(X, y)


PRANGE_SCRIPT = """
import sys
for module in sys.argv[1:]:
    __import__(module)
import signal, warnings, numba, numpy as np, pytest, infobottle as ib
from infobottle import jit

@numba.njit(cache=True)
def call_all(table, extra, seed, max_iter):
    more = np.ones((len(table) + extra, table.shape[1] + extra))
    solution = jit.solve(table, 50.0, init=more, seed=seed, max_iter=max_iter)
    divergence, onset = jit.kl_matrix(table, more), jit.onset(table)
    information = jit.mutual_information(table[:, 0], more[:, 0].cumsum(), "copula")
    return solution.relevance, solution.encoder[0, 0], divergence[0, 0], onset.beta, information

@numba.njit(parallel=True, cache=True)
def loop(tables, extra, seed, max_iter):
    out = np.zeros((len(tables), 5))
    for i in numba.prange(len(tables)):
        out[i] = call_all(tables[i], extra[i], seed[i], max_iter[i])
    return out

tables = np.random.default_rng(0).random((12, 30, 4))
extra, seed, max_iter = np.zeros(12, int), np.zeros(12, int), np.full(12, 10_000)
expected = loop(tables, extra, seed, max_iter)
assert np.allclose(expected[:, 3], ib.onset(tables).beta)
# Each fault comes once in the first half, which the calling thread may run, and once in the second.
tables[[0, 6], 0, 0], extra[[1, 7]], seed[[2, 8]], max_iter[[3, 9]] = np.nan, 1, -1, 1
expected[[0, 6]] = expected[np.ix_([1, 7], [0, 1, 2, 4])] = expected[[2, 8], :2] = np.nan
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    found = loop(tables, extra, seed, max_iter)
kinds = [warning.category for warning in caught]
assert (kinds.count(RuntimeWarning), kinds.count(ib.ConvergenceWarning)) == (16, 2), kinds
assert np.isfinite(found[[3, 9]]).all()
expected[[3, 9], :2] = found[[3, 9], :2] = np.nan
np.testing.assert_array_equal(found, expected)
warnings.simplefilter("error")
np.testing.assert_array_equal(loop(tables, extra, seed, max_iter), expected)
with pytest.raises(ValueError, match="seed"):
    call_all(tables[2], 0, -1, 1)

@numba.njit("void(f8[:, ::1], i8[:], f8[:])", parallel=True, cache=True)
def sweeps(table, counts, out):
    for i in numba.prange(len(out)):
        out[i] = jit.solve(table, 12.0, accelerate=False, tol=0.0, max_iter=counts[i]).relevance

if numba.threading_layer() == "omp":  # The main thread, which gets Ctrl-C, runs iteration 0.
    out = np.zeros(6)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    with pytest.raises(KeyboardInterrupt):
        sweeps(tables[4], np.array([10**9, 0, 5, 5, 5, 5]), out)
    assert np.isnan(out[:2]).all() and (out[2:] > 0).all()
"""


@pytest.fixture(scope="module")
def prange_script(tmp_path_factory):
    """One file for every case, so that they share Numba's cache."""
    (script := tmp_path_factory.mktemp("prange") / "script.py").write_text(PRANGE_SCRIPT)
    return script


@pytest.mark.parametrize(
    ("layer", "threads", "imports"),
    # Torch brings an OpenMP of its own.
    [("default", 2, ["torch"]), ("default", 1, []), ("workqueue", 2, [])],
)
def test_a_failure_in_prange_is_nan_for_that_call_alone(prange_script, layer, threads, imports):
    """In a process of its own, since Numba's threads do not survive the forks of other tests."""
    environment = os.environ | {"NUMBA_NUM_THREADS": str(threads), "NUMBA_THREADING_LAYER": layer}
    command = [sys.executable, prange_script, *imports]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ConvergenceWarning, in a parallel loop" in done.stderr


def test_it_runs_where_no_folder_can_be_written():
    """Numba tries each folder for its cache by making a temporary file there."""
    script = """
import tempfile, unittest.mock, numpy as np
tempfile.TemporaryFile = unittest.mock.Mock(side_effect=PermissionError)
from infobottle import jit
print(jit.kl_matrix(np.eye(2), np.ones((1, 2)))[0, 0], jit.kl_matrix.stats.cache_path)
"""
    value, cache = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert (float(value), cache) == (pytest.approx(np.log(2)), "None")


def test_the_example_loads_from_the_cache_in_a_new_process(tmp_path):
    script = shutil.copy(EXAMPLE, tmp_path)
    names = runpy.run_path(script, run_name="__main__")
    assert names["low"] < ib.onset(names["counts"]).beta < names["high"]
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    printed = subprocess.check_output([sys.executable, script], text=True, env=environment)
    assert "data loaded" in printed
    assert "data saved" not in printed
    assert f"{names['low']:.2f} and {names['high']:.2f}" in printed
