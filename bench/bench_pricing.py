"""The pricing models: training the networks, fitting the linear models, and using a fitted one."""

import numpy as np
import pandas as pd
import pytest

from baselines import pricing as baselines
from baselines.training import R2_TOLERANCE, Fit
from floors import Floor, one_read
from infobottle import pricing
from reference import pricing as reference
from support.panels import observed_factors, ragged_panel

N_MODELS = 20
#: Comparisons and portfolios may take twice the time of `score`, which is half its speed.
TWICE_AS_LONG = 0.5


@pytest.fixture(scope="module")
def usual():
    return pricing.simulate("linear", n_assets=200, n_months=120, n_characteristics=50)


@pytest.fixture(scope="module")
def large():
    return pricing.simulate("linear", n_assets=3001, n_months=120, n_characteristics=57)


@pytest.fixture(scope="module")
def with_gaps():
    return ragged_panel(np.linspace(5000 // 3, 5000, 120, dtype=int).tolist(), 1)


@pytest.mark.against("PyTorch, models batched")
@pytest.mark.parametrize(
    ("name", "stocks", "width", "k", "n_months", "batch", "target"),
    [
        ("Autoencoder", 5000, 94, 6, 10, 10, 3),
        ("Autoencoder", 200, 50, 6, 32, 20, 10),
        ("NeuralIPCA", 5000, 94, 24, 7, 5, None),
    ],
)
def test_step(compare, name, stocks, width, k, n_months, batch, target):
    """``batch`` is PyTorch's fastest of 1, 2, 5, 10 and 20; more models fall out of the cache."""
    fit = Fit(name, ragged_panel([stocks] * n_months, width), k, N_MODELS, n_epochs=8)
    compare(
        f"{name} step, {stocks:,} × {width}, K = {k}, {N_MODELS} models",
        fit.ours,
        lambda: fit.pytorch(batch),
        error=fit.r2_shortfall,
        tolerance=R2_TOLERANCE,
        target=target,
        floor=Floor(flops=fit.step_flops() * fit.n_steps, dtype="float32"),
        per=fit.n_steps,
        rounds=3,
    )


def moments_floor(panel):
    """One triangle of each month's Z'Z."""
    return Floor(flops=len(panel.returns) * (len(panel.names) + 1) ** 2, dtype="float32")


def span_r2(panel, loadings):
    """The R² of each month's regression of returns on ``loadings``, which has a row for each."""
    bounds = panel.offsets[1:-1]
    months = zip(np.split(loadings, bounds), np.split(panel.returns, bounds), strict=True)
    errors = sum(np.sum((r - x @ np.linalg.lstsq(x, r)[0]) ** 2) for x, r in months)
    return 1 - errors / np.sum(panel.returns**2)


def compare_ipca(compare, work, panel, ours, theirs, tolerance=1e-4, **options):
    """The error is in R², since surplus factors have many optima that are about as good."""

    def r2_shortfall(model, gamma):
        z = reference.instruments(panel.characteristics)
        return span_r2(panel, z @ gamma) - span_r2(panel, z @ model.gamma_.to_numpy())

    floor = moments_floor(panel)
    compare(work, ours, theirs, error=r2_shortfall, tolerance=tolerance, floor=floor, **options)


@pytest.mark.against("NumPy ALS on moments")
def test_ipca(compare, large):
    compare_ipca(
        compare,
        "IPCA.fit, 3,001 stocks × 120 months × 57, K = 6",
        large,
        lambda: pricing.IPCA(6).fit(large),
        lambda: baselines.numpy_ipca(large, 6),
    )


@pytest.mark.against("the ipca package")
def test_ipca_package(compare, usual):
    pytest.importorskip("ipca")
    compare_ipca(
        compare,
        "IPCA.fit, 200 stocks × 120 months × 50, K = 3",
        usual,
        lambda: pricing.IPCA(3).fit(usual),
        lambda: baselines.peer_ipca(usual, 3),
        target=10,
    )


@pytest.fixture(scope="module")
def peer_with_intercept(usual):
    package = pytest.importorskip("ipca")
    months = np.repeat(np.arange(len(usual.months)), np.diff(usual.offsets))
    index = np.column_stack([usual.asset_codes, months])
    z = reference.instruments(usual.characteristics)
    return package.InstrumentedPCA(3, intercept=True).fit(z, usual.returns, index, quiet=True)


@pytest.mark.against("the ipca package")
def test_alpha_bootstrap(compare, usual, peer_with_intercept):
    """The sides draw differently, so the error is the relative gap between their statistics."""
    model, peer = pricing.IPCA(3, intercept=True).fit(usual), peer_with_intercept
    n_draws = 8

    def theirs():
        peer.BS_Walpha(ndraws=n_draws)
        return np.sum(peer.Gamma[:, -1] ** 2)

    compare(
        "IPCA.test_alpha, a draw, 200 stocks × 120 months × 50, K = 3",
        lambda: model.test_alpha(usual, n_draws).statistic,
        theirs,
        error=lambda ours, theirs: abs(ours / theirs - 1),
        tolerance=0.01,
        target=100,
        per=n_draws,
        slow_baseline=True,
    )


@pytest.mark.against("SciPy L-BFGS on moments")
def test_tuned_ipca(compare, usual):
    """The two sides choose λ by different rules, so they agree only roughly."""
    train, validation = usual.split(90)
    compare_ipca(
        compare,
        'IPCA.fit with "auto", 200 stocks × 120 months × 50, K = 6',
        usual,
        lambda: pricing.IPCA(6, "auto").fit(train, validation),
        lambda: baselines.scipy_tuned_ipca(train, validation, 6),
        tolerance=0.02,
    )


def row_loadings(model, panel):
    return model.loadings(panel).to_numpy(float)


@pytest.mark.against("NumPy EM")
def test_pca(compare, with_gaps):
    """Ours shrinks the loadings of short histories, so it fits its own sample a little less."""

    def r2_shortfall(model, loadings):
        theirs = span_r2(with_gaps, loadings[with_gaps.asset_codes])
        return theirs - span_r2(with_gaps, row_loadings(model, with_gaps))

    compare(
        "PCA.fit, 5,000 stocks × 120 months with gaps, K = 3",
        lambda: pricing.PCA(3).fit(with_gaps),
        lambda: baselines.numpy_pca(with_gaps, 3),
        error=r2_shortfall,
        tolerance=0.01,
        floor=one_read(with_gaps.returns, with_gaps.asset_codes),
    )


@pytest.mark.against("NumPy normal equations")
def test_fama_french(compare, with_gaps):
    factors = observed_factors(6)

    def largest_gap(model, loadings):
        return np.abs(row_loadings(model, with_gaps) - loadings[with_gaps.asset_codes]).max()

    compare(
        "FamaFrench.fit, 5,000 stocks × 120 months with gaps, K = 6",
        lambda: pricing.FamaFrench(factors, 6).fit(with_gaps),
        lambda: baselines.numpy_fama_french(with_gaps, factors),
        error=largest_gap,
        tolerance=1e-6,
        floor=one_read(with_gaps.returns, with_gaps.asset_codes),
    )


@pytest.fixture(scope="module")
def network(large):
    """Ten seeds, trained just enough to have found the factors."""
    return pricing.NeuralIPCA(3, hidden=(32,), l1=1e-4, max_epochs=2).fit(large[:60])


def test_score(compare, large, network):
    test = large[60:]
    scores = compare("NeuralIPCA.score, 3,001 stocks × 60 months × 57", lambda: network.score(test))
    errors = test.returns - network.predict(test)["fitted"].to_numpy()
    assert scores.total_r2 == pytest.approx(1 - np.sum(errors**2) / np.sum(test.returns**2))


def test_importance(compare, large, network):
    test = large[60:66]
    work = "NeuralIPCA.importance, 3,001 stocks × 6 months × 57"
    importance = compare(work, lambda: network.importance(test))
    # The simulation's loadings depend on its first three characteristics alone.
    assert set(importance.nlargest(3).index) == set(large.names[:3])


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
