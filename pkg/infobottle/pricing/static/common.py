"""The table of returns and the lookup of stocks that PCA and Fama-French share."""

from typing import Any

import numpy as np
import pandas as pd

from infobottle.pricing.model import Model
from infobottle.pricing.months import Floats, Singles
from infobottle.pricing.panel import Panel


class ReturnTable:
    """The known returns as stocks by months, with zeros in the gaps."""

    def __init__(self, train: Panel, validation: Panel | None) -> None:
        panels = [train] if validation is None else [train, validation]
        # Panels that were read apart may spell one stock as a number and as text.
        own = [train.assets]
        if validation is not None:
            own.append(validation.assets)
            if validation.assets.dtype != train.assets.dtype:
                own = [pd.Index(_labels(labels)) for labels in own]
        assets = own[0].union(own[-1], False)
        months = np.concatenate([panel.months.asi8 for panel in panels])
        wide, start = np.full((len(months), len(assets)), np.nan), 0
        for panel, labels in zip(panels, own, strict=True):
            cells = np.arange(start, start := start + len(panel.months)) * len(assets)
            cells = cells.repeat(np.diff(panel.offsets))
            cells += assets.get_indexer(labels).take(panel.asset_codes)
            wide.ravel()[cells] = panel.returns
        known = wide == wide
        rows, columns = known.any(axis=1), known.any(axis=0)
        if not (rows.all() and columns.all()):
            wide, known = (part[rows].compress(columns, axis=1) for part in (wide, known))
        self.months = pd.PeriodIndex.from_ordinals(months[rows], freq="M")
        self.assets = _labels(assets[columns])
        self.known, self.returns = known.T, np.where(known, wide, 0.0).T


def _labels(assets: pd.Index) -> list[str]:
    """As text, so that they can be saved, and 10001 is the same stock as "10001"."""
    return list(map(str, assets.tolist()))


def outer_rows(rows: Floats) -> Floats:
    """Each row's outer product with itself, flattened."""
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)


class StaticModel(Model):
    """The weights' ``loadings`` have a row for each training stock, then one for any other."""

    uses_characteristics = False

    def _stock_rows(self, panel: Panel) -> Any:
        known = pd.Index(self._state.values["assets"])
        return known.get_indexer(_labels(panel.assets))[panel.asset_codes]

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [self._state.weights["loadings"].astype(np.float32)[self._stock_rows(panel)]]
