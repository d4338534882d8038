"""The pricing models' quality checks, each figure beside its target.

    python bench/pricing_quality.py ipca networks training bottleneck
    python bench/pricing_quality.py real gaps --panel us_panel.parquet
    python bench/pricing_quality.py evaluation --panel us_panel.parquet --n-seeds 2

The published values are Table 6 of Gu, Kelly and Xiu (2021).
examples/make_us_panel.py builds the real panel.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from infobottle import pricing

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.panels import blanked
from support.quality import (
    FIRST_FRESH_DRAW,
    KINDS,
    PLAIN,
    check,
    draws,
    ipca,
    networks,
    stated_over_bootstrap_errors,
    total_r2,
)
from support.shared_data import SHARED_DATA

#: On the real panel, from both the ipca and the ml4t-models packages.
PEERS_IPCA = {1: 14.05, 3: 15.12, 6: 15.59, 12: 16.05}
#: Months in the shortest training window of the study "gaps".
FIRST_WINDOW = 12
FRENCH_FILES = ("F-F_Research_Data_5_Factors_2x3.csv", "F-F_Momentum_Factor.CSV")


def real_parts(path):
    return pricing.read_panel(path, timing="lagged").split("2015-12", "2016-12")


def training(n_draws=10, n_seeds=10, device="cpu", kinds=KINDS, panel=None, **_):
    """The default training against the plain one: on the real panel if given, or on simulations."""

    def measure(model, splits):
        start, scores = time.process_time(), []
        for train, validation, test in splits:
            scores.append(model.fit(train, validation).score(test))
        r2 = np.mean([(100 * s.total_r2, 100 * s.held_out_r2) for s in scores], axis=0)
        return *r2, time.process_time() - start

    if panel:
        k, cases = 6, {"real": [real_parts(panel)]}
    else:
        k, cases = 3, {kind: list(draws(kind, n_draws, FIRST_FRESH_DRAW)) for kind in kinds}
    options = {"n_seeds": n_seeds, "device": device}
    for case, splits in cases.items():
        measure(pricing.NeuralIPCA(k, max_epochs=1, **options), splits[:1])  # imports torch
        for kind in pricing.Autoencoder, pricing.NeuralIPCA:
            plain_total, plain_held_out, plain_time = measure(kind(k, **PLAIN, **options), splits)
            total, held_out, seconds = measure(kind(k, **options), splits)
            name = f"{kind.__name__}, {case}, K = {k}:"
            yield check(f"{name} total R²", total, plain_total)
            yield check(f"{name} held-out R²", held_out, plain_held_out)
            yield check(f"{name} processor time over plain", seconds / plain_time, high=1.5)


def bottleneck(n_draws=10, n_seeds=10, device="cpu", kinds=KINDS, **_):
    models = [
        pricing.NeuralIPCA(k, bottleneck=value, n_seeds=n_seeds, device=device)
        for k, value in ((3, None), (24, None), (24, "auto"))
    ]
    for kind in kinds:
        scores = [
            [m.fit(*parts[:2]).score(parts[2]) for m in models] for parts in draws(kind, n_draws)
        ]
        figures = [
            [(100 * s.held_out_r2, s.tangency_sharpe, s.n_active) for s in row] for row in scores
        ]
        (few, many, r2), (few_sharpe, _, sharpe), (*_, active) = np.mean(figures, axis=0).T
        name = f'NeuralIPCA, {kind}, K = 24, "auto":'
        yield check(f"{name} active factors", active, high=6)
        yield check(f"{name} held-out R² (K = 3: {few:.2f})", r2, few - 0.5)
        yield check(f"{name} held-out R² (no bottleneck: {many:.2f})", r2, many + 2)
        yield check(f"{name} Sharpe ratio (K = 3: {few_sharpe:.2f})", sharpe, 0.9 * few_sharpe)


def real(panel, n_seeds=10, device="cpu", **_):
    parts = real_parts(panel)
    linear = {k: total_r2(pricing.IPCA(k), *parts) for k in PEERS_IPCA}
    for k, expected in PEERS_IPCA.items():
        yield check(f"IPCA, K = {k}: total R²", linear[k], expected - 0.05, expected + 0.05)
    model = pricing.Autoencoder(6, bottleneck=1e-4, n_seeds=n_seeds, device=device)
    yield check("Autoencoder, K = 6, λ = 1e-4: total R²", total_r2(model, *parts), 15.3)
    model = pricing.NeuralIPCA(6, n_seeds=n_seeds, device=device)
    yield check("NeuralIPCA, K = 6: total R²", total_r2(model, *parts), linear[6] + 0.5)
    for kind in pricing.IPCA, pricing.Autoencoder, pricing.NeuralIPCA:
        options = {} if kind is pricing.IPCA else {"n_seeds": n_seeds, "device": device}
        for k in (k for k in (1, 3, 6, 12, 24) if options or k <= len(parts[0].names)):
            plain, auto = (
                100
                * kind(k, bottleneck=value, **options).fit(*parts[:2]).score(parts[2]).held_out_r2
                for value in (None, "auto")
            )
            name = f'{kind.__name__}, K = {k}, "auto": held-out R² (no bottleneck: {plain:.2f})'
            yield check(name, auto, plain - 0.3)


def gaps(panel, n_draws=10, **_):
    """IPCA's lowest predictive R² over every K and yearly window, on all the months after it."""
    whole = pricing.read_panel(panel, timing="lagged")
    n_months, width = len(whole.months), len(whole.names)

    def lowest(data, sizes):
        ends = range(FIRST_WINDOW, n_months, 12)
        fits = ((pricing.IPCA(k).fit(data[:end]), end) for k in sizes for end in ends)
        return min(100 * model.score(data[end:]).predictive_r2 for model, end in fits)

    yield check("IPCA, every K: lowest predictive R²", lowest(whole, range(1, width + 2)), -1)
    generator, results = np.random.default_rng(0), []
    for draw in range(n_draws):
        # Every other gap is at the start, where it weighs most in the mean of the factors.
        start = 0 if draw % 2 else generator.integers(n_months - 23)
        data = blanked(whole, start, generator.choice(width, 4, replace=False))
        results.append(lowest(data, generator.choice(width + 1, 4, replace=False) + 1))
    yield check("IPCA, four characteristics blank for two years: the same", min(results), -1)


def evaluation(panel, n_seeds=10, device="cpu", **_):
    """Known answers on the real panel: paired errors, costs, and French's factors."""
    train, validation, test = real_parts(panel)
    network = pricing.NeuralIPCA(6, n_seeds=n_seeds, device=device).fit(train, validation)
    linear = pricing.IPCA(6).fit(train, validation)
    lead = 100 * pricing.compare(network, linear, test).loc["held_out_r2"]
    yield check("NeuralIPCA less IPCA, K = 6: held-out R²", lead.difference, 0.5)
    yield check("Its paired error", lead.standard_error, 0.1, 0.2)
    ratios = stated_over_bootstrap_errors(network.evaluate(test), linear.evaluate(test), 4000, 4)
    for name, ratio in ratios.dropna().items():
        yield check(f"Paired error of {name}, over a block bootstrap's", ratio, 0.85, 1.15)

    wide = pricing.IPCA(12).fit(train, validation)
    yield check("IPCA, K = 12: turnover", wide.score(test).turnover, 0.9, 0.96)
    for bps, expected in {0: 1.1, 10: 0.7, 25: 0.17}.items():
        sharpe = wide.score(test, cost_bps=bps).tangency_sharpe
        yield check(f"Its Sharpe ratio at {bps} bp", sharpe, expected - 0.1, expected + 0.1)

    factors = pricing.read_factors(*(SHARED_DATA / "french" / name for name in FRENCH_FILES))
    models = {
        "fixed": pricing.FamaFrench(factors),
        "instrumented": pricing.IPCA(0, observed=factors),
    }
    for (name, model), expected in zip(models.items(), (2.6, 13.1), strict=True):
        r2 = total_r2(model, train, validation, test)
        yield check(f"French's factors, {name} betas: total R²", r2, expected - 0.1, expected + 0.1)
        held = model.portfolio(test)
        earned = (held.weight * test.returns).groupby(held.date).sum()
        correlation = earned.corr(model.evaluate(test).tangency)
        yield check("Correlation of its mimicking portfolio with the tangency", correlation, 0.5)


def main():
    studies = {
        study.__name__: study
        for study in (ipca, networks, training, bottleneck, real, gaps, evaluation)
    }
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument(
        "--panel", help="the real panel, for 'real', 'gaps', 'evaluation' and 'training'"
    )
    parser.add_argument("--n-draws", type=int)
    parser.add_argument("--n-seeds", type=int)
    parser.add_argument("--kinds", nargs="+", help="the simulations that the networks run on")
    parser.add_argument("--device")
    options = vars(parser.parse_args())
    if {"real", "gaps", "evaluation"} & set(options["studies"]) and "panel" not in options:
        parser.error("the studies 'real', 'gaps' and 'evaluation' need --panel")
    print("| Check | Measured | Target |\n| --- | ---: | --- |")
    missed = False
    for study in options.pop("studies"):
        for name, value, target, met in studies[study](**options):
            print(f"| {name} | {value:.2f} | {target}{'' if met else ' (missed)'} |", flush=True)
            missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
