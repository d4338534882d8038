"""Pricing models: training steps (per model), fits, scores and files."""

import os
from functools import cache

import numpy as np
import pytest
import torch

import pricing_baselines as baselines
from infobottle import pricing
from pricing_steps import Epochs, compare_steps
from pricing_twins import twin
from reference import pricing as reference
from support.panels import observed_factors, ragged_panel

#: Stocks, months and characteristics.
SIZES = {"tiny": (31, 24, 5), "usual": (200, 120, 50), "large": (3001, 120, 57)}
#: Networks have ten seeds.
MODELS = {
    "NeuralIPCA": lambda: pricing.NeuralIPCA(3, l1=1e-4, max_epochs=1),
    "Autoencoder": lambda: pricing.Autoencoder(3, l1=1e-4, max_epochs=1),
    "IPCA": lambda: pricing.IPCA(3),
    "PCA": lambda: pricing.PCA(3),
    "FamaFrench": lambda: pricing.FamaFrench(observed_factors(), 3),
}


@cache
def simulated(size):
    return pricing.simulate("linear", *SIZES[size])


def label(size):
    return "{:,} stocks × {} months × {}".format(*SIZES[size])


@cache
def fitted(name, size):
    """A model, its twin, and the later half of the panel."""
    train, test = simulated(size).split(SIZES[size][1] // 2)
    model = MODELS[name]().fit(train)
    return model, twin(model), test


def moment_flops(panel):
    """Of one triangle of each month's Z'Z."""
    return len(panel.returns) * (len(panel.names) + 1) ** 2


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
        flops=moment_flops(panel),
        dtype="f4",
    )


def test_tuned_ipca(compare):
    """The two sides choose λ by different rules, so their results are not comparable."""
    panel = simulated("usual")
    train, validation = panel.split(90)
    compare(
        f'IPCA.fit with "auto", {label("usual")}, K = 6',
        lambda: pricing.IPCA(6, "auto").fit(train, validation),
        {"SciPy L-BFGS on moments": lambda: baselines.scipy_tuned_ipca(train, validation, 6)},
        flops=moment_flops(panel),
        dtype="f4",
    )


@pytest.mark.parametrize(("name", "size"), [("Autoencoder", "usual"), ("NeuralIPCA", "tiny")])
def test_network_fit(compare, name, size):
    train, validation = simulated(size).split(SIZES[size][1] // 2)
    model = getattr(pricing, name)(3, n_seeds=2, max_epochs=3)
    first, head = len(train.names) * 32, 32 * 3
    # Each epoch of each of four networks: a step on half of the rows, and a pass over the rest.
    flops = 3 * 4 * 2 * len(train.returns) * (3 * first + 4 * head)
    compare(
        f"{name}.fit, {label(size)}, 4 networks, 3 epochs",
        lambda: model.fit(train, validation),
        {"eager PyTorch, fused Adam": lambda: baselines.eager_fit(model, train, validation)},
        flops=flops,
        dtype="f4",
    )


@pytest.mark.parametrize("stocks", [31, 500, 5000])
@pytest.mark.parametrize("name", ["PCA", "FamaFrench"])
def test_static_model(compare, name, stocks):
    panel = ragged_panel(np.linspace(stocks // 3, stocks, 120, dtype=int).tolist(), 1)
    work, factors = f"{name}.fit, {stocks:,} stocks × 120 months with gaps", observed_factors(6)
    n_bytes = panel.returns.nbytes + panel.asset_codes.nbytes
    if name == "PCA":
        rivals = {"NumPy EM": lambda: baselines.numpy_pca(panel, 3)}
        compare(f"{work}, K = 3", lambda: pricing.PCA(3).fit(panel), rivals, n_bytes=n_bytes)
    else:
        compare(
            f"{work}, K = 6",
            lambda: pricing.FamaFrench(factors, 6).fit(panel),
            {"NumPy normal equations": lambda: baselines.numpy_fama_french(panel, factors)},
            error=lambda ours, theirs: largest_gap(ours._state.weights["loadings"][:-1], theirs),
            n_bytes=n_bytes,
        )


ERRORS = {
    "score": lambda ours, theirs: largest_gap([ours.total_r2, ours.held_out_r2], theirs[:2]),
    "predict": lambda ours, theirs: largest_gap(ours.forecast, theirs.forecast),
    "layers": lambda ours, theirs: largest_gap(ours[-1], theirs[-1]),
    "evaluate": lambda ours, theirs: largest_gap(ours.tangency, theirs.tangency),
    "pricing_errors": lambda ours, theirs: largest_gap(ours.alpha, theirs.alpha),
    "importance": lambda ours, theirs: (ours - theirs).abs().max(),
}
METHODS = [
    *(
        ("NeuralIPCA", method, size)
        for method in ("score", "predict", "layers", "pricing_errors", "importance")
        for size in SIZES
    ),
    ("NeuralIPCA", "factors", "large"),
    ("Autoencoder", "evaluate", "large"),
    ("Autoencoder", "tangency_weights", "usual"),
    ("Autoencoder", "loadings", "usual"),
    ("IPCA", "score", "large"),
    ("IPCA", "importance", "large"),
    ("IPCA", "tangency_weights", "tiny"),
    ("PCA", "evaluate", "usual"),
    ("PCA", "factors", "tiny"),
    ("FamaFrench", "predict", "large"),
    ("FamaFrench", "loadings", "large"),
]


def least_work(name, method, panel):
    """The products that a method cannot do without, and the bytes that it reads and writes."""
    rows, width = panel.characteristics.shape
    is_network, hidden, k = name in ("NeuralIPCA", "Autoencoder"), 32, 3
    seeds = 10 if method in ("score", "evaluate", "predict", "pricing_errors", "importance") else 1
    flops = 2 * rows * (seeds * hidden * (width + k) if is_network else k * k)
    if method == "importance" and is_network:
        flops += 2 * rows * seeds * width * hidden * (1 + k)
    if name == "Autoencoder" and method in ("factors", "tangency_weights"):
        flops = moment_flops(panel)
    written = {"predict": 32, "loadings": 4 * k, "layers": 4 * (k + hidden * is_network)}
    read = 4 if name in ("PCA", "FamaFrench") else 4 * width
    read += 0 if method in ("loadings", "layers") else 8
    return {"flops": flops, "n_bytes": rows * (read + written.get(method, 0)), "dtype": "f4"}


@pytest.mark.parametrize(("name", "method", "size"), METHODS)
def test_fitted_model(compare, name, method, size):
    model, rival, test = fitted(name, size)
    is_network = hasattr(model, "hidden")
    test = test[:2] if method == "importance" and is_network else test
    stocks, _, width = SIZES[size]
    compare(
        f"{name}.{method}, {stocks:,} stocks × {len(test.months)} months × {width}",
        lambda: getattr(model, method)(test),
        {"eager PyTorch" if is_network else "NumPy": lambda: getattr(rival, method)(test)},
        error=ERRORS.get(method, largest_gap),
        **least_work(name, method, test),
    )


@pytest.mark.parametrize("name", ["NeuralIPCA", "PCA"])
def test_save_and_load(compare, tmp_path, name):
    model = fitted(name, "large")[0]

    def ours():
        model.save(tmp_path / "ours")
        return pricing.load(tmp_path / "ours")

    def theirs():
        with open(tmp_path / "theirs", "wb") as file:
            torch.save(model, file)
            file.flush()
            os.fsync(file.fileno())
        return torch.load(tmp_path / "theirs", weights_only=False)

    ours()
    n_bytes = 2 * (tmp_path / "ours").stat().st_size
    work = f"save and load, {name}, {label('large')}"
    compare(work, ours, {"torch.save and torch.load": theirs}, n_bytes=n_bytes)
