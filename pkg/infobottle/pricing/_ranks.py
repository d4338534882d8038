"""Monthly ranks of characteristics, in Numba.

Files hold columns, and models read rows. Each column is ranked by itself, so that only one need
be in memory as float64, and written into tiles of ``TILE`` rows that keep it contiguous. Each
tile is then transposed where it lies.

A month is sorted by radix on its values rounded to float32. Rounding keeps the order, so only the
values that it makes equal need a second look, and the ranks are those of the exact values.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from infobottle.pricing._threads import thread_map
from infobottle.runtime import build_info

TILE = 256
#: Fewer pairs than this say nothing about a correlation.
MIN_PAIRS = 5
#: Starting threads costs as much as ranking this many values.
_SERIAL_VALUES = 100_000

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")
# Numba checks every signed index for wrapping around; unsigned ones are used as they are.
_u = np.uint64


@_compiled
def _radix_sort(items: Any, spare: Any, n: int, counts: Any) -> Any:
    """Order the first n items by their upper 32 bits; return the buffer that holds them."""
    counts[:] = 0
    for i in range(n):
        for digit in range(4):
            counts[digit, (items[i] >> _u(32 + 8 * digit)) & _u(255)] += 1
    for digit in range(4):
        shift, starts = _u(32 + 8 * digit), counts[digit]
        if starts[(items[0] >> shift) & _u(255)] == n:
            continue
        total = 0
        for bucket in range(256):
            starts[bucket], total = total, total + starts[bucket]
        for i in range(n):
            item = items[i]
            bucket = (item >> shift) & _u(255)
            place = starts[bucket]
            spare[place] = item
            starts[bucket] = place + 1
        items, spare = spare, items
    return items


@_compiled
def _order_exactly(run: Any, values: Any) -> None:
    """Sort items that agree in float32 by their exact values, in place (Shell's method)."""
    gap = 1
    while 4 * gap < len(run):
        gap = 9 * gap // 4 + 1
    while gap > 0:
        for i in range(gap, len(run)):
            item, place = run[i], i
            while place >= gap and values[np.uint32(run[place - gap])] > values[np.uint32(item)]:
                run[place] = run[place - gap]
                place -= gap
            run[place] = item
        gap = (4 * gap) // 9 if gap != 2 else 1


@_compiled
def _midranks(items: Any, n: int, values: Any, ranks: Any) -> None:
    """Write 2·midrank/(n + 1) − 1 for the n sorted items, whose lower bits index ``values``."""
    scale, start = 1.0 / (n + 1), 0
    while start < n:
        first, stop, mixed = items[_u(start)], start + 1, False
        while stop < n and items[_u(stop)] >> _u(32) == first >> _u(32):
            mixed |= values[np.uint32(items[_u(stop)])] != values[np.uint32(first)]
            stop += 1
        if stop == start + 1:
            ranks[np.uint32(first)] = (start + stop - n) * scale
            start = stop
            continue
        if mixed:
            _order_exactly(items[start:stop], values)
        while start < stop:
            value, end = values[np.uint32(items[start])], start + 1 if mixed else stop
            while end < stop and values[np.uint32(items[end])] == value:
                end += 1
            for i in range(start, end):
                ranks[np.uint32(items[_u(i)])] = (start + end - n) * scale
            start = end


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _correlation(values: Any, ranks: Any, others: Any) -> float:
    """Pearson's correlation of ``ranks`` and ``others``, over the rows that have both."""
    n = sx = sy = sxx = syy = sxy = 0.0
    for i in range(len(others)):
        both = (values[i] == values[i]) & (others[i] == others[i])
        x, y = ranks[i] if both else 0.0, others[i] if both else 0.0
        n += 1.0 if both else 0.0
        sx, sy, sxx, syy, sxy = sx + x, sy + y, sxx + x * x, syy + y * y, sxy + x * y
    spread_x, spread_y = n * sxx - sx * sx, n * syy - sy * sy
    if n < MIN_PAIRS or spread_x <= 1e-9 * n * sxx or spread_y <= 1e-9 * n * syy:
        return np.nan
    return (n * sxy - sx * sy) / np.sqrt(spread_x * spread_y)


@_compiled
def _rank_column(
    column: Any, rows: Any, offsets: Any, others: Any, tiles: Any, j: int, correlations: Any
) -> int:
    """Rank ``column[rows]`` by month into ``tiles[:, j]``; return how many values it has."""
    widest = 0
    for t in range(len(offsets) - 1):
        widest = max(widest, offsets[t + 1] - offsets[t])
    values, ranks = np.empty(widest), np.empty(widest, np.float32)
    items, spare = np.empty(widest, np.uint64), np.empty(widest, np.uint64)
    counts, bits = np.empty((4, 256), np.uint32), ranks.view(np.uint32)
    present = 0
    for t in range(len(offsets) - 1):
        first, size, n = offsets[t], offsets[t + 1] - offsets[t], 0
        for i in range(size):
            values[i] = column[_u(rows[_u(first + i)])]
        for i in range(size):
            ranks[i] = values[i]
        for i in range(size):
            # Sign and magnitude become one ascending integer, with −0 and +0 alike.
            magnitude = np.int64(bits[i] & 0x7FFFFFFF)
            sign = -np.int64(bits[i] >> 31)
            items[_u(n)] = _u((magnitude ^ sign) - sign + 0x80000000) << _u(32) | _u(i)
            n += int(magnitude <= 0x7F800000)
        for i in range(size):
            ranks[i] = 0
        if n > 1:
            _midranks(_radix_sort(items, spare, n, counts), n, values, ranks)
        present += n
        if len(others):
            correlations[t] = _correlation(values, ranks, others[first : first + size])
        done = 0
        while done < size:
            run = tiles[(first + done) // TILE, j, (first + done) % TILE :]
            for i in range(min(len(run), size - done)):
                run[i] = ranks[_u(done + i)]
            done += len(run)
    return present


@_compiled
def _transpose_tiles(tiles: Any) -> None:
    width = tiles.shape[1]
    columns = np.empty((TILE + 1) * width, np.float32)  # Padded, or a row shares one cache set.
    for tile in tiles.reshape(len(tiles), -1):
        for j in range(width):
            for i in range(TILE):
                columns[_u(j * (TILE + 1) + i)] = tile[_u(j * TILE + i)]
        for i in range(TILE):
            for j in range(width):
                tile[_u(i * width + j)] = columns[_u(j * (TILE + 1) + i)]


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
    threads = 1 if len(rows) * n_columns < _SERIAL_VALUES else threads or build_info().threads
    tiles = np.empty((-(-len(rows) // TILE), n_columns, TILE), np.float32)
    correlations = np.full((n_columns, len(offsets) - 1), np.nan)
    others = np.empty(0, np.float32) if others is None else others

    def rank(j: int) -> int:
        values = np.ascontiguousarray(column(j), np.float64).view()
        values.flags.writeable = False  # Numba would compile again for a read-only column.
        return _rank_column(values, rows, offsets, others, tiles, j, correlations[j])

    counts = np.fromiter(thread_map(rank, range(n_columns), threads), np.int64)
    step = 2**14 // n_columns + 1
    batches = (tiles[start : start + step] for start in range(0, len(tiles), step))
    list(thread_map(_transpose_tiles, batches, threads))
    return tiles.reshape(-1, n_columns)[: len(rows)], counts, correlations
