"""IPCA with an intercept and observed factors, and its bootstrap tests."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from infobottle import ConvergenceWarning, pricing
from infobottle.pricing.evaluation import ipca_draws
from infobottle.pricing.studies.jobs import describe
from reference import pricing as reference
from support.panels import blanked, observed_factors, ragged_panel, thinned

PANEL = pricing.simulate("linear", n_assets=80, n_months=72, n_characteristics=6)
TRAIN, TEST = PANEL.split(60)
OBSERVED = PANEL.true_factors[["f1"]]
RAGGED = ragged_panel([80, 30, 140] * 16, 4, unknown=0.05)

VARIANTS = {
    "intercept": {"n_factors": 2, "intercept": True},
    "observed": {"n_factors": 2, "observed": OBSERVED},
    "both": {"n_factors": 2, "intercept": True, "observed": OBSERVED},
    "no latent": {"n_factors": 0, "observed": PANEL.true_factors},
    "no latent, intercept": {"n_factors": 0, "intercept": True, "observed": PANEL.true_factors},
    "bottleneck": {"n_factors": 3, "bottleneck": "auto", "intercept": True, "observed": OBSERVED},
}
each_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def instruments(panel):
    return reference.instruments(panel.characteristics)


def by_row(panel, monthly):
    return np.repeat(np.asarray(monthly), np.diff(panel.offsets), axis=0)


@pytest.mark.parametrize("name", ["intercept", "observed", "both"])
def test_estimates_equal_the_ipca_packages(name, monkeypatch):
    package = pytest.importorskip("ipca.ipca")
    for label, function in vars(package).items():
        if hasattr(function, "py_func"):  # Compiling them would take longer than all these tests.
            monkeypatch.setattr(package, label, function.py_func)
    model = pricing.IPCA(**VARIANTS[name]).fit(TRAIN)
    observed = None if model.observed is None else OBSERVED[:60].to_numpy().T.copy()
    index = np.column_stack([TRAIN.asset_codes, by_row(TRAIN, np.arange(60))])
    peer = package.InstrumentedPCA(model.gamma_.shape[1], intercept=model.intercept, iter_tol=1e-8)
    peer.fit(instruments(TRAIN), TRAIN.returns, index, PSF=observed, quiet=True)
    k = model.gamma_.shape[1]
    np.testing.assert_allclose(model.gamma_, peer.Gamma[:, :k], atol=1e-3)
    np.testing.assert_allclose(model.factors(), peer.Factors[:k].T, atol=2e-4)
    if model.intercept:
        np.testing.assert_allclose(model.alpha_, peer.Gamma[:, k], atol=2e-5)


def test_observed_factors_alone_are_a_pooled_regression():
    factors = observed_factors(2)
    model = pricing.IPCA(0, intercept=True, observed=factors).fit(RAGGED)
    given = by_row(RAGGED, factors[:48].assign(one=1.0))
    x = (instruments(RAGGED)[:, :, None] * given[:, None]).reshape(len(given), -1)
    known = ~np.isnan(RAGGED.returns)
    expected = np.linalg.lstsq(x[known], RAGGED.returns[known])[0].reshape(-1, 3)
    np.testing.assert_allclose(np.column_stack([model.gamma_, model.alpha_]), expected, atol=1e-4)


def test_values_follow_from_the_coefficients():
    model = pricing.IPCA(**VARIANTS["both"]).fit(TRAIN)
    month = TEST[:1]
    z, r, g = instruments(month), month.returns, OBSERVED.iloc[60, 0]
    loadings, intercepts = z @ model.gamma_.to_numpy(), z @ model.alpha_.to_numpy()
    latent, rest = loadings[:, :2], r - intercepts - loadings[:, 2] * g
    errors = rest - latent @ np.linalg.lstsq(latent, rest)[0]
    leverages = np.diag(latent @ np.linalg.pinv(latent))
    predicted, sums = model.predict(month), model.evaluate(month).iloc[0]
    np.testing.assert_allclose(predicted.fitted, r - errors, atol=1e-6)
    forecast = intercepts + loadings @ model.factors().mean().to_numpy()
    np.testing.assert_allclose(predicted.forecast, forecast, atol=1e-6)
    assert sums.held_out_error == pytest.approx(np.sum((errors / (1 - leverages)) ** 2), rel=1e-5)

    without = replace(month, characteristics=month.characteristics * (np.arange(6) != 1))
    coefficients = model.gamma_.to_numpy() @ model.factors(month).iloc[0] + model.alpha_.to_numpy()
    rise = np.sum((r - instruments(without) @ coefficients) ** 2) - errors @ errors
    assert model.importance(month)["c2"] == pytest.approx(rise / (r @ r), rel=1e-4)


@each_variant
def test_no_forecast_or_weight_looks_ahead(options):
    model = pricing.IPCA(**options).fit(TRAIN)
    before = model.predict(TEST).forecast, model.tangency_weights(TEST)
    returns = TEST.returns.copy()
    returns[TEST.offsets[5] :] *= -3
    if (observed := model.observed) is not None:
        observed.iloc[65:] *= -2
        model.observed = observed
    changed, through = replace(TEST, returns=returns), TEST.offsets[6]
    after = model.predict(changed).forecast, model.tangency_weights(changed)
    np.testing.assert_array_equal(before[0][:through], after[0][:through])
    np.testing.assert_array_equal(before[1][:6], after[1][:6])
    assert (before[0][through:] != after[0][through:]).all()


@each_variant
def test_saved_and_pickled_models_are_whole(options, tmp_path):
    model = pricing.IPCA(**options).fit(TRAIN)
    model.save(tmp_path / "model")
    assert b"pricing.models" not in pickle.dumps(model)
    for copy in pricing.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.settings == model.settings
        pd.testing.assert_frame_equal(copy.evaluate(TEST), model.evaluate(TEST))


@each_variant
def test_updating_equals_one_pass(options):
    model = pricing.IPCA(**options).fit(TRAIN)
    expected = model.evaluate(TEST)[6:]
    columns = ["predictive_error", "tangency"]
    later = model.update(TEST[:6]).evaluate(TEST[6:])
    pd.testing.assert_frame_equal(later[columns], expected[columns])


def test_settings_are_as_released_when_both_are_off():
    released = {"class": "IPCA", "n_factors": 3, "bottleneck": None, "constant": True}
    assert describe(pricing.IPCA(3)) == released


def test_the_tangency_return_is_traded_despite_the_intercept():
    model = pricing.IPCA(**VARIANTS["intercept"]).fit(TRAIN)
    still = replace(TEST, returns=np.zeros_like(TEST.returns))
    assert np.abs(model.evaluate(still).tangency).max() < 1e-9
    earned = model.portfolio(TEST).weight.to_numpy() * TEST.returns
    np.testing.assert_allclose(
        earned.reshape(12, -1).sum(axis=1), model.evaluate(TEST).tangency, atol=1e-7
    )


@pytest.mark.parametrize("name", ["both", "no latent"])
def test_stock_weights_have_the_loadings_of_the_factor_weights(name):
    model, month = pricing.IPCA(**VARIANTS[name]).fit(TRAIN), TEST[:1]
    exposures = model.portfolio(month).weight.to_numpy() @ model.loadings(month).to_numpy()
    np.testing.assert_allclose(exposures, model.tangency_weights(month).iloc[0], atol=1e-6)


def test_a_longer_table_of_factors_serves_later_months_and_is_saved(tmp_path):
    model = pricing.IPCA(2, observed=OBSERVED[:60]).fit(TRAIN)
    ahead = replace(TEST[:1], returns=np.full(80, np.nan))
    assert model.predict(ahead).forecast.notna().all()
    with pytest.raises(ValueError, match="observed has no value of 'f1' for 2005-01"):
        model.score(TEST)
    with pytest.raises(ValueError, match="those columns"):
        model.observed = PANEL.true_factors
    model.observed = OBSERVED
    model.save(tmp_path / "model")
    whole = pricing.IPCA(2, observed=OBSERVED).fit(TRAIN)
    pd.testing.assert_frame_equal(
        pricing.load(tmp_path / "model").predict(TEST), whole.predict(TEST)
    )


def test_thin_months_and_repeated_factors_do_no_harm():
    twice = OBSERVED.assign(again=2 * OBSERVED.f1, RF=0.001)
    awkward = blanked(thinned(TRAIN, slice(10, 16), 2), 30, [1], n_months=4)
    model = pricing.IPCA(2, intercept=True, observed=twice).fit(awkward)
    clean = pricing.IPCA(**VARIANTS["both"]).fit(TRAIN)
    assert model.n_active_ == 3
    assert model.factors().abs().max().max() < 1
    assert model.score(TEST).predictive_r2 == pytest.approx(
        clean.score(TEST).predictive_r2, abs=0.02
    )
    assert model.test_observed(awkward, 19).p_value == 0.05


def test_a_study_has_a_row_of_instrumented_betas():
    options = {"models": ["FF", "InstrumentedFF"], "n_factors": [3], "figures": False}
    study = pricing.study(PANEL, factors=PANEL.true_factors, **options)
    total_r2 = study.table().iloc[:, 0]
    assert total_r2.iloc[1] > total_r2.iloc[0]
    one, other = (describe(pricing.IPCA(0, observed=table)) for table in (OBSERVED, -OBSERVED))
    assert one != other


def null_panel(seed):
    """Three factors, no intercept, a volatility that changes, and an irrelevant observed factor."""
    panel = pricing.simulate("linear", n_assets=50, n_months=96, n_characteristics=5, seed=seed)
    generator = np.random.default_rng([seed, 1])
    volatility = by_row(panel, generator.lognormal(0, 0.3, 96))
    noise = pd.DataFrame({"noise": generator.normal(0.01, 0.05, 96)}, panel.months)
    return replace(panel, returns=panel.returns * volatility), noise


def test_each_test_rejects_a_true_null_about_as_often_as_it_should():
    p_values = []
    for seed in range(200):
        panel, noise = null_panel(seed)
        model = pricing.IPCA(3, intercept=True, observed=noise).fit(panel)
        options = {"panel": panel, "n_draws": 19, "seed": seed}
        table = model.test_characteristics(names="c4", **options)
        tests = model.test_alpha(**options), model.test_observed(**options), table.iloc[0]
        p_values.append([test.p_value for test in tests])
    sizes = np.mean(np.array(p_values) <= 0.05, axis=0)
    assert ((sizes >= 0.02) & (sizes <= 0.09)).all(), sizes


@pytest.mark.parametrize("n_factors", [4, 6])
def test_surplus_factors_make_no_characteristic_significant(n_factors):
    rejected = []
    for seed in range(12):
        panel = pricing.simulate("linear", 60, 120, n_characteristics=8, seed=seed)
        table = pricing.IPCA(n_factors).fit(panel).test_characteristics(panel, 19, seed=seed)
        rejected.append(table.p_value <= 0.05)
    assert np.all(np.array(rejected)[:, :3])
    assert np.mean(np.array(rejected)[:, 3:]) <= 0.09


def test_each_test_finds_a_planted_effect():
    panel, noise = null_panel(1000)
    z = panel.characteristics

    def planted(effect, **options):
        changed = replace(panel, returns=panel.returns + effect)
        return pricing.IPCA(3, **options).fit(changed), changed

    model, changed = planted(0.015 * z[:, 4], intercept=True)
    result = model.test_alpha(changed, 99)
    assert result.p_value == 0.01
    assert result.statistic == pytest.approx(np.sum(model.alpha_**2))
    model, changed = planted(0.5 * z[:, 4] * by_row(panel, noise.noise), observed=noise)
    result = model.test_observed(changed, 99)
    assert result.p_value == 0.01
    assert result.statistic == pytest.approx(np.sum(model.gamma_.noise**2))
    model, changed = planted(0.25 * z[:, 4] * by_row(panel, panel.true_factors.f2))
    table = model.test_characteristics(changed, 99)
    assert list(table.index[table.p_value <= 0.02]) == ["c1", "c2", "c3", "c5"]
    np.testing.assert_allclose(table.statistic, (model.gamma_**2).sum(axis=1)[:5])


@pytest.mark.parametrize("name", ["intercept", "both", "no latent"])
def test_a_draw_is_estimated_as_the_sample_is(name):
    sample = pricing.IPCA(**VARIANTS[name]).fit(TRAIN)._sample(TRAIN)
    design, k = sample.design, sample.design.n_latent
    estimates, n_left = ipca_draws.estimate(design, np.stack([sample.portfolios] * 5), 1e-14)
    latent, given = np.split(sample.basis @ estimates[-1], [k], axis=1)
    projection = latent @ np.linalg.pinv(latent)
    given = (given - projection @ given) @ sample.given_basis.T
    gamma, delta = np.split(sample.coefficients, [k], axis=1)
    assert n_left == 0
    np.testing.assert_allclose(projection, gamma @ gamma.T, atol=1e-3)
    np.testing.assert_allclose(given, delta, atol=1e-3 * np.abs(delta).max())


def test_draws_depend_on_the_seed_and_not_on_threads():
    def draws(threads, seed):
        model = pricing.IPCA(1, intercept=True, threads=threads).fit(RAGGED)
        return model.test_alpha(RAGGED, 233, seed=seed).draws

    np.testing.assert_array_equal(draws(1, 0), draws(3, 0))
    assert len(set(draws(1, 0)) | set(draws(1, 1))) == 2 * 233


def test_draws_that_do_not_converge_warn(monkeypatch):
    monkeypatch.setattr(ipca_draws, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="9 draws did not converge"):
        pricing.IPCA(2, intercept=True).fit(TRAIN).test_alpha(TRAIN, 9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pricing.IPCA(0), "n_factors"),
        (lambda: pricing.IPCA(0, 0.01, observed=OBSERVED), "latent"),
        (lambda: pricing.IPCA(1, intercept="no"), "True or False"),
        (lambda: pricing.IPCA(1, observed=100 * OBSERVED), "percent"),
        (lambda: pricing.IPCA(1, observed=OBSERVED.to_numpy()), "observed must be a DataFrame"),
        (lambda: pricing.IPCA(1, observed=OBSERVED[["f1", "f1"]]), "more than one column"),
        (lambda: pricing.IPCA(1, observed=OBSERVED.set_axis(["RF"], axis=1)), "0 factors"),
        (lambda: pricing.IPCA(1, intercept=True).test_alpha(TRAIN), "not been fitted"),
        (lambda: pricing.IPCA(1).fit(TRAIN).test_alpha(TRAIN), "intercept=True"),
        (lambda: pricing.IPCA(1).fit(TRAIN).test_observed(TRAIN), "observed="),
        (lambda: pricing.IPCA(1).fit(TRAIN).test_characteristics(TRAIN, 0), "n_draws"),
        (lambda: pricing.IPCA(1).fit(TRAIN).test_characteristics(TRAIN[:5]), "5 months"),
        (lambda: pricing.IPCA(1).fit(TRAIN).test_characteristics(TRAIN, names="c9"), "'c9'"),
        (lambda: pricing.IPCA(1, 0.01).fit(TRAIN).test_characteristics(TRAIN), "bottleneck"),
        (lambda: pricing.IPCA(7).fit(TRAIN).test_characteristics(TRAIN), "nothing to test"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
