"""Numba loops behind ``joint_table``. Imported on first use, since Numba is slow to load."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(nogil=True, cache=True)
def bin_codes(values: NDArray[Any], cuts: NDArray[Any]) -> NDArray[np.int32]:
    """The number of sorted ``cuts`` at or below each value."""
    codes = np.zeros(len(values), np.int32)
    # Both searches take a block of values through each step together, free of branches.
    for first in range(0, len(values), 1024):
        block, out = values[first : first + 1024], codes[first : first + 1024]
        if len(cuts) <= 32:
            for cut in cuts:
                for i in range(len(block)):
                    out[i] += block[i] >= cut
            continue
        span = len(cuts) + 1
        while span > 1:
            half = span // 2
            for i in range(len(block)):
                out[i] += half * (block[i] >= cuts[np.uint32(out[i] + half - 1)])
            span -= half
    return codes


@njit(nogil=True, cache=True)
def count_pairs(
    x: NDArray[Any], x_low: int, y: NDArray[Any], y_low: int, table: NDArray[np.int64]
) -> None:
    """Add one to ``table[x - x_low, y - y_low]`` for each pair, all of which must be in range."""
    for i in range(len(x)):
        table[np.uint64(x[i] - x_low), np.uint64(y[i] - y_low)] += 1


@njit(nogil=True, cache=True)
def quantile_cuts(ordered: NDArray[Any], count: int) -> NDArray[Any]:
    """Where bins after the first begin. A cut inside a run of ties moves to its nearer end."""
    cuts = np.empty(count - 1, ordered.dtype)
    for i in range(1, count):
        wanted = i * len(ordered) // count
        first = np.searchsorted(ordered, ordered[wanted])
        after = np.searchsorted(ordered, ordered[wanted], "right")
        later = after < len(ordered) and (first == 0 or after - wanted < wanted - first)
        cuts[i - 1] = ordered[after if later else first]
    return cuts
