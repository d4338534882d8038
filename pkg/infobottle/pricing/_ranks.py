"""Monthly ranks of characteristics, in Numba."""

from collections.abc import Sequence

import numba
import numpy as np
from numpy.typing import NDArray


@numba.njit(nogil=True, cache=True)
def _rank_column(column, rows, offsets, out):  # type: ignore[no-untyped-def]
    for t in range(len(offsets) - 1):
        values = column[rows[offsets[t] : offsets[t + 1]]]
        present = np.flatnonzero(~np.isnan(values))
        order = present[np.argsort(values[present])]
        n, start = len(order), 0
        while start < n:
            stop = start + 1
            while stop < n and values[order[stop]] == values[order[start]]:
                stop += 1
            for i in range(start, stop):
                out[offsets[t] + order[i]] = (start + stop - n) / (n + 1)
            start = stop


def monthly_ranks(
    columns: Sequence[NDArray], rows: NDArray[np.int64], offsets: NDArray[np.int64]
) -> NDArray[np.float32]:
    """2·midrank/(n + 1) − 1 of ``column[rows]`` within each month, and 0 for NaN."""
    out = np.zeros((len(rows), len(columns)), np.float32)
    for j, column in enumerate(columns):
        _rank_column(np.ascontiguousarray(column, np.float64), rows, offsets, out[:, j])
    return out
