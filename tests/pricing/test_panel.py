import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infobottle import pricing
from infobottle.pricing.data.ranks import monthly_ranks
from reference.panels import ranks
from support.raw_frames import assert_same_panel


def our_ranks(values, sizes, rows=None, **options):
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    rows = np.arange(len(values)) if rows is None else rows
    return monthly_ranks(lambda j: values[:, j], values.shape[1], rows, offsets, **options)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.kernel
def test_ranks_match_scipy_on_awkward_months(threads):
    rng = np.random.default_rng(0)
    sizes = [1, 7, 17, 255, 257, 2, 15000, 256]
    n = sum(sizes)
    values = np.column_stack(
        [
            rng.normal(size=n),
            rng.integers(-2, 3, n) * rng.choice([-1.0, 1.0], n),  # Ties, and zeros of both signs.
            1e9 + rng.integers(0, 500, n),  # Equal in float32.
            rng.normal(size=n) * 10.0 ** rng.integers(-300, 300, n),
            rng.choice([-np.inf, np.inf, 1e308], n),
            np.full(n, 3.0),
            np.full(n, np.nan),
        ]
    )
    values[rng.random(values.shape) < 0.3] = np.nan
    rows = rng.permutation(n)
    result, counts, _ = our_ranks(values, sizes, rows, threads=threads)
    expected = ranks(np.repeat(range(len(sizes)), sizes), values[rows])
    np.testing.assert_allclose(result, expected, atol=6e-8)
    np.testing.assert_array_equal(counts, (~np.isnan(values)).sum(axis=0))
    assert result.flags.c_contiguous


@given(st.lists(st.floats(), min_size=1, max_size=40))
@pytest.mark.kernel
def test_ranks_of_any_floats(cells):
    values = np.array(cells)[:, None]
    expected = ranks(np.zeros(len(cells)), values)
    np.testing.assert_allclose(our_ranks(values, [len(cells)])[0], expected, atol=6e-8)


def test_correlations_use_the_rows_that_have_both_values():
    rng = np.random.default_rng(1)
    values = np.where(rng.random((103, 1)) < 0.3, np.nan, rng.normal(size=(103, 1)))
    others = np.where(rng.random(103) < 0.2, np.nan, rng.normal(size=103)).astype(np.float32)
    result, _, correlations = our_ranks(values, [100, 3], others=others)
    both = (~np.isnan(values[:, 0] + others))[:100]
    expected = np.corrcoef(result[:100, 0][both], others[:100][both])[0, 1]
    np.testing.assert_allclose(correlations, [[expected, np.nan]], atol=1e-6)


@pytest.fixture(scope="module")
def panel():
    return pricing.simulate(n_assets=5, n_months=36, n_characteristics=3)


def test_split_by_count_and_by_month(panel):
    parts = panel.split(12, 24)
    assert [str(part.months[-1]) for part in parts] == ["2000-12", "2001-12", "2002-12"]
    for cuts in (("2000-12", pd.Period("2001-12")), ("2000", "2001-12-31")):
        for part, expected in zip(panel.split(*cuts), parts, strict=True):
            assert_same_panel(part, expected)
    np.testing.assert_array_equal(np.concatenate([part.returns for part in parts]), panel.returns)
    assert np.shares_memory(parts[1].characteristics, panel.characteristics)
    assert_same_panel(panel["2001":"2001"], parts[1])
    assert_same_panel(pickle.loads(pickle.dumps(parts[1])), parts[1])


@pytest.mark.parametrize("cuts", [(24, 12), (12, 12), (0,), (36,), ("1999-01",), (-3,)])
def test_split_refuses_empty_or_overlapping_parts(panel, cuts):
    with pytest.raises(ValueError, match=r"empty or overlapping.*2000-01"):
        panel.split(*cuts)


@pytest.mark.parametrize("date", [2001, 200112, 20011231])
def test_a_date_as_a_number_is_not_taken_for_a_count(panel, date):
    with pytest.raises(ValueError, match=f'Write a date as text: "{date}"'):
        panel[:date]
    assert_same_panel(panel[: str(date)], panel[:24])
    assert_same_panel(panel[24:100], panel[24:])


@pytest.mark.parametrize("form", [str, pd.Period])
def test_years_and_quarters_include_all_their_months(panel, form):
    assert_same_panel(panel[form("2001") : form("2001")], panel[12:24])
    assert_same_panel(panel[form("2001Q2") : form("2001Q4")], panel[15:24])


@pytest.mark.parametrize("cut", ["soon", "", 0.6, None, "01/12/2000", "01-06"])
def test_split_refuses_what_is_no_month(panel, cut):
    with pytest.raises(ValueError, match=r"not a month|empty"):
        panel.split(cut)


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


def test_simulation_is_seeded_and_checks_its_arguments(panel):
    assert_same_panel(pricing.simulate("nonlinear", 5, 36, 3, seed=0), panel)
    assert (pricing.simulate("nonlinear", 5, 36, 3, seed=1).returns != panel.returns).all()
    for name, value in {"kind": "cubic", "n_characteristics": 2, "n_months": 0}.items():
        with pytest.raises(ValueError, match=name):
            pricing.simulate(**{name: value})
