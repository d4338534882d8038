"""Comparisons, portfolios, costs, alphas and updates, against definitions and other packages."""

import copy
import pickle
import runpy
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from infobottle import pricing
from infobottle.pricing.evaluation.paired import newey_west_error, paired_estimates, paired_test
from infobottle.pricing.evaluation.scores import NAMES
from support.panels import MODELS, blanked, observed_factors, ragged_panel, thinned
from support.quality import stated_over_bootstrap_errors

PANEL = ragged_panel([60, 150, 90] * 16, 5, unknown=0.03)
TRAIN, TEST = PANEL.split(24)
#: With a month of two stocks, and two that lack a characteristic: the floor acts on them.
UNTIDY = blanked(thinned(TEST, slice(3, 4), 2), 8, [0], n_months=2)
KINDS = ["tangency", "long_short", "long_short_value"]


def squares_and_products(z):
    return np.column_stack([np.ones(len(z)), z[:, 0], z[:, 1] * z[:, 2]])


EVERY_MODEL = MODELS | {
    "IPCA+intercept": lambda: pricing.IPCA(2, intercept=True),
    "IPCA+observed": lambda: pricing.IPCA(2, intercept=True, observed=observed_factors(1)),
    "InstrumentedFF": lambda: pricing.IPCA(0, observed=observed_factors()),
    "Custom": lambda: pricing.CustomLoadings(lambda *_: squares_and_products, 3),
}
#: Their factors are no portfolios of the panel's stocks.
OBSERVED = ["FamaFrench", "IPCA+observed", "InstrumentedFF"]
every_model = pytest.mark.parametrize("name", EVERY_MODEL)


@cache
def fitted(name):
    return EVERY_MODEL[name]().fit(TRAIN)


def without_returns_from(panel, month):
    later = np.arange(len(panel.returns)) >= panel.offsets[month]
    return replace(panel, returns=np.where(later, np.nan, panel.returns))


@pytest.mark.parametrize("panel", [TEST, UNTIDY], ids=["ordinary", "untidy"])
@every_model
def test_weights_times_returns_are_the_portfolios_returns(name, panel, monkeypatch):
    monkeypatch.setattr("infobottle.pricing.data.panel._BLOCK_VALUES", 4000)
    months = fitted(name).evaluate(panel)
    for kind in KINDS[1:] if name in OBSERVED else KINDS:
        table = fitted(name).portfolio(panel, kind)
        assert list(table.asset) == list(panel.assets[panel.asset_codes])
        earned = (table.weight * panel.returns).groupby(table.date).sum()
        assert_allclose(earned, months[kind], atol=2e-4 * months[kind].abs().max())


@pytest.mark.parametrize("name", OBSERVED)
def test_weights_for_observed_factors_have_the_tangency_portfolios_loadings(name):
    model = fitted(name)
    weighted = model.loadings(TEST).mul(model.portfolio(TEST).weight.to_numpy(), axis=0)
    assert_allclose(weighted.groupby("date").sum(), model.tangency_weights(TEST), atol=1e-5)


@every_model
def test_a_month_ahead_has_the_weights_that_it_will_be_scored_on(name):
    complete = replace(TEST, returns=np.nan_to_num(TEST.returns))[:10]
    for kind in KINDS:
        ahead = fitted(name).portfolio(without_returns_from(complete, 9), kind)
        assert_allclose(ahead.weight, fitted(name).portfolio(complete, kind).weight, atol=1e-9)
        assert ahead.weight[complete.offsets[9] :].abs().sum() > 0


@every_model
def test_no_weight_moves_when_the_future_changes(name):
    rows, start, end = np.arange(len(UNTIDY.returns)), *UNTIDY.offsets[10:12]
    changed = replace(
        UNTIDY,
        returns=np.where(rows >= start, 0.1 - UNTIDY.returns, UNTIDY.returns),
        characteristics=np.where(rows[:, None] >= end, 0.5, UNTIDY.characteristics),
    )
    for kind in KINDS:
        before, after = (fitted(name).portfolio(panel, kind) for panel in (UNTIDY, changed))
        assert before[:end].equals(after[:end])


@every_model
def test_a_screen_changes_no_stocks_loadings(name):
    large = (TEST.characteristics[:, 0] > 0) & (TEST.months[5] != TEST.dates)
    model, screened = fitted(name), TEST.where(large)
    assert_allclose(model.loadings(screened), model.loadings(TEST)[large], atol=1e-5)
    assert_allclose(model.loadings(screened[2:3]), model.loadings(screened).loc["2002-03"])
    # To a model, a stock that is screened out is one whose return is unknown.
    unknown = replace(TEST, returns=np.where(large, TEST.returns, np.nan))
    assert_allclose(
        model.predict(screened).forecast, model.predict(unknown).forecast[large], atol=1e-6
    )
    assert_allclose(
        model.portfolio(screened).weight, model.portfolio(unknown).weight[large], atol=1e-5
    )
    assert_allclose(model.factors(screened), model.factors(unknown), atol=1e-5)
    if model.uses_characteristics:
        assert_allclose(model.importance(screened), model.importance(unknown), atol=1e-6)


def test_a_network_fitted_on_a_screen_sees_only_those_stocks():
    train, test = PANEL.where(PANEL.characteristics[:, 0] > 0).split(24)
    model = MODELS["NeuralIPCA"]().fit(train)
    loadings, fewer = model.loadings(test), test.characteristics[:, 1] > 0
    assert loadings.equals(model.loadings(replace(test, parent=None)))
    assert_allclose(model.loadings(test.where(fewer)), loadings[fewer], atol=1e-5)


def test_tied_forecasts_share_a_deciles_weight():
    panel = replace(TEST, characteristics=np.sign(TEST.characteristics))
    table = fitted("IPCA").portfolio(panel, "long_short")
    earned = (table.weight * panel.returns).groupby(table.date).sum()
    assert_allclose(earned, fitted("IPCA").evaluate(panel).long_short, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_costs_fall_on_the_trades_from_drifted_positions(kind):
    model = fitted("IPCA")
    table = model.portfolio(TEST, kind).assign(ret=TEST.returns)
    weights, returns = (
        table.pivot(index="date", columns="asset", values=v).fillna(0) for v in ("weight", "ret")
    )
    traded = (weights - (weights * (1 + returns)).shift().fillna(0)).abs().sum(axis=1)
    net = model.evaluate(TEST, cost_bps=25)
    assert_allclose(model.evaluate(TEST)[kind] - net[kind], 0.0025 * traded, atol=1e-12)
    assert model.score(TEST, cost_bps=25) == pricing.Scores.from_months(net)
    if kind == "tangency":
        turnover = traded[1:].sum() / weights[1:].abs().sum().sum()
        assert model.score(TEST).turnover == pytest.approx(turnover)


def test_refits_do_not_inflate_turnover():
    """PCA trades little, so counting each year's first purchase would show."""
    panel = pricing.simulate("linear", n_assets=50, n_characteristics=3)
    years = [pricing.PCA(1).fit(panel[:t]).evaluate(panel[t : t + 12]) for t in range(120, 180, 12)]
    once = pricing.PCA(1).fit(panel[:120])
    refitted = pricing.Scores.from_months(pd.concat(years))
    assert refitted.turnover == pytest.approx(once.score(panel[120:]).turnover, abs=0.03)
    assert once.score(panel[120:121]).turnover is None


def test_value_weighted_r2_and_the_naive_forecast_match_their_definitions():
    values = np.where(np.arange(len(TEST.returns)) % 50, TEST.market_values, np.nan)
    model, panel = fitted("IPCA"), replace(TEST, market_values=values)
    rows = model.predict(panel).assign(r=panel.returns, value=values).dropna(subset="r")
    past = {month: np.nanmean(PANEL.returns[PANEL.dates < month]) for month in TEST.months}
    rows["naive"], by_month = rows.date.map(past), rows.groupby("date")
    shares = rows.value / by_month.value.transform("sum") * by_month.r.transform("size")
    for weights, w in {"equal": 1, "value": shares}.items():
        scores = model.score(panel, weights=weights)
        for score, column in {
            "total": "fitted",
            "predictive": "forecast",
            "naive": "naive",
        }.items():
            expected = 1 - (w * (rows.r - rows[column]) ** 2).sum() / (w * rows.r**2).sum()
            assert getattr(scores, f"{score}_r2") == pytest.approx(expected)
    in_sample = model.evaluate(PANEL[12:], in_sample=True).naive_error
    assert_allclose(in_sample[12:], model.evaluate(TEST).naive_error)


def test_differences_are_those_of_the_scores():
    a, b, options = fitted("IPCA"), fitted("PCA"), {"cost_bps": 10, "weights": "value"}
    table, ours, theirs = (
        pricing.compare(a, b, TEST, **options),
        *(m.score(TEST, **options) for m in (a, b)),
    )
    assert_allclose(table.difference, [getattr(ours, n) - getattr(theirs, n) for n in NAMES])
    assert_allclose(
        table.p_value, 2 * stats.t.sf((table.difference / table.standard_error).abs(), 23)
    )
    assert (pricing.compare(a, a, TEST) == [0, 0, 1]).all(axis=None)
    naive = pricing.compare(a, "naive", TEST, **options).difference
    assert naive.to_dict() == pytest.approx({"predictive_r2": ours.predictive_r2 - ours.naive_r2})
    assert pricing.compare(a, b, TEST[:1]).standard_error.isna().all()


def test_paired_errors_agree_with_a_block_bootstrap():
    train, test = ragged_panel([80] * 420, 4).split(60)
    months = [model.fit(train).evaluate(test) for model in (pricing.IPCA(3), pricing.PCA(2))]
    assert_allclose(stated_over_bootstrap_errors(*months), 1, atol=0.15)


def test_sharpe_ratios_of_four_years_with_a_crash_differ_by_chance_as_often_as_they_should():
    generator, rejections = np.random.default_rng(0), []
    months = {name: np.ones(48) for name in fitted("IPCA").evaluate(TEST)}
    for _ in range(1500):
        common, *own = generator.standard_t(3, (3, 48))
        a, b = (paired_estimates(months | {"tangency": 0.3 + common + 0.6 * part}) for part in own)
        rejections.append(paired_test(a, b)[NAMES.index("tangency_sharpe"), 2] < 0.05)
    assert 0.035 < np.mean(rejections) < 0.065


def test_a_months_influence_on_a_sharpe_ratio_is_that_of_leaving_it_out():
    table = fitted("IPCA").evaluate(TEST)
    without = [pricing.Scores.from_months(table.drop(m)).tangency_sharpe for m in table.index]
    found = paired_estimates({name: table[name].to_numpy() for name in table})
    expected = (len(table) - 1) * (np.mean(without) - without)
    assert_allclose(found.influences[NAMES.index("tangency_sharpe")], expected, atol=1e-10)


def test_the_error_is_newey_and_wests():
    peer = pytest.importorskip("statsmodels.api")
    series = np.convolve(np.random.default_rng(0).normal(size=122), [1, 1, 1], "valid")
    options = {"maxlags": 4, "use_correction": True}
    expected = peer.OLS(series, np.ones(120)).fit(cov_type="HAC", cov_kwds=options).bse[0]
    assert newey_west_error(series) == pytest.approx(expected)


def outside_assets(n_assets=5):
    noise = np.random.default_rng(1).normal(0.005, 0.03, (24, n_assets))
    market = fitted("IPCA").factors(TEST).to_numpy()[:, :1]
    return pd.DataFrame(noise + market, TEST.months).add_prefix("asset ")


@pytest.mark.parametrize("name", ["IPCA", "FamaFrench", "NeuralIPCA"])
def test_alphas_and_their_test_equal_linearmodels(name):
    peer = pytest.importorskip("linearmodels")
    returns, factors = outside_assets(), fitted(name).factors(TEST)
    result = fitted(name).price(returns, TEST)
    assert_allclose(
        result.alphas, peer.TradedFactorModel(returns, factors).fit().alphas, atol=1e-10
    )
    system = peer.SUR.multivariate_ls(returns, factors.assign(const=1.0))
    system = system.fit(method="ols", cov_type="unadjusted", debiased=True)
    constants = system.params.index[system.params.index.str.endswith("const")]
    assert_allclose(result.t, system.tstats[constants])
    alphas, covariance = system.params[constants], system.cov.loc[constants, constants]
    # GRS is the Wald statistic times (T − N − K) / (N (T − K − 1)).
    grs = alphas @ np.linalg.solve(covariance, alphas) * 16 / (5 * 20)
    assert (result.grs, result.p_value) == pytest.approx((grs, stats.f.sf(grs, 5, 16)))


def test_test_assets_as_users_bring_them():
    model, returns = fitted("IPCA"), outside_assets()
    expected = model.price(returns[2:], TEST)
    dated = returns[2:].assign(RF=0.001).to_timestamp(how="end")[::-1]
    assert model.price(dated, TEST).grs == pytest.approx(expected.grs)
    assert pickle.loads(pickle.dumps(expected)).n_months == 22
    one = model.price(returns["asset 0"], TEST)
    assert one.grs == pytest.approx(one.t.iloc[0] ** 2)
    assert "no GRS test" in repr(model.price(outside_assets(21), TEST))
    assert model.price(returns.assign(again=returns["asset 1"]), TEST).grs is None
    assert_allclose(model.price(model.factors(TEST), TEST).alphas, 0, atol=1e-12)


@every_model
def test_updating_month_by_month_equals_one_predict(name, tmp_path, recwarn):
    model, whole, parts = copy.deepcopy(fitted(name)), fitted(name).predict(UNTIDY[:10]), []
    held = []
    for month in range(10):
        held.append(model.portfolio(UNTIDY[month : month + 1]))
        parts.append(model.predict(without_returns_from(UNTIDY[month : month + 1], 0)))
        assert model.update(UNTIDY[month : month + 1]) is model
    assert_allclose(pd.concat(parts).forecast, whole.forecast, atol=1e-7)
    assert_allclose(pd.concat(held).weight, fitted(name).portfolio(UNTIDY[:10]).weight, atol=1e-6)
    if name != "Custom":
        model.save(tmp_path / "model")
        model = pricing.load(tmp_path / "model")
    later = model.evaluate(UNTIDY[10:])
    expected = fitted(name).evaluate(UNTIDY)[10:]
    assert_allclose(
        later[["tangency", "naive_error"]], expected[["tangency", "naive_error"]], atol=1e-7
    )
    assert not recwarn.list


def test_fama_french_takes_new_factors_as_months_arrive(tmp_path):
    factors = observed_factors()
    model = pricing.FamaFrench(factors[:24], 3).fit(TRAIN)
    model.supplied_factors = factors.iloc[:, ::-1]
    model.update(TEST[:12]).save(tmp_path / "model")
    expected = fitted("FamaFrench").evaluate(TEST).tangency[12:]
    assert_allclose(pricing.load(tmp_path / "model").evaluate(TEST[12:]).tangency, expected)
    with pytest.raises(ValueError, match="one column named 'style 2'"):
        model.supplied_factors = factors.iloc[:, :2]


@pytest.mark.parametrize("name", OBSERVED)
def test_a_single_date_has_the_period_of_the_training_returns(name):
    months = pd.period_range("2000-03", periods=3 * 48, freq="M")[::3]
    train, test = replace(PANEL, months=months, months_per_period=3).split(24)
    model, alone = EVERY_MODEL[name]().fit(train), replace(test[:1], months_per_period=1)
    assert_allclose(model.factors(alone), model.factors(test)[:1])


@pytest.mark.parametrize(
    "method", ["predict", "score", "evaluate", "portfolio", "tangency_weights", "update"]
)
def test_skipping_months_says_so(method):
    with pytest.warns(UserWarning, match="starts in 2002-02.*end in 2001-12.*update") as caught:
        getattr(copy.deepcopy(fitted("IPCA")), method)(TEST[1:])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.score(TEST, cost_bps=-1), "cost_bps is -1"),
        (lambda m: m.score(TEST, weights="cap"), "weights is 'cap'"),
        (lambda m: m.score(replace(TEST, market_values=None), weights="value"), "market_value="),
        (lambda m: m.portfolio(TEST, "best"), "kind is 'best'"),
        (lambda m: m.update(PANEL), "overlaps.*only the months after"),
        (lambda m: m.update(without_returns_from(TEST, 0)), "no known returns"),
        (lambda m: pricing.compare(m, m.score(TEST), TEST), "b is a Scores"),
        (lambda m: m.price(100 * outside_assets(), TEST), "percent"),
        (lambda m: m.price(outside_assets().shift(), TEST), "'asset 0' for 2002-01"),
        (lambda m: m.price(outside_assets()[:4], TEST), "share 4 months"),
        (lambda m: m.price(outside_assets()[:4], TEST[4:]), "no asset's return in the panel's"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted("IPCA"))


def test_the_example_writes_a_papers_tables(tmp_path, monkeypatch, capsys):
    panel = pricing.simulate("linear", n_assets=40, n_months=72, n_characteristics=4)
    rows = pd.DataFrame(panel.characteristics, columns=["size", "a", "b", "c"])
    rows = rows.assign(
        date=(panel.dates + 156).astype(str), permno=panel.asset_codes, ret=panel.returns
    )
    rows.to_parquet(tmp_path / "panel.parquet")
    quick = ["--n-factors=2", "--max-epochs=2", "--largest=30", "--n-draws=19", f"--out={tmp_path}"]
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "panel.parquet"), *quick])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "us_paper_tables.py"))
    costs = pd.read_csv(tmp_path / "costs.csv", index_col=0)
    assert (costs["25 bp"] < costs["0 bp"]).all()
    assert (pricing.load_study(tmp_path / "largest").months.n_stocks == 30).all()
    assert pd.read_csv(tmp_path / "alpha_test.csv", index_col=0).loc["p_value", "K=1"] == 0.05
    assert "Historical mean" in capsys.readouterr().out
