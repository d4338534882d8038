"""The ``compare`` fixture, which makes a case into one pytest-benchmark group.

To add a case, write a test in the ``bench_*.py`` file of its topic:

    @pytest.mark.against("NumPy")
    def test_bins(compare):
        x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
        compare(
            "joint_table, 1,000,000 samples in 20 bins",
            lambda: ib.joint_table(x, y, bins=20),
            lambda: numpy_table(x, y, bins=20),
            tolerance=0,
        )

The mark names the baselines, in the order of their calls. The test runs once for infobottle and
once for each baseline, and times that side alone, so slow inputs belong in a fixture. The runs of
the baselines are marked ``baseline``. A case without a baseline has no mark, and asserts on what
``compare`` returns. ``Case.__call__`` describes the other arguments.

Use only the public API, and name any method whose default may change, so that the suite also runs
on earlier releases. Try a case with ``make bench ARGS="-k test_bins"``. A new file also needs a
section in docs/benchmarks.md; see page.py.
"""

import dataclasses
import time

import numpy as np
import pytest

import infobottle as ib
from support.shared_data import shared_data  # noqa: F401

OURS = "infobottle"
#: BLAS workers spin for a while after a product, which would slow whichever side runs next.
SETTLING_SECONDS = 0.15


def largest_gap(ours, theirs):
    """For NumPy's arrays and torch's, on any device."""
    if hasattr(ours, "cpu"):
        ours, theirs = ours.cpu(), theirs.cpu()
    return np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).max()


class Case:
    """Times one side of a case, and checks our result against a baseline's."""

    #: Our latest result by its case. It waits here for the baselines, which run next.
    latest = {}  # noqa: RUF012

    def __init__(self, benchmark, side, baseline_names, baselines_selected):
        self.benchmark, self.side = benchmark, side
        self.baseline_names, self.baselines_selected = baseline_names, baselines_selected
        #: Ends each timed call. A GPU's benchmarks wait for the device here.
        self.finish = None

    def __call__(
        self,
        work,
        ours,
        *baselines,
        tolerance=None,
        error=largest_gap,
        target=None,
        floor=None,
        per=1,
        rounds=None,
        slow_baseline=False,
    ):
        """Returns the result of the side that was timed.

        Parameters
        ----------
        work : str
            The name of the group, and of its row on the page. No two cases share one.
        ours, *baselines : callable
            Each does the work once, and returns its result.
        tolerance : float
            The largest error that passes. A case with baselines must give it.
        error : callable
            The error, from our result and a baseline's.
        target : float, optional
            The ratio aimed for. The page marks a miss.
        floor : floors.Floor or callable, optional
            The least work that a call needs, or a function that finds it from our result.
        per : int
            The page divides the times by this: the sweeps in a call, say.
        rounds : int, optional
            Time just so many calls. It spares pytest-benchmark's two untimed ones, so give it
            where each side takes a quarter of a second or more.
        slow_baseline : bool
            The baselines take seconds. Each is timed once, and none runs when they are deselected;
            otherwise the first then runs untimed, so that the error is still checked.
        """
        if baselines and tolerance is None:
            raise TypeError(f"{work!r} has baselines, so it needs a tolerance.")
        calls = dict(zip([OURS, *self.baseline_names], [ours, *baselines], strict=True))
        info = self.benchmark.extra_info
        self.benchmark.group = work
        info.update(side=self.side, target=target, per=per)

        def check(our_result, their_result):
            info["error"] = float(error(our_result, their_result))
            assert info["error"] <= tolerance, work

        if self.side == OURS:
            result = self.time(ours, rounds)
            Case.latest = {work: result}
            if floor:
                info["floor"] = dataclasses.asdict(floor(result) if callable(floor) else floor)
            if baselines and not self.baselines_selected and not slow_baseline:
                check(result, baselines[0]())
        else:
            result = self.time(calls[self.side], 1 if slow_baseline else rounds)
            check(Case.latest[work] if work in Case.latest else ours(), result)
        return result

    def time(self, call, rounds):
        def finished():
            result = call()
            self.finish()
            return result

        timed = finished if self.finish else call
        time.sleep(SETTLING_SECONDS)
        return self.benchmark.pedantic(timed, rounds=rounds) if rounds else self.benchmark(timed)


def baseline_names(node):
    mark = node.get_closest_marker("against")
    return mark.args if mark else ()


@pytest.fixture
def compare(benchmark, side, request):
    selected = any(item.get_closest_marker("baseline") for item in request.session.items)
    return Case(benchmark, side, baseline_names(request.node), selected)


def pytest_configure(config):
    config.addinivalue_line("markers", "against(*names): the baselines of a benchmark case")
    config.addinivalue_line("markers", "baseline: times something other than infobottle")


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc):
    """Makes a test for each side. It comes last, so that the sides of a case run in a row."""
    if "side" in metafunc.fixturenames:
        names = baseline_names(metafunc.definition)
        baselines = [pytest.param(name, marks=pytest.mark.baseline) for name in names]
        metafunc.parametrize("side", [OURS, *baselines])


def pytest_benchmark_update_machine_info(machine_info):
    build = ib.build_info()
    machine_info.update(threads=build.threads, instruction_set=build.instruction_set)
    # The clock's rate differs from run to run, and would make each look like another machine's.
    for key in "hz_actual", "hz_actual_friendly", "hz_advertised", "hz_advertised_friendly":
        machine_info["cpu"].pop(key, None)
