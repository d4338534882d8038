"""What the models need of each month's cross-section: its moments, portfolios and packed rows.

Z is a month's characteristics with a constant last, over the stocks whose returns r are known.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.pricing.data.panel import Panel, known_counts

Floats = NDArray[np.floating]
Singles = NDArray[np.float32]

CHUNK, _STRIDE, _MARKER_ROWS = _native.chunk_layout
MAX_CHARACTERISTICS = 2000


def squared_errors(panel: Panel, fitted: Floats | None = None) -> Floats:
    """Each month's sum of (return − fitted)², or of return², over the known returns."""
    return _native.squared_errors(panel.offsets, panel.returns, fitted)


def singles(panel: Panel) -> Singles:
    return panel.characteristics.astype(np.float32, copy=False)


@dataclass(frozen=True)
class Packed:
    """A panel in the layout of csrc/pricing/network_layout.hpp. Parts not asked for are None."""

    table: NDArray[np.int64]  # (T, 4): first chunk, stocks, known returns, first row
    chunks: Singles  # (chunks, rows, stride)
    moments: Floats  # (T, P + 1, P + 2): Z'Z, then Z'r
    portfolios: Floats  # (T, P + 1): (Z'Z + 0.01 N)⁻¹ Z'r
    characteristics: Singles | None = None  # (rows, P), if the chunks lack them


def pack(
    panel: Panel,
    scale: float = 1.0,
    *,
    chunks: bool = False,
    moments: bool = False,
    portfolios: bool = False,
    leave_out: bool = False,
    threads: int = 0,
) -> Packed:
    """One pass over the panel, with returns divided by ``scale``.

    ``leave_out`` adds to the chunks how far the portfolios drop without each stock's own return.
    """
    n_rows, width = panel.characteristics.shape
    if width > MAX_CHARACTERISTICS:
        raise ValueError(
            f"The panel has {width} characteristics; the most is {MAX_CHARACTERISTICS}."
        )
    stocks = panel.offsets[1:] - panel.offsets[:-1]
    if (panel.offsets[0], panel.offsets[-1], len(panel.returns)) != (
        0,
        n_rows,
        n_rows,
    ) or stocks.min() < 1:
        raise ValueError("The panel's offsets do not match its returns and characteristics.")
    counts = -(-stocks // CHUNK)
    table = np.array([counts.cumsum() - counts, stocks, known_counts(panel), panel.offsets[:-1]])
    table = table.T.copy()
    n = width + 1
    results = (
        aligned(counts.sum(), width + _MARKER_ROWS + n * leave_out, _STRIDE) if chunks else None,
        np.empty((len(table), n, n + 1)) if moments else None,
        np.empty((len(table), n)) if portfolios or leave_out else None,
    )
    _native.pack_months(singles(panel), panel.returns, table, scale, *results, threads)
    return Packed(table, *results)  # type: ignore[arg-type]


def pack_returns(panel: Panel, scale: float, threads: int) -> Packed:
    """Chunks for a single pass of one model, which reads the characteristics where they lie."""
    bare = replace(panel, characteristics=panel.characteristics[:, :0])
    return replace(pack(bare, scale, chunks=True, threads=threads), characteristics=singles(panel))


def aligned(*shape: int) -> Singles:
    size = math.prod(shape)
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def return_scale(panel: Panel) -> float:
    """The standard deviation of the training returns, which sets the units of the loss."""
    missing = np.isnan(panel.returns)
    known = panel.returns[~missing] if missing.any() else panel.returns
    if known.min() == known.max():
        raise ValueError(f"Every training return is {known[0]}, so there is nothing to explain.")
    return float(known.std())
