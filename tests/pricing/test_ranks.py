"""Monthly ranks, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infobottle.pricing.data.ranks import monthly_ranks, previous_places
from reference.panels import ranks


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
    result, summaries = our_ranks(values, sizes, rows, threads=threads)
    expected = ranks(np.repeat(range(len(sizes)), sizes), values[rows])
    np.testing.assert_allclose(result, expected, atol=6e-8)
    np.testing.assert_array_equal(summaries["n_values"].sum(1), (~np.isnan(values)).sum(axis=0))
    assert result.flags.c_contiguous


@given(st.lists(st.floats(), min_size=1, max_size=40))
@pytest.mark.kernel
def test_ranks_of_any_floats(cells):
    values = np.array(cells)[:, None]
    expected = ranks(np.zeros(len(cells)), values)
    np.testing.assert_allclose(our_ranks(values, [len(cells)])[0], expected, atol=6e-8)


@pytest.mark.kernel
def test_correlations_of_levels_and_changes_use_the_rows_that_have_both_values():
    rng = np.random.default_rng(1)
    sizes = [100, 130, 3, 90, 70]
    months = np.repeat(range(5), sizes)
    assets = np.concatenate([np.sort(rng.choice(150, size, replace=False)) for size in sizes])
    values = np.where(rng.random((393, 1)) < 0.3, np.nan, rng.normal(size=(393, 1)))
    others = np.where(rng.random(393) < 0.2, np.nan, rng.normal(size=393)).astype(np.float32)
    previous = previous_places(assets, np.cumsum([0, *sizes]))
    _, (summaries,) = our_ranks(values, sizes, others=others, previous=previous)
    levels = np.where(np.isnan(values), np.nan, ranks(months, values))[:, 0]
    levels, others = (pd.Series(each, [months, assets]).unstack() for each in (levels, others))
    for kind, table in {"level": levels, "change": levels.diff()}.items():
        n_pairs = (table + others).count(axis=1)
        counts = n_pairs >= 5
        expected = table[counts].corrwith(others[counts], axis=1).reindex(range(5))
        np.testing.assert_allclose(summaries[kind]["value"], expected, atol=1e-6)
        np.testing.assert_array_equal(summaries[kind]["n_pairs"], n_pairs * counts)
