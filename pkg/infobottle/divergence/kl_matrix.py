"""KL divergences between every pair of rows of two matrices."""

import math
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, like, to_floats
from infobottle.common.checks import explain_entries, holds_distributions, memory_size, thread_count
from infobottle.common.devices import Device, find_device
from infobottle.divergence import gpu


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
    shape = _result_shape(left.shape, right.shape)
    if left.dtype != right.dtype:
        left, right = (side.astype(np.float64, copy=False) for side in (left, right))
    if (size := math.prod(shape) * left.itemsize) > memory_size():
        raise ValueError(
            f"p and q give a result of shape {shape} and {size / 2**30:,.0f} GiB, more than the "
            "memory that this process may use; pass fewer rows at a time."
        )
    try:
        if len(shape) == 2:
            result = _native.kl_matrix(left, right, workers)
        else:
            broadcast = _Broadcast(np, left, right, shape)
            p_stack, q_stack = map(np.ascontiguousarray, broadcast.stacks)
            result = broadcast.result(_native.kl_matrix(p_stack, q_stack, workers))
    except _native.BadEntries:
        raise _explain(left, right) from None
    return like(like(result, p), q)


def _on_gpu(device: Device, p: Array, q: Array) -> Array:
    p, q = device.floats("p", p), device.floats("q", q)
    shape = _result_shape(tuple(p.shape), tuple(q.shape))
    if p.dtype != q.dtype:
        p, q = (device.contiguous(side, np.float64) for side in (p, q))
    broadcast = _Broadcast(device.xp, p, q, shape)
    stacks = map(device.contiguous, broadcast.stacks)
    if (result := gpu.divergences(device, *stacks)) is None:
        raise _explain(device.download(p), device.download(q))
    return broadcast.result(result)


class _Broadcast:
    """Turns p and q into two stacks of one length, and the stacks' divergences into the result.

    An axis that only one side has joins that side's rows, so no row is repeated. Axes are those of
    the result, counted from its end; ``xp`` is the arrays' framework.
    """

    def __init__(self, xp: Any, p: Array, q: Array, shape: tuple[int, ...]) -> None:
        self.xp, self.shape = xp, shape
        self.shared: list[int] = []
        self.p_axes, self.q_axes = [-2], [-1]
        for axis in range(-len(shape), -2):
            left, right = (side.shape[axis] if -axis <= side.ndim else 1 for side in (p, q))
            if left == right:
                self.shared.append(axis)
            else:
                (self.p_axes if right == 1 else self.q_axes).insert(-1, axis)
        self.order = self.shared + self.p_axes + self.q_axes
        self.stacks = self._stack(p, self.p_axes), self._stack(q, self.q_axes)

    def _stack(self, side: Array, own_axes: list[int]) -> Array:
        side = side.reshape((1,) * (len(self.shape) - side.ndim) + tuple(side.shape))
        if self.shared and self.order != sorted(self.order):
            side = self.xp.moveaxis(side, self.shared, list(range(len(self.shared))))
        tables = math.prod(self.shape[axis] for axis in self.shared)
        rows = math.prod(self.shape[axis] for axis in own_axes)
        return side.reshape(tables, rows, side.shape[-1])

    def result(self, divergences: Array) -> Array:
        divergences = divergences.reshape([self.shape[axis] for axis in self.order])
        if self.order == sorted(self.order):
            return divergences
        return self.xp.moveaxis(divergences, list(range(len(self.order))), self.order)


def _explain(p: Array, q: Array) -> ValueError:
    name, rows = ("q", q) if holds_distributions(p) else ("p", p)
    return explain_entries(name, rows, axes=1)


def _result_shape(p: tuple[int, ...], q: tuple[int, ...]) -> tuple[int, ...]:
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
