"""What a study computes, and how it shows it."""

import csv
import dataclasses
import io
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from infobottle import layerwise_information, pricing

PANEL = pricing.simulate("linear", n_assets=45, n_months=60, n_characteristics=4)
QUICK = {"n_seeds": 2, "max_epochs": 2}


def small(panel=PANEL, *cuts, **options):
    defaults = {"models": ["IPCA"], "n_factors": 2, "figures": False, **QUICK}
    return pricing.study(panel, *cuts, **defaults | options)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder, calls = tmp_path_factory.mktemp("study"), []
    result = pricing.study(
        PANEL,
        n_factors=[6, 2],
        factors=PANEL.true_factors,
        bottleneck=1e-3,
        figure_factors=2,
        figure_months=12,
        out=folder,
        progress=lambda *call: calls.append(call),
        **QUICK,
    )
    assert calls == [(i, len(result.fits)) for i in range(len(result.fits) + 1)]
    return result, folder


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("FF", pricing.FamaFrench(PANEL.true_factors, 2)),
        ("PCA", pricing.PCA(2)),
        ("IPCA+IB", pricing.IPCA(2, bottleneck=1e-3)),
        ("CA1", pricing.Autoencoder(2, **QUICK)),
        ("NeuralIPCA+IB", pricing.NeuralIPCA(2, bottleneck=1e-3, **QUICK)),
    ],
)
def test_cells_are_the_models_own_scores(whole, name, model):
    train, validation, test = PANEL.split(20, 40)
    scores, row = model.fit(train, validation).score(test), whole[0].scores.loc[name, 2]
    for score in ("total_r2", "held_out_r2", "predictive_r2", "tangency_sharpe"):
        assert row[score] == pytest.approx(getattr(scores, score), rel=1e-12)
        assert row[f"{score}_se"] == pytest.approx(scores.standard_errors[score], rel=1e-12)
    assert row["bottleneck"] == (1e-3 if "IB" in name else 0)


def test_a_cell_that_cannot_exist_has_its_reason_everywhere(whole):
    result, folder = whole
    reasons = result.table("unavailable")
    assert "3 supplied factors" in reasons.loc["FF", 6]
    assert "5 instruments" in reasons.loc["IPCA", 6]
    pd.testing.assert_frame_equal(result.table().isna(), reasons != "")
    assert "n/a(1)" in str(result)
    for text in (str(result), (folder / "table2.tex").read_text()):
        assert "3 supplied factors" in text
    assert "3 supplied factors" in pd.read_csv(folder / "table1.csv")["notes"][0]
    assert "No observed factors" in str(small(models="FF"))
    assert "market values" in result.to_text("value_weighted_sharpe")
    assert "λ" in small(models="IPCA+IB", bottleneck=50.0).scores["unavailable"].iloc[0]


def test_files_hold_the_tables(whole):
    result, folder = whole
    for name, score, scale in (("table1", "total_r2", 100), ("table2", "tangency_sharpe", 1)):
        stored = pd.read_csv(folder / f"{name}.csv", index_col=0)[["K=2", "K=6"]]
        assert stored.index.tolist() == result.settings["arguments"]["models"]
        np.testing.assert_allclose(stored, scale * result.table(score), rtol=1e-5)
        shown = f"{scale * result.table(score).loc['CA1', 6]:.2f}"
        assert shown in (folder / f"{name}.tex").read_text()
        assert shown in result.to_text(score)
    np.testing.assert_allclose(pd.read_csv(folder / "months.csv").iloc[:, 3:], result.months)
    assert pd.__version__ in (folder / "versions.json").read_text()
    for number in (1, 2):
        assert (folder / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
        assert b"Type3" not in (folder / f"figure{number}.pdf").read_bytes()
    for copy in (pricing.load_study(folder), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(copy.scores, result.scores, check_exact=True)


def test_figure_1_shows_the_layers_of_a_deep_network(whole):
    train, validation, test = PANEL.split(20, 40)
    # Without final epochs, since the validation months are shown too.
    model = pricing.Autoencoder(2, (32,) * 10, 1e-3, n_seeds=1, max_epochs=2, final_epochs=0)
    model.fit(train, validation)
    for part, panel in (("validation", validation), ("test", test[-12:])):
        expected = layerwise_information(model.layers(panel), panel.returns, groups=panel.dates)
        information = whole[0].information(part)
        np.testing.assert_allclose(information.values, expected.values, atol=1e-3)
        assert information.groups.tolist() == panel.months.tolist()
    drawn = whole[0].figure1().axes[1].containers[0].lines[0].get_ydata()
    np.testing.assert_allclose(np.asarray(drawn, float), information.mean)


def test_figure_2_shows_cumulative_tangency_returns(whole):
    axes = whole[0].figure2().axes
    assert [len(ax.get_legend().texts) for ax in axes] == [2, 2, 2]
    for line, name in zip(axes[0].lines, ("CA1", "CA1+IB"), strict=False):
        returns = whole[0].months.xs((name, 2))["tangency"][-12:]
        np.testing.assert_allclose(line.get_ydata(), [0, *100 * returns.cumsum()])


def test_a_figure_that_cannot_exist_says_why():
    panel = pricing.simulate(n_assets=12, n_months=9, n_characteristics=3)
    result = small(panel, figures=True, figure_factors=1, bottleneck=1e-4)
    assert "40 stocks" in " ".join(result.figure1().axes[0].texts[0].get_text().split())
    with pytest.raises(ValueError, match="figures=True"):
        small().figure2()


def test_yearly_refits_expand_training_and_roll_validation():
    result = small(PANEL, "2001-06", 30, models=["CA0"], refit=True)
    expected = [
        pricing.Autoencoder(2, (), **QUICK)
        .fit(PANEL[:t], PANEL[t : t + 12])
        .evaluate(PANEL[t + 12 : t + 24])
        for t in (18, 30, 42)
    ]
    pd.testing.assert_frame_equal(result.months.xs(("CA0", 2)), pd.concat(expected))
    assert "2002-07 to 2004-12, refitted yearly" in str(result)


def test_later_returns_change_no_earlier_month():
    changed = dataclasses.replace(PANEL, returns=PANEL.returns.copy())
    changed["2004-03":].returns[:] *= -2
    before, after = (
        small(panel, 24, 36, models=["PCA", "CA1+IB"], refit=True).months
        for panel in (PANEL, changed)
    )
    early = before.index.get_level_values("date") < "2004-03"
    pd.testing.assert_frame_equal(before[early], after[early], check_exact=True)
    assert (before[~early]["total_error"] != after[~early]["total_error"]).all()


def test_refits_score_each_month_once_across_gaps():
    gappy = dataclasses.replace(PANEL, returns=PANEL.returns.copy())
    gappy[24:37].returns[:] = gappy[-1:].returns[:] = np.nan
    dates = small(gappy, 6, 12, refit=True).months.index.get_level_values("date")
    assert dates.tolist() == [*PANEL.months[12:24], *PANEL.months[37:-1]]


def test_factors_may_be_several_files(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in PANEL.true_factors]
    for path in paths:
        (100 * PANEL.true_factors[path.stem]).to_csv(path)
    ours, expected = (small(models="FF", factors=f).table() for f in (paths, PANEL.true_factors))
    pd.testing.assert_frame_equal(ours, expected)


NAMES = ["=SUM(A1)", "[b]R&D_100% $x^2$ \\input{a} #~--<>|`'\"", "*α;=1", "two\nlines\x1b[2J", "-1"]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    models = dict.fromkeys(NAMES, "IPCA") | {"@own": lambda k: pricing.IPCA(k, constant=False)}
    return small(models=models, n_factors=[1, 9], out=folder), folder


def test_names_stay_text(named):
    result, folder = named
    assert result.table().index.tolist() == [*NAMES, "@own"]
    assert len(result.fits) == 4
    shown = ["'=SUM(A1)", NAMES[1], NAMES[2], r"two\nlines\x1b[2J", "'-1", "'@own"]
    for name in ("table1.csv", "scores.csv", "months.csv"):
        _, *rows = csv.reader(io.StringIO((folder / name).read_text("utf-8")))
        assert list(dict.fromkeys(row[0] for row in rows)) == shown
    assert "\x1b" not in str(result)
    assert NAMES[1] in str(result)
    assert (
        r"{[}b]R\&D\_100\% \$x\textasciicircum{}2\$ \textbackslash{}input\{a\}" in result.to_latex()
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(named, whole, tmp_path):
    tables = [named[0].to_latex(), whole[0].to_latex(), whole[0].to_latex("bottleneck")]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, input=b"")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["CA9"]}, "models has 'CA9'.*'CA3'"),
        ({"models": []}, "models is empty"),
        ({"models": {"x": lambda k: k}}, "must return a model"),
        ({"models": ["FF"], "factors": PANEL.true_factors[:-1]}, "no value of 'f1' for 2004-12"),
        ({"n_factors": [0]}, "n_factors is 0"),
        ({"bottleneck": None}, "bottleneck is None"),
        ({"refit": "monthly"}, "refit is 'monthly'"),
        ({"train_end": 12}, "both train_end and validation_end"),
        ({"train_end": 40, "validation_end": 30}, "overlapping"),
        ({"panel": PANEL[:2]}, "needs three"),
    ],
)
def test_bad_arguments_leave_no_folder(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        small(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
