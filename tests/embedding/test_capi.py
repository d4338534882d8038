"""The C API, through a Cython module that knows only the shipped .pxd."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infobottle as ib
from infobottle import capi
from infobottle.capi import Status
from support.cython_build import build_module
from support.interruption import interrupted
from support.tables import make_table

ROOT = Path(__file__).parents[2]
JOINT = make_table("random", 9, 7, 0)
INIT = np.random.default_rng(0).random((9, 4))
X = np.random.default_rng(1).normal(size=(300, 2))
Y = X[:, 0] + np.random.default_rng(2).normal(size=300)

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def at(array):
    return array.ctypes.data


@pytest.fixture(scope="module")
def c(tmp_path_factory):
    return build_module(ROOT / "tests/native/consumer.pyx", tmp_path_factory.mktemp("consumer"))


def test_the_statuses_are_those_of_the_header():
    header = (ROOT / "csrc/capi/capi.hpp").read_text()
    declared = {name: int(code) for name, code in re.findall(r"  ([A-Z_]+) = (-?\d+),", header)}
    assert declared == {status.name: status.value for status in Status}
    assert len({str(capi.exception(status)) for status in Status}) == len(Status)


def test_the_defaults_are_pythons(c):
    for function, given in zip(
        (ib.solve, ib.onset, ib.mutual_information), c.defaults(), strict=True
    ):
        parameters = inspect.signature(function).parameters
        for name, value in given.items():
            default = parameters[name].default
            assert value == c.methods.get(default, default or 0), name


@each_dtype
def test_kl_matrix(c, dtype):
    p, q, out = JOINT.astype(dtype), JOINT[:5].astype(dtype), np.empty((9, 5), dtype)
    assert c.kl_matrix(dtype == np.float32, at(p), at(q), 9, 5, 7, at(out)) == Status.OK
    assert_array_equal(out, ib.kl_matrix(p, q))


@each_dtype
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_clusters": 2, "seed": 2**64 - 1},
        {"alpha": 0.5, "threads": 2**31 - 1},
        {"init": INIT},
        {"init": INIT, "accelerate": False, "tol": 0, "max_iter": 5},
        {"accelerate": False, "n_clusters": 20, "tol": 1e-5, "seed": 3},
    ],
)
def test_solve(c, dtype, options):
    joint = JOINT.astype(dtype)
    expected = ib.solve(joint, 12, **options)
    if "init" in options:
        options = options | {"init": at(INIT), "n_init": 4}
    *_, room = c.solve(dtype == np.float32, at(joint), 9, 7, 12, **options)
    arrays = [np.full(room * size + 1, -1, dtype) for size in (9, 7, 1)]
    status, found, _ = c.solve(
        dtype == np.float32, at(joint), 9, 7, 12, *map(at, arrays), **options
    )
    assert status == Status.OK
    assert found == {name: getattr(expected, name) for name in found}
    for array, name in zip(arrays, ("encoder", "decoder", "marginal"), strict=True):
        wanted = getattr(expected, name).ravel()
        assert_array_equal(array[: wanted.size + 1], [*wanted, -1])


@each_dtype
@pytest.mark.parametrize("table", [JOINT, np.ones((3, 2)), np.eye(2) + 0.1, np.eye(3)])
def test_onset(c, dtype, table):
    joint, r = table.astype(dtype), np.empty(len(table), dtype)
    expected = ib.onset(joint)
    status, found = c.onset(dtype == np.float32, at(joint), *joint.shape, at(r))
    assert c.onset(dtype == np.float32, at(joint), *joint.shape) == (Status.OK, found)
    found["kind"] = c.kinds[found["kind"]]
    assert (status, found) == (Status.OK, {name: getattr(expected, name) for name in found})
    assert_array_equal(r, expected.r)


@each_dtype
def test_mutual_information(c, dtype):
    x = X.astype(dtype)
    for name, method in c.methods.items():
        found = c.mutual_information(dtype == np.float32, at(x), at(Y), 300, 2, 1, method=method)
        assert found == (Status.OK, ib.mutual_information(x, Y, method=name))


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"k": 7}, {"bins": 4}])
def test_the_default_method_is_pythons(c, options):
    found = c.mutual_information(False, at(X), at(Y), 300, 2, 1, **options)
    assert found == (Status.OK, ib.mutual_information(X, Y, **options))


NEGATIVE, NAN = -JOINT, np.full((300, 2), np.nan)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"n_x": 0}, Status.BAD_SHAPE),
        ({"n_y": -7}, Status.BAD_SHAPE),
        ({"n_x": 2**62, "n_y": 4}, Status.BAD_SHAPE),
        ({"joint": 0}, Status.NULL_POINTER),
        ({"joint": at(NEGATIVE)}, Status.BAD_ENTRIES),
        ({"joint": at(NAN)}, Status.BAD_ENTRIES),
        ({"beta": np.nan}, Status.BAD_BETA),
        ({"beta": 2e12}, Status.BAD_BETA),
        ({"n_clusters": -1}, Status.BAD_N_CLUSTERS),
        ({"n_clusters": 2**62, "accelerate": False}, Status.OUT_OF_MEMORY),
        ({"alpha": 1.5}, Status.BAD_ALPHA),
        ({"init": at(INIT), "n_init": 0}, Status.BAD_INIT),
        ({"init": at(INIT), "n_init": 4, "n_clusters": 3}, Status.BAD_INIT),
        ({"init": at(NEGATIVE), "n_init": 7}, Status.BAD_INIT),
        ({"tol": -0.5}, Status.BAD_TOL),
        ({"max_iter": 0}, Status.BAD_MAX_ITER),
        ({"max_iter": 2**63 - 1}, Status.OK),
        ({"max_iter": 1}, Status.NOT_CONVERGED),
        ({"threads": -1}, Status.BAD_THREADS),
    ],
)
def test_the_solvers_statuses(c, change, status):
    arguments = {"joint": at(JOINT), "n_x": 9, "n_y": 7, "beta": 12} | change
    assert c.solve(False, **arguments)[0] == status


def test_the_other_statuses(c):
    out = np.empty((9, 9))
    assert c.kl_matrix(False, 0, at(JOINT), 0, 9, 7, 0) == Status.OK
    assert c.kl_matrix(False, at(JOINT), at(JOINT), 9, 9, 0, at(out)) == Status.BAD_SHAPE
    assert c.kl_matrix(False, at(JOINT), at(JOINT), 2**30, 2**30, 1, at(out)) == Status.BAD_SHAPE
    assert c.kl_matrix(False, at(JOINT), at(JOINT), 9, 9, 7, 0) == Status.NULL_POINTER
    assert c.kl_matrix(False, at(JOINT), at(NAN), 9, 9, 7, at(out)) == Status.BAD_ENTRIES
    assert c.onset(False, at(JOINT), 9, 7, tol=np.inf)[0] == Status.BAD_TOL
    assert c.onset(False, at(JOINT), 9, 7, max_iter=1)[0] == Status.NOT_CONVERGED

    def estimate(x=X, y=Y, n=300, **options):
        return c.mutual_information(False, at(x), at(y), n, 1, 1, **options)[0]

    assert estimate(n=0) == Status.BAD_SHAPE
    assert estimate(method=6) == Status.BAD_METHOD
    assert estimate(k=1025) == Status.BAD_K
    assert (
        estimate(bins=4, method=c.methods["ksg"])
        == estimate(bins=1, method=c.methods["binned"])
        == Status.BAD_BINS
    )
    assert (estimate(x=NAN), estimate(y=NAN)) == (Status.X_NOT_FINITE, Status.Y_NOT_FINITE)
    assert estimate(n=3) == Status.TOO_FEW_ROWS
    assert estimate(x=Y) == Status.SATURATED


def test_check_raises_and_warns(c):
    with pytest.raises(ValueError, match="beta must be"):
        c.solve(False, at(JOINT), 9, 7, -1, check=True)
    with pytest.warns(ib.ConvergenceWarning):
        c.solve(False, at(JOINT), 9, 7, 12, check=True, max_iter=1)
    with interrupted():
        c.solve(False, at(JOINT), 9, 7, 12, check=True, accelerate=False, tol=0, max_iter=10**8)


def test_the_example(tmp_path):
    example = build_module(ROOT / "examples/cython_loop.pyx", tmp_path)
    tables = np.random.default_rng(0).random((5, 6, 4))
    expected = ib.solve(tables, 30, n_clusters=2).relevance
    assert_array_equal(example.relevances(tables, 30), expected)
    example.main()
