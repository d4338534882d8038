"""Ctrl-C stops every long call promptly, and leaves the thread pool in working order."""

import numpy as np
import pytest
import scipy.sparse

import infobottle as ib
from support import mixed_calls
from support.interruption import interrupted
from support.tables import make_table


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def table(n_x, n_y):
    return make_table("random", n_x, n_y, 0)


def sparse_table():
    return scipy.sparse.random_array((6000, 3000), density=0.01, rng=0)


ENDLESS = {"accelerate": False, "tol": 0, "max_iter": 10**9}
LONG_CALLS = {
    "kl_matrix": lambda: (ib.kl_matrix, [np.ones((5000, 2000))] * 2, {}),
    "solve": lambda: (ib.solve, [table(1500, 1500), 50], {}),
    "tiny textbook": lambda: (ib.solve, [table(2, 2), 5], ENDLESS),
    "endless stack": lambda: (ib.solve, [np.ones((4, 3, 3)), 5], ENDLESS),
    "many tables": lambda: (ib.solve, [normal(50_000, 8, 8) ** 2, 10], {}),
    "deterministic": lambda: (ib.solve, [table(4000, 500), 500], {"alpha": 0}),
    "partition": lambda: (ib.partition, [table(2000, 500), 100, 1000], {}),
    "agglomerate": lambda: (ib.agglomerate, [table(4000, 500)], {}),
    "sparse": lambda: (ib.solve, [sparse_table(), 20], {"n_clusters": 1000}),
    "curve": lambda: (ib.curve, [table(1000, 300), np.geomspace(2, 500, 200)], {}),
    "onset": lambda: (ib.onset, [table(3000, 2000)], {}),
    "many onsets": lambda: (ib.onset, [normal(50_000, 8, 8) ** 2], {}),
    "ksg": lambda: (ib.mutual_information, np.split(normal(100_000, 24), 2, axis=1), {"k": 3}),
    "auto": lambda: (ib.mutual_information, [normal(5000, 4000), normal(5000)], {}),
    "linear": lambda: (
        ib.mutual_information,
        [normal(5000, 4000), normal(5000)],
        {"method": "linear"},
    ),
    "scores": lambda: (ib.mutual_info_scores, [normal(50_000, 200), normal(50_000)], {"k": 50}),
    "shuffles": lambda: (
        ib.layerwise_information,
        [[normal(20_000, 2)], normal(20_000)],
        {"method": "binned", "n_permutations": 10**6},
    ),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(name):
    function, arguments, options = LONG_CALLS[name]()
    with interrupted():
        function(*arguments, **options, threads=2)
    assert mixed_calls.run(1) == mixed_calls.run(1, threads=1)
