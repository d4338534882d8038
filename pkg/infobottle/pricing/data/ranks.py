"""Monthly ranks of characteristics.

Files hold columns, and models read rows. Each column is ranked by itself, so that only one need
be in memory as float64, and written into tiles of ``TILE`` rows that keep it contiguous. Each
tile is then transposed where it lies.
"""

import math
from collections.abc import Callable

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
    threads: int | None = None,
) -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.float64]]:
    """Rank ``column(j)[rows]`` within each month, for every j.

    Returns the (n, P) ranks, 2·midrank/(count + 1) − 1 with 0 for NaN; each column's count of
    values; and its (P, T) monthly correlations with ``others``, NaN where there is none.
    """
    if n_columns == 0:
        no_ranks = np.empty((len(rows), 0), np.float32)
        return no_ranks, np.empty(0, np.int64), np.empty((0, len(offsets) - 1))
    threads = threads or _native.default_threads()
    tiles = np.empty((math.ceil(len(rows) / TILE), n_columns, TILE), np.float32)
    correlations = np.empty((n_columns, len(offsets) - 1))
    others = np.empty(0, np.float32) if others is None else others

    def rank(j: int) -> int:
        return _native.rank_months(column(j), rows, offsets, others, tiles, j, correlations[j])

    def transpose(batch: NDArray[np.float32]) -> None:
        batch.reshape(len(batch), TILE, n_columns)[...] = batch.mT.copy()

    counts = np.fromiter(thread_map(rank, range(n_columns), threads), np.int64)
    step = _BATCH_VALUES // (n_columns * TILE) + 1
    batches = (tiles[start : start + step] for start in range(0, len(tiles), step))
    list(thread_map(transpose, batches, threads))
    return tiles.reshape(-1, n_columns)[: len(rows)], counts, correlations
