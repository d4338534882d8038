"""Small raw panels, for the tests of reading and of studies."""

import numpy as np
import pandas as pd


def raw_frame(n_months=8, n_assets=12, seed=0):
    """A balanced panel from March 1957, with gaps and ties in its characteristics."""
    rng = np.random.default_rng(seed)
    n = n_months * n_assets
    ends = pd.date_range("1957-03-31", periods=n_months, freq="ME")
    return pd.DataFrame(
        {
            "date": ends.repeat(n_assets),
            "permno": np.tile(10001 + 7 * np.arange(n_assets), n_months),
            "ret": rng.normal(0.01, 0.1, n).round(5),
            "size": rng.lognormal(7, 1.5, n).round(2),
            "book_value": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n).round(4)),
            "dividend": rng.integers(0, 2, n),
        }
    )


def assert_same_panel(panel, expected):
    assert panel.months.equals(expected.months)
    assert panel.assets.tolist() == expected.assets.tolist()
    for field in ("offsets", "asset_codes"):
        np.testing.assert_array_equal(getattr(panel, field), getattr(expected, field))
    np.testing.assert_allclose(panel.returns, expected.returns, rtol=0, atol=1e-15)
    assert len(panel.names) == len(expected.names)
    columns = [panel.position_of(name) for name in expected.names]
    np.testing.assert_array_equal(panel.characteristics[:, columns], expected.characteristics)


def by_row(panel):
    """Returns and ranks, indexed by month as text and by asset."""
    index = [panel.dates.astype(str), panel.assets[panel.asset_codes]]
    return pd.DataFrame(panel.characteristics, index, panel.names).assign(earned=panel.returns)
