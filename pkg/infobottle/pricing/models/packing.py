"""What the models need of each month's cross-section: its moments, portfolios and packed rows.

Z is a month's characteristics with a constant last, over the stocks whose returns r are known.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats
from infobottle.common.thread_limit import thread_limit
from infobottle.pricing.data.panel import Panel, known_counts, month_rows
from infobottle.pricing.models.identification import Flags, blank_columns

Singles = NDArray[np.float32]

MAX_CHARACTERISTICS = 2000
_CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class Packed:
    """A panel in the layout of csrc/pricing/network_layout.hpp. Parts not asked for are None."""

    table: NDArray[np.void]  # a record for each month: first_chunk, n_stocks, n_known, first_row
    chunks: Singles  # (chunks, rows, stride)
    moments: Floats  # (T, P + 1, P + 2): Z'Z, then Z'r
    portfolios: Floats  # (T, P + 1): (Z'Z + 0.01 N)⁻¹ Z'r
    blanks: Flags  # (T, P): the characteristics that a month lacks
    characteristics: Singles | None = None  # (rows, P), if the chunks lack them


def check_width(panel: Panel) -> None:
    if (width := len(panel.names)) > MAX_CHARACTERISTICS:
        raise ValueError(
            f"The panel has {width} characteristics; the most is {MAX_CHARACTERISTICS}."
        )


def pack(
    panel: Panel,
    scale: float = 1.0,
    *,
    chunks: bool = False,
    moments: bool = False,
    portfolios: bool = False,
    leave_out: bool = False,
    min_stocks: float = 0.0,
) -> Packed:
    """One pass over the panel, with returns divided by ``scale``.

    ``leave_out`` adds to the chunks how far the portfolios drop without each stock's own return.
    The portfolios of a month with fewer than ``min_stocks`` known returns are shrunk.
    """
    check_width(panel)
    width = panel.characteristics.shape[1]
    table = np.empty(len(panel.months), _native.month_dtype)
    table["first_row"], table["n_stocks"] = panel.offsets[:-1], np.diff(panel.offsets)
    n_chunks = -(-table["n_stocks"] // _native.network_chunk)
    table["first_chunk"], table["n_known"] = n_chunks.cumsum() - n_chunks, known_counts(panel)
    n = width + 1
    rows = width + _native.network_marker_rows + n * leave_out
    outputs: dict[str, Any] = {
        "data": aligned(n_chunks.sum(), rows, _native.network_stride) if chunks else None,
        "moments": np.empty((len(table), n, n + 1)) if moments else None,
        "portfolios": np.empty((len(table), n)) if portfolios or leave_out else None,
    }
    _native.pack_months(
        panel.characteristics,
        panel.returns,
        months=table,
        scale=scale,
        min_stocks=min_stocks,
        threads=thread_limit(),
        **outputs,
    )
    return Packed(
        table, outputs["data"], outputs["moments"], outputs["portfolios"], blank_columns(panel)
    )


def pack_returns(panel: Panel, scale: float) -> Packed:
    """Chunks for a single pass of one model, which reads the characteristics where they lie."""
    bare = replace(panel, characteristics=panel.characteristics[:, :0], names=())
    packed = pack(bare, scale, chunks=True)
    return replace(packed, blanks=blank_columns(panel), characteristics=panel.characteristics)


def in_order_of_content(panel: Panel) -> Panel:
    """A copy whose rows are sorted, within each month, by what they hold and not by their labels.

    Rounding depends on the order of rows, and the training of a network magnifies it.
    """
    # Any weights do, if rows that differ seldom get the same sum.
    weights = np.random.default_rng(0).random((len(panel.names) + 1, 1), np.float32)
    sums = _native.project_rows(panel.characteristics, weights, thread_limit())[:, 0]
    months = (month_rows(panel, month) for month in range(len(panel.months)))
    order = np.concatenate([m.start + np.lexsort((sums[m], panel.returns[m])) for m in months])
    columns = {
        name: getattr(panel, name)[order] for name in ("returns", "characteristics", "asset_codes")
    }
    return replace(panel, **columns, market_values=None)


def aligned(*shape: int) -> Singles:
    """An empty array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE_BYTES, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES // memory.itemsize
    return memory[start : start + size].reshape(shape)


def return_scale(panel: Panel) -> float:
    """The standard deviation of the training returns, which sets the units of the loss."""
    known = panel.returns[~np.isnan(panel.returns)]
    if known.min() == known.max():
        raise ValueError(f"Every training return is {known[0]}, so there is nothing to explain.")
    return float(known.std())
