"""Small raw panels, for the tests of reading and of studies."""

import numpy as np
import pandas as pd
import pytest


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


def save_as(frame, path):
    """Write the frame with pandas's defaults, in the format of the path's suffix."""
    writer = {".dta": "stata", ".xlsx": "excel"}.get(path.suffix, path.suffix[1:])
    if writer == "excel":
        pytest.importorskip("openpyxl")
    getattr(frame, f"to_{writer}")(path)
    return path


def unpredictable(n_months=48, n_stocks=200, seed=0):
    """Stocks whose returns nothing predicts: ``size`` is from before each, ``size_after`` not."""
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.04, (n_months, 1)) + rng.normal(0, 0.1, (n_months, n_stocks))
    after = rng.lognormal(6, 2, n_stocks) * np.cumprod(1 + returns, axis=0)
    return pd.DataFrame(
        {
            "date": pd.date_range("2000-01-31", periods=n_months, freq="ME").repeat(n_stocks),
            "permno": np.tile(10_001 + np.arange(n_stocks), n_months),
            "ret": returns.ravel(),
            "size": (after / (1 + returns)).ravel(),
            "size_after": after.ravel(),
        }
    )
