"""Splitting a panel, what a study adds to its fits, and its results.

A study hashes its panel and syncs each file to disk, and `load_study` reads and verifies every fit;
their baselines do neither.
"""

import dataclasses
import io
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from infobottle import pricing

TABLES = {"total_r2": 100, "tangency_sharpe": 1, "held_out_r2": 100}


def gap(ours, theirs):
    return np.nanmax(np.abs(np.asarray(ours, float) - np.asarray(theirs, float)))


def size_of(folder, pattern):
    return sum(path.stat().st_size for path in folder.glob(pattern))


def pandas_scores(months):
    """The scores and their standard errors by model and K, from the monthly tables."""
    cell, labels = months.index.droplevel("date").factorize()
    n, squares = np.bincount(cell)[:, None], months[["squared_returns"]].to_numpy()

    def by_cell(values, statistic):
        return pd.DataFrame(values).groupby(cell).agg(statistic).to_numpy()

    errors = months[["total_error", "held_out_error", "predictive_error"]].to_numpy()
    total = by_cell(squares, "sum")
    ratio = by_cell(errors, "sum") / total
    r2_error = by_cell(errors - ratio[cell] * squares, "std") * n**0.5 / total
    returns = months[["tangency", "long_short"]].to_numpy()
    mean, spread = by_cell(returns, "mean"), by_cell(returns, "std")
    standard = (returns - mean[cell]) / spread[cell]
    sharpe_error = (
        by_cell(standard - (mean / spread)[cell] * standard**2 / 2, "std") * (12 / n) ** 0.5
    )
    names = ["total_r2", "held_out_r2", "predictive_r2", "tangency_sharpe", "long_short_sharpe"]
    values = np.hstack([1 - ratio, 12**0.5 * mean / spread, r2_error, sharpe_error])
    return pd.DataFrame(values, labels, [*names, *(f"{name}_se" for name in names)])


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
        n_bytes=2 * panel.offsets.nbytes,  # The rest is shared.
    )


@pytest.mark.parametrize(
    ("n_assets", "case"), [(200, "stored"), (2000, "stored"), (200, "bare"), (200, "finished")]
)
def test_study(compare, tmp_path, n_assets, case):
    finished = case == "finished"
    panel, counts = pricing.simulate(n_assets=n_assets), (1, 3, 6)
    network = {"n_seeds": 2, "max_epochs": 5}
    makers = {"IPCA": pricing.IPCA, "CA1": lambda k: pricing.Autoencoder(k, **network)}

    def study(folder):
        options = {"models": list(makers), "n_factors": counts, "figures": False, **network}
        return pricing.study(panel, out=folder / "study", **options).table().to_numpy().ravel()

    def stored_loop(folder):
        train, validation, test = panel.split(60, 120)
        parts = {}
        for name, k in itertools.product(makers, counts):
            if (path := folder / f"{name}-{k}.csv").exists():
                parts[name, k] = pd.read_csv(path, index_col="date")
            else:
                parts[name, k] = makers[name](k).fit(train, validation).evaluate(test)
                parts[name, k].to_csv(path)
        months = pd.concat(parts, names=["model", "n_factors"])
        scores = [vars(pricing.Scores.from_months(part)) for part in parts.values()]
        scores = pd.json_normalize(scores).set_axis(pd.MultiIndex.from_tuples(parts))
        months.to_csv(folder / "months.csv")
        scores.to_csv(folder / "scores.csv")
        for score, scale in TABLES.items():
            table = scale * scores[score].unstack()
            table.to_csv(folder / f"{score}.csv")
            table.to_latex(folder / f"{score}.tex", float_format="%.2f")
        return scores["total_r2"]

    def bare_loop():
        train, validation, test = panel.split(60, 120)
        models = (make(k) for make in makers.values() for k in counts)
        return [model.fit(train, validation).score(test).total_r2 for model in models]

    def stored(job):
        def afresh():
            with tempfile.TemporaryDirectory() as folder:
                return job(Path(folder))

        return partial(job, tmp_path) if finished else afresh

    # Taking a study up reads the panel once, to know it again; each fit reads it at least once.
    options = {"error": gap, "n_bytes": panel.characteristics.nbytes * (1 if finished else 6)}
    work = "taken up when finished" if finished else "stored with its tables"
    work = f"study, {work}, 6 fits on {len(panel.returns):,} rows"
    baseline = "our fits in a loop, stored by pandas" + ", data unchecked" * finished
    if case == "bare":
        baselines = {"our fits in a loop that stores nothing": bare_loop}
    else:
        baselines = {baseline: stored(stored_loop)}
    compare(work, stored(study), baselines, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A study with the default 40 cells and both figures."""
    folder = tmp_path_factory.mktemp("study")
    panel = pricing.simulate(n_assets=50, n_characteristics=24)
    options = {"bottleneck": 1e-5, "n_seeds": 1, "max_epochs": 1}
    pricing.study(panel, factors=panel.true_factors, out=folder, **options)
    return folder


def test_load(compare, folder):
    def pandas():
        return pd.read_csv(folder / "months.csv", index_col=[0, 1, 2], parse_dates=["date"])

    compare(
        "load_study, and its monthly table, 40 cells",
        lambda: pricing.load_study(folder).months,
        {"pandas reading months.csv, unchecked": pandas},
        error=gap,
        n_bytes=size_of(folder, "**/*.json"),
    )


def test_scores(compare, folder):
    result = pricing.load_study(folder)
    months = result.months
    expected = pandas_scores(months)
    compare(
        "Study.scores, with standard errors, 40 cells",
        lambda: dataclasses.replace(result).scores,
        {"pandas groupby, from a monthly table at hand": lambda: pandas_scores(months)},
        error=lambda ours, theirs: gap(ours.loc[expected.index, expected.columns], theirs),
        n_bytes=months.to_numpy().nbytes,
    )


@pytest.mark.parametrize("method", ["table", "to_text", "to_latex"])
def test_tables(compare, folder, method):
    result = pricing.load_study(folder)
    scores, models = result.scores, result.table().index

    def table():
        return scores["total_r2"].unstack().loc[models]

    baseline = {
        "table": table,
        "to_text": lambda: (100 * table()).to_string(float_format="%.2f"),
        "to_latex": lambda: (100 * table()).to_latex(float_format="%.2f", escape=True),
    }[method]
    compare(
        f"Study.{method}, 40 cells",
        getattr(result, method),
        {"pandas unstack": baseline},
        error=gap if method == "table" else None,
        n_bytes=2 * 8 * len(scores),
    )


def test_information(compare, folder, tmp_path):
    result = pricing.load_study(folder)
    ours = result.information()
    np.savez(tmp_path / "layers.npz", values=ours.values, null=ours.null, live=ours.live_units)
    compare(
        "Study.information, 12 layers × 60 months",
        result.information,
        {"NumPy reading them from .npz": lambda: dict(np.load(tmp_path / "layers.npz"))},
        error=lambda ours, theirs: gap(ours.values, theirs["values"]),
        n_bytes=ours.values.nbytes + ours.null.nbytes,
    )


@pytest.mark.parametrize("method", ["figure1", "figure2"])
def test_figures(compare, folder, method):
    draw = getattr(pricing.load_study(folder), method)
    shown = draw()

    def render(figure):
        pixels = io.BytesIO()
        figure.savefig(pixels, format="rgba", dpi=100)
        return pixels.tell()

    def plain():
        figure = Figure(shown.get_size_inches(), layout="constrained")
        for ax, ours in zip(figure.subplots(1, len(shown.axes)), shown.axes, strict=True):
            for line in ours.lines:
                ax.plot(*line.get_data(), label=line.get_label())
            ax.set(title=ours.get_title(), xlabel=ours.get_xlabel(), ylabel=ours.get_ylabel())
        return render(figure)

    compare(
        f"Study.{method}, drawn to pixels",
        lambda: render(draw()),
        {"Matplotlib, only its lines and titles": plain},
        n_bytes=render(shown),
    )
