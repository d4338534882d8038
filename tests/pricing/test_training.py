"""How the networks train: averaged weights, the group penalty, and the last epochs."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from infobottle.pricing.models import saving
from infobottle.pricing.networks.trainer import Trainer
from support.panels import blanked, ragged_panel, thinned

PANEL = ragged_panel([60, 150, 90] * 12, 5, unknown=0.03)
TRAIN, VALIDATION, TEST = PANEL.split(16, 24)
QUICK = {"n_seeds": 2, "max_epochs": 6}
SWITCHED_OFF = {"group_penalty": (0.0,), "averaging": 0.0, "final_epochs": 0}
both_networks = pytest.mark.parametrize("kind", [pricing.Autoencoder, pricing.NeuralIPCA])


@pytest.fixture
def epochs(monkeypatch):
    """For each epoch that is run, the number of models and the months that they step on."""
    seen, epoch = [], Trainer.epoch

    def record(self, order):
        seen.append((len(self.parameters), sorted(order)))
        epoch(self, order)

    monkeypatch.setattr(Trainer, "epoch", record)
    return seen


def test_only_neural_ipca_is_deeper_by_default():
    assert pricing.NeuralIPCA().hidden == (32, 16)
    assert pricing.Autoencoder().hidden == (32,)
    own = {"hidden": (32, 16), "l1": (1e-4,)}
    assert pricing.NeuralIPCA().settings == pricing.Autoencoder(**own).settings
    assert repr(pricing.NeuralIPCA()) == "NeuralIPCA()"


@both_networks
def test_penalties_are_chosen_before_the_last_epochs(kind):
    options = {"bottleneck": "auto", "l1": (0, 1e-3), "group_penalty": (0, 0.01), **QUICK}
    further = kind(2, **options).fit(TRAIN, VALIDATION)
    stopped = kind(2, final_epochs=0, **options).fit(TRAIN, VALIDATION)
    pd.testing.assert_frame_equal(further.candidates_, stopped.candidates_, check_exact=True)
    assert len(further.candidates_) == 9 * 2 * 2
    for name in "bottleneck_", "l1_", "group_penalty_":
        assert getattr(further, name) == getattr(stopped, name)
    assert not further.predict(TEST).equals(stopped.predict(TEST))


@both_networks
def test_the_candidates_score_is_that_of_the_averaged_weights(kind):
    model = kind(2, l1=0, final_epochs=0, **QUICK).fit(TRAIN, VALIDATION)
    score = model.score(VALIDATION, in_sample=True).held_out_r2
    assert model.candidates_.held_out_r2[0] == pytest.approx(score, abs=1e-6)


def test_the_chosen_seeds_alone_step_on_every_ample_month(epochs):
    train, validation, _ = thinned(PANEL, slice(18, 19), 2).split(16, 24)
    pricing.Autoencoder(2, final_epochs=2, **QUICK).fit(train, validation)
    assert epochs == [(4, list(range(16)))] * 6 + [(2, [t for t in range(24) if t != 18])] * 2


def test_the_last_epochs_are_no_more_than_the_networks_took_to_stop(epochs):
    model = pricing.NeuralIPCA(2, n_seeds=1, patience=1, final_epochs=1000).fit(TRAIN, VALIDATION)
    assert sum(len(months) == 24 for _, months in epochs) == model.candidates_.epochs[0]


def test_a_characteristic_first_reported_in_the_validation_months_is_learned():
    train, validation, test = blanked(PANEL, 0, [0], n_months=16).split(16, 24)
    further, stopped = (
        pricing.NeuralIPCA(2, n_seeds=2, final_epochs=n).fit(train, validation) for n in (10, 0)
    )
    assert further.score(test).held_out_r2 > stopped.score(test).held_out_r2 + 0.05


def test_the_group_penalty_drops_characteristics_whole():
    train, validation, _ = pricing.simulate(n_months=80, n_characteristics=12).split(60, 70)

    def irrelevant_share(group_penalty):
        model = pricing.NeuralIPCA(3, n_seeds=1, l1=0, group_penalty=group_penalty, max_epochs=15)
        weights = model.fit(train, validation)._state.weights["hidden0.weight"][0]
        norms = np.linalg.norm(weights, axis=1)
        return norms[3:].mean() / norms[:3].min()

    assert irrelevant_share("auto") < 0.2 < irrelevant_share(0)


@pytest.mark.parametrize(("n_stocks", "expected"), [(20, 3e-3), (200, 3e-3), (1200, 5e-4)])
def test_the_automatic_group_penalty_falls_as_months_grow(n_stocks, expected):
    model = pricing.NeuralIPCA(1, n_seeds=1, max_epochs=1).fit(ragged_panel([n_stocks] * 4, 2))
    assert model.group_penalty_ == pytest.approx(expected)


@both_networks
def test_the_new_settings_survive_saving(kind, tmp_path):
    options = {"group_penalty": (0, 0.01), "averaging": 0.5, "final_epochs": 1}
    for model in kind(2, **QUICK), kind(2, **options, **QUICK):
        model.fit(TRAIN, VALIDATION).save(tmp_path / "model")
        for again in pricing.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert again.settings == model.settings
            assert again.group_penalty_ == model.group_penalty_
            assert again.predict(TEST).equals(model.predict(TEST))


@both_networks
def test_a_stored_model_that_names_no_new_setting_keeps_its_training(kind, tmp_path):
    model = kind(2, (32,), **SWITCHED_OFF, **QUICK).fit(TRAIN, VALIDATION)
    settings, forecasts = model.settings, model.predict(TEST)
    del model._state.values["group_penalty"]
    stored = {name: value for name, value in settings.items() if name not in SWITCHED_OFF}
    saving.write(tmp_path / "model", kind.__name__, stored, model._state)
    for name in SWITCHED_OFF:
        delattr(model, name)
    for old in pricing.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert old.settings == settings
        assert old.group_penalty_ == 0
        assert old.predict(TEST).equals(forecasts)
        assert old.fit(TRAIN, VALIDATION).predict(TEST).equals(forecasts)


@both_networks
def test_one_wild_validation_return_does_not_spoil_the_last_epochs(kind):
    returns = VALIDATION.returns.copy()
    returns[np.flatnonzero(~np.isnan(returns))[70]] = 20
    clean, wild = (
        kind(2, n_seeds=2).fit(TRAIN, validation).score(TEST).held_out_r2
        for validation in (VALIDATION, replace(VALIDATION, returns=returns))
    )
    assert wild > clean - 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_penalty": ()}, "group_penalty is empty"),
        ({"group_penalty": -1}, "group_penalty is .*-1"),
        ({"group_penalty": "Auto"}, "group_penalty is 'Auto'"),
        ({"averaging": 1}, "averaging is 1"),
        ({"averaging": -0.1}, "averaging is -0.1"),
        ({"final_epochs": -1}, "final_epochs is -1"),
        ({"final_epochs": 0.5}, "final_epochs is 0.5"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        pricing.NeuralIPCA(**options)
