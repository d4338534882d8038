"""The kernels inside other people's pipelines: threads, forks, thread limits and pickles."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader

import infobottle as ib
from support import mixed_calls

INDICES = range(len(mixed_calls.CALLS))


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, text=True, env=os.environ | environment, timeout=120)


def test_eight_threads_give_the_serial_results():
    assert mixed_calls.count_mismatches(10_000, 8) == 0


def by_multiprocessing():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(mixed_calls.run, INDICES).get(timeout=120)


def by_joblib():
    parallel = joblib.Parallel(2, backend=multiprocessing.get_context("fork"), timeout=120)
    return parallel(map(joblib.delayed(mixed_calls.run), INDICES))


def by_data_loader():
    options = {"multiprocessing_context": "fork", "num_workers": 1, "timeout": 120}
    return list(DataLoader(INDICES, batch_size=None, collate_fn=mixed_calls.run, **options))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("in_children", [by_multiprocessing, by_joblib, by_data_loader])
def test_fork_while_another_thread_holds_the_pool(in_children):
    expected, done = mixed_calls.run_all(), threading.Event()

    def keep_busy():
        while not done.is_set():
            mixed_calls.run(1)

    other = threading.Thread(target=keep_busy)
    other.start()
    try:
        assert in_children() == expected
    finally:
        done.set()
        other.join()
    assert mixed_calls.run_all() == expected


def threads_started(limit):
    """By a call that has work for many, in a process whose pool is still empty."""
    rows = np.ones((800, 64))
    with threadpool_limits(limit):
        before = len(os.listdir("/proc/self/task"))
        ib.kl_matrix(rows, rows)
        return len(os.listdir("/proc/self/task")) - before


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("limit", [1, 3])
def test_threadpoolctl_sets_the_threads_of_a_forked_pool(limit):
    mixed_calls.run(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(threads_started, [limit]) == limit - 1


def test_omp_num_threads_sets_the_default():
    script = "import infobottle; print(infobottle.build_info().threads)"
    assert run_python(script, OMP_NUM_THREADS="5") == "5\n"


def test_a_limit_ends_with_its_block():
    before = ib.build_info().threads
    with threadpool_limits(before + 1, user_api="infobottle"):
        assert ib.build_info().threads == before + 1
    assert ib.build_info().threads == before


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity mask")
def test_the_affinity_mask_counts_again_after_a_limit():
    script = """
import os, time, infobottle, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    pass
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
time.sleep(0.01)
print(infobottle.build_info().threads)
"""
    assert run_python(script, OMP_NUM_THREADS="") == "1\n"


def test_results_pickle():
    results = [call() for call in mixed_calls.CALLS]
    results += [ib.gaussian_curve([[1, 0.5], [0.5, 1]], 1), ib.build_info()]
    for result in results:
        copy = pickle.loads(pickle.dumps(result))
        assert repr(copy) == repr(result)
        if isinstance(result, ib.Curve):
            assert mixed_calls.fingerprint(copy[1]) == mixed_calls.fingerprint(result[1])
        elif not isinstance(result, ib.BuildInfo):
            assert mixed_calls.fingerprint(copy) == mixed_calls.fingerprint(result)


@pytest.mark.parametrize("value", [ib.build_info(), ib.ConvergenceWarning(), ib.EstimateWarning()])
def test_pickles_name_the_public_package(value):
    assert b"infobottle." not in pickle.dumps(value)
    assert type(pickle.loads(pickle.dumps(value))) is type(value)


def test_python_exits_cleanly_while_daemon_threads_are_in_kernels():
    script = """
import threading, time, infobottle as ib
def work(sweeps):
    while True:
        ib.solve([[1, 2], [3, 1]], 5, accelerate=False, tol=0, max_iter=sweeps)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
for sweeps in (100, 10**9):
    threading.Thread(target=work, args=[sweeps], daemon=True).start()
time.slow_to_exit = Slow()
time.sleep(0.1)
print("done")
"""
    assert run_python(script) == "done\n"
