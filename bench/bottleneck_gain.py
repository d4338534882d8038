"""Where the bottleneck helps on US stocks, beside a ridge that has no bottleneck.

    python bench/bottleneck_gain.py us_panel.parquet

In each universe the rival is plain IPCA, with K chosen on the validation year. Against it stand
IPCA(12) with the bottleneck, and IPCA(12) with a ridge on each month's factor regression, both
tuned on that year too. The script prints their gains in held-out R², with paired errors.
"""

import sys

import numpy as np
import pandas as pd

from infobottle import pricing
from infobottle.pricing.evaluation.paired import newey_west_error

N_FACTORS = 12
#: For each stock, beside loadings whose Γ is orthonormal.
RIDGES = np.append(0, np.logspace(-4, 1, 16))
UNIVERSES = {"Largest 50": 50, "Largest 100": 100, "Largest 500": 500, "All": np.inf}


def largest(panel, n_stocks):
    sizes = pd.Series(panel.characteristics[:, panel.position_of("size")])
    return panel.where(sizes.groupby(panel.dates).rank("first", ascending=False) <= n_stocks)


def ridge_errors(model, panel, ridges):
    """The held-out sums of squares under each ridge, (months, ridges)."""
    cuts, errors = panel.offsets[1:-1], []
    loadings = np.split(model.layers(panel)[-1].astype(float), cuts)
    for beta, returns in zip(loadings, np.split(panel.returns, cuts), strict=True):
        axes, lengths, _ = np.linalg.svd(beta, full_matrices=False)
        squares = lengths[:, None] ** 2
        shrinkage = squares / (squares + len(returns) * np.asarray(ridges) + 1e-9)
        residuals = returns[:, None] - axes @ (shrinkage * (returns @ axes)[:, None])
        errors.append(np.square(residuals / (1 - axes**2 @ shrinkage)).sum(axis=0))
    return np.array(errors)


def gain(errors, rival_errors, squares):
    """In points of R², with its paired standard error."""
    saved = rival_errors - errors
    share = saved.sum() / squares.sum()
    error = newey_west_error((saved - share * squares) / squares.mean())
    return f"{100 * share:.2f} ({100 * error:.2f})"


def measure(panel):
    train, validation, test = panel.split("2015-12", "2016-12")
    early = [pricing.IPCA(k).fit(train) for k in range(1, N_FACTORS + 1)]
    k = max(early, key=lambda model: model.score(validation).held_out_r2).n_factors
    ridge = RIDGES[ridge_errors(early[-1], validation, RIDGES).sum(axis=0).argmin()]
    rival, wide = (pricing.IPCA(n).fit(train, validation) for n in (k, N_FACTORS))
    compressed = pricing.IPCA(N_FACTORS, "auto").fit(train, validation)

    months = rival.evaluate(test)
    squares, rival_errors = months[["squared_returns", "held_out_error"]].to_numpy().T
    with_bottleneck = compressed.evaluate(test)["held_out_error"].to_numpy()
    with_ridge = ridge_errors(wide, test, [ridge])[:, 0]
    sharpe = pricing.compare(compressed, rival, test).loc["tangency_sharpe"]
    return {
        "K chosen": k,
        "its R²": f"{100 * rival.score(test).held_out_r2:.2f}",
        "bottleneck": gain(with_bottleneck, rival_errors, squares),
        "ridge": gain(with_ridge, rival_errors, squares),
        "bottleneck − ridge": gain(with_bottleneck, with_ridge, squares),
        "Sharpe gain": f"{sharpe.difference:.2f} ({sharpe.standard_error:.2f})",
    }


if __name__ == "__main__":
    stocks = pricing.read_panel(sys.argv[1], timing="lagged")
    rows = {name: measure(largest(stocks, n_stocks)) for name, n_stocks in UNIVERSES.items()}
    print(pd.DataFrame(rows).T.to_string())
