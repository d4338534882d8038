"""The table of returns and the lookup of stocks that PCA and Fama-French share."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.panel import Panel, listed_assets
from infobottle.pricing.models.base import Model
from infobottle.pricing.models.checks import Fitted
from infobottle.pricing.models.packing import Floats, Singles
from infobottle.pricing.models.regression import Loadings


class _Stocks:
    """Labels, among which 1001, "1001" and "001001" are one stock, unless a panel has two."""

    def __init__(self, labels: pd.Index) -> None:
        self.labels = labels

    @cached_property
    def _identities(self) -> pd.Index:
        if self.labels.dtype.kind in "iu":
            return self.labels
        return pd.Index(list(map(_identity, _as_text(self.labels))))

    def find(self, labels: pd.Index) -> NDArray[np.intp]:
        """Where each of the labels is among these, or −1."""
        ours, theirs = self._identities, _Stocks(labels)._identities
        if not (ours.is_unique and theirs.is_unique):
            ours, theirs = pd.Index(_as_text(self.labels)), pd.Index(_as_text(labels))
        return ours.get_indexer(theirs)


def _identity(text: str) -> int | str:
    if text.removeprefix("-").isdecimal():
        return int(text)
    if not text[:1].isdigit():
        return text
    from infobottle.pricing.reading.columns import to_whole  # the readers are slow to import

    number = to_whole(text)
    return text if number is None else number


def _as_text(labels: pd.Index) -> list[str]:
    return list(map(str, labels.tolist()))


class ReturnTable:
    """The known returns as stocks by months, with zeros in the gaps. ``months`` are ordinals."""

    def __init__(self, train: Panel, validation: Panel | None) -> None:
        labels, codes = listed_assets(train)
        assets, parts = _as_text(labels), [(train, codes)]
        if validation is not None:
            others, codes = listed_assets(validation)
            places = _Stocks(labels).find(others).astype(np.int32)
            new = np.flatnonzero(places < 0)
            places[new] = len(assets) + np.arange(len(new))
            assets += _as_text(others[new])
            parts.append((validation, places.take(codes)))
        months = np.concatenate([panel.months.asi8 for panel, _ in parts])
        wide, start = np.full((len(months), len(assets)), np.nan), 0
        for panel, codes in parts:
            cells = np.arange(start, start := start + len(panel.months)) * len(assets)
            cells = cells.repeat(panel.offsets[1:] - panel.offsets[:-1])
            cells += codes
            wide.ravel()[cells] = panel.returns
        known = wide == wide
        rows, columns = known.any(axis=1), known.any(axis=0)
        if not (rows.all() and columns.all()):
            wide, known = (part[rows].compress(columns, axis=1) for part in (wide, known))
            assets = [assets[j] for j in np.flatnonzero(columns).tolist()]
        # Clearing the bits of NaN has no branch to mispredict, as np.where has.
        bits = wide.view(np.int64)
        bits *= known
        self.months, self.assets, self.known, self.returns = months[rows], assets, known.T, wide.T


def outer_rows(rows: Floats) -> Floats:
    """Each row's outer product with itself, flattened."""
    return np.einsum("ij,ik->ijk", rows, rows).reshape(len(rows), -1)


class StaticModel(Model):
    """The weights' ``loadings`` have a row for each training stock, then one for any other."""

    uses_characteristics = False
    _lookup: tuple[Fitted, _Stocks] | None = None

    def _loadings(self, panel: Panel) -> Loadings:
        state = self._state
        if self._lookup is None or self._lookup[0] is not state:
            self._lookup = state, _Stocks(pd.Index(state.values["assets"], object))
        table = state.weights["loadings"].take(self._lookup[1].find(panel.assets), axis=0)
        return Loadings(table, panel.asset_codes.astype(np.int32, copy=False))

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [self._loadings(panel).values.astype(np.float32).take(panel.asset_codes, axis=0)]
