"""Portfolios stock by stock: the weights of the decile spread, and how much a portfolio trades.

Weights have one entry for each row of a panel, and are amounts for each unit of capital.
"""

from dataclasses import replace

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, known_counts, month_rows

_DECILES = 10
BASIS_POINT = 1e-4


def with_all_stocks_ahead(panel: Panel) -> Panel:
    """The panel with returns of zero in the months that have none yet.

    A portfolio holds the stocks that a month's scores cover, which are those with a known return.
    In a month that still lies ahead, that would be none, so there it holds them all.
    """
    ahead = known_counts(panel) == 0
    if not ahead.any():
        return panel
    return replace(panel, returns=np.where(ahead.repeat(np.diff(panel.offsets)), 0, panel.returns))


def decile_weights(panel: Panel, forecasts: Floats, sizes: Floats | None = None) -> Floats:
    """The weights behind `portfolios.long_short`: +1 over the top decile, −1 over the bottom one.

    Within a decile they are equal, or in proportion to ``sizes``.
    """
    weights = np.zeros(len(forecasts))
    eligible = ~np.isnan(panel.returns)
    sizes = eligible if sizes is None else np.where(eligible & (sizes > 0), sizes, 0)
    for month in range(len(panel.months)):
        rows = month_rows(panel, month)
        top = _lowest_decile(-forecasts[rows]) * sizes[rows]
        bottom = _lowest_decile(forecasts[rows]) * sizes[rows]
        if top.any() and bottom.any():
            weights[rows] = top / top.sum() - bottom / bottom.sum()
    return weights


def _lowest_decile(keys: Floats) -> Floats:
    """1 for the stocks in it and 0 for the rest. Those tied at its edge share the places left."""
    size = max(len(keys) // _DECILES, 1)
    edge = np.partition(keys, size - 1)[size - 1]
    inside, tied = keys < edge, keys == edge
    return np.where(tied, (size - np.count_nonzero(inside)) / np.count_nonzero(tied), inside)


def traded_amounts(panel: Panel, weights: Floats) -> Floats:
    """Each month's purchases plus sales, (T,). The first month buys the whole portfolio.

    A position drifts with its stock's return, and is sold when the stock leaves the panel.
    """
    held, traded = np.zeros(len(panel.assets)), np.empty(len(panel.months))
    last_stocks, last_gross = np.empty(0, np.intp), 0.0
    for month in range(len(panel.months)):
        rows = month_rows(panel, month)
        stocks, wanted = panel.asset_codes[rows].astype(np.intp), weights[rows]
        before = held[stocks]
        departed = max(last_gross - np.abs(before).sum(), 0.0)
        traded[month] = np.abs(wanted - before).sum() + departed
        drifted = wanted * (1 + panel.returns[rows])
        np.copyto(drifted, wanted, where=np.isnan(drifted))
        held[last_stocks] = 0
        held[stocks] = drifted
        last_stocks, last_gross = stocks, np.abs(drifted).sum()
    return traded


def gross_amounts(panel: Panel, weights: Floats) -> Floats:
    """Each month's long plus short positions, (T,)."""
    return np.add.reduceat(np.abs(weights), panel.offsets[:-1])
