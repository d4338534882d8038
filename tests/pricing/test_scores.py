"""Scores, portfolios and the choice of λ against their definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from infobottle.pricing.evaluation import portfolios
from infobottle.pricing.evaluation.portfolios import long_short, tangency
from infobottle.pricing.models.penalty import choose
from reference import pricing as reference
from support.panels import ragged_panel

TRAIN, TEST = ragged_panel([100, 57] * 24, 4).split(24)


@pytest.fixture(scope="module")
def model():
    return pricing.IPCA(3).fit(TRAIN)


def sharpe(returns):
    return np.sqrt(12) * np.mean(returns) / np.std(returns, ddof=1)


def test_scores_match_their_definitions(model):
    rows = model.predict(TEST).assign(r=TEST.returns, value=TEST.market_values)
    spreads = []
    for _, month in rows.sort_values("forecast").groupby("date"):
        bottom, top = month.head(len(month) // 10), month.tail(len(month) // 10)
        weighted = np.average(top.r, weights=top.value) - np.average(bottom.r, weights=bottom.value)
        spreads.append((top.r.mean() - bottom.r.mean(), weighted))
    expected = reference.tangency_returns(
        model.factors().to_numpy(), model.factors(TEST).to_numpy()
    )
    scores, squares = model.score(TEST), np.sum(rows.r**2)
    assert scores.total_r2 == pytest.approx(1 - np.sum((rows.r - rows.fitted) ** 2) / squares)
    assert scores.predictive_r2 == pytest.approx(
        1 - np.sum((rows.r - rows.forecast) ** 2) / squares
    )
    np.testing.assert_allclose(model.evaluate(TEST).tangency, expected)
    assert scores.tangency_sharpe == pytest.approx(sharpe(expected))
    assert scores.long_short_sharpe == pytest.approx(sharpe(np.array(spreads)[:, 0]))
    assert scores.value_weighted_sharpe == pytest.approx(sharpe(np.array(spreads)[:, 1]))
    assert model.score(replace(TEST, market_values=None)).value_weighted_sharpe is None


def test_pricing_errors_are_the_managed_portfolios_of_residuals(model):
    residuals = replace(TEST, returns=TEST.returns - model.predict(TEST).fitted.to_numpy())
    errors = pd.DataFrame(reference.managed_portfolios(*m) for m in reference.months_of(residuals))
    table = model.pricing_errors(TEST)
    assert list(table.index) == [*TEST.names, "constant"]
    np.testing.assert_allclose(table.alpha, errors.mean(), atol=1e-8)
    np.testing.assert_allclose(table.t, errors.mean() / errors.sem(), atol=1e-3)


def test_standard_errors_match_the_spread_over_samples():
    generator = np.random.default_rng(0)

    def sample():
        squares = generator.lognormal(0, 0.5, 240)
        errors = squares * generator.uniform(0.5, 1, 240)
        returns = 1.7 - generator.exponential(size=240)
        columns = dict.fromkeys(["total_error", "held_out_error", "predictive_error"], errors)
        columns |= dict.fromkeys(["tangency", "long_short", "long_short_value"], returns)
        months = pd.DataFrame({**columns, "squared_returns": squares, "n_active": 1})
        return pricing.Scores.from_months(months)

    samples = [sample() for _ in range(300)]
    for name in "total_r2", "tangency_sharpe":
        spread = np.std([getattr(scores, name) for scores in samples])
        stated = np.mean([scores.standard_errors[name] for scores in samples])
        assert stated == pytest.approx(spread, rel=0.15)


def test_one_month_has_no_sharpe_ratio_and_months_may_not_repeat(model):
    scores = model.score(TEST[:1])
    assert scores.tangency_sharpe is None
    assert repr(scores).startswith("Scores(total_r2=0.")
    with pytest.raises(ValueError, match="2002-01 twice"):
        pricing.Scores.from_months(pd.concat([model.evaluate(TEST)] * 2))


def test_tangency_ignores_inactive_duplicate_and_constant_factors():
    factors = np.random.default_rng(0).normal(0.01, 0.05, (41, 3))
    padded = np.column_stack([factors, 1e-6 * factors[:, 0], np.full(41, 0.1)])
    active = np.array([[True, True, False, True, True]])
    weights = tangency(padded[:30, None], padded[30:, None], np.ones(11, bool), active)[-1]
    expected = reference.tangency_returns(factors[:40, :2], factors[40:, :2])
    np.testing.assert_allclose(weights @ padded[40], expected)


@pytest.mark.parametrize("batch", [1, 100, 2**17])
def test_tangency_skips_unknown_months_in_batches_of_any_size(batch, monkeypatch):
    monkeypatch.setattr(portfolios, "_BATCH_VALUES", batch)
    history, later = np.random.default_rng(0).normal(0.01, 0.05, (2, 20, 2, 3))
    known = np.arange(20) % 6 > 0
    weights = tangency(history, later, known, np.ones((2, 3), bool))
    expected = reference.tangency_returns(history[:, 1], later[known, 1])
    np.testing.assert_allclose((weights * later).sum(axis=2)[known, 1], expected)


def test_tangency_holds_only_what_has_varied_while_months_are_fewer_than_factors():
    later = np.random.default_rng(0).normal(0.01, 0.05, (4, 1, 5))
    weights = tangency(later[:0], later, np.ones(4, bool), np.ones((1, 5), bool))[:, 0]
    assert not weights[:2].any()
    past = later[:3, 0]
    expected = np.linalg.pinv(np.corrcoef(past.T), 1e-10) @ (past.mean(axis=0) / past.std(axis=0))
    expected /= past.std(axis=0)
    np.testing.assert_allclose(weights[3], 0.01 * expected / np.std(past @ expected, ddof=1))


def test_tied_forecasts_share_a_decile_and_missing_returns_do_not_reshape_it():
    panel = replace(ragged_panel([20], 1), returns=np.arange(20.0), market_values=None)
    assert long_short(panel, np.zeros(20))[0, 0] == 0
    forecasts = np.array([*range(16), 20, 20, 20, 30.0])
    assert long_short(panel, forecasts)[0, 0] == pytest.approx((19 + 17) / 2 - 0.5)
    missing = replace(panel, returns=np.array([np.nan, *range(1, 20)]))
    assert long_short(missing, np.arange(20.0))[0, 0] == 18.5 - 1


def test_deciles_are_exact_when_a_sample_of_the_forecasts_misleads():
    forecasts = np.random.default_rng(0).random(4800)
    forecasts[::100] -= 1  # every stock that the search samples first
    panel = replace(ragged_panel([4800], 1), returns=forecasts, market_values=None)
    ordered = np.sort(forecasts)
    expected = ordered[-480:].mean() - ordered[:480].mean()
    assert long_short(panel, forecasts)[0, 0] == pytest.approx(expected)


def test_auto_prefers_compression_within_noise():
    noise = np.tile([1.0, -1.0], 50)  # the standard error of its mean is 0.1
    errors = np.array([0 * noise, noise + 0.05, noise + 0.09, noise + 0.12, noise])
    lambdas, n_active = [0, 0.1, 0.2, 0.3, 0.4], np.array([3, 3, 2, 1, 0])
    assert choose(lambdas, errors, n_active, 1.0) == 2
    assert choose(lambdas[:2], np.array([0 * noise, 0 * noise + 0.01]), n_active[:2], 1.0) == 0
