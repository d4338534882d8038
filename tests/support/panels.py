"""Small panels with the irregularities of real ones, for the pricing models' tests."""

from dataclasses import replace

import numpy as np
import pandas as pd

from infobottle import pricing

QUICK = {"n_seeds": 2, "max_epochs": 4}


def ragged_panel(counts, width, seed=0, unknown=0.0):
    """Months of the given sizes, whose returns have a market factor and one more."""
    generator = np.random.default_rng(seed)
    n, universe = sum(counts), max(counts) + 5
    z = generator.uniform(-1, 1, (n, width)).astype(np.float32)
    factors = generator.normal(0.01, 0.08, (len(counts), 2)).repeat(counts, axis=0)
    returns = factors[:, 0] + factors[:, 1] * z[:, :1].sum(axis=1) + generator.normal(0, 0.05, n)
    returns[generator.random(n) < unknown] = np.nan
    codes = [np.sort(generator.choice(universe, count, replace=False)) for count in counts]
    return pricing.Panel(
        months=pd.period_range("2000-01", periods=len(counts), freq="M"),
        offsets=np.cumsum([0, *counts]),
        assets=pd.Index(10_000 + np.arange(universe)),
        asset_codes=np.concatenate(codes).astype(np.int32),
        returns=returns,
        characteristics=z,
        names=tuple(f"c{j}" for j in range(width)),
        market_values=generator.lognormal(size=n),
    )


def thinned(panel, months, n_stocks):
    """The panel with only its first few stocks in this slice of months."""
    keep = np.ones(len(panel.returns), bool)
    for t in range(len(panel.months))[months]:
        keep[panel.offsets[t] + n_stocks : panel.offsets[t + 1]] = False
    return panel.where(keep)


def blanked(panel, start, columns, n_months=24):
    """The panel with these characteristics missing for every stock, from month ``start`` on."""
    z = panel.characteristics.copy()
    z[panel.offsets[start] : panel.offsets[min(start + n_months, len(panel.months))], columns] = 0
    return replace(panel, characteristics=z)


def observed_factors(width=3):
    values = np.random.default_rng(5).normal(0.01, 0.05, (240, width))
    months = pd.period_range("2000-01", periods=240, freq="M")
    return pd.DataFrame(values, months, [f"style {j}" for j in range(width)])


#: Every kind of model, quick to fit.
MODELS = {
    "FamaFrench": lambda k=3: pricing.FamaFrench(observed_factors(), k),
    "PCA": lambda k=3: pricing.PCA(k),
    "IPCA": lambda k=3: pricing.IPCA(k),
    "IPCA+IB": lambda k=3: pricing.IPCA(k, bottleneck="auto"),
    "CA0": lambda k=3: pricing.Autoencoder(k, hidden=(), **QUICK),
    "CA1+bias": lambda k=3: pricing.Autoencoder(k, factor_bias=True, **QUICK),
    "CA3+IB": lambda k=3: pricing.Autoencoder(k, (32, 16, 8), "auto", **QUICK),
    "NeuralIPCA": lambda k=3: pricing.NeuralIPCA(k, **QUICK),
    "NeuralIPCA+IB": lambda k=3: pricing.NeuralIPCA(k, bottleneck=1e-3, **QUICK),
}
