"""The simulated economy."""

import numpy as np
import pytest

from infobottle import pricing
from support.raw_frames import assert_same_panel


@pytest.mark.parametrize("kind", ["linear", "nonlinear"])
def test_simulation_follows_its_published_design(kind):
    panel = pricing.simulate(kind, n_months=900, n_characteristics=5)
    c = panel.characteristics.astype(float)
    np.testing.assert_allclose(np.sort(c[:200, 0]), 2 * np.arange(1, 201) / 201 - 1, atol=1e-7)
    assert 0.88 < np.corrcoef(c[200:, 4], c[:-200, 4])[0, 1] < 1
    expected = {"linear": 0.8 * c[:, 2], "nonlinear": 0.6 * np.sign(c[:, 2])}[kind]
    np.testing.assert_allclose(panel.true_loadings[:, 2], expected)
    assert panel.true_factors.to_numpy().mean() == pytest.approx(0.03, abs=0.006)
    errors = panel.returns - panel.true_fitted
    assert errors.var() == pytest.approx(0.01 * 5 / 3, rel=0.03)
    assert 1 - (errors**2).sum() / (panel.returns**2).sum() == pytest.approx(0.40, abs=0.025)
    np.testing.assert_array_equal(panel[-2:].true_fitted, panel.true_fitted[-400:])


def test_simulation_is_seeded_and_checks_its_arguments():
    panel = pricing.simulate(n_assets=5, n_months=36, n_characteristics=3)
    assert_same_panel(pricing.simulate("nonlinear", 5, 36, 3, seed=0), panel)
    assert (pricing.simulate("nonlinear", 5, 36, 3, seed=1).returns != panel.returns).all()
    for name, value in {"kind": "cubic", "n_characteristics": 2, "n_months": 0}.items():
        with pytest.raises(ValueError, match=name):
            pricing.simulate(**{name: value})
