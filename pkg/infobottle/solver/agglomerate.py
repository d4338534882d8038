"""A hierarchy of a table's rows, by agglomerative IB, as a SciPy linkage matrix.

The merging is in ``csrc/solver/simd/agglomerative.cpp``.
"""

import math

from infobottle import _native
from infobottle.common.arrays import Array
from infobottle.common.checks import memory_size, thread_count
from infobottle.solver.backend import check_shape
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.host import refuse_gpu

#: The cost of each pair of rows is a float64.
_BYTES_PER_PAIR = 8


def agglomerate(joint: Array, *, threads: int | None = None) -> Array:
    """Merge the rows into one cluster, always joining the two that lose the least relevance.

    The time grows as X² times the non-zeros in a row, and the memory is 4 X² bytes.

    Parameters
    ----------
    joint : array, (X, Y)
        Probabilities or counts on the CPU, dense or sparse. A row's weight is its sum.
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Returns
    -------
    array, (X − 1, 4)
        A float64 linkage matrix for `scipy.cluster.hierarchy`. Row i names the two clusters that
        become cluster X + i, then the relevance lost so far in nats, then the count of their rows.
        The last height is I(X;Y).

    Examples
    --------
    >>> agglomerate([[9, 1], [1, 9], [8, 2]]).round(3)
    array([[0.   , 2.   , 0.007, 2.   ],
           [1.   , 3.   , 0.289, 3.   ]])
    """
    refuse_gpu("agglomerate", joint=joint)
    table = CpuJoint(joint)
    n_x, _ = check_shape(table.shape, stacks=False)
    if (size := _BYTES_PER_PAIR * math.comb(n_x, 2)) > (memory := memory_size()):
        raise ValueError(
            f"The pairs of {n_x:,} rows need {size / 2**30:,.0f} GiB, and there are "
            f"{memory / 2**30:,.0f}. Use partition, or agglomerate the clusters that it gives."
        )
    return table.deliver(table.call(_native.agglomerate, threads=thread_count(threads)))
