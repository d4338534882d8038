"""The complexity and relevance of an encoder that comes from elsewhere: a language, a clustering.

The inputs are a joint table and q(z|x) or a label for each row. The output is a `Solution`.
"""

import math
import sys
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, Floats, host_copy, to_floats, to_numpy
from infobottle.common.checks import explain_entries, memory_size, real_number, real_numbers
from infobottle.solver.backend import SOLVER_STATS
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.encoding import one_hot
from infobottle.solver.host import (
    conditionals,
    host_matrix,
    positive,
    probabilities,
    refuse_gpu,
    table_information,
)
from infobottle.solver.solution import Solution, scalar_columns, single_solution

#: SciPy's product with a sparse encoder is the faster one if under this share of it is not zero.
_SPARSE_ENCODER = 0.1


def evaluate(joint: Array, encoder: Array, beta: float | Array | None = None) -> Solution:
    """Measure the complexity and relevance of a given encoder or clustering.

    Parameters
    ----------
    joint : array, (X, Y) or (batch, X, Y)
        Probabilities or counts on the CPU, dense or sparse.
    encoder : array, (X, Z), (X,) or (batch, X, Z), or a Solution
        q(z|x), or counts whose rows are scaled to it; or a label of any type for each row, the
        clusters being the distinct labels in sorted order. A stack of tables also takes strings
        or whole numbers of shape (batch, X). One table or one encoder serves a whole stack.
    beta : float, optional
        The trade-off for ``objective``; without it, both are NaN. A stack may have one for each.

    Returns
    -------
    Solution
        Its clusters keep their order, and ``n_clusters`` counts those that are not empty.

    Examples
    --------
    >>> evaluate([[4, 0], [3, 1], [0, 8]], ["a", "a", "b"], beta=2)
    Solution(beta=2, complexity=0.6931, relevance=0.4969, n_clusters=2, converged=True)
    """
    refuse_gpu("evaluate", joint=joint)
    table = CpuJoint(joint)
    counts = host_matrix(table)
    encoders = check_encoder("evaluate", encoder, table.shape)
    if counts.ndim == 2 and encoders.ndim == 2:
        beta = math.nan if beta is None else real_number("beta", beta, maximum=_native.max_beta)
        stats, arrays = measure(probabilities(counts), encoders, beta)
        return single_solution(beta, _delivered(table, arrays), stats)

    batch = len(counts) if counts.ndim == 3 else len(encoders)
    betas = np.full(batch, math.nan) if beta is None else values_of_stack("beta", beta, batch)
    tables = map(probabilities, counts) if counts.ndim == 3 else [probabilities(counts)] * batch
    encoders = np.broadcast_to(encoders, (batch, *encoders.shape[-2:]))
    all_stats, all_arrays = zip(*map(measure, tables, encoders, betas), strict=True)
    stacks = _delivered(table, [np.stack(part) for part in zip(*all_arrays, strict=True)])
    return Solution(table.deliver(betas), *stacks, **scalar_columns(table, np.array(all_stats)))


def values_of_stack(name: str, given: float | Array, batch: int) -> Floats:
    """A checked β or target for each member of a stack, from one number or from a list."""
    if np.ndim(given) == 0:
        return np.full(batch, real_number(name, given, maximum=_native.max_beta))
    values = real_numbers(name, host_copy(name, given), _native.max_beta)
    if len(values) != batch:
        raise ValueError(f"{name} has {len(values)} values, but joint has {batch} tables.")
    return values


def measure(joint: Any, encoder: Floats, beta: float) -> tuple[np.void, list[Floats]]:
    """An encoder's stats on a table of probabilities, and its encoder, decoder and marginal."""
    px = joint.sum(axis=1)
    if len(lost := np.flatnonzero((px > 0) & ~encoder.any(axis=1))):
        raise ValueError(f"encoder[{lost[0]}] is all zero, but that row of joint is not.")
    cluster_joint = cluster_table(joint, encoder)
    marginal = cluster_joint.sum(axis=1)
    decoder = cluster_joint / positive(marginal)[:, None]
    decoder[marginal == 0] = joint.sum(axis=0)
    stats = np.zeros((), SOLVER_STATS)
    stats["n_clusters"] = np.count_nonzero(marginal)
    stats["converged"] = True
    # Rounding alone can break I(Y;Z) ≤ I(X;Z), and a lone cluster carries no information.
    complexity = table_information(px[:, None] * encoder) if stats["n_clusters"] > 1 else 0.0
    relevance = min(table_information(cluster_joint), complexity)
    stats["complexity"], stats["relevance"] = complexity, relevance
    stats["objective"] = complexity - beta * relevance
    return stats[()], [encoder, decoder, marginal]  # type: ignore[return-value]


def cluster_table(joint: Any, encoder: Floats) -> Floats:
    """Σₓ q(z|x) joint(x, y), as a dense array (Z, Y)."""
    if not isinstance(joint, np.ndarray) and np.mean(encoder > 0) < _SPARSE_ENCODER:
        return (sys.modules["scipy.sparse"].csr_array(encoder.T) @ joint).toarray()
    return np.ascontiguousarray(encoder.T @ joint)


def check_encoder(function: str, encoder: Any, shape: tuple[int, ...]) -> Floats:
    """q(z|x) as a new float64 array (X, Z) or (batch, X, Z), for a table or stack of ``shape``."""
    if isinstance(encoder, Solution):
        encoder = encoder.encoder
    refuse_gpu(function, encoder=encoder)
    given = to_numpy("encoder", encoder)
    if given.dtype.kind in "US" and isinstance(encoder, list | tuple):
        given = np.array(encoder, object)  # or a NaN among the strings would become "nan"
    n_x = shape[-2]
    # A column of labels, read as q(z|x), would be one cluster whatever it held.
    if given.shape == (n_x, 1) and (given.dtype.kind != "f" or (given == np.rint(given)).all()):
        given = given[:, 0]
    # Where batch = X, whole numbers could be a one-hot encoder, and are read as one.
    are_labels = given.dtype.kind in ("iuOUS" if shape[0] != n_x else "US")
    if given.shape == (n_x,) or (given.shape == shape[:-1] and are_labels):
        return _encoder_of_labels(given, shape[-1])
    fits = given.ndim in (2, 3) and given.shape[-2] == n_x and given.size > 0
    if not fits or (given.ndim == len(shape) == 3 and len(given) != shape[0]):
        batch = shape[0] if len(shape) == 3 else "batch"
        raise ValueError(
            f"encoder has shape {given.shape}; for joint of shape {shape} it must be q(z|x) "
            f"({n_x}, Z), labels ({n_x},) or a stack of encoders ({batch}, {n_x}, Z)."
        )
    values = to_floats("encoder", given).astype(np.float64, copy=False)
    if not (values.min() >= 0 and np.isfinite(values.max())):
        raise explain_entries("encoder", values, axes=1)
    return conditionals(values)


def _encoder_of_labels(labels: Any, n_y: int) -> Floats:
    try:
        if (missing := np.flatnonzero(labels != labels)).size:
            raise ValueError(f"encoder has no label for row {missing[0]}; every row needs one.")
        distinct, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError(
            "encoder has labels that are missing or of mixed types; give every row a label of one "
            "type."
        ) from None
    # The encoder, the decoder and the terms of their information are all dense.
    if (size := 4 * 8 * len(distinct) * (labels.size + n_y)) > memory_size():
        raise ValueError(
            f"encoder has {len(distinct):,} distinct labels, which would need "
            f"{size / 2**30:,.0f} GiB; merge the rarest of them."
        )
    return one_hot(codes.reshape(labels.shape), len(distinct))


def _delivered(table: CpuJoint, arrays: list[Floats]) -> list[Array]:
    return [table.deliver(array.astype(table.dtype, copy=False)) for array in arrays]
