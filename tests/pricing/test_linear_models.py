"""IPCA, PCA and Fama-French against textbook versions."""

import warnings
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

from infobottle import ConvergenceWarning, _native, pricing
from infobottle.pricing.data.panel import month_rows
from infobottle.pricing.models.regression import Loadings, solve
from reference import pricing as reference
from support.panels import MODELS, observed_factors, ragged_panel

PANEL = ragged_panel([80, 30, 140] * 14, 4, unknown=0.05)
TRAIN, TEST = PANEL.split(36)


@pytest.mark.parametrize("bottleneck", [0.0, 0.004, 0.05])
def test_ipca_matches_alternating_least_squares(bottleneck):
    gamma, variances = reference.ipca(TRAIN, 3, bottleneck, iterations=3000 if bottleneck else 300)
    total = held_out = 0
    for z, r in reference.months_of(TEST):
        loadings = reference.instruments(z) @ gamma
        gram = loadings.T @ loadings + len(r) * np.diag(variances)
        total += np.sum((r - loadings @ np.linalg.solve(gram, loadings.T @ r)) ** 2)
        for own, value in zip(loadings, r, strict=True):
            factors = np.linalg.solve(gram - np.outer(own, own), loadings.T @ r - own * value)
            held_out += (value - own @ factors) ** 2
    model = pricing.IPCA(3, bottleneck).fit(TRAIN)
    sums = model.evaluate(TEST).sum()
    assert (sums.total_error, sums.held_out_error) == pytest.approx((total, held_out), rel=1e-4)
    assert model.n_active_ == {0.0: 3, 0.004: 2, 0.05: 2}[bottleneck]


def test_ipca_is_normalised_and_uses_validation_months():
    model = pricing.IPCA(3, constant=False).fit(*TRAIN.split(20))
    gamma, factors = model.gamma_, model.factors()
    assert list(gamma.index) == list(TRAIN.names)
    np.testing.assert_allclose(gamma.T @ gamma, np.eye(3), atol=1e-9)
    second = (factors.T @ factors).to_numpy()
    np.testing.assert_allclose(second, np.diag(np.sort(second.diagonal())[::-1]), atol=1e-8)
    assert (factors.mean() > 0).all()
    np.testing.assert_allclose(gamma, pricing.IPCA(3, constant=False).fit(TRAIN).gamma_, atol=1e-3)


def test_a_duplicate_characteristic_changes_nothing():
    z = PANEL.characteristics
    doubled = replace(PANEL, characteristics=np.hstack([z, z[:, :1]]), names=(*PANEL.names, "copy"))
    train, test = doubled.split(36)
    expected = pricing.IPCA(2).fit(TRAIN).predict(TEST)
    pd.testing.assert_frame_equal(pricing.IPCA(2).fit(train).predict(test), expected, atol=1e-5)


def test_lambda_max():
    months = [(reference.instruments(z), r) for z, r in reference.months_of(TRAIN)]
    explained = sum(np.outer(z.T @ r, z.T @ r) / len(r) for z, r in months)
    ratio = np.linalg.pinv(sum(z.T @ z for z, _ in months)) @ explained / np.nanvar(TRAIN.returns)
    expected = pytest.approx(np.linalg.eigvals(ratio).real.max(), rel=1e-5)
    assert pricing.IPCA(1).fit(TRAIN).lambda_max_ == expected
    assert pricing.Autoencoder(n_seeds=1, max_epochs=1).fit(TRAIN, TEST).lambda_max_ == expected


def test_pca_of_a_balanced_panel_is_the_singular_value_decomposition():
    train, test = pricing.simulate("linear", n_assets=40, n_months=70, n_characteristics=3).split(
        60
    )
    vectors = np.linalg.svd(train.returns.reshape(60, 40))[2][:3].T
    model = pricing.PCA(3).fit(train)
    expected = test.returns.reshape(10, 40) @ vectors @ vectors.T
    np.testing.assert_allclose(model.predict(test).fitted, expected.ravel(), atol=1e-7)
    np.testing.assert_allclose(abs(model.loadings(test[:1])), abs(vectors) * 40**0.5, atol=1e-5)


def test_pca_recovers_loadings_through_gaps():
    generator = np.random.default_rng(0)
    panel = ragged_panel([50] * 60 + [20] * 60, 1)
    truth, factors = generator.normal(size=(55, 2)), generator.normal(size=(120, 2))
    signal = truth[panel.asset_codes] * factors.repeat(np.diff(panel.offsets), axis=0)
    panel = replace(panel, returns=signal.sum(axis=1) + generator.normal(0, 0.05, len(signal)))
    loadings = pricing.PCA(2).fit(panel).loadings(panel).groupby("asset").first()
    assert subspace_angles(loadings.to_numpy(), truth).max() < 0.02


SPELLINGS = {"number": int, "text": str, "padded": "{:07d}".format, "float": float}


def spelled(panel, spelling):
    return replace(panel, assets=panel.assets.map(SPELLINGS[spelling]))


@pytest.mark.parametrize("name", ["PCA", "FamaFrench"])
@pytest.mark.parametrize("spellings", list(permutations(SPELLINGS, 3))[::3], ids="-".join)
def test_a_stock_is_the_same_however_its_number_is_spelled(name, spellings):
    parts = PANEL[1:].split(1, 35)  # most stocks first appear in validation
    train, validation, test = map(spelled, parts, spellings)
    found, expected = MODELS[name](2).fit(train, validation), MODELS[name](2).fit(*parts[:2])
    np.testing.assert_array_equal(found.predict(test).fitted, expected.predict(parts[2]).fitted)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["01", "1", *map("T{}".format, PANEL.assets[2:])]),
        PANEL.assets - 10_050,
        PANEL.assets + 2**62,
        PANEL.assets.astype("uint64") + 2**63,
    ],
    ids=["alike but for zeros", "negative", "long", "unsigned"],
)
def test_unusual_labels_keep_their_stocks(labels):
    train, test = replace(PANEL, assets=labels).split(36)
    found, expected = pricing.PCA(2).fit(train), pricing.PCA(2).fit(TRAIN)
    np.testing.assert_array_equal(found.predict(test).fitted, expected.predict(TEST).fitted)


def test_a_second_fit_forgets_the_stocks_of_the_first():
    model = pricing.PCA(2).fit(replace(TRAIN, assets=TRAIN.assets + 7))
    model.predict(TEST)
    assert model.fit(TRAIN).score(TEST) == pricing.PCA(2).fit(TRAIN).score(TEST)


@pytest.mark.kernel
@pytest.mark.parametrize("k", [1, 4, pytest.param(7, marks=pytest.mark.sanitize), 30])
def test_monthly_regressions_match_refits_without_each_stock(k):
    panel = ragged_panel([129, 50, 300], 40, unknown=0.1)
    gamma = np.random.default_rng(0).normal(size=(41, k)).astype(np.float32)
    values = _native.project_rows(panel.characteristics, gamma)
    np.testing.assert_allclose(
        values, reference.instruments(panel.characteristics) @ gamma, atol=1e-4
    )
    factors, held_out = Loadings(values).regress(panel, held_out=True)
    for t in range(3):
        rows = month_rows(panel, t)
        known = rows.start + np.flatnonzero(~np.isnan(panel.returns[rows]))
        x, r = values[known].astype(float), panel.returns[known]
        np.testing.assert_allclose(factors[t], np.linalg.lstsq(x, r)[0], atol=1e-6)
        expected = x[-1] @ np.linalg.lstsq(x[:-1], r[:-1])[0]
        assert held_out[known[-1]] == pytest.approx(expected, abs=1e-5)


@pytest.mark.kernel
@pytest.mark.parametrize("n", [1, 6, pytest.param(13, marks=pytest.mark.sanitize), 70])
def test_normal_equations_match_lapack(n):
    x = np.random.default_rng(0).normal(size=(50, 3 * n, n))
    expected = np.linalg.solve(x.mT @ x, x[:, :3].mT).mT
    np.testing.assert_allclose(solve(x.mT @ x, x[:, :3]), expected, atol=1e-6)


def test_the_kernels_refuse_arrays_that_disagree():
    table = np.ones((len(TEST.assets), 2))
    for loadings in (
        Loadings(TEST.characteristics[:-1]),
        Loadings(table, TEST.asset_codes[:-1]),
        Loadings(table[:3], TEST.asset_codes),
    ):
        with pytest.raises(ValueError, match="do not match"):
            loadings.regress(TEST)
    with pytest.raises(ValueError, match="do not match"):
        _native.squared_errors(TEST.offsets, TEST.returns[:-1], None)


def test_ipca_warns_only_when_it_runs_out_of_steps(monkeypatch):
    with warnings.catch_warnings(action="error"):
        pricing.IPCA(3).fit(TRAIN)
    monkeypatch.setattr("infobottle.pricing.models.ipca_fit._MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 iterations"):
        pricing.IPCA(3).fit(TRAIN)


def test_fama_french_regresses_each_stock_and_pools_short_histories():
    factors = observed_factors()
    loadings = (
        pricing.FamaFrench(factors, 2).fit(TRAIN[:20]).loadings(TEST).groupby("asset").first()
    )
    rows = pd.DataFrame(factors.loc[TRAIN.dates].to_numpy()[:, :2]).assign(r=TRAIN.returns)
    rows = rows.set_index(TRAIN.assets[TRAIN.asset_codes])[: TRAIN.offsets[20]].dropna()
    counts = rows.index.value_counts()
    assert counts.min() < 12 <= counts.max()
    for asset, own in loadings.iterrows():
        sample = rows.loc[asset] if counts.get(asset, 0) >= 12 else rows
        expected = np.linalg.lstsq(sample[[0, 1]], sample["r"])[0]
        np.testing.assert_allclose(own, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("k", "expected"),
    [
        (1, "Mkt-RF"),
        (4, "Mkt-RF SMB HML Mom"),
        (5, "Mkt-RF SMB HML RMW CMA"),
        (7, "Mkt-RF SMB HML RMW CMA Mom Other"),
    ],
)
def test_fama_french_takes_factors_in_the_conventional_order(k, expected):
    names = ["Other", "Mom", "Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF"]
    factors = observed_factors(8).set_axis(names, axis=1).to_timestamp()
    assert " ".join(pricing.FamaFrench(factors, k).fit(TRAIN).factors().columns) == expected


def test_models_that_cannot_exist_say_why():
    three = observed_factors(4).set_axis(["Mkt-RF", "SMB", "HML", "RF"], axis=1)
    for attempt, reason in (
        (lambda: pricing.IPCA(6).fit(TRAIN), "exceeds the 5 instruments"),
        (lambda: pricing.PCA(37).fit(TRAIN), "exceeds the 36 training months"),
        (lambda: pricing.FamaFrench(three, 4), "exceeds the 3 supplied factors"),
        (lambda: pricing.FamaFrench(three.assign(RMW=0.0), 4), "needs the momentum factor"),
    ):
        with pytest.raises(pricing.UnavailableError, match=reason):
            attempt()


def test_bad_factors():
    factors = observed_factors()
    model = pricing.FamaFrench(factors[:40], 2).fit(TRAIN)
    with pytest.raises(ValueError, match="no value of 'style 0' for 2003-05"):
        model.score(TEST)
    with pytest.raises(ValueError, match="indexed by month"):
        pricing.FamaFrench(factors.reset_index(drop=True))
    with pytest.raises(ValueError, match="several rows for 2000-01"):
        pricing.FamaFrench(factors.set_axis(pd.date_range("2000", periods=240)), 2)
    with pytest.raises(ValueError, match="percent"):
        pricing.FamaFrench(100 * factors, 2)
