"""Each month's Z'Z and Z'r, from which the linear factors of a panel follow.

Z is a month's characteristics with a constant last, over the stocks whose returns r are known.
With more instruments than stocks Z'Z is larger than Z, so then Z is kept in its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.common.checks import memory_size
from infobottle.pricing.data.panel import Panel, known_counts, month_rows
from infobottle.pricing.models.identification import Counts, Flags, blank_columns
from infobottle.pricing.models.packing import check_width, pack

#: Up to this size every month's Z'Z is kept, since that is faster.
_SMALL_BYTES = 2**26


@dataclass(frozen=True)
class Moments:
    counts: Counts  # (T,): known returns
    blanks: Flags  # (T, P): the characteristics that a month lacks
    projections: Floats  # (T, P + 1): Z'r
    #: Either each panel's [Z'Z, Z'r], (months, P + 1, P + 2), or each month's Z, (stocks, P + 1).
    parts: list[Floats]

    @property
    def _keeps_rows(self) -> bool:
        return self.parts[0].ndim == 2

    def __add__(self, later: "Moments") -> "Moments":
        counts = np.concatenate([self.counts, later.counts])
        projections = np.concatenate([self.projections, later.projections])
        blanks = np.concatenate([self.blanks, later.blanks])
        return Moments(counts, blanks, projections, self.parts + later.parts)

    def pooled(self) -> Floats:
        """Z'Z, summed over the months."""
        total = np.zeros((self.projections.shape[1],) * 2)
        for part in self.parts:
            total += part.T @ part if self._keeps_rows else part[..., :-1].sum(axis=0)
        return total

    def times(self, gamma: Floats) -> Floats:
        """Each month's Z'Z Γ, (T, P + 1, K)."""
        if self._keeps_rows:
            return np.array([z.T @ (z @ gamma) for z in self.parts])
        width = len(gamma)
        # All of a panel's months make one tall matrix, for one product.
        products = [part.reshape(-1, width + 1)[:, :-1] @ gamma for part in self.parts]
        return np.concatenate(products).reshape(-1, *gamma.shape)


def moments_of(panels: Sequence[Panel], scale: float, constant: bool = True) -> list[Moments]:
    """Each panel's moments, with returns divided by ``scale``. They may be added together."""
    check_width(panels[0])
    width = len(panels[0].names) + 1
    row_bytes = width * np.dtype(float).itemsize
    as_matrices = row_bytes * width * sum(len(panel.months) for panel in panels)
    as_rows = row_bytes * sum(len(panel.returns) for panel in panels)
    keeps_rows = as_matrices > max(as_rows, _SMALL_BYTES)
    needed = as_rows if keeps_rows else as_matrices
    if needed > _SMALL_BYTES and needed > (memory := memory_size()):
        raise ValueError(
            f"A fit on {width - 1} characteristics needs {needed / 2**30:,.1f} GiB for these "
            f"months, and there are {memory / 2**30:,.1f}. Use fewer characteristics or months."
        )
    return [(_rows if keeps_rows else _matrices)(panel, scale, constant) for panel in panels]


def _matrices(panel: Panel, scale: float, constant: bool) -> Moments:
    packed = pack(panel, scale, moments=True)
    if not constant:
        packed.moments[:, -1] = packed.moments[:, :, -2] = 0
    return Moments(
        packed.table["n_known"], packed.blanks, packed.moments[..., -1].copy(), [packed.moments]
    )


def _rows(panel: Panel, scale: float, constant: bool) -> Moments:
    parts, projections = [], []
    for month in range(len(panel.months)):
        rows = month_rows(panel, month)
        known = rows.start + np.flatnonzero(~np.isnan(panel.returns[rows]))
        z = np.column_stack([panel.characteristics[known], np.full(len(known), float(constant))])
        parts.append(z)
        projections.append(panel.returns[known] @ z / scale)
    return Moments(known_counts(panel), blank_columns(panel), np.array(projections), parts)
