"""``kl_matrix`` on a GPU."""

import math

from infobottle._arrays import Array
from infobottle._gpu import Device, padded

#: From this length of row the framework's product beats the fused one, on an H100.
LEAST_DEPTH = 320


def divergences(device: Device, p: Array, q: Array, shape: tuple[int, ...]) -> Array | None:
    """The result of this shape for floats of one dtype, or None if a row is no distribution."""
    dtype, batch, depth = device.dtype(p), math.prod(shape[:-2]), padded(p.shape[-1])
    if 0 in shape:
        return device.empty(shape, dtype)

    def stacked(side: Array) -> Array:
        if side.ndim == 2 or side.shape[:-2] == (batch,):
            return side
        side = device.xp.broadcast_to(side, (*shape[:-2], *side.shape[-2:]))
        return device.contiguous(side).reshape(batch, *side.shape[-2:])

    p, q = stacked(p), stacked(q)
    p_rows, q_rows = math.prod(p.shape[:-1]), math.prod(q.shape[:-1])
    out = device.empty((batch, *shape[-2:]), dtype)
    scratch = device.empty((p_rows + q_rows) * depth + p_rows + 1, dtype)

    def multiply() -> None:
        rows = scratch[: (p_rows + q_rows) * depth].reshape(-1, depth)
        shares, logs = (
            rows[:p_rows].reshape(*p.shape[:-1], -1),
            rows[p_rows:].reshape(*q.shape[:-1], -1),
        )
        device.multiply(shares, logs.swapaxes(-1, -2), out)

    borrows = depth >= LEAST_DEPTH and device.multiplies_exactly(dtype)
    sound = device.call("kl_matrix", p, q, out, scratch, multiply if borrows else None)
    return out.reshape(shape) if sound else None
