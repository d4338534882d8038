"""Monthly ranks, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infobottle.pricing.data.ranks import monthly_ranks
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
