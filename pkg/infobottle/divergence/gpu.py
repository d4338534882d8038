"""``kl_matrix`` on a GPU: allocates the arrays, and chooses who does the matrix product."""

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
    # DivergenceJob, in csrc/divergence/cuda/kl_matrix.hpp, says what this holds.
    scratch = device.empty((p_rows + q_rows) * depth + p_rows + 1, dtype)

    def multiply() -> None:
        rows = scratch[: (p_rows + q_rows) * depth].reshape(-1, depth)
        scaled_p = rows[:p_rows].reshape(*p.shape[:-1], -1)
        log_q = rows[p_rows:].reshape(*q.shape[:-1], -1)
        device.multiply(scaled_p, log_q.swapaxes(-1, -2), out)

    product = multiply if depth >= LEAST_DEPTH and device.multiplies_exactly(dtype) else None
    valid = device.call("kl_matrix", p=p, q=q, out=out, scratch=scratch, multiply=product)
    return out if valid else None
