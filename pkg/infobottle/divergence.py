"""KL divergences between every pair of rows of two matrices."""

import math

import numpy as np

from infobottle import _native
from infobottle._arrays import Array, like, to_floats
from infobottle._checks import explain_entries, memory_size, thread_count


def kl_matrix(p: Array, q: Array, *, threads: int | None = None) -> Array:
    """KL(p[i] ‖ q[j]) for every row of ``p`` and of ``q``, in nats.

    Parameters
    ----------
    p, q : arrays, (..., n, k) and (..., m, k)
        Rows of probabilities or counts; each is scaled to sum to one. Leading axes broadcast.
    threads : int, optional
        The default is every processor that the process may use.

    Returns
    -------
    array, (..., n, m)
        Infinite where ``p[i]`` has mass and ``q[j]`` has none. It is float32 if both inputs are.

    Examples
    --------
    >>> kl_matrix([[0.5, 0.5]], [[0.5, 0.5], [0.9, 0.1], [1, 0]]).round(4)
    array([[0.    , 0.5108,    inf]])
    """
    workers = thread_count(threads)
    left, right = to_floats("p", p), to_floats("q", q)
    shape = result_shape(left.shape, right.shape)
    if left.dtype != right.dtype:
        left, right = (side.astype(np.float64, copy=False) for side in (left, right))
    if (size := math.prod(shape) * left.itemsize) > memory_size():
        raise ValueError(
            f"p and q give a result of shape {shape} and {size / 2**30:,.0f} GiB, more than this "
            "machine's memory; pass fewer rows at a time."
        )
    sides = [
        side
        if side.ndim == 2
        else np.ascontiguousarray(np.broadcast_to(side, shape[:-2] + side.shape[-2:])).reshape(
            math.prod(shape[:-2]), *side.shape[-2:]
        )
        for side in (left, right)
    ]
    try:
        result = _native.kl_matrix(sides[0], sides[1], workers)
    except _native.BadEntries:
        with np.errstate(all="ignore"):
            totals = left.sum(-1)
        sound = (left >= 0).all() and ((totals > 0) & np.isfinite(totals)).all()
        raise explain_entries(*(("q", right) if sound else ("p", left)), axes=1) from None
    return like(like(result.reshape(shape), p), q)


def result_shape(p: tuple[int, ...], q: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of the divergences between arrays of these shapes."""
    for name, shape in (("p", p), ("q", q)):
        if len(shape) < 2 or shape[-1] == 0:
            raise ValueError(f"{name} has shape {shape}; it must hold distributions in rows.")
    if p[-1] != q[-1]:
        raise ValueError(f"p has shape {p} and q has shape {q}; their rows must be equally long.")
    try:
        batch = np.broadcast_shapes(p[:-2], q[:-2]) if p[:-2] != q[:-2] else p[:-2]
    except ValueError:
        raise ValueError(
            f"p has shape {p} and q has shape {q}; their leading axes must broadcast."
        ) from None
    return (*batch, p[-2], q[-2])
