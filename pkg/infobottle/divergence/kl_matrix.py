"""KL divergences between every pair of rows of two matrices."""

import itertools
import math
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, like, to_floats
from infobottle.common.checks import explain_entries, holds_distributions, memory_size, thread_count
from infobottle.common.devices import Device, find_device
from infobottle.divergence import gpu as _gpu_divergence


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
        Where leading axes broadcast, it may not be C-contiguous.

    Examples
    --------
    >>> kl_matrix([[0.5, 0.5]], [[0.5, 0.5], [0.9, 0.1], [1, 0]]).round(4)
    array([[0.    , 0.5108,    inf]])
    """
    workers = thread_count(threads)
    if device := find_device(p=p, q=q):
        with device:
            return _on_gpu(device, p, q)
    left, right = to_floats("p", p), to_floats("q", q)
    shape = result_shape(left.shape, right.shape)
    if left.dtype != right.dtype:
        left, right = (side.astype(np.float64, copy=False) for side in (left, right))
    if (size := math.prod(shape) * left.itemsize) > memory_size():
        raise ValueError(
            f"p and q give a result of shape {shape} and {size / 2**30:,.0f} GiB, more than this "
            "machine's memory; pass fewer rows at a time."
        )
    try:
        if len(shape) == 2:
            result = _native.kl_matrix(left, right, workers)
        else:
            ours, theirs = map(np.ascontiguousarray, _fold(np, left, right, shape))
            result = _unfold(np, _native.kl_matrix(ours, theirs, workers), left, right, shape)
    except _native.BadEntries:
        raise _explain(left, right) from None
    return like(like(result, p), q)


def _on_gpu(device: Device, p: Array, q: Array) -> Array:
    p, q = device.floats("p", p), device.floats("q", q)
    shape = result_shape(tuple(p.shape), tuple(q.shape))
    if p.dtype != q.dtype:
        p, q = (device.contiguous(side, np.float64) for side in (p, q))
    stacks = map(device.contiguous, _fold(device.xp, p, q, shape))
    if (result := _gpu_divergence.divergences(device, *stacks)) is None:
        raise _explain(device.download(p), device.download(q))
    return _unfold(device.xp, result, p, q, shape)


def _axes(p: Array, q: Array, shape: tuple[int, ...]) -> tuple[list[int], list[int], list[int]]:
    """The result's axes, counted from its end: those of both sides, of p alone and of q alone."""
    both: list[int] = []
    own_p: list[int] = []
    own_q: list[int] = []
    for axis in range(-len(shape), -2):
        left, right = (side.shape[axis] if -axis <= side.ndim else 1 for side in (p, q))
        (both if left == right else own_p if right == 1 else own_q).append(axis)
    return both, [*own_p, -2], [*own_q, -1]


def _fold(xp: Any, p: Array, q: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Two stacks of one length. An axis of one side alone joins its rows, so none is repeated."""
    both, *own = _axes(p, q, shape)

    def stack(side: Array, rows: list[int]) -> Array:
        if both and both[-1] + len(shape) >= len(both):
            side = side.reshape((1,) * (len(shape) - side.ndim) + tuple(side.shape))
            side = xp.moveaxis(side, both, list(range(len(both))))
        return side.reshape(*(math.prod(shape[a] for a in at) for at in (both, rows)), p.shape[-1])

    return stack(p, own[0]), stack(q, own[1])


def _unfold(xp: Any, result: Array, p: Array, q: Array, shape: tuple[int, ...]) -> Array:
    """A view of the divergences between the stacks from `_fold`, in the shape asked for."""
    order = list(itertools.chain(*_axes(p, q, shape)))
    result = result.reshape([shape[axis] for axis in order])
    return result if order == sorted(order) else xp.moveaxis(result, list(range(len(order))), order)


def _explain(p: Array, q: Array) -> ValueError:
    return explain_entries(*(("q", q) if holds_distributions(p) else ("p", p)), axes=1)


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
