"""Studies that grow, keep their models, and compare their rows."""

import json
import pickle
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from infobottle import pricing
from infobottle.commands import app
from infobottle.pricing.studies.store import Store
from support.raw_frames import raw_frame

PANEL = pricing.simulate("linear", n_assets=45, n_months=60, n_characteristics=4)
QUICK = {"n_seeds": 1, "max_epochs": 2}
VERSION_1 = Path(__file__).parents[2] / "data" / "study_version_1"


def run(out, models, n_factors=2, panel=PANEL, **options):
    """The study, and how many fits it did."""
    calls, options = [], {"figures": False, **QUICK} | options
    result = pricing.study(
        panel,
        models=models,
        n_factors=n_factors,
        out=out,
        progress=lambda *c: calls.append(c),
        **options,
    )
    assert calls[-1] == (len(result.fits), len(result.fits))
    return result, len(calls) - 1


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_another_model_or_k_fits_only_what_is_missing(tmp_path):
    run(tmp_path, ["IPCA"], refit=True, n_seeds=7)
    before = files(tmp_path / "fits")
    assert run(tmp_path, ["IPCA", "CA1"], refit=True)[1] == 2
    grown, n_fits = run(tmp_path, ["IPCA", "CA1"], [1, 2], refit=True)
    assert n_fits == 4
    assert before.items() <= files(tmp_path / "fits").items()
    expected = run(None, ["IPCA", "CA1"], [1, 2], refit=True)[0]
    for result in (grown, pricing.load_study(tmp_path)):
        assert_frame_equal(result.scores, expected.scores, check_exact=True)
    before = files(tmp_path)
    assert run(tmp_path, ["IPCA"], 1, refit=True, seed=3)[1] == 0
    assert files(tmp_path) == before


def test_rows_at_different_k_leave_gaps_that_can_be_filled(tmp_path):
    run(tmp_path, {"own": lambda k: pricing.IPCA(k, constant=False)}, 1)
    result = run(tmp_path, ["PCA", "FF"], 2)[0]
    assert result.table().notna().to_numpy().tolist() == [[True, False], [False, True], [False] * 2]
    assert "has not been fitted" in str(result)
    before = files(tmp_path)
    with pytest.raises(ValueError, match="other settings or observed factors for 'own'"):
        run(tmp_path, {"own": "IPCA"}, 3)
    assert files(tmp_path) == before
    result, n_fits = run(tmp_path, ["PCA", "FF"], [1, 2], factors=PANEL.true_factors)
    assert (n_fits, result.table().notna().sum().sum()) == (3, 5)


def test_interrupted_growth_loses_nothing(tmp_path):
    first = run(tmp_path, ["IPCA"], refit=True)[0]

    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pricing.study(
            PANEL, models="PCA", n_factors=2, refit=True, figures=False, out=tmp_path, progress=stop
        )
    assert_frame_equal(run(tmp_path, ["IPCA"], refit=True)[0].scores, first.scores)
    assert run(tmp_path, ["PCA"], refit=True)[1] == 1


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A folder of release 0.1.0, and a call that it takes for its own."""
    data = json.loads((VERSION_1 / "study.json").read_text())["data"]
    monkeypatch.setattr("infobottle.pricing.studies.run.fingerprint", lambda _: data)
    monkeypatch.setattr("infobottle.pricing.studies.figures.save", lambda *_: None)  # It is slow.
    panel = pricing.simulate("linear", n_assets=45, n_months=9, n_characteristics=3)
    return shutil.copytree(VERSION_1, tmp_path / "old"), {"panel": panel, "bottleneck": 1e-3}


def test_a_released_folder_grows_and_keeps_its_networks(released):
    folder, options = released
    old = pricing.load_study(folder)
    assert "did not record it" in old.to_text("turnover")
    result, n_fits = run(folder, ["FF", "IPCA", "CA1+IB", "PCA"], 1, **options)
    assert n_fits == 1
    assert_frame_equal(result.scores[:3], old.scores)
    assert result.information().values.shape == old.information().values.shape
    assert "Historical mean" in result.to_text("predictive_r2")
    assert result.compare("IPCA").loc[("PCA", 1, "total_r2")].notna().all()
    with pytest.raises(ValueError, match=r"other settings or observed factors for 'CA1\+IB'"):
        run(folder, {"CA1+IB": "CA2+IB"}, 1, **options)


@pytest.mark.parametrize(
    ("models", "k", "n_missing"),
    [
        ("CA1+IB", [1, 2], 1),
        ({"CA1+IB": lambda k: pricing.Autoencoder(k, bottleneck=1e-3, **QUICK)}, [1, 2], 1),
        (["CA0", "NeuralIPCA"], 1, 2),
    ],
)
def test_networks_that_join_a_released_folder_are_trained_as_its_own(
    released, models, k, n_missing
):
    folder, options = released
    before = files(folder / "fits")
    result, n_fits = run(folder, models, k, keep_models=True, **options)
    is_kept_again = "CA1+IB" in models
    assert n_fits == n_missing + is_kept_again
    assert len(before.items() - files(folder / "fits").items()) == is_kept_again
    for name in [models] if isinstance(models, str) else models:
        model = result.model(name, np.max(k))
        assert (model.averaging, model.final_epochs, model.patience) == (0, 0, 15)
        assert len(model.hidden) <= 1
    assert run(folder, models, k, keep_models=True, **options)[1] == 0


def test_a_new_row_of_ones_own_joins_a_released_folder_as_it_is_written(released):
    folder, options = released
    models = {"Deep": lambda k: pricing.NeuralIPCA(k, **QUICK), "CA1+IB": "CA1+IB"}
    assert run(folder, models, 1, **options)[1] == 1
    result, n_fits = run(folder, models, [1, 2], **options)
    cells = result.settings["cells"]
    averaging = {c["model"]: c["settings"].get("averaging") for c in cells if c["fits"]}
    assert (n_fits, averaging) == (2, {"IPCA": None, "CA1+IB": None, "Deep": 0.99})


def test_a_folder_without_networks_gets_todays_training(tmp_path):
    run(tmp_path, "IPCA")
    for k in (1, 2):
        assert run(tmp_path, "CA1", k, keep_models=True)[0].model("CA1", k).averaging == 0.99


def test_a_second_set_of_superseded_fits_has_its_own_folder(tmp_path):
    for models, place in ((["IPCA"], "superseded"), (["IPCA", "PCA"], "superseded-2")):
        run(tmp_path, models)
        store = Store.open(tmp_path)
        for record in store.records().values():
            store.add(record | {"revision": 99})
        with pytest.warns(UserWarning, match=f"{place}/"):
            run(tmp_path, models)
        assert list(pricing.load_study(tmp_path / place).table().index) == models


@pytest.mark.parametrize("stored", [True, False])
def test_kept_models_give_the_studys_own_forecasts(tmp_path, stored):
    result = run(tmp_path if stored else None, ["IPCA", "CA1"], refit=True, keep_models=True)[0]
    result = pickle.loads(pickle.dumps(pricing.load_study(tmp_path) if stored else result))
    test = PANEL[40:]
    for name in ("IPCA", "CA1"):
        months = result.months.loc[name, 2]
        result.model(name, 2).update(PANEL[52:])  # It changes only that copy.
        assert_frame_equal(result.model(name, 2).evaluate(PANEL[52:]), months[12:])
        assert_frame_equal(result.model(name, 2, window=0).evaluate(test[:12]), months[:12])
        table = result.forecasts(name, 2, PANEL)
        errors = ((test.returns - table.forecast) ** 2).groupby(table.date).sum()
        assert errors.to_numpy() == pytest.approx(months.predictive_error.to_numpy())
    with pytest.raises(ValueError, match="no 'IPCA' with n_factors=3"):
        result.model("IPCA", 3)
    with pytest.raises(ValueError, match="pass later months"):
        result.forecasts("IPCA", 2, PANEL[:40])


def test_forecasts_warn_only_of_months_that_the_caller_left_out(recwarn):
    panel = PANEL.where(PANEL.months[40] != PANEL.dates)
    cuts = {"train_end": 20, "validation_end": 40}
    result = run(None, "IPCA", panel=panel, keep_models=True, **cuts)[0]
    result.forecasts("IPCA", 2, panel)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="skip the months"):
        result.forecasts("IPCA", 2, panel[45:])


def test_models_that_were_not_kept_or_are_damaged_are_fitted_again(tmp_path):
    with pytest.raises(ValueError, match="keep_models=True"):
        run(tmp_path, ["IPCA", "PCA"], [2, 9])[0].model("IPCA", 2)
    assert [run(tmp_path, "IPCA", [2, 9], keep_models=True)[1] for _ in range(2)] == [1, 0]
    (path,) = tmp_path.glob("models/*")
    path.write_bytes(path.read_bytes()[:-1])
    assert run(tmp_path, "IPCA", keep_models=True)[1] == 1
    assert run(tmp_path, "PCA")[0].model("IPCA", 2).n_factors == 2
    with pytest.raises(pricing.UnavailableError, match="5 instruments"):
        pricing.load_study(tmp_path).model("IPCA", 9)


def test_a_model_that_no_file_can_hold_stays_in_memory(tmp_path):
    class Own(pricing.IPCA):
        pass

    with pytest.warns(UserWarning, match="in memory only"):
        assert type(run(tmp_path, {"own": Own}, keep_models=True)[0].model("own", 2)) is Own


def test_comparisons_and_tables_carry_the_paired_errors(tmp_path):
    result = run(tmp_path, ["PCA", "IPCA"], [2, 9], keep_models=True)[0]
    pca, ipca = result.model("PCA", 2), result.model("IPCA", 2)
    expected, table = pricing.compare(pca, ipca, PANEL[40:]), result.compare("IPCA")
    assert_frame_equal(table.loc["PCA", 2], expected)
    assert table.loc["PCA", 9].isna().all(axis=None)
    written = pd.read_csv(tmp_path / "paired_comparisons.csv")
    assert written.difference.to_numpy() == pytest.approx(-expected.difference, nan_ok=True)
    own, paired = result.table("total_r2_se").loc["PCA", 2], expected.standard_error["total_r2"]
    for text in (str(result), (tmp_path / "table1.tex").read_text()):
        assert f"({100 * own:.2f}) [{100 * paired:.2f}]" in text
    naive = pd.read_csv(tmp_path / "table_predictive.csv", index_col=0).loc["Historical mean"]
    assert naive["K=2"] == pytest.approx(100 * ipca.score(PANEL[40:]).naive_r2, rel=1e-5)
    assert "equal-weighted decile" in str(result)
    assert "value-weighted decile" not in str(result)
    with pytest.raises(ValueError, match="against is 'CA1'"):
        result.compare("CA1")


def test_the_command_grows_a_study_and_keeps_its_models(tmp_path, capsys):
    raw_frame().to_parquet(path := tmp_path / "panel.parquet")
    line = ["study", str(path), "--out", str(tmp_path / "out"), "--timing=lagged", "--no-figures"]
    app([*line, "--n-factors=1", "--models=IPCA"], standalone_mode=False)
    with mock.patch.object(pricing.IPCA, "fit", side_effect=AssertionError("fitted again")):
        more = ["--n-factors=1", "--models=PCA", "--keep-models", "--against=PCA"]
        app([*line, *more], standalone_mode=False)
    assert "difference from PCA" in capsys.readouterr().out
    assert type(pricing.load_study(tmp_path / "out").model("PCA", 1)) is pricing.PCA
