"""A model's arrays as the labelled tables that its methods return."""

import numpy as np
import pandas as pd

from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, listed_assets


def by_row(panel: Panel, **columns: Floats) -> pd.DataFrame:
    """A row for each of the panel's, with its ``date`` and ``asset`` as the first columns."""
    labels = {"date": panel.dates, "asset": panel.assets.take(panel.asset_codes)}
    return pd.DataFrame(labels | columns, copy=False)


def by_month(values: Floats, months: pd.PeriodIndex, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(values, months.rename("date"), columns, copy=True)


def by_month_and_asset(values: Floats, panel: Panel, columns: list[str]) -> pd.DataFrame:
    assets, asset_codes = listed_assets(panel)
    month_codes = np.arange(len(panel.months)).repeat(np.diff(panel.offsets))
    levels, codes = [panel.months, assets], [month_codes, asset_codes]
    index = pd.MultiIndex(levels, codes, names=["date", "asset"])
    return pd.DataFrame(values, index, columns, copy=False)
