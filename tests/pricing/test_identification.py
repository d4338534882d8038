"""Months that cannot identify a factor, loadings without full rank, and returns by quarter."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import threadpoolctl

from infobottle import ConvergenceWarning, _native, pricing
from infobottle.pricing.data.panel import month_rows
from infobottle.pricing.models import moments
from infobottle.pricing.models.identification import blank_columns
from reference import pricing as reference
from support.panels import MODELS, QUICK, blanked, observed_factors, ragged_panel, thinned

PANEL = pricing.simulate("linear", n_assets=150, n_months=72, n_characteristics=8, seed=3)
EARLY, LATE = PANEL.split(48)
every_model = pytest.mark.parametrize("name", MODELS)
REGRESSIONS = {
    "PCA": lambda: pricing.PCA(5),
    "IPCA": lambda: pricing.IPCA(5),
    "NeuralIPCA": lambda: pricing.NeuralIPCA(5, n_seeds=1, max_epochs=4),
}


def without_floor(model):
    """The model with only what a file of release 0.1.0 holds."""
    state = model._state
    weights = {k: v for k, v in state.weights.items() if k not in ("reference", "directions")}
    added = ("min_stocks", "reported", "months_per_period")
    values = {k: v for k, v in state.values.items() if k not in added}
    return model.from_state(model.settings, state._replace(weights=weights, values=values))


@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize("n_stocks", [2, 6])
def test_a_thin_month_is_floored_and_the_others_are_plain_regressions(name, n_stocks):
    model = REGRESSIONS[name]().fit(*EARLY.split(36))
    panel = thinned(LATE, slice(3, 4), n_stocks)
    loadings = model.loadings(panel).to_numpy(float)
    typical = model._state.weights["reference"][0]
    if name != "NeuralIPCA":
        rows = model.loadings(EARLY).to_numpy(float)
        np.testing.assert_allclose(typical, rows.T @ rows / len(rows), atol=1e-5)
    factors, errors = model.factors(panel).to_numpy(), model.evaluate(panel).held_out_error
    for t, floor in (2, 0), (3, 15), (4, 0):
        x, r = loadings[month_rows(panel, t)], panel.returns[month_rows(panel, t)]
        inverse = reference.floored_inverse(x.T @ x, typical, floor)
        np.testing.assert_allclose(x @ factors[t], x @ inverse @ x.T @ r, atol=2e-4)
        left_out = (r - x @ factors[t]) / (1 - np.sum(x @ inverse * x, axis=1))
        assert errors.iloc[t] == pytest.approx(left_out @ left_out, rel=2e-3)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_stored_model_without_a_floor_makes_one_from_the_months_so_far(name):
    model = REGRESSIONS[name]().fit(EARLY)
    old, thin = without_floor(model), thinned(LATE, slice(6, 7), 6)
    pd.testing.assert_frame_equal(old.evaluate(LATE), model.evaluate(LATE), check_exact=True)
    assert old.score(thin).held_out_r2 == pytest.approx(model.score(thin).held_out_r2, abs=1e-3)
    np.testing.assert_array_equal(old.factors(thin)[:8], old.factors(thin[:8]))


@every_model
def test_thin_months_anywhere_leave_scores_near_those_without_them(name):
    thin = PANEL
    for start in 0, 40, 52:
        thin = thinned(thin, slice(start, start + 3), 3)
    found, expected = (MODELS[name]().fit(p[:36], p[36:48]).score(p[48:]) for p in (thin, PANEL))
    assert found.predictive_r2 > expected.predictive_r2 - 0.02
    assert found.held_out_r2 > expected.held_out_r2 - 0.08


def test_thin_validation_months_do_not_choose_the_bottleneck():
    thin = thinned(PANEL, slice(40, 42), 9)
    found, expected = (pricing.IPCA(8, "auto").fit(p[:36], p[36:48]) for p in (thin, PANEL))
    assert found.bottleneck_ == pytest.approx(expected.bottleneck_)
    np.testing.assert_allclose(
        found.candidates_.held_out_r2, expected.candidates_.held_out_r2, atol=0.03
    )


def test_a_factor_is_not_scaled_up_where_most_of_its_loading_is_missing():
    panel = ragged_panel([2000] * 24, 3)
    z = panel.characteristics.copy()
    z[:, 1] = 0.9 * z[:, 0] + 0.1 * z[:, 1]  # the next best thing to the true characteristic
    panel = replace(panel, characteristics=z)
    model = pricing.IPCA(2).fit(panel[:12])
    sizes = [model.factors(p[12:]).abs().max(axis=None) for p in (blanked(panel, 12, [0]), panel)]
    assert sizes[0] < 1.5 * sizes[1]


def test_a_characteristic_is_blank_only_if_no_stock_has_it():
    panel = blanked(EARLY, 0, [1, 2], n_months=2)
    panel.characteristics[151, 2] = 0.5
    assert np.argwhere(blank_columns(panel)).tolist() == [[0, 1], [0, 2], [1, 1]]


@pytest.mark.parametrize("name", ["IPCA", "NeuralIPCA"])
def test_a_characteristic_that_no_training_month_has_floors_nothing(name):
    panel = blanked(PANEL, 0, [7], n_months=72)
    model = REGRESSIONS[name]().fit(panel[:48])
    assert model.score(panel[48:]) == without_floor(model).score(panel[48:])


def renumbered(panel):
    rows = np.concatenate(
        [
            np.arange(len(panel.returns))[month_rows(panel, t)][::-1]
            for t in range(len(panel.months))
        ]
    )
    codes = len(panel.assets) - 1 - panel.asset_codes[rows]
    columns = {"returns": panel.returns[rows], "characteristics": panel.characteristics[rows]}
    return replace(panel, asset_codes=codes, market_values=None, **columns)


@every_model
def test_no_fit_depends_on_how_stocks_are_numbered(name):
    scores = [MODELS[name]().fit(p[:48]).evaluate(p[48:]) for p in (PANEL, renumbered(PANEL))]
    columns = ["held_out_error", "tangency", "long_short", "n_active"]
    np.testing.assert_allclose(scores[0][columns], scores[1][columns], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", [pricing.Autoencoder, pricing.NeuralIPCA])
def test_only_the_span_of_the_loadings_is_counted_and_held(kind):
    model = kind(8, hidden=(3,), **QUICK).fit(EARLY)
    assert model.n_active_ == without_floor(model).n_active_ == 4
    assert set(model.candidates_.n_active) == {4}
    span = np.linalg.svd(model.loadings(LATE).to_numpy(float), full_matrices=False)[2][:4].T
    past, later = (model.factors(part).to_numpy() for part in (None, LATE))
    held = (model.tangency_weights(LATE) * later).sum(axis=1)
    np.testing.assert_allclose(
        held, reference.tangency_returns(past @ span, later @ span), atol=1e-5
    )


def test_fixed_loadings_count_only_factors_that_exist():
    returns = np.random.default_rng(0).normal(0, 0.1, (72, 2)) @ PANEL.characteristics[:150, :2].T
    assert pricing.PCA(4).fit(replace(PANEL, returns=returns.ravel())).n_active_ == 2
    factors = observed_factors(2).assign(both=lambda frame: frame.sum(axis=1))
    assert pricing.FamaFrench(factors, 3).fit(PANEL).n_active_ == 2


@pytest.mark.parametrize("seed", range(4))
def test_pca_of_stocks_that_seldom_overlap_is_finite_or_refused(seed):
    panel = ragged_panel([400] * 60, 0, seed)
    panel = panel.where(np.random.default_rng(seed).random(len(panel.returns)) < 0.01)
    try:
        scores = pricing.PCA(2).fit(panel[:40]).score(panel[40:])
    except pricing.UnavailableError:
        return
    assert scores.predictive_r2 > -1


def test_a_failed_line_search_is_not_convergence(monkeypatch):
    def stuck(objective, start, **_):
        gradient = objective(start)[1]
        return scipy.optimize.OptimizeResult(x=start, jac=gradient, success=False, nit=0)

    monkeypatch.setattr(scipy.optimize, "minimize", stuck)
    with pytest.warns(ConvergenceWarning, match="line search failed") as caught:
        pricing.IPCA(5).fit(EARLY)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("rate", ["Rf", "risk_free", "Risk-free rate", "TB3MS", "t30ret", "R_F"])
def test_a_risk_free_column_is_no_factor(rate):
    factors = observed_factors(3).set_axis([rate, "value", "size"], axis=1)
    assert list(pricing.FamaFrench(factors, 2).supplied_factors) == ["value", "size"]


def test_wml_is_momentum_unless_there_is_another():
    factors = observed_factors(5).set_axis(["WML", "Mkt-RF", "SMB", "HML", "Mom"], axis=1)
    assert list(pricing.FamaFrench(factors, 4).supplied_factors)[-1] == "Mom"
    assert list(pricing.FamaFrench(factors.drop(columns="Mom"), 4).supplied_factors)[-1] == "WML"


QUARTERLY = replace(
    PANEL, months=pd.period_range("2000-03", periods=216, freq="M")[::3], months_per_period=3
)


def test_quarterly_sharpe_ratios_are_annualised_by_four():
    model = pricing.IPCA(3).fit(QUARTERLY[:48])
    monthly, quarterly = pricing.IPCA(3).fit(EARLY).score(LATE), model.score(QUARTERLY[48:])
    for name in "tangency_sharpe", "long_short_sharpe":
        assert getattr(quarterly, name) == pytest.approx(getattr(monthly, name) / 3**0.5)
        assert quarterly.standard_errors[name] == pytest.approx(
            monthly.standard_errors[name] / 3**0.5
        )
    assert pricing.Scores.from_months(model.evaluate(QUARTERLY[48:])) == quarterly
    result = pricing.study(QUARTERLY, 40, 48, models="IPCA", n_factors=3, figures=False)
    assert result.table("tangency_sharpe").iloc[0, 0] == pytest.approx(
        quarterly.tangency_sharpe, rel=1e-3
    )
    with pytest.raises(ValueError, match="months_per_period=1, and the training panel has 3"):
        model.score(replace(QUARTERLY[48:], months_per_period=1))


def test_monthly_factors_are_compounded_over_a_quarter():
    monthly = observed_factors()
    by_quarter = (1 + monthly).rolling(3).apply(np.prod)[2::3] - 1
    for supplied in monthly, by_quarter:
        factors = pricing.FamaFrench(supplied, 3).fit(QUARTERLY).factors()
        np.testing.assert_allclose(factors, by_quarter[:72])


@every_model
def test_a_panel_of_returns_alone_is_fitted_or_refused(name):
    train, test = ragged_panel([40] * 30, 0).split(24)
    if name.startswith(("CA", "Neural")):
        with pytest.raises(pricing.UnavailableError, match="no characteristics"):
            MODELS[name](1).fit(train)
    else:
        assert np.isfinite(MODELS[name](1).fit(train).evaluate(test)).all(axis=None)


@every_model
def test_threads_reach_every_kernel_and_blas(name, monkeypatch):
    seen = set()

    def spy(kernel):
        def call(*arguments, **options):
            blas = [library.num_threads for library in libraries]
            seen.add((options["threads"] if "threads" in options else arguments[-1], max(blas)))
            return kernel(*arguments, **options)

        return call

    controller = threadpoolctl.ThreadpoolController().select(user_api="blas")
    libraries = controller.lib_controllers
    kernels = "project_rows regress_months combine_months sum_columns squared_errors long_short"
    for kernel in [*kernels.split(), "solve_systems", "pack_months", "run_network", "run_adam"]:
        monkeypatch.setattr(_native, kernel, spy(getattr(_native, kernel)))
    model, panel = MODELS[name](), PANEL[:12]
    model.threads = 1
    with controller.limit(limits=2):
        model.fit(panel[:8])
        methods = [model.score, model.predict, model.factors, model.tangency_weights]
        methods += [
            model.loadings,
            model.pricing_errors,
            *[model.importance] * model.uses_characteristics,
        ]
        for method in methods:
            method(panel[8:])
        assert {library.num_threads for library in libraries} == {2}
    assert seen == {(1, 1)}


@pytest.mark.parametrize("options", [{}, {"constant": False}, {"bottleneck": "auto"}])
def test_with_more_instruments_than_stocks_ipca_keeps_rows_and_fits_the_same(options, monkeypatch):
    train, test = ragged_panel([30] * 60, 40, unknown=0.05).split(48)
    expected = pricing.IPCA(2, **options).fit(train).predict(test)
    monkeypatch.setattr(moments, "_SMALL_BYTES", 0)
    with mock.patch.object(moments, "pack", side_effect=AssertionError("formed every Z'Z")):
        found = pricing.IPCA(2, **options).fit(train).predict(test)
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    monkeypatch.setattr(moments, "memory_size", lambda: 1000)
    with pytest.raises(ValueError, match="40 characteristics needs"):
        pricing.IPCA(2, **options).fit(train)
