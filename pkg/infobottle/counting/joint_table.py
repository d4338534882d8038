"""Joint tables from samples.

``axes`` gives each row of x and of y an integer code, and a native loop counts the pairs of codes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, like
from infobottle.common.checks import thread_count
from infobottle.counting import axes
from infobottle.counting.axes import Axis

#: The most cells in a dense table: 8 GiB of counts.
MAX_CELLS = 2**30
#: A table with more cells than this for each sample is mostly empty.
_CELLS_PER_SAMPLE = 4


def joint_table(
    x: Array,
    y: Array,
    *,
    bins: Any = None,
    return_labels: bool = False,
    sparse: bool = False,
    threads: int | None = None,
) -> Array:
    """Count how often each value of ``x`` meets each value of ``y``.

    Parameters
    ----------
    x, y : arrays, (n,) or (n, d)
        Labels of any sortable type, numbers or times. With several columns, each combination that
        occurs is one value.
    bins : int, array of edges or pair, optional
        The number of equal-frequency bins for numbers and times, or their edges. Tied values share
        a bin, and no two values do if there are bins enough. A pair sets x and y apart, each as a
        number, edges or None. With None, integers are labels, and fractions and times get ⌈n^⅓⌉
        bins unless they have no more values than that, or than 8. Floats that are all whole are
        labels if few, and refused as ambiguous if many.
    return_labels : bool
        Also return what the rows and the columns stand for.
    sparse : bool
        Return a SciPy CSR array, whose memory follows the cells that occur.
    threads : int, optional
        The default is every processor that the process may use.

    Returns
    -------
    table : array of int64, (X, Y)
        Rows and columns follow the sorted labels, or the bins.
    x_labels, y_labels : ndarrays
        Only with ``return_labels``. Each holds its axis's labels, or the edges of its bins, of
        which there is one more. Several columns give shape (X, d), with each bin's lower edge.

    Examples
    --------
    >>> joint_table(["b", "a", "b", "b"], [7, 3, 3, 7])
    array([[1, 0],
           [1, 2]])
    >>> joint_table([0.1, 0.2, 0.4, 0.8], [7, 3, 3, 3], bins=(2, None), return_labels=True)[1:]
    (array([0.1, 0.4, 0.8]), array([3, 7]))
    """
    is_pair = isinstance(bins, tuple | list) and len(bins) == 2
    x_bins, y_bins = bins if is_pair else (bins, bins)
    workers = thread_count(threads)
    x_columns = axes.read_columns("x", x, x_bins, workers)
    y_columns = axes.read_columns("y", y, y_bins, workers)
    rows, cols = axes.combine("x", x_columns), axes.combine("y", y_columns)
    if (n := len(rows.codes)) != len(cols.codes):
        raise ValueError(f"x has {n:,} rows but y has {len(cols.codes):,}; they must match.")
    # Unused places are dropped from a small dense table afterwards, which is cheaper.
    if return_labels or sparse:
        rows, cols = axes.trimmed("x", rows), axes.trimmed("y", cols)
    elif _is_mostly_empty(rows, cols):
        rows = axes.trimmed("x", rows) if rows.size > axes.FEW_VALUES else rows
        cols = axes.trimmed("y", cols) if cols.size > axes.FEW_VALUES else cols
    if sparse:
        table = _count_sparse(rows, cols, workers)
    else:
        table = like(like(_count_dense(rows, cols, workers), x), y)
    if return_labels:
        return table, axes.axis_labels(x_columns, rows), axes.axis_labels(y_columns, cols)
    return table


def _is_mostly_empty(rows: Axis, cols: Axis) -> bool:
    return rows.size * cols.size > max(_CELLS_PER_SAMPLE * len(rows.codes), axes.SMALL_TABLE)


def _count_dense(rows: Axis, cols: Axis, threads: int) -> NDArray[np.int64]:
    if rows.size * cols.size > MAX_CELLS:
        raise ValueError(
            f"x and y give a table of {rows.size:,} by {cols.size:,}, more than {MAX_CELLS:,} "
            "cells; set bins, or sparse=True."
        )
    table = np.zeros((rows.size, cols.size), np.int64)
    _native.count_pairs(
        x=rows.codes, x_low=rows.low, y=cols.codes, y_low=cols.low, table=table, threads=threads
    )
    for axis, side in enumerate((rows, cols)):
        if side.trim:
            totals = np.einsum(table, [0, 1], [axis])  # Faster than sum on a tall, thin table.
            if not totals.all():
                table = table.compress(totals > 0, axis)
    return table


def _count_sparse(rows: Axis, cols: Axis, threads: int) -> Any:
    """The table of two trimmed axes as a CSR array."""
    from scipy.sparse import csr_array

    if not _is_mostly_empty(rows, cols) and rows.size * cols.size <= MAX_CELLS:
        return csr_array(_count_dense(rows, cols, threads))
    ones = np.ones(len(rows.codes), np.int64)
    return csr_array((ones, (rows.codes, cols.codes)), shape=(rows.size, cols.size))
