"""What every model promises: no look-ahead, repeatable results, and finite ones on untidy data."""

import io
import pickle
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import infobottle as ib
from infobottle import pricing
from infobottle.pricing.networks.device import ComputeDevice
from infobottle.pricing.networks.estimators import _Network
from support.panels import MODELS, QUICK, ragged_panel

PANEL = ragged_panel([60, 150, 90] * 12, 5, unknown=0.03)
TRAIN, VALIDATION, TEST = PANEL.split(16, 24)
every_model = pytest.mark.parametrize("name", MODELS)
with_characteristics = pytest.mark.parametrize("name", ["IPCA", "CA1+bias", "NeuralIPCA"])


@cache
def fitted(name):
    return MODELS[name]().fit(TRAIN, VALIDATION)


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=True)


def with_returns(panel, start, stop, value):
    returns = panel.returns.copy()
    rows = slice(panel.offsets[start], panel.offsets[stop])
    returns[rows] = value(returns[rows])
    return replace(panel, returns=returns)


@every_model
@pytest.mark.parametrize("month", [0, 5])
def test_no_look_ahead(name, month):
    generator = np.random.default_rng(0)

    def others(returns):
        # Which returns are missing is not known beforehand either.
        return np.where(
            generator.random(len(returns)) < 0.2, np.nan, generator.normal(0, 1, len(returns))
        )

    train, validation, test = with_returns(PANEL, 24 + month, 36, others).split(16, 24)
    model, changed = fitted(name), MODELS[name]().fit(train, validation)
    rows = TEST.offsets[month + 1]
    before, after = model.predict(TEST), changed.predict(test)
    np.testing.assert_array_equal(before.forecast[:rows], after.forecast[:rows])
    assert (before.forecast[rows:] != after.forecast[rows:]).all() != (name == "FamaFrench")
    weights = model.tangency_weights(TEST), changed.tangency_weights(test)
    assert_same(*(table.iloc[: month + 1] for table in weights))
    assert weights[0].abs().sum(axis=1).min() > 0


@every_model
def test_the_same_seed_gives_the_same_result_and_scoring_changes_nothing(name):
    again = MODELS[name]().fit(TRAIN, VALIDATION)
    again.score(TEST)
    assert_same(again.predict(TEST), fitted(name).predict(TEST))
    assert pickle.loads(pickle.dumps(again)).score(TEST) == fitted(name).score(TEST)


@pytest.mark.parametrize("kind", [pricing.Autoencoder, pricing.NeuralIPCA])
def test_networks_depend_on_their_seed_and_not_on_threads_or_torch_state(kind):
    def forecasts(**options):
        return kind(3, **QUICK, **options).fit(TRAIN, VALIDATION).predict(TEST)

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    one = forecasts(threads=1)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads
    with torch.inference_mode():
        assert_same(one, forecasts(threads=3))
    assert not one.equals(forecasts(seed=1))


@contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


TORCH_MODES = {
    "autocast to bfloat16": lambda: torch.autocast("cpu", torch.bfloat16),
    "autocast to float16": lambda: torch.autocast("cpu", torch.float16),
    "default float64": lambda: default_dtype(torch.float64),
    "default bfloat16": lambda: default_dtype(torch.bfloat16),
}


def every_result(model):
    methods = model.predict, model.evaluate, model.factors, model.tangency_weights
    methods += model.loadings, model.pricing_errors, model.importance
    results = [method(TEST) for method in methods] + model.layers(TEST)
    return [pd.DataFrame(result) for result in results]


@pytest.mark.parametrize("mode", TORCH_MODES)
@pytest.mark.parametrize("name", ["CA0", "CA1+bias", "NeuralIPCA+IB"])
def test_torch_precision_modes_change_no_fit_or_result(name, mode):
    with TORCH_MODES[mode]():
        found = every_result(MODELS[name]().fit(TRAIN, VALIDATION))
    for result, expected in zip(found, every_result(fitted(name)), strict=True):
        assert_same(result, expected)


@every_model
def test_pickles_name_only_public_classes(name):
    class Checking(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("infobottle"):
                assert module == "infobottle.pricing"
                assert name in pricing.__all__
            return super().find_class(module, name)

    scores, unfitted = fitted(name).score(TEST), MODELS[name]()
    copies = Checking(io.BytesIO(pickle.dumps([fitted(name), scores, unfitted]))).load()
    assert copies[0].score(TEST) == copies[1] == scores
    assert copies[2].settings == unfitted.settings


def test_a_stacked_model_trains_as_it_would_alone():
    options = {"n_seeds": 2, "max_epochs": 30, "patience": 2}
    stacked = pricing.NeuralIPCA(3, bottleneck="auto", **options).fit(TRAIN, VALIDATION)
    alone = pricing.NeuralIPCA(3, bottleneck=stacked.bottleneck_, l1=stacked.l1_, **options)
    assert stacked.candidates_.epochs.nunique() > 1
    assert_same(alone.fit(TRAIN, VALIDATION).predict(TEST), stacked.predict(TEST))


def test_training_stops_early_and_returns_to_its_best_epoch():
    calls, options = [], {"n_seeds": 1, "l1": 0, "patience": 3}
    model = pricing.Autoencoder(2, **options)
    model.fit(TRAIN, VALIDATION, progress=lambda *call: calls.append(call))
    best = int(model.candidates_.epochs[0])
    assert calls == [(epoch + 1, 100) for epoch in range(best + 3)]
    short = pricing.Autoencoder(2, max_epochs=best, **options).fit(TRAIN, VALIDATION)
    assert_same(short.predict(TEST), model.predict(TEST))


@every_model
def test_predict_covers_new_stocks_and_months_without_returns(name):
    test = with_returns(TEST, 11, 12, lambda returns: np.nan)
    test = with_returns(test, 3, 4, lambda returns: np.nan)
    test = replace(test, assets=test.assets + 100)
    model = fitted(name)
    table = model.predict(test)
    assert list(table.columns) == ["date", "asset", "fitted", "forecast"]
    assert table.date.dtype == "period[M]"
    assert list(table.asset) == list(test.assets[test.asset_codes])
    assert np.isfinite(table.forecast).all()
    assert (table.fitted.isna() == table.date.isin(test.months[[3, 11]])).all()
    assert model.score(test).n_months == len(model.factors(test)) == 10
    model = pickle.loads(pickle.dumps(model)).update(test[:-1])
    assert np.isfinite(model.predict(test[-1:]).forecast).all()
    with pytest.raises(ValueError, match="no known returns"):
        model.score(test[-1:])


@every_model
def test_a_month_without_returns_takes_no_part_in_a_fit(name):
    blank = with_returns(PANEL, 24, 25, lambda returns: np.nan)
    model = MODELS[name]().fit(TRAIN, blank[16:25])
    np.testing.assert_allclose(
        model.predict(TEST).forecast, fitted(name).predict(TEST).forecast, atol=1e-9
    )


@every_model
def test_untidy_panels_give_finite_results(name):
    panel = ragged_panel([40, 3, 40, 1, 2, 40] * 5, 8)
    z = panel.characteristics.copy()
    z[:, 2], z[:, 3], z[:, 4:] = z[:, 0], 0.5, 0
    train, validation, test = replace(panel, characteristics=z).split(12, 18)
    model = MODELS[name](3 if name == "FamaFrench" else 8).fit(train, validation)
    assert np.isfinite(model.evaluate(test)).all(axis=None)
    assert np.isfinite(model.pricing_errors(test)).all(axis=None)
    assert np.isfinite(list(model.score(test).standard_errors.values())).all()
    assert model.evaluate(test).tangency.abs().max() < 1


@pytest.mark.parametrize("name", ["FamaFrench", "PCA", "IPCA", "IPCA+IB", "CA1+bias", "CA3+IB"])
def test_results_are_labelled_and_consistent(name):
    model = fitted(name)
    seeds = range(getattr(model, "n_seeds", 1))
    loadings = [model.loadings(TEST, seed=seed) for seed in seeds]
    factors = [model.factors(TEST, seed=seed) for seed in seeds]
    history = [pd.concat([model.factors(seed=seed), factors[seed]]) for seed in seeds]
    assert loadings[0].index.names == ["date", "asset"]
    assert history[0].index.equals(PANEL.months)

    def combined(tables):
        pairs = zip(loadings, tables, strict=True)
        return np.mean([b.mul(f, level="date").sum(axis=1) for b, f in pairs], axis=0)

    table = model.predict(TEST)
    np.testing.assert_allclose(table.fitted, combined(factors), atol=1e-6)
    means = [past.expanding().mean().shift() for past in history]
    np.testing.assert_allclose(table.forecast, combined(means), atol=1e-6)
    np.testing.assert_allclose(model.factors(TRAIN, in_sample=True), history[0][:16], atol=1e-5)


def test_a_factor_bias_never_enters_the_tangency_portfolio():
    model = pickle.loads(pickle.dumps(fitted("CA1+bias")))
    state = model._state
    state.weights["mixing"][..., -1] += 1
    state.history[:] += state.values["scale"]
    np.testing.assert_allclose(
        model.evaluate(TEST).tangency, fitted("CA1+bias").evaluate(TEST).tangency, atol=1e-4
    )


def test_layers_feed_the_information_estimator():
    panel = ragged_panel([200] * 3, 5)
    layers = fitted("CA3+IB").layers(panel)
    assert [layer.shape for layer in layers] == [(600, width) for width in (5, 32, 16, 8, 3)]
    np.testing.assert_array_equal(layers[0], panel.characteristics)
    result = ib.layerwise_information(layers, panel.returns, groups=panel.dates)
    assert result.values.shape == (5, 3)


@pytest.mark.parametrize("name", ["IPCA", "CA0", "CA3+IB", "NeuralIPCA"])
def test_importance_is_the_fall_in_r2_with_a_characteristic_at_its_median(name):
    model = fitted(name)
    seeds = range(getattr(model, "n_seeds", 1))
    factors = [model.factors(TEST, seed=seed) for seed in seeds]

    def r2(panel):
        fits = [
            model.loadings(panel, seed=s).mul(factors[s], level="date").sum(axis=1) for s in seeds
        ]
        return 1 - np.nansum((TEST.returns - np.mean(fits, axis=0)) ** 2) / np.nansum(
            TEST.returns**2
        )

    importance = model.importance(TEST)
    assert importance.index[0] == "c0"
    for j in 0, 4:
        z = TEST.characteristics * (np.arange(5) != j)
        expected = r2(TEST) - r2(replace(TEST, characteristics=z))
        assert importance[f"c{j}"] == pytest.approx(expected, abs=1e-6)


@with_characteristics
def test_results_do_not_depend_on_how_a_panel_is_cut_into_blocks(name, monkeypatch):
    model = fitted(name)
    whole = model.predict(TEST), model.loadings(TEST), model.importance(TEST)
    monkeypatch.setattr("infobottle.pricing.data.panel._BLOCK_VALUES", 1200)
    assert_same(model.predict(TEST), whole[0])
    assert_same(model.loadings(TEST), whole[1])
    pd.testing.assert_series_equal(model.importance(TEST), whole[2])


@with_characteristics
def test_characteristics_may_come_in_any_order_but_must_be_the_same(name):
    def reversed_columns(panel):
        names = tuple(label.upper() for label in panel.names[::-1])
        return replace(panel, characteristics=panel.characteristics[:, ::-1].copy(), names=names)

    model = MODELS[name]().fit(TRAIN, reversed_columns(VALIDATION))
    assert_same(model.predict(reversed_columns(TEST)), fitted(name).predict(TEST))
    renamed = replace(TEST, names=("size", *TEST.names[1:]))
    for call in model.score, model.layers, lambda panel: model.fit(TRAIN, panel):
        with pytest.raises(ValueError, match="lacks 'c0' and adds 'size'"):
            call(renamed)


@every_model
def test_overlapping_months_are_refused(name):
    model = fitted(name)
    for call in model.score, model.predict, model.importance, model.pricing_errors:
        with pytest.raises(ValueError, match=r"starts in 2001-12, so it overlaps .* 2001-12"):
            call(PANEL[23:])
    with pytest.raises(ValueError, match="validation starts in 2001-04, so it overlaps"):
        model.fit(TRAIN, PANEL[15:24])
    assert model.score(PANEL, in_sample=True).n_months == 36


@pytest.mark.parametrize("name", ["IPCA+IB", "NeuralIPCA"])
def test_without_validation_the_last_quarter_serves(name):
    alone, given = MODELS[name]().fit(PANEL[:24]), MODELS[name]().fit(*PANEL[:24].split(18))
    assert_same(alone.predict(TEST), given.predict(TEST))
    with pytest.raises(ValueError, match="one month of returns"):
        alone.fit(PANEL[:1])


@pytest.mark.parametrize("kind", [pricing.IPCA, pricing.Autoencoder, pricing.NeuralIPCA])
def test_a_bottleneck_that_switches_everything_off_names_its_onset(kind):
    options = {} if kind is pricing.IPCA else {"n_seeds": 2}
    with pytest.raises(pricing.UnavailableError, match=r"every factor off: λ_max .* is 0\.\d"):
        kind(3, bottleneck=1.0, **options).fit(TRAIN, VALIDATION)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": 0}, "n_factors is 0"),
        ({"hidden": 32}, "hidden is 32"),
        ({"hidden": (4,) * 11}, "up to 10 widths"),
        ({"hidden": (0,)}, "hidden is 0"),
        ({"bottleneck": -1}, "bottleneck is -1"),
        ({"bottleneck": "Auto"}, "bottleneck is 'Auto'"),
        ({"bottleneck": True}, "bottleneck is True"),
        ({"bottleneck": np.nan}, "bottleneck is nan"),
        ({"n_seeds": 10**9}, "n_seeds is"),
        ({"device": "gpu"}, "device is 'gpu'"),
        ({"l1": ()}, "l1 is empty"),
        ({"learning_rate": 0}, "learning_rate is 0"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        pricing.Autoencoder(**options)


def test_bad_calls():
    changed = pickle.loads(pickle.dumps(fitted("NeuralIPCA")))
    changed.hidden = (8,)
    with pytest.raises(ValueError, match="settings no longer match"):
        changed.predict(TEST)
    with pytest.raises(ValueError, match="has not been fitted"):
        pricing.IPCA().score(TEST)
    with pytest.raises(ValueError, match="train is a DataFrame"):
        pricing.IPCA().fit(pd.DataFrame())
    with pytest.raises(ValueError, match="Every training return is 0"):
        pricing.Autoencoder().fit(with_returns(TRAIN, 0, 16, lambda returns: 0))
    with pytest.raises(pricing.UnavailableError, match="no characteristics"):
        pricing.NeuralIPCA().fit(ragged_panel([20] * 8, 0))
    with pytest.raises(ValueError, match="returns of 2002-02 hold values"):
        fitted("CA0").predict(with_returns(TEST, 1, 2, lambda returns: 1e300))
    with pytest.raises(ValueError, match="seed is 2"):
        fitted("CA0").factors(seed=2)
    with pytest.raises(ValueError, match="PCA uses no characteristics"):
        fitted("PCA").importance(TEST)
    with pytest.raises(RuntimeError, match="no such GPU"):
        pricing.Autoencoder(device="cuda:99").fit(TRAIN)


@pytest.mark.parametrize("kind", [pricing.Autoencoder, pricing.NeuralIPCA])
def test_a_gpu_fit_agrees_with_the_cpu(torch_gpu, kind, monkeypatch):
    small = torch_gpu.emulated
    train, validation, test = PANEL[:8].split(4, 6) if small else (TRAIN, VALIDATION, TEST)
    options = {"bottleneck": 1e-3, "n_seeds": 2, "l1": 0, "max_epochs": 2 if small else 6}
    options |= {"hidden": (8,), "patience": 1}
    expected = kind(2, **options).fit(train, validation)
    results = expected.predict(test), expected.loadings(test), expected.importance(test[:1])
    if small:
        monkeypatch.setattr(_Network, "_device", lambda _: ComputeDevice(torch_gpu.device))
    model, again = (kind(2, device="cuda", **options).fit(train, validation) for _ in range(2))
    assert_same(model.predict(test), again.predict(test))
    pd.testing.assert_frame_equal(model.predict(test), results[0], atol=1e-3)
    pd.testing.assert_frame_equal(model.loadings(test), results[1], atol=1e-2)
    pd.testing.assert_series_equal(
        model.importance(test[:1]), results[2], atol=1e-2, check_like=True
    )
