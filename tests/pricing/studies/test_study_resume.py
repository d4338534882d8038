"""Studies that are stored, killed, resumed and spread over workers."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest

from infobottle import layerwise_information, pricing
from infobottle.commands import app
from infobottle.pricing.studies.fingerprint import fingerprint
from support.raw_frames import raw_frame

PANEL = pricing.simulate("linear", n_assets=30, n_months=60, n_characteristics=4)
OPTIONS = {
    "models": ["PCA", "IPCA+IB", "CA1"],
    "n_factors": [1, 2],
    "refit": True,
    "n_seeds": 2,
    "max_epochs": 3,
    "figures": False,
}
VERSION_1 = Path(__file__).parents[2] / "data" / "study_version_1"


def results(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.*") if path.name[0] != "."}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    pricing.study(PANEL, out=folder, **OPTIONS)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


def test_only_missing_and_damaged_fits_are_done_again(finished, folder):
    fits = sorted(folder.glob("fits/*"))
    fits[0].unlink()
    fits[1].write_text(fits[1].read_text()[:100])
    fits[2].write_text(fits[2].read_text().replace("30.0", "31.0"))
    with pytest.raises(ValueError, match="lacks 3 of its 12 fits"):
        pricing.load_study(folder)
    calls = []
    pricing.study(PANEL, out=folder, progress=lambda done, _: calls.append(done), **OPTIONS)
    assert calls == [9, 10, 11, 12]
    assert results(folder) == results(finished)


def nudged(field):
    values = getattr(PANEL, field).copy()
    values[-1] = np.nextafter(values[-1], 9)
    return dataclasses.replace(PANEL, **{field: values})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"panel": nudged("returns")}, "other data: sha256"),
        ({"panel": nudged("characteristics")}, "other data: sha256"),
        ({"panel": PANEL[1:]}, "other data: first_month is '2000-01' there and '2000-02' here"),
        ({"seed": 1}, "other settings: seed is 0 there and 1 here"),
        ({"refit": False}, "other settings: refit"),
        ({"models": {"PCA": "PCA", "IPCA+IB": "IPCA+IB", "CA1": "CA2"}}, "settings.*'CA1'"),
    ],
)
def test_other_data_or_settings_are_refused(finished, folder, change, message):
    with pytest.raises(ValueError, match=message):
        pricing.study(**{"panel": PANEL, **OPTIONS, **change}, out=folder)
    assert results(folder) == results(finished)


def test_other_observed_factors_and_foreign_fits_are_refused(folder, tmp_path):
    options = {"models": ["FF"], "n_factors": 1, "figures": False, "out": tmp_path / "other"}
    pricing.study(PANEL, factors=PANEL.true_factors, **options)
    with pytest.raises(ValueError, match="observed factors for 'FF'"):
        pricing.study(PANEL, factors=PANEL.true_factors + 1e-9, **options)
    shutil.copytree(tmp_path / "other/fits", folder / "fits", dirs_exist_ok=True)
    with pytest.raises(ValueError, match="comes from other data or settings"):
        pricing.study(PANEL, out=folder, **OPTIONS)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("table1.tex", "mine", "already has table1.tex"),
        ("study.json", "[1]", "not written by a study"),
        ("study.json", '{"infobottle_study": 1}', "edited or is damaged"),
        ("study.json", '{"infobottle_study": 2}', "format version 2"),
    ],
)
def test_other_peoples_files_are_not_overwritten(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        pricing.study(PANEL, out=tmp_path, **OPTIONS)
    assert results(tmp_path) == {name: text.encode()}


def test_a_study_that_could_not_start_does_not_block_its_folder(finished, tmp_path):
    with (
        mock.patch.object(pricing.Autoencoder, "fit", side_effect=ValueError("no such GPU")),
        pytest.raises(ValueError, match="no such GPU"),
    ):
        pricing.study(PANEL, out=tmp_path, device="cuda:9", **OPTIONS)
    pricing.study(PANEL, out=tmp_path, **OPTIONS)
    assert results(tmp_path) == results(finished)


def test_a_failed_write_names_the_file_that_was_meant(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="file/model'"):
        pricing.IPCA(1).fit(PANEL).save(tmp_path / "file" / "model")


def test_a_version_1_folder_opens():
    assert json.loads((VERSION_1 / "study.json").read_text())["infobottle_study"] == 1
    result = pricing.load_study(VERSION_1)
    written = pd.read_csv(VERSION_1 / "table1.csv", index_col=0).drop(columns="notes")
    np.testing.assert_allclose(100 * result.table(), written, rtol=1e-5)
    assert result.information("test").values.shape == (12, 2)
    assert len(result.figure2().axes) == 3


#: The settings of ``VERSION_1``, whose manifest names no estimator, and a panel of the same size.
VERSION_1_CALL = {
    "panel": pricing.simulate("linear", n_assets=45, n_months=9, n_characteristics=3),
    "models": ["FF", "IPCA", "CA1+IB"],
    "n_factors": 1,
    "bottleneck": 1e-3,
    "n_seeds": 1,
    "max_epochs": 2,
    "figure_factors": 1,
    "figure_months": 2,
}


def test_the_hash_of_a_panel_is_the_one_that_stored_studies_have():
    rows = np.arange(80_000)
    panel = pricing.Panel(
        months=pd.period_range("2000-01", periods=8, freq="M"),
        offsets=10_000 * np.arange(9),
        assets=pd.RangeIndex(10_000),
        asset_codes=(rows % 10_000).astype(np.int32),
        returns=np.where(rows % 7, rows / 2**20, np.nan),
        characteristics=(np.arange(400_000, dtype=np.float32) / 2**20).reshape(-1, 5),
        names=tuple("abcdE"),
        market_values=rows + 1.0,
    )
    assert fingerprint(panel)["sha256"].startswith("8ff40249c37107b8fd22e808")


def test_a_folder_keeps_the_estimator_that_it_began_with(tmp_path, monkeypatch):
    monkeypatch.setattr("infobottle.pricing.studies.request.ESTIMATOR", "copula")
    monkeypatch.setattr("infobottle.pricing.studies.run.write_results", lambda *_: None)  # slow
    data = json.loads((VERSION_1 / "study.json").read_text())["data"]
    monkeypatch.setattr("infobottle.pricing.studies.run.fingerprint", lambda _: data)
    old, new = shutil.copytree(VERSION_1, tmp_path / "old"), tmp_path / "new"
    measure = mock.Mock(wraps=layerwise_information)
    monkeypatch.setattr("infobottle.pricing.studies.jobs.layerwise_information", measure)

    def methods_used(folder):
        measure.reset_mock()
        result = pricing.study(out=folder, **VERSION_1_CALL)
        key = result.settings["figures"]["information"]["fits"][0]
        assert pricing.load_study(folder).information().method == result.information().method
        (folder / "fits" / f"{key}.json").unlink()
        used = {call.kwargs["method"] for call in measure.call_args_list}
        return result.information().method, used

    with mock.patch.object(pricing.Model, "fit", side_effect=AssertionError("fitted again")):
        assert methods_used(old) == ("linear", set())
    assert (old / "study.json").read_bytes() == (VERSION_1 / "study.json").read_bytes()
    assert methods_used(old) == ("linear", {"linear"})

    assert methods_used(new) == ("copula", {"copula"})
    assert json.loads((new / "study.json").read_text())["estimator"] == "copula"
    monkeypatch.setattr("infobottle.pricing.studies.request.ESTIMATOR", "linear")
    assert methods_used(new) == ("copula", {"copula"})


KILLER = """
import os, random, signal, sys, time
from pathlib import Path
from test_study_resume import OPTIONS, PANEL, pricing

pricing.study(PANEL, **OPTIONS)
start = time.perf_counter()
pricing.study(PANEL, **OPTIONS)
delay, folder = (time.perf_counter() - start) / 8, Path(sys.argv[1])
random.seed(0)
while True:
    if (child := os.fork()) == 0:
        pricing.study(PANEL, out=folder, **OPTIONS)
        os._exit(0)
    time.sleep(random.uniform(0, delay))
    os.kill(child, signal.SIGKILL)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(status)
    print(len(list(folder.glob("fits/*.json"))), flush=True)
    delay *= 1.15
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_study_killed_at_random_moments_gives_the_same_files(finished, tmp_path):
    # One thread, since OpenMP does not survive a fork.
    settings = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", KILLER, tmp_path]
    output = subprocess.check_output(command, env=os.environ | settings, timeout=200)
    stored = list(map(int, output.split()))
    assert stored == sorted(stored)
    assert any(0 < count < 12 for count in stored)
    assert results(tmp_path) == results(finished)


class WholeCallsOnly(joblib.parallel.ThreadingBackend):
    """Like Ray's backend, which cannot hand over results one at a time."""

    supports_return_generator = False


@pytest.mark.parametrize("backend", ["loky", WholeCallsOnly()], ids=["processes", "whole calls"])
def test_joblib_backends_give_the_same_files(finished, tmp_path, backend):
    with joblib.parallel_config(backend, max_nbytes=1000):
        pricing.study(PANEL, out=tmp_path, n_jobs=2, **OPTIONS)
    assert results(tmp_path) == results(finished)


class Witness:
    """Notes each process that unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        with state["log"].open("a") as file:
            print(os.getpid(), file=file)


def test_dask_gives_the_same_files_though_a_worker_dies(finished, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("infobottle.pricing.studies.workers.PIECE_BYTES", 20_000)
    log, out = tmp_path / "deliveries", tmp_path / "study"
    panel = dataclasses.replace(PANEL, report=Witness(log))
    killed = []

    def kill_a_worker(done, _):
        if done == 2:
            killed.append(int(log.read_text().split()[0]))
            os.kill(killed[0], signal.SIGKILL)

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        with joblib.parallel_config("dask"):
            pricing.study(panel, out=out, progress=kill_a_worker, **OPTIONS)
        raw_frame().to_parquet(tmp_path / "panel.parquet")
        line = "--timing lagged --models IPCA --n-factors 1,2 --no-figures --scheduler"
        files = [str(tmp_path / "panel.parquet"), "--out", str(tmp_path / "command")]
        app(["study", *files, *line.split(), cluster.scheduler_address], standalone_mode=False)
        assert len(pricing.load_study(tmp_path / "command").fits) == 2
        assert not any("infobottle" in name for name in cluster.scheduler.worker_plugins)
        assert killed[0] not in client.run(os.getpid, on_error="ignore").values()
    deliveries = log.read_text().split()
    assert len(deliveries) == len(set(deliveries)) >= 2
    assert results(out) == results(finished)
