"""Pickles made by release 0.1.0 open whole through `infobottle upgrade`."""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import infobottle as ib
import infobottle.upgrade
from infobottle import capi, pricing
from infobottle.__main__ import main
from infobottle.cluster import IBClustering
from infobottle.nn import Bottleneck
from infobottle.upgrade import Unpickler, upgrade

# Made by commit 780bce6. expected.npz has what their methods returned there.
RELEASED = Path(__file__).parent / "data" / "pickles_version_1"
EXPECTED = np.load(RELEASED / "expected.npz")
PUBLIC_MODULES = ("infobottle", "infobottle.pricing", "infobottle.jit")


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in PUBLIC_MODULES or not module.startswith("infobottle")
        return super().find_class(module, name)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    pytest.importorskip("pandas", "3", reason="older pandas cannot read the frames of pandas 3")
    objects = {}
    for old in RELEASED.glob("*.pickle"):
        upgrade(old, new := tmp_path_factory.mktemp("upgraded") / old.name)
        objects |= PublicOnly(io.BytesIO(new.read_bytes())).load()
    return objects


@pytest.mark.parametrize("name", ["curve", "sparse_curve", "torch_curve", "textbook_curve"])
def test_a_curve_still_gives_its_solutions(stored, name):
    curve = stored[name]
    assert type(curve) is ib.Curve
    assert isinstance(curve[2].encoder, torch.Tensor) == (name == "torch_curve")
    assert_allclose(curve[2].encoder, EXPECTED[f"{name}_encoder"], atol=1e-6)
    assert curve[2].relevance == pytest.approx(float(curve.relevance[2]))
    assert curve.plot().lines


def test_other_results(stored):
    onset = stored["onset"]
    assert_allclose(onset.predict(1.01 * onset.beta), EXPECTED["onset_prediction"])
    assert stored["onsets"].predict(1.01 * onset.beta)[1][0] == onset.predict(1.01 * onset.beta)[1]
    assert_allclose(stored["gaussian"].projection(5.0), EXPECTED["gaussian_projection"])
    assert stored["solution"].objective == pytest.approx(stored["jit_solution"].objective)
    assert stored["solution"].objective == pytest.approx(stored["stack"].objective[0])
    assert stored["layerwise"].null.shape == (2, 2, 2)
    assert stored["layerwise"].plot().lines
    assert stored["build_info"].version == "0.1.0"
    assert all(repr(value) for value in stored.values())


@pytest.mark.parametrize(
    "name", ["ipca", "ipca_ib", "pca", "fama_french", "autoencoder", "neural_ipca"]
)
def test_a_model_gives_the_same_forecasts(stored, name):
    forecasts = stored[name].predict(stored["test_panel"])
    assert_allclose(forecasts[["fitted", "forecast"]], EXPECTED[name], atol=1e-6)


def test_panels_scores_and_studies(stored):
    assert stored["unfitted"].n_factors == 3
    assert stored["read_panel"].names == ("size",)
    assert str(stored["read_panel"].report)
    assert stored["scores"].total_r2 == pytest.approx(
        stored["ipca"].score(stored["test_panel"]).total_r2
    )
    assert_allclose(stored["study"].table(), EXPECTED["study_table"])
    assert isinstance(stored["error"], pricing.UnavailableError)


def test_a_file_of_torch_save_opens_with_the_upgrade_as_its_pickle_module():
    path = RELEASED / "results.pt"
    curve = torch.load(path, pickle_module=infobottle.upgrade, weights_only=False)["c"]
    assert curve[1].relevance == pytest.approx(0.13713447)


def test_the_command_keeps_every_pickle_of_a_file(tmp_path, monkeypatch):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_bytes((RELEASED / "results.pickle").read_bytes() + pickle.dumps(ib.onset(np.eye(2))))
    monkeypatch.setattr(sys, "argv", ["infobottle", "upgrade", str(old), str(new)])
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code
    with new.open("rb") as file:
        assert len(pickle.load(file)["curve"]) == 3
        assert pickle.load(file).beta == pytest.approx(1)


def test_the_unpickler_reads_bytes_from_anywhere():
    assert (
        len(Unpickler(io.BytesIO((RELEASED / "results.pickle").read_bytes())).load()["curve"]) == 3
    )


@pytest.mark.parametrize("stored", [IBClustering(2), Bottleneck(2, 1), capi.Status.OK])
def test_the_unpickler_reads_todays_classes_too(stored):
    assert type(Unpickler(io.BytesIO(pickle.dumps(stored))).load()) is type(stored)


@pytest.mark.parametrize(
    "content", [b"", b"date,ret\n", b"gvkey,ret\n", b"cusip\nret\n", pickle.dumps([1] * 99)[:50]]
)
def test_a_file_that_is_no_pickle_is_refused(content, tmp_path):
    (old := tmp_path / "old").write_bytes(content)
    with pytest.raises(ValueError, match="cannot be read as a pickle"):
        upgrade(old, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_no_file_is_overwritten(tmp_path):
    (old := tmp_path / "old").write_bytes(content := (RELEASED / "results.pickle").read_bytes())
    with pytest.raises(ValueError, match="exists already"):
        upgrade(old, old)
    assert old.read_bytes() == content


def test_a_pickled_score_function_names_the_public_package():
    assert (
        PublicOnly(io.BytesIO(pickle.dumps(ib.mutual_info_scores))).load() is ib.mutual_info_scores
    )
