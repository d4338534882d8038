"""Model files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from infobottle import pricing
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
