"""Monthly ranks of characteristics.

Files hold columns, and models read rows. Each column is ranked by itself, so that only one need
be in memory as float64, and written into tiles of ``TILE`` rows that keep it contiguous. Each
tile is then transposed where it lies.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.threads import thread_map

TILE = _native.rank_tile
#: A thread transposes about this many values at a time.
_BATCH_VALUES = 2**18


def monthly_ranks(
    column: Callable[[int], NDArray],
    n_columns: int,
    rows: NDArray[np.int64],
    offsets: NDArray[np.int64],
    *,
    others: NDArray[np.float32] | None = None,
    previous: NDArray[np.int32] | None = None,
    threads: int | None = None,
) -> tuple[NDArray[np.float32], NDArray[np.void]]:
    """Rank ``column(j)[rows]`` within each month, for every j.

    Returns the (n, P) ranks, 2·midrank/(count + 1) − 1 with 0 for NaN, and a (P, T) record for
    each column and month. That has ``n_values``, and the correlations with ``others`` of the ranks
    (``level``) and of their changes (``change``), each as a ``value`` and its ``n_pairs``.
    ``previous`` comes from `previous_places`, and goes with ``others``.
    """
    summaries = np.empty((n_columns, len(offsets) - 1), _native.rank_summary_dtype)
    if n_columns == 0:
        return np.empty((len(rows), 0), np.float32), summaries
    threads = threads or _native.default_threads()
    tiles = np.empty((math.ceil(len(rows) / TILE), n_columns, TILE), np.float32)
    if others is None or previous is None:
        others, previous = np.empty(0, np.float32), np.empty(0, np.int32)

    def rank(j: int) -> None:
        _native.rank_months(
            column=column(j),
            rows=rows,
            offsets=offsets,
            others=others,
            previous=previous,
            tiles=tiles,
            j=j,
            summaries=summaries[j],
        )

    def transpose(batch: NDArray[np.float32]) -> None:
        batch.reshape(len(batch), TILE, n_columns)[...] = batch.mT.copy()

    list(thread_map(rank, range(n_columns), threads))
    step = _BATCH_VALUES // (n_columns * TILE) + 1
    batches = (tiles[start : start + step] for start in range(0, len(tiles), step))
    list(thread_map(transpose, batches, threads))
    return tiles.reshape(-1, n_columns)[: len(rows)], summaries


def previous_places(
    asset_codes: NDArray[np.int64], offsets: NDArray[np.int64]
) -> NDArray[np.int32]:
    """For each row, its asset's place among the rows of the month before, or −1."""
    previous = np.empty(len(asset_codes), np.int32)
    places = np.full(asset_codes.max() + 1, -1, np.int32)
    earlier = asset_codes[:0]
    for start, stop in pairwise(offsets):
        current = asset_codes[start:stop]
        previous[start:stop] = places[current]
        places[earlier] = -1
        places[current] = np.arange(len(current))
        earlier = current
    return previous
