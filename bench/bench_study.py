"""Splitting a panel, and what a study adds to its fits."""

import tempfile

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing


@pytest.mark.parametrize("n_assets", [20, 2_000])
def test_split(compare, n_assets):
    panel = pricing.simulate(n_assets=n_assets)
    frame = pd.DataFrame(panel.characteristics, panel.dates)
    compare(
        f"Panel.split, {len(frame):,} rows",
        lambda: panel.split("2004-12", "2009-12"),
        {
            "pandas slices": lambda: (
                frame[:"2004-12"],
                frame["2005-01":"2009-12"],
                frame["2010-01":],
            )
        },
    )


@pytest.mark.parametrize(("n_assets", "finished"), [(200, False), (2000, False), (200, True)])
def test_study(compare, tmp_path, n_assets, finished):
    panel, counts = pricing.simulate(n_assets=n_assets), (1, 3, 6)
    network = {"n_seeds": 2, "max_epochs": 5}

    def study(out):
        options = {"models": ["IPCA", "CA1"], "n_factors": counts, "figures": False, **network}
        return pricing.study(panel, out=out, **options).table().to_numpy().ravel()

    def afresh():
        with tempfile.TemporaryDirectory() as folder:
            return study(folder)

    def loop():
        train, validation, test = panel.split(60, 120)
        models = [*map(pricing.IPCA, counts), *(pricing.Autoencoder(k, **network) for k in counts)]
        return [model.fit(train, validation).score(test).total_r2 for model in models]

    def gap(ours, theirs):
        return np.abs(ours - theirs).max()

    size, baseline = (
        f"6 fits on {len(panel.returns):,} rows",
        {"our own fits, in a bare loop": loop},
    )
    if finished:
        study(tmp_path)
        work, ours = "taken up when finished", lambda: study(tmp_path)
    else:
        work, ours = "stored with its tables", afresh
    compare(f"study, {work}, {size}", ours, baseline, error=gap)
