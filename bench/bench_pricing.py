"""Pricing models: training steps (per model), fits, scores and files."""

import os
from functools import cache

import numpy as np
import pytest
import torch

import pricing_baselines as baselines
from infobottle import pricing
from pricing_panels import observed_factors, ragged_panel
from pricing_steps import Epochs, compare_steps
from reference import pricing as reference

#: Stocks, months and characteristics.
SIZES = {"tiny": (31, 24, 5), "usual": (200, 120, 50), "large": (3001, 120, 57)}
every_size = pytest.mark.parametrize("size", SIZES)


@cache
def simulated(size):
    return pricing.simulate("linear", *SIZES[size])


def label(size):
    return "{:,} stocks × {} months × {}".format(*SIZES[size])


@cache
def fitted(size):
    """A model of ten seeds, its eager twin, and the later half of the panel."""
    train, test = simulated(size).split(SIZES[size][1] // 2)
    model = pricing.NeuralIPCA(3, l1=1e-4, max_epochs=1).fit(train)
    return model, baselines.EagerNeuralIPCA(model), test


def largest_gap(ours, theirs):
    return np.abs(np.asarray(ours) - np.asarray(theirs)).max()


@pytest.mark.parametrize(
    ("name", "stocks", "width", "hidden", "k", "target"),
    [
        ("CA1", 5000, 94, (32,), 6, 3),
        ("CA1", 200, 50, (32,), 6, 10),
        ("CA1", 31, 5, (32,), 1, None),
        ("CA3", 5701, 18, (32, 16, 8), 12, None),
        ("NeuralIPCA", 5000, 94, (32,), 24, None),
        ("NeuralIPCA", 200, 50, (32,), 3, None),
        ("NeuralIPCA", 50_000, 94, (32,), 6, None),
    ],
)
def test_step(compare, name, stocks, width, hidden, k, target):
    months, n_models = (8 if stocks < 1000 else 2), (20 if stocks < 10_000 else 4)
    epochs = Epochs([stocks] * months, width, n_models, hidden, k, name != "NeuralIPCA")
    work = f"{name} step, {stocks:,} × {width}, K = {k}, {n_models} models"
    compare_steps(compare, work, epochs, target)


def ipca_r2(panel, gamma):
    months = ((reference.instruments(z) @ gamma, r) for z, r in reference.months_of(panel))
    return 1 - sum(np.linalg.lstsq(*month)[1][0] for month in months) / np.sum(panel.returns**2)


@pytest.mark.parametrize(
    ("size", "k", "peer"),
    [("tiny", 3, False), ("usual", 6, False), ("large", 6, False), ("usual", 3, True)],
)
def test_ipca(compare, size, k, peer):
    """The error is in R², since surplus factors have many optima that are about as good."""
    panel = simulated(size)
    if peer:
        pytest.importorskip("ipca")
        baselines.peer_ipca(simulated("tiny"), k)  # it compiles on first use
        rivals = {"the ipca package": lambda: baselines.peer_ipca(panel, k)}
    else:
        rivals = {"NumPy ALS on moments": lambda: baselines.numpy_ipca(panel, k)}
    compare(
        f"IPCA.fit, {label(size)}, K = {k}",
        lambda: pricing.IPCA(k).fit(panel),
        rivals,
        error=lambda ours, gamma: abs(ipca_r2(panel, ours.gamma_.values) - ipca_r2(panel, gamma)),
        target=10 if peer else None,
    )


@pytest.mark.parametrize("stocks", [31, 500, 5000])
@pytest.mark.parametrize("name", ["PCA", "FamaFrench"])
def test_static_model(compare, name, stocks):
    panel = ragged_panel(np.linspace(stocks // 3, stocks, 120, dtype=int).tolist(), 1)
    work, factors = f"{name}.fit, {stocks:,} stocks × 120 months with gaps", observed_factors(6)
    if name == "PCA":
        rivals = {"NumPy EM": lambda: baselines.numpy_pca(panel, 3)}
        compare(f"{work}, K = 3", lambda: pricing.PCA(3).fit(panel), rivals)
    else:
        compare(
            f"{work}, K = 6",
            lambda: pricing.FamaFrench(factors, 6).fit(panel),
            {"NumPy normal equations": lambda: baselines.numpy_fama_french(panel, factors)},
            error=lambda ours, theirs: largest_gap(ours._state.weights["loadings"][:-1], theirs),
        )


ERRORS = {
    "score": lambda ours, theirs: largest_gap([ours.total_r2, ours.held_out_r2], theirs[:2]),
    "predict": lambda ours, theirs: largest_gap(ours.forecast, theirs.forecast),
    "layers": lambda ours, theirs: largest_gap(ours[-1], theirs[-1]),
    "pricing_errors": lambda ours, theirs: largest_gap(ours.alpha, theirs["mean"]),
    "importance": lambda ours, theirs: (ours - theirs).abs().max(),
}


@every_size
@pytest.mark.parametrize("method", ERRORS)
def test_fitted_model(compare, method, size):
    model, eager, test = fitted(size)
    test = test[:2] if method == "importance" else test
    stocks, _, width = SIZES[size]
    compare(
        f"NeuralIPCA.{method}, {stocks:,} stocks × {len(test.months)} months × {width}",
        lambda: getattr(model, method)(test),
        {"eager PyTorch": lambda: getattr(eager, method)(test)},
        error=ERRORS[method],
    )


def test_save_and_load(compare, tmp_path):
    model = fitted("usual")[0]

    def ours():
        model.save(tmp_path / "ours")
        return pricing.load(tmp_path / "ours")

    def theirs():
        with open(tmp_path / "theirs", "wb") as file:
            torch.save(model, file)
            file.flush()
            os.fsync(file.fileno())
        return torch.load(tmp_path / "theirs", weights_only=False)

    compare("save and load, ten seeds", ours, {"torch.save and torch.load": theirs})
