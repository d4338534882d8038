"""Quick versions of bench/pricing_quality.py, on fewer draws and seeds."""

import numpy as np

from infobottle import pricing
from support import quality


def assert_met(checks):
    checks = list(checks)
    assert checks
    assert [check for check in checks if not check[-1]] == []


def test_ipca_is_near_the_published_values():
    # Draws vary by 3 points, so the mean of eight is good to about one.
    for name, value, target, _ in quality.ipca(n_draws=8):
        assert abs(value - np.mean([float(end) for end in target.split(" to ")])) < 3, name


def test_networks_come_close_to_the_true_model():
    assert_met(quality.networks(n_draws=2, n_seeds=2))


def test_auto_finds_three_factors_among_many():
    train, validation, test = pricing.simulate("linear").split(60, 120)
    few, many, auto = (
        pricing.NeuralIPCA(k, bottleneck=value, n_seeds=1).fit(train, validation).score(test)
        for k, value in ((3, None), (24, None), (24, "auto"))
    )
    assert auto.n_active <= 6
    assert auto.held_out_r2 > max(few.held_out_r2 - 0.005, many.held_out_r2 + 0.02)
