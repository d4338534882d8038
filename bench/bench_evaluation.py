"""Comparisons, portfolios and alphas. The first two should each cost at most twice `score`."""

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing

#: Twice the time of `score` is half its speed.
TWICE_AS_LONG = 0.5


@pytest.fixture(scope="module")
def fitted():
    train, test = pricing.simulate(n_assets=3000, n_months=180, n_characteristics=20).split(60)
    return pricing.IPCA(6).fit(train), pricing.IPCA(5).fit(train), test


@pytest.mark.against("one score")
def test_compare(compare, fitted):
    a, b, test = fitted
    other = b.score(test).total_r2
    compare(
        "compare, two IPCA on 360,000 rows",
        lambda: pricing.compare(a, b, test).loc["total_r2", "difference"] + other,
        lambda: a.score(test).total_r2,
        tolerance=1e-12,
        target=TWICE_AS_LONG,
    )


@pytest.mark.against("score")
@pytest.mark.parametrize("kind", ["tangency", "long_short"])
def test_portfolio(compare, fitted, kind):
    model, _, test = fitted

    def error(table, scores):
        returns = (table.weight * test.returns).groupby(table.date).sum()
        return abs(12**0.5 * returns.mean() / returns.std() - getattr(scores, f"{kind}_sharpe"))

    compare(
        f"portfolio, {kind}, IPCA on 360,000 rows",
        lambda: model.portfolio(test, kind),
        lambda: model.score(test),
        error=error,
        tolerance=1e-6,
        target=TWICE_AS_LONG,
    )


@pytest.mark.against("linearmodels, on our factors")
def test_price(compare, fitted):
    peer = pytest.importorskip("linearmodels.asset_pricing")
    model, _, test = fitted
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.05, (120, 100)), test.months)
    compare(
        "price, 100 test assets over 120 months",
        lambda: model.price(returns, test).alphas,
        lambda: (
            peer.TradedFactorModel(returns.to_numpy(), model.factors(test).to_numpy()).fit().alphas
        ),
        tolerance=1e-10,
    )
