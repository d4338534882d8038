"""The ``compare`` fixture, and the table printed after a run."""

import dataclasses
import itertools
import json
from pathlib import Path

import pytest

import harness
from reference import SHARED_DATA

ROWS = []


def pytest_addoption(parser):
    parser.addoption("--rows", type=Path, help="also write the table's rows to this JSON file")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data folder ../shared/data is absent")
    return SHARED_DATA


@pytest.fixture
def compare(benchmark, request):
    """Time ``ours`` beside the fastest of ``baselines``, a dict of callables by name.

    ``error(our_result, their_result)`` is the gap between the two. ``target`` is the ratio aimed
    for; a miss is marked in the table. ``per`` divides all times (sweeps in a call, say);
    ``flops`` and ``n_bytes`` are per unit and set the floor. Returns the row.
    """

    def run(
        work, ours, baselines, *, error=None, target=None, per=1, flops=0, n_bytes=0, dtype="f8"
    ):
        rivals = {name: harness.best_time(call) for name, call in baselines.items()}
        against = min(rivals, key=lambda name: rivals[name][0])
        theirs, expected = rivals[against]
        seconds, result = harness.best_time(ours)
        benchmark.pedantic(ours, rounds=max(1, min(20, int(0.2 / seconds))))
        row = harness.Row(
            topic=request.module.__doc__,
            work=work,
            ours=seconds / per,
            baseline=theirs / per,
            against=against,
            error=None if error is None else float(error(result, expected)),
            target=target,
            floor=harness.floor_seconds(flops, n_bytes, dtype),
        )
        benchmark.extra_info.update(dataclasses.asdict(row), ratio=row.ratio)
        ROWS.append(row)
        return row

    return run


def pytest_terminal_summary(terminalreporter, config):
    for topic, rows in itertools.groupby(ROWS, lambda row: row.topic):
        terminalreporter.section(topic.splitlines()[0])
        terminalreporter.write_line(harness.table(rows))
    if path := config.getoption("--rows"):
        path.write_text(json.dumps([dataclasses.asdict(row) for row in ROWS], indent=1))
