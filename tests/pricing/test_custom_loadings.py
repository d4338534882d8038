"""`CustomLoadings`: a user's own loadings, as a model like any other."""

import copy
import pickle
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from infobottle import pricing
from infobottle.nn import Bottleneck
from reference import pricing as reference
from support.panels import blanked, ragged_panel, thinned

PANEL = blanked(
    thinned(ragged_panel([80, 50, 140] * 14, 4, unknown=0.05), np.s_[3::17], 2), 20, [0], 2
)
TRAIN, TEST = PANEL.split(34)


def linear_loadings(z, gamma):
    return reference.instruments(z) @ gamma


def fit_ipca(train, validation):
    gamma = pricing.IPCA(2).fit(train, validation).gamma_.to_numpy()
    return partial(linear_loadings, gamma=gamma)


def fixed(function, k=2, **options):
    return pricing.CustomLoadings(lambda train, validation: function, k, **options)


def test_ipcas_loadings_give_ipcas_results_even_in_thin_months():
    custom, ipca = pricing.CustomLoadings(fit_ipca, 2).fit(TRAIN), pricing.IPCA(2).fit(TRAIN)
    custom = pickle.loads(pickle.dumps(custom))
    for method in ("predict", "evaluate", "factors", "loadings", "pricing_errors", "portfolio"):
        ours, theirs = (getattr(model, method)(TEST) for model in (custom, ipca))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3, atol=1e-4)
    pd.testing.assert_frame_equal(custom.factors(), ipca.factors(), atol=1e-4)
    pd.testing.assert_series_equal(custom.importance(TEST), ipca.importance(TEST), atol=1e-5)


def test_the_function_sees_one_month_and_cannot_change_the_panel():
    def centre_in_place(z):
        z -= z.mean(axis=0)
        return z[:, :2]

    model, before = fixed(centre_in_place).fit(TRAIN), TEST.characteristics.copy()
    early, whole = model.predict(TEST[:3]), model.predict(TEST)
    pd.testing.assert_frame_equal(early, whole[: len(early)])
    np.testing.assert_array_equal(TEST.characteristics, before)


class Noisy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.code = Bottleneck(4, 2, dtype=torch.float64)

    def forward(self, z):
        return self.code(z)[0]


def test_a_module_gets_tensors_in_eval_mode_and_a_function_may_return_them():
    network = Noisy()
    by_function = fixed(lambda z: network.code.encode(torch.from_numpy(z).double())[0])
    pd.testing.assert_frame_equal(
        fixed(network).fit(TRAIN).predict(TEST), by_function.fit(TRAIN).predict(TEST)
    )


def test_loadings_that_repeat_each_other_are_one_factor():
    one = fixed(lambda z: z[:, 1], 1).fit(TRAIN)
    three = fixed(lambda z: z[:, [1]] * [1, 0.3, 0], 3).fit(TRAIN)
    assert three.n_active_ == 1
    pd.testing.assert_frame_equal(three.evaluate(TEST), one.evaluate(TEST), rtol=1e-3)


def first_columns(train, validation, start, k):
    return lambda z: z[:, start : start + k]


def test_a_study_tells_apart_functions_of_one_name():
    def maker(start):
        return lambda k: pricing.CustomLoadings(lambda t, v: first_columns(t, v, start, k), k)

    study = pricing.study(
        PANEL, models={"a": maker(0), "b": maker(1)}, n_factors=[1], figures=False
    )
    assert study.table().iloc[0, 0] > study.table().iloc[1, 0]


HASH = """
import numpy as np
from infobottle.pricing import CustomLoadings
start = np.arange(3)
class Network:
    def __call__(self, z):
        return super().__call__(z) * SCALE
def fit(train, validation):
    return Network(start) if train.names[0] in {"a", "b", "c"} else fit(validation, train)
for SCALE in 1, 2:
    print(CustomLoadings(fit, 2).settings["fit"])
"""


def test_the_hash_follows_the_values_that_the_code_uses_and_not_the_process(capsys):
    there = subprocess.run([sys.executable, "-c", HASH], capture_output=True, text=True, check=True)
    exec(HASH, {"__name__": "__main__"})
    here = capsys.readouterr().out.split()
    assert here == there.stdout.split()
    assert here[0] != here[1]


def test_the_hash_follows_a_networks_weights():
    network = Noisy()
    first, copied = (fixed(each).settings for each in (network, copy.deepcopy(network)))
    assert first == copied != fixed(Noisy()).settings


def test_a_name_stands_in_for_a_hash_that_cannot_be_made():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="Pass a name"):
        _ = fixed(lambda z: lock).settings
    assert fixed(lambda z: lock, name="mine").settings == {"fit": "mine", "n_factors": 2}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (None, "fit returned a NoneType"),
        (lambda z: z, r"shape \(80, 4\) in 2000-01"),
        (lambda z: (z, z), "a tuple"),
        (lambda z: z[:, :2] * np.nan, "missing"),
        (lambda z: z[:, :2] * 1j, "complex"),
        (lambda z: z[:, :2] * 0, "zero"),
    ],
)
def test_bad_loadings_name_their_fault(function, message):
    with pytest.raises(ValueError, match=message):
        fixed(function).fit(TRAIN)


def test_saving_is_refused_and_a_failed_fit_keeps_the_last(tmp_path):
    model = pricing.CustomLoadings(fit_ipca, 2).fit(TRAIN)
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "model")
    before = model.predict(TEST)
    with pytest.raises(ValueError, match="nothing to explain"):
        model.fit(replace(TRAIN, returns=np.zeros_like(TRAIN.returns)))
    pd.testing.assert_frame_equal(model.predict(TEST), before)
