"""A mix of small calls to every kernel, and a few large enough for the thread pool."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import infobottle as ib
from support.tables import make_table

_rng = np.random.default_rng(0)
_TABLE, _STACK, _ROWS = (
    make_table("smooth", 6, 5, 0),
    _rng.random((6, 3, 3)),
    _rng.random((200, 64)),
)
_TALL = make_table("random", 1024, 16, 0).astype(np.float32)
_X = _rng.normal(size=(100, 3))
_Y = _X[:, 0] + _rng.normal(size=100)
_LABELS = _rng.integers(5, size=(2, 50))


def _refusal(**options):
    try:
        return ib.solve(-_TABLE, 5, **options)
    except ValueError as error:
        return str(error)


CALLS = [
    partial(ib.kl_matrix, _TABLE, _TABLE),
    partial(ib.kl_matrix, _ROWS, _ROWS),
    partial(ib.solve, _TABLE, 8),
    partial(ib.solve, _STACK, 30),
    partial(ib.solve, _TALL, 5, n_clusters=16, accelerate=False, tol=0, max_iter=1),
    partial(ib.curve, _STACK[0], [20, 40, 80]),
    partial(ib.onset, _TABLE),
    partial(ib.mutual_information, _X, _Y),
    partial(ib.mutual_info_scores, _X, _Y, method="binned"),
    partial(ib.layerwise_information, [_X, _X[:, 1]], _Y, n_permutations=2),
    lambda **_: ib.joint_table(*_LABELS),
    _refusal,
]


def fingerprint(result):
    """A hash of every public number in a result."""
    fields = getattr(result, "__dict__", {"value": result})
    public = [np.asarray(value) for name, value in fields.items() if not name.startswith("_")]
    return zlib.crc32(b"".join(value.tobytes() for value in public))


def run(index, threads=3):
    return fingerprint(CALLS[index % len(CALLS)](threads=threads))


def run_all(threads=3):
    return [run(index, threads) for index in range(len(CALLS))]


def count_mismatches(n_calls, n_threads):
    """How many of these calls, shared among Python threads, differ from the serial results."""
    serial = run_all(threads=1)

    def work(first):
        mine = range(first, first + n_calls // n_threads)
        return sum(run(index, 1 + index % 5) != serial[index % len(CALLS)] for index in mine)

    with ThreadPoolExecutor(n_threads) as pool:
        return sum(pool.map(work, range(n_threads)))
