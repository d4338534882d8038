"""What a study adds to the time of its fits, and opening a finished one."""

import tempfile

import pandas as pd
import pytest

from infobottle import pricing


@pytest.mark.against("our fits in a loop that stores nothing")
def test_overhead(compare):
    panel, n_factors = pricing.simulate(n_assets=200), (1, 3, 6)
    network = {"n_seeds": 2, "max_epochs": 5}

    def study():
        with tempfile.TemporaryDirectory() as folder:
            options = {"models": ["IPCA", "CA1"], "n_factors": n_factors, "figures": False}
            return pricing.study(panel, out=folder, **options, **network).table().to_numpy().ravel()

    def loop():
        train, validation, test = panel.split(60, 120)
        models = [pricing.IPCA(k) for k in n_factors]
        models += [pricing.Autoencoder(k, **network) for k in n_factors]
        return [model.fit(train, validation).score(test).total_r2 for model in models]

    work = "study, stored with its tables, 6 fits on 36,000 rows"
    compare(work, study, loop, tolerance=1e-12, rounds=4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A study with the default 40 cells and both figures."""
    folder = tmp_path_factory.mktemp("study")
    panel = pricing.simulate(n_assets=50, n_characteristics=24)
    options = {"bottleneck": 1e-5, "n_seeds": 1, "max_epochs": 1}
    pricing.study(panel, factors=panel.true_factors, out=folder, **options)
    return folder


@pytest.mark.against("pandas reading months.csv, unchecked")
def test_load(compare, folder):
    compare(
        "load_study, and its monthly table, 40 cells",
        lambda: pricing.load_study(folder).months,
        lambda: pd.read_csv(folder / "months.csv", index_col=[0, 1, 2], parse_dates=["date"]),
        error=lambda ours, theirs: abs(ours.fillna(0).to_numpy() - theirs.fillna(0)).max(axis=None),
        tolerance=1e-12,
    )
