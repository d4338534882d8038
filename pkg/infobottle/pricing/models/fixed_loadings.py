"""What PCA and Fama-French share: loadings that are fixed for each stock, from its returns."""

from itertools import compress

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.pricing.data.assets import as_text, find_assets
from infobottle.pricing.data.panel import Panel, listed_assets
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.packing import Singles
from infobottle.pricing.models.regression import RIDGE, Loadings


class ReturnTable:
    """The known returns as stocks by months, with zeros in the gaps. ``months`` are ordinals."""

    def __init__(self, train: Panel, validation: Panel | None) -> None:
        labels, codes = listed_assets(train)
        assets, parts = as_text(labels), [(train, codes)]
        if validation is not None:
            others, codes = listed_assets(validation)
            places = find_assets(labels, others).astype(np.int32)
            new = np.flatnonzero(places < 0)
            places[new] = len(assets) + np.arange(len(new))
            assets += as_text(others[new])
            parts.append((validation, places.take(codes)))
        months = np.concatenate([panel.months.asi8 for panel, _ in parts])
        wide = np.full((len(months), len(assets)), np.nan)
        for panel, codes in parts:
            rows = months.searchsorted(panel.months.asi8).repeat(np.diff(panel.offsets))
            wide.ravel()[rows * len(assets) + codes] = panel.returns
        known = ~np.isnan(wide)
        has_stocks, has_months = known.any(axis=1), known.any(axis=0)
        if not (has_stocks.all() and has_months.all()):
            wide, known = (part[has_stocks].compress(has_months, axis=1) for part in (wide, known))
        self.months, self.assets = months[has_stocks], list(compress(assets, has_months.tolist()))
        self.known, self.returns = known.T, np.where(known, wide, 0.0).T


def outer_rows(rows: Floats) -> Floats:
    """Each row's outer product with itself, flattened."""
    return np.einsum("ij,ik->ijk", rows, rows).reshape(len(rows), -1)


class FixedLoadingsModel(Model):
    """The weights' ``loadings`` have a row for each training stock, and a last for any other."""

    uses_characteristics = False

    def _loadings(self, panel: Panel) -> Loadings:
        places = find_assets(self._state.values["assets"], panel.assets)
        return Loadings(self._state.weights["loadings"][places], panel.asset_codes)

    def _stock_weights(self, panel: Panel, exposures: Floats) -> Floats:
        return self._loadings(panel).stock_weights(panel, exposures[:, 0], None, self._floor(RIDGE))

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [self._loadings(panel).values.astype(np.float32).take(panel.asset_codes, axis=0)]
