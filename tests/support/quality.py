"""The pricing models' checks on simulations, for the tests and for bench/pricing_quality.py.

Each study yields a figure's name, its value, its target, and whether that is met. The published
values are Table 6 of Gu, Kelly and Xiu (2021).
"""

import numpy as np
import pandas as pd

from infobottle import pricing
from infobottle.pricing.evaluation.paired import COLUMNS, paired_estimates, paired_test
from infobottle.pricing.evaluation.scores import NAMES, estimates

PUBLISHED_IPCA = {
    "linear": {1: 18.6, 3: 40.7, 6: 41.7},
    "nonlinear": {1: 11.0, 3: 11.9, 6: 13.1},
}
KINDS = ("linear", "nonlinear")
#: The networks' defaults were chosen on draws before this one.
FIRST_FRESH_DRAW = 1000
#: The settings that train a network as release 0.1.0 did.
PLAIN = {"hidden": (32,), "l1": (1e-4, 1e-3), "patience": 15}
PLAIN |= {"group_penalty": 0, "averaging": 0, "final_epochs": 0}


def check(name, value, low=-np.inf, high=np.inf):
    target = f"{low:.2f} to {high:.2f}".replace("-inf to", "at most").replace("to inf", "or more")
    return name, value, target, bool(low <= value <= high)


def draws(kind, count, first=0):
    seeds = range(first, first + count)
    return (pricing.simulate(kind, seed=seed).split(60, 120) for seed in seeds)


def true_r2(test):
    return 100 * (1 - np.sum((test.returns - test.true_fitted) ** 2) / np.sum(test.returns**2))


def total_r2(model, train, validation, test):
    return 100 * model.fit(train, validation).score(test).total_r2


def stated_over_bootstrap_errors(a, b, n_draws=600, block=6):
    """For each score. ``a`` and ``b`` are two models' monthly tables."""
    columns = [{name: table[name].to_numpy() for name in table} for table in (a, b)]
    generator, count, draws = np.random.default_rng(0), len(a), []
    for _ in range(n_draws):
        starts = generator.integers(count, size=(count // block, 1))
        chosen = (starts + np.arange(block)).ravel() % count
        ours, theirs = (estimates({name: c[chosen] for name, c in own.items()}) for own in columns)
        draws.append(ours.values - theirs.values)
    stated = paired_test(*map(paired_estimates, columns))[:, COLUMNS.index("standard_error")]
    return pd.Series(stated / np.std(draws, axis=0), NAMES)


def ipca(n_draws=40, **_):
    for kind, published in PUBLISHED_IPCA.items():
        models = [pricing.IPCA(k, constant=False) for k in published]
        r2 = [[total_r2(model, *parts) for model in models] for parts in draws(kind, n_draws)]
        for (k, expected), value in zip(published.items(), np.mean(r2, axis=0), strict=True):
            yield check(f"IPCA, {kind}, K = {k}: total R²", value, expected - 1.5, expected + 1.5)


def networks(n_draws=20, n_seeds=10, device="cpu", kinds=KINDS, **_):
    for model, kind, margin in (
        (pricing.Autoencoder(3, n_seeds=n_seeds, device=device), "linear", 1.5),
        (pricing.NeuralIPCA(3, n_seeds=n_seeds, device=device), "nonlinear", 1.5),
    ):
        if kind not in kinds:
            continue
        panels = draws(kind, n_draws, FIRST_FRESH_DRAW)
        r2 = [(total_r2(model, *parts), true_r2(parts[2])) for parts in panels]
        value, truth = np.mean(r2, axis=0)
        name = f"{type(model).__name__}, {kind}, K = 3: total R² (true model {truth:.2f})"
        yield check(name, value, truth - margin, truth + margin)
