"""A study's hold on its folder, its fits from another release, and workers that fail."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import joblib
import pytest
import torch

from infobottle import pricing
from infobottle.pricing.networks.trainer import Trainer
from infobottle.pricing.studies.store import Store
from support.panels import blanked, thinned

PANEL = pricing.simulate("linear", n_assets=60, n_months=36, n_characteristics=4)
OPTIONS = {"models": ["FF", "PCA", "IPCA"], "n_factors": 2, "figures": False}
OPTIONS["factors"] = PANEL.true_factors

STALLED = """
import sys, time
from infobottle import pricing
def stall(done, total):
    if done:
        print("ready", flush=True)
        time.sleep(100)
panel = pricing.simulate("linear", n_assets=60, n_months=36, n_characteristics=4)
options = {"models": ["FF", "PCA", "IPCA"], "n_factors": 2, "factors": panel.true_factors}
pricing.study(panel, figures=False, out=sys.argv[1], n_jobs=2, progress=stall, **options)
"""


def test_a_kill_frees_the_folder_and_ends_the_workers(tmp_path):
    psutil = pytest.importorskip("psutil")
    with subprocess.Popen(
        [sys.executable, "-c", STALLED, tmp_path], stdout=subprocess.PIPE
    ) as first:
        try:
            assert first.stdout.readline() == b"ready\n"
            children = psutil.Process(first.pid).children()
            with pytest.raises(ValueError, match="Another study is running"):
                pricing.study(PANEL, out=tmp_path, **OPTIONS)
        finally:
            first.kill()
        # The children share the pipe, so it closes only when the last of them has ended.
        first.communicate(timeout=60)
    assert len(children) >= 2
    assert len(pricing.study(PANEL, out=tmp_path, **OPTIONS).fits) == 3


LATE_WORKER = """
import sys, time
from infobottle.pricing.studies.workers import _end_with_parent
_end_with_parent(int(sys.argv[1]), None, ())
time.sleep(20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process as killed")
def test_a_worker_that_starts_after_the_kill_ends_too():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        parent.kill()  # Nobody waits for it until the block ends.
        worker = subprocess.run(
            [sys.executable, "-c", LATE_WORKER, str(parent.pid)], capture_output=True
        )
    assert (worker.returncode, worker.stderr) == (1, b"")


def test_the_same_process_cannot_take_a_folder_twice_and_an_error_frees_it(tmp_path):
    def intrude(done, total):
        pricing.study(PANEL[1:], out=tmp_path, **OPTIONS)

    with pytest.raises(ValueError, match="Another study is running"):
        pricing.study(PANEL, out=tmp_path, progress=intrude, **OPTIONS)
    (stale := tmp_path / "fits" / f".{'0' * 16}.partial").write_text("half")
    pricing.study(PANEL, out=tmp_path, **OPTIONS)
    assert not stale.exists()


@pytest.mark.parametrize(
    ("panel", "n_redone"),
    [
        (PANEL, 0),
        (thinned(PANEL, slice(2), 3), 2),
        (blanked(PANEL, 0, [0], n_months=5), 1),
        (dataclasses.replace(PANEL[2:], months_per_period=3), 3),
    ],
    ids=["ordinary", "thin", "late characteristic", "not monthly"],
)
def test_fits_of_the_first_release_stay_only_if_they_would_come_out_the_same(
    tmp_path, panel, n_redone
):
    expected = pricing.study(panel, out=tmp_path, **OPTIONS)
    store = Store.open(tmp_path)
    for record in store.records().values():
        del record["revision"]
        store.add(record)
    with pytest.warns(UserWarning, match=f"{n_redone} fits") if n_redone else nullcontext():
        found = pricing.study(panel, out=tmp_path, **OPTIONS)
    assert found.scores.equals(expected.scores)
    assert (
        sum("revision" in record for record in pricing.load_study(tmp_path).fits.values())
        == n_redone
    )
    if n_redone:
        assert "revision" not in json.dumps(pricing.load_study(tmp_path / "superseded").fits)


def test_a_fit_that_keeps_killing_its_dask_worker_is_an_error():
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")

    class Deadly(pricing.IPCA):
        def fit(self, *_):
            os.kill(os.getpid(), signal.SIGKILL)

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
        pytest.raises(ChildProcessError, match="A worker died"),
    ):
        pricing.study(PANEL, models={"deadly": Deadly}, n_factors=1, figures=False)


def test_the_panel_goes_into_the_object_store_of_ray_once(monkeypatch):
    sent = []

    class RayBackend(joblib.parallel.ThreadingBackend):
        __module__ = "ray.util.joblib.ray_backend"
        supports_return_generator = False

        def submit(self, calls, callback=None):
            sent.extend(argument for _, arguments, _ in calls.items for argument in arguments)
            return super().submit(calls, callback)

    ray = SimpleNamespace(put=mock.Mock(return_value="place"), get={"place": PANEL}.get)
    monkeypatch.setitem(sys.modules, "ray", ray)
    with joblib.parallel_config(RayBackend(), n_jobs=2):
        result = pricing.study(PANEL, **OPTIONS)
    ray.put.assert_called_once_with(PANEL)
    assert sent
    assert not any(argument is PANEL for argument in sent)
    assert result.scores.equals(pricing.study(PANEL, **OPTIONS).scores)


def test_threads_take_turns_to_capture_their_graphs(monkeypatch):
    underway = threading.Lock()

    class Graph:
        def capture_begin(self, **_):
            assert underway.acquire(blocking=False)

        def capture_end(self):
            underway.release()

    for name, stand_in in {"CUDAGraph": Graph, "Stream": object, "stream": nullcontext}.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    trainers = [SimpleNamespace(_graph=None, step=lambda: time.sleep(0.01)) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Trainer._capture, trainers))
    assert all(trainer._is_captured for trainer in trainers)
