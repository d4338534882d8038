"""Model files."""

import fcntl
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from infobottle import pricing
from infobottle.pricing.models import saving
from support.panels import MODELS, ragged_panel

TRAIN, TEST = ragged_panel([40, 25] * 12, 4).split(20)
VERSION_1 = Path(__file__).parents[1] / "data" / "model_version_1.safetensors"

PREDICT = """
import joblib, pathlib, sys
from infobottle import pricing
folder = pathlib.Path(sys.argv[1])
test, models = joblib.load(folder / "given.joblib", mmap_mode="r")
loaded = [pricing.load(folder / name) for name in models]
results = [(m.settings, m.predict(test), m.evaluate(test)) for m in [*loaded, *models.values()]]
joblib.dump(results, folder / "results.joblib")
"""


def test_saved_and_pickled_models_predict_identically_in_a_new_process(tmp_path):
    models = {name: make().fit(TRAIN) for name, make in MODELS.items()}
    for name, model in models.items():
        model.save(tmp_path / name)
    joblib.dump((TEST, models), tmp_path / "given.joblib")
    subprocess.run([sys.executable, "-c", PREDICT, tmp_path], check=True)
    results = joblib.load(tmp_path / "results.joblib")
    for model, (settings, table, months) in zip([*models.values()] * 2, results, strict=True):
        assert settings == model.settings
        pd.testing.assert_frame_equal(table, model.predict(TEST), check_exact=True)
        pd.testing.assert_frame_equal(months, model.evaluate(TEST), check_exact=True)


def test_a_version_1_file_still_loads():
    expected = json.loads(VERSION_1.with_suffix(".json").read_text())
    z = np.sin(np.arange(48, dtype=np.float32) ** 2).reshape(12, 4)
    panel = pricing.Panel(
        months=pd.period_range("2030-01", periods=2, freq="M"),
        offsets=np.array([0, 6, 12]),
        assets=pd.Index(range(6)),
        asset_codes=np.arange(12, dtype=np.int32) % 6,
        returns=0.1 * np.cos(np.arange(12.0)),
        characteristics=z,
        names=TRAIN.names,
    )
    model = pricing.load(VERSION_1)
    assert (type(model), model.hidden, model.bottleneck_) == (pricing.Autoencoder, (5, 3), 1e-3)
    with pytest.warns(UserWarning, match="skip the months"):
        table = model.predict(panel)
    for column in "fitted", "forecast":
        np.testing.assert_allclose(table[column], expected[column], atol=1e-6)


def test_damaged_and_foreign_files_get_clear_errors(tmp_path):
    good, path = VERSION_1.read_bytes(), tmp_path / "model"
    for content, message in (
        (b"", "truncated or damaged"),
        (good[:100], "truncated or damaged"),
        (good[:-1], "truncated or damaged"),
        (good[:-20] + bytes([good[-20] ^ 1]) + good[-19:], "checksum differs"),
        (good.replace(b"[5, 3]", b"[9, 3]"), "checksum differs"),
        (b"date,asset\n2000-01,1\n", "not written by model.save"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "is a safetensors file, but"),
        (good.replace(b'format_version\\": 1', b'format_version\\": 2'), "version 2.*upgrade"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            pricing.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        pricing.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", pricing.IPCA(2).fit(TRAIN)
    path.write_bytes(b"before")

    def full(descriptor):
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"No space left.*model"):
            model.save(path)
    with pytest.raises(ValueError, match="has not been fitted"):
        pricing.IPCA().save(path)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        model.save(tmp_path / "absent" / "model")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"before"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_through_a_link_keeps_the_link_and_the_permissions(tmp_path, mode):
    (path := tmp_path / "model").touch()
    path.chmod(mode)
    (link := tmp_path / "link").symlink_to(path)
    pricing.IPCA(2).fit(TRAIN).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert pricing.load(path).n_factors == 2


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_only_a_regular_file_is_replaced(tmp_path, make):
    make(path := tmp_path / "model")
    with pytest.raises(OSError, match="Not a regular file"):
        pricing.IPCA(2).fit(TRAIN).save(path)
    assert not path.is_file()
    assert list(tmp_path.iterdir()) == [path]


def test_saving_clears_only_what_a_dead_writer_left(tmp_path):
    stale, live, just_made = (tmp_path / f".{digit * 16}.partial" for digit in "012")
    for path in stale, live, tmp_path / ".notes.partial":
        path.write_text("half")
    just_made.touch()
    with live.open("ab") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        pricing.IPCA(2).fit(TRAIN).save(tmp_path / "model")
    assert set(os.listdir(tmp_path)) == {live.name, just_made.name, ".notes.partial", "model"}


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    class Mine(pricing.IPCA):
        pass

    resized, widened, mistyped = (MODELS[name]().fit(TRAIN) for name in ("PCA", "CA0", "IPCA"))
    resized.n_factors, widened.hidden, mistyped.bottleneck = 2, (8,), "high"
    for model, message in (
        (Mine(2).fit(TRAIN), "Mine is not one of infobottle's own"),
        (resized, "no longer match"),
        (widened, "no longer match"),
        (mistyped, "bottleneck is 'high'"),
    ):
        with pytest.raises(ValueError, match=message):
            model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_stored_factors_load_whatever_their_names(tmp_path):
    model = MODELS["FamaFrench"]().fit(TRAIN)
    settings = {"factors": ["WML", "risk_free", "SMB"], "n_factors": 3}
    saving.write(tmp_path / "model", "FamaFrench", settings, model._state)
    assert pricing.load(tmp_path / "model").score(TEST) == model.score(TEST)
