"""``kl_matrix`` on a GPU."""

import math

from infobottle.common.arrays import Array
from infobottle.common.devices import Device, padded

#: From this length of row the framework's product beats the fused one, on an H100.
LEAST_DEPTH = 320


def divergences(device: Device, p: Array, q: Array) -> Array | None:
    """The result for two stacks of one length and dtype, or None if a row is no distribution."""
    dtype, depth = device.dtype(p), padded(p.shape[-1])
    p_rows, q_rows = math.prod(p.shape[:-1]), math.prod(q.shape[:-1])
    out = device.empty((*p.shape[:2], q.shape[1]), dtype)
    if not p_rows * q_rows:
        return out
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
    return out if sound else None
