"""Panels from researchers' files and frames."""

from typing import Any

import numpy as np
import pandas as pd

from infobottle.pricing._ranks import monthly_ranks
from infobottle.pricing.panel import Panel


def read_panel(
    source: Any,
    *,
    timing: str,
    date: str = "date",
    asset: str = "permno",
    returns: str = "ret",
    characteristics: list[str] | None = None,
    market_value: str | None = None,
) -> Panel:
    """Read a DataFrame or Parquet file whose characteristics are already lagged."""
    if timing != "lagged":
        raise ValueError(f'timing is {timing!r}; it must be "lagged".')
    frame = source if isinstance(source, pd.DataFrame) else pd.read_parquet(source)
    if characteristics is None:
        characteristics = [
            name for name in frame.select_dtypes("number") if name not in (date, asset, returns)
        ]
    month_codes, labels = pd.factorize(frame[date], sort=True)
    asset_codes, assets = pd.factorize(frame[asset], sort=True)
    rows = np.lexsort((asset_codes, month_codes))
    offsets = np.concatenate([[0], np.bincount(month_codes).cumsum()])
    return Panel(
        months=pd.PeriodIndex(labels, freq="M", name="date"),
        offsets=offsets,
        assets=assets,
        asset_codes=asset_codes[rows].astype(np.int32),
        returns=frame[returns].to_numpy(np.float64)[rows],
        characteristics=monthly_ranks(
            [frame[name].to_numpy() for name in characteristics], rows, offsets
        ),
        names=tuple(characteristics),
        market_values=frame[market_value].to_numpy(np.float64)[rows] if market_value else None,
    )
