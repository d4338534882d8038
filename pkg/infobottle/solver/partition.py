"""The hard clustering of a table's rows that keeps the most relevance, by sequential IB.

The search is in ``csrc/solver/partition_search.hpp``. This file checks the arguments, and turns the
labels into a `Solution`.
"""

import warnings
from dataclasses import replace

from infobottle import _native
from infobottle.common.arrays import Array
from infobottle.common.checks import memory_size, thread_count, whole_number
from infobottle.common.exceptions import ConvergenceWarning
from infobottle.solver.backend import check_shape
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.evaluate import evaluate
from infobottle.solver.host import refuse_gpu
from infobottle.solver.solution import Solution

#: Bytes for each cluster and row or column of the result, which `evaluate` holds four times.
_RESULT_BYTES = 4 * 8


def partition(
    joint: Array, n_clusters: int, n_init: int = 10, *, seed: int = 0, threads: int | None = None
) -> Solution:
    """Group the rows into the hard clusters that keep the most relevance I(Y;Z).

    From several random starts, each row in turn moves to the cluster where it loses least. The best
    result is then improved by splitting and merging clusters, until no single move gains. With two
    columns the answer is exact, by dynamic programming.

    Parameters
    ----------
    joint : array, (X, Y)
        Probabilities or counts on the CPU, dense or sparse. A row's weight is its sum, so scale the
        rows to sum to 1 if long documents should count no more than short ones.
    n_clusters : int
        The most clusters. Fewer come back only if more would keep no more.
    n_init : int
        Random starts. The time grows in proportion.
    seed : int
        Varies the random starts.
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Returns
    -------
    Solution
        ``labels`` numbers the clusters from the heaviest, and an empty row gets 0. ``beta`` and
        ``objective`` are NaN, and ``n_iter`` counts the final passes over the rows.

    Examples
    --------
    >>> partition([[9, 1, 0], [0, 2, 7], [8, 2, 1], [1, 1, 6]], n_clusters=2).labels
    array([0, 1, 0, 1])
    """
    refuse_gpu("partition", joint=joint)
    table = CpuJoint(joint)
    n_x, n_y = check_shape(table.shape, stacks=False)
    n_clusters = min(whole_number("n_clusters", n_clusters), n_x)
    threads = thread_count(threads)
    search = _native.partition_bytes(n_x=n_x, n_y=n_y, n_clusters=n_clusters, threads=threads)
    if (size := max(search, _RESULT_BYTES * n_clusters * (n_x + n_y))) > (memory := memory_size()):
        raise ValueError(
            f"{n_clusters:,} clusters of this table could need {size / 2**30:,.0f} GiB, and there "
            f"are {memory / 2**30:,.0f}. Lower n_clusters or threads, or drop the rarest columns."
        )
    labels, n_passes, at_rest = table.call(
        _native.partition,
        n_clusters=n_clusters,
        n_init=whole_number("n_init", n_init),
        seed=whole_number("seed", seed, 0, 2**64 - 1),
        threads=threads,
    )
    if not at_rest:
        warnings.warn(
            f"Rows were still moving after {n_passes} passes; try another seed.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return replace(evaluate(joint, labels), n_iter=n_passes, converged=at_rest)
