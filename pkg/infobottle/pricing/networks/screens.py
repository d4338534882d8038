"""Running a network on some of the stocks that it was fitted on, as `Panel.where` leaves them.

Batch normalisation centres and scales each unit over a month's stocks, so on the largest stocks
alone it would give them other loadings. The stocks that were screened out therefore rejoin the
month with unknown returns: they count in the normalisation, and in nothing else.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.panel import Panel
from infobottle.pricing.models.state import FittedValues


class Widened(NamedTuple):
    panel: Panel
    rows: NDArray[np.intp]  # where the screened panel's rows lie in it

    def screened(self, values: FittedValues) -> FittedValues:
        """The values of the screened panel's rows."""
        weights = values.stock_weights
        return FittedValues(
            values.factors,
            values.fitted[self.rows],
            values.held_out[self.rows],
            values.forecast[self.rows],
            None if weights is None else lambda exposures: weights(exposures)[self.rows],
        )


def n_screens(panel: Panel) -> int:
    return 0 if panel.parent is None else 1 + n_screens(panel.parent)


def widened(panel: Panel, n_kept: int) -> Widened | None:
    """The panel with only its first ``n_kept`` screens, or None if it has no others."""
    whole = panel
    while whole.parent is not None and n_screens(whole) > n_kept:
        whole = whole.parent
    if whole is panel or not panel.months.isin(whole.months).all():
        return None
    whole = whole[panel.months[0] : panel.months[-1]]
    if len(whole.months) > len(panel.months):
        whole = whole.where(whole.dates.isin(panel.months))
    rows = _row_keys(whole).get_indexer(_row_keys(panel))
    columns = [whole.position_of(name) for name in panel.names]
    # A panel whose labels were changed after the screen can no longer be found in its parent.
    if (rows < 0).any() or None in columns or not whole.assets.equals(panel.assets):
        return None
    characteristics = whole.characteristics.take(np.array(columns), axis=1)
    returns = np.full(len(whole.returns), np.nan)
    characteristics[rows], returns[rows] = panel.characteristics, panel.returns
    whole = replace(
        whole, returns=returns, characteristics=characteristics, names=panel.names, parent=None
    )
    return Widened(whole, rows)


def _row_keys(panel: Panel) -> pd.Index:
    return pd.Index(panel.dates.asi8 * len(panel.assets) + panel.asset_codes)
