"""Linear algebra on stacks of matrices, in which a row of zeros stands for one that is absent."""

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.common.devices import Device
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask

#: The framework's Cholesky fails at a pivot that rounds below zero, where the CPU's carries on.
#: Rounding grows with the size, so past this many rows the ridge does too.
ROWS_PER_RIDGE = 32


def row_products(a: Array, b: Array) -> Array:
    """a b'."""
    return a @ b.swapaxes(-1, -2)


def squared_lengths(stack: Array) -> Array:
    """The sum of squares down each column, as one row."""
    return (stack * stack).sum(axis=-2, keepdims=True)


def diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)


def identity(device: Device, size: int) -> Array:
    steps = device.arange(size)
    return device.contiguous(steps[:, None] == steps, np.float64)


def whitener(device: Device, gram: Array) -> tuple[Array, Counts]:
    """W such that W gram W' is the identity in its first rows and zero beyond, and their count."""
    xp, size = device.xp, gram.shape[-1]
    variances = diagonal(gram)
    scales = 1 / xp.sqrt(xp.where(variances > 0, variances, np.inf))[..., None, :]
    ridge = formulas.ROUNDING_RIDGE * max(1, size / ROWS_PER_RIDGE)
    correlations = gram * scales * scales.swapaxes(-1, -2)
    factor = xp.linalg.cholesky(correlations + ridge * identity(device, size))
    kept = diagonal(factor) ** 2 >= formulas.LEAST_PIVOT
    rows = xp.linalg.inv(factor) * scales * kept[..., None]
    kept_first = device.argsort(device.contiguous(~kept, np.uint8))
    return device.take(rows, kept_first[..., None], -2), device.download(kept.sum(-1))


def solve(device: Device, gram: Array, ridge: Array, right: Array) -> Array:
    """The rows w that solve (gram + ridge · 1) w = b, for each row b of ``right``."""
    system = gram + ridge * identity(device, gram.shape[-1])
    return device.xp.linalg.solve(system, right.swapaxes(-1, -2)).swapaxes(-1, -2)


def eigenpairs(device: Device, matrices: Array) -> tuple[Array, Array]:
    """Falling eigenvalues, and eigenvectors as rows, each with its largest entry positive."""
    xp = device.xp
    values, columns = xp.linalg.eigh(matrices)
    vectors = xp.flip(columns, (-1,)).swapaxes(-1, -2)
    largest = device.take(vectors, xp.abs(vectors).argmax(-1)[..., None])
    return xp.flip(values, (-1,)), vectors * xp.sign(largest)


def _orthonormal_rows(device: Device, a: Array) -> tuple[Array, Counts]:
    weights, rank = whitener(device, row_products(a, a))
    return weights @ a, rank


def reduced(
    layout: Layout, stack: Array, width: Counts, count: Counts | int, where: Mask
) -> tuple[Array, Counts]:
    """The stack with about ``count`` leading principal components ``where``, and its new widths."""
    if not where.any():
        return stack, width
    device, count, width = layout.device, np.broadcast_to(count, where.shape), width.copy()
    size = int(np.where(where, count, width).max())
    out = device.zeros((len(stack), size, stack.shape[-1]), np.float64)
    out[:, : stack.shape[1]] = stack[:, :size] * layout.spread(~where)
    for wanted in np.unique(count[where]).tolist():
        alike = where & (count == wanted)
        samples = device.upload(np.flatnonzero(alike))
        a = stack[samples]
        components = device.upload(formulas.sketch_matrix(wanted, a.shape[1])) @ a
        for _ in range(formulas.SUBSPACE_ITERATIONS):
            loadings = row_products(_orthonormal_rows(device, components)[0], a)
            axes, width[alike] = _orthonormal_rows(device, loadings)
            components = axes @ a
        out[samples, :wanted] = components
    return out, width
