"""Textbook sweeps that are mostly matrix products, which torch or CuPy does best.

All problems of a table share each product: its clusters for every β lie side by side. The softmax,
the logarithms and the rule for stopping are kernels between the products.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from infobottle.common.arrays import Array
from infobottle.common.devices import Device, padded
from infobottle.solver.cpu import TEST, Floats, Method, Options

FIGURES = TEST + 1
#: Multiply-adds in one product from which this beats teams inside one kernel, on an H100.
LEAST_PRODUCTS = 1e8
#: The β of a curve go in batches whose arrays have about this many entries.
BATCH_ENTRIES = 2**25
#: The host waits for the GPU after this many multiply-adds, or sweeps if the figures can settle.
_PRODUCTS_PER_WAIT, _SWEEPS_PER_WAIT = 2e11, 16
_ENCODE, _DECODE_START, _DECODE = range(3)


class Tables(NamedTuple):
    """Normalised tables, padded with zeros, as the kernels take them."""

    conditional: Array
    margins: Array
    n_x: int
    n_y: int

    @classmethod
    def empty(cls, device: Device, shape: tuple[int, ...], dtype: Any) -> "Tables":
        count, wide_x, wide_y = math.prod(shape[:-2]), padded(shape[-2]), padded(shape[-1])
        size = count * wide_x * wide_y
        both = device.empty(size + count * (wide_x + 2 * wide_y), dtype)
        conditional, margins = (
            both[:size].reshape(count, wide_x, -1),
            both[size:].reshape(count, -1),
        )
        return cls(conditional, margins, *shape[-2:])

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.conditional)

    @property
    def py(self) -> Array:
        return self.margins[:, padded(self.n_x) : -padded(self.n_y)]

    @property
    def inverse_py(self) -> Array:
        return self.margins[:, -padded(self.n_y) :]

    def joint(self) -> Array:
        return self.conditional * self.margins[:, : padded(self.n_x), None]


@dataclass(frozen=True, eq=False)
class State:
    """Rows of an array that many states share. A pickled torch view would copy all of it."""

    pool: Array
    first: int
    n_clusters: int

    def __len__(self) -> int:
        return self.n_clusters

    def rows(self) -> Array:
        return self.pool[self.first : self.first + self.n_clusters]


def beats_teams(device: Device, tables: Tables, n_betas: int, n_clusters: int) -> bool:
    """A team that can keep the whole sweep in registers is faster at any size."""
    products = tables.count * n_betas * n_clusters * tables.n_x * tables.n_y
    return products >= LEAST_PRODUCTS and not device.kernels.can_reside(n_clusters, tables.n_y)


def suits(device: Device, tables: Tables, n_betas: int, options: Options) -> bool:
    return (
        options.method == Method.TEXTBOOK
        and beats_teams(device, tables, n_betas, options.max_clusters)
        and device.multiplies_exactly(device.dtype(tables.conditional))
    )


class BroadSweeps:
    """The textbook iteration at one β for each table of a stack, or at many for a lone table."""

    def __init__(
        self, device: Device, tables: Tables, betas: Floats, init: Array | None, options: Options
    ) -> None:
        self.device, self.tables, self.options = device, tables, options
        self.betas = device.upload(betas)
        self.dtype = dtype = device.dtype(tables.conditional)
        count, wide_x, wide_y = tables.conditional.shape
        problems, n = len(betas), options.max_clusters
        self.table_joint = tables.joint()
        self.encoder = device.empty((count, wide_x, problems // count * n), dtype)
        self.joint = device.empty((count, problems // count * n, wide_y), dtype)
        self.noise = device.empty((problems, wide_x), np.float64)
        self.cluster_sums = device.empty((problems, n, 2), np.float64)
        self.figures = device.zeros((problems, FIGURES + 1), np.float64)
        self.state, self.next = (device.empty(problems * n * (wide_y + 1), dtype) for _ in range(2))

        if init is None:
            init = device.empty((tables.n_x, n), np.float64)
            device.call("draw_encoder", init, options.seed)
        start = device.contiguous(init / init.sum(-1)[..., None], dtype)
        first = device.empty((count, n, wide_y), dtype)
        device.multiply(start.swapaxes(-1, -2), self.table_joint[:, : tables.n_x], first)
        self.joint.reshape(count, -1, n, wide_y)[...] = first[:, None]
        self._step(_DECODE_START)

    def run(self) -> Floats:
        """Sweep until every problem has ended, and return the figures."""
        device, options = self.device, self.options
        products = math.prod(self.encoder.shape) * self.joint.shape[-1]
        period = math.ceil(_PRODUCTS_PER_WAIT / products)
        if options.tol > 0:
            period = min(period, _SWEEPS_PER_WAIT)
        for done in range(1, options.max_iter + 1):
            self.state, self.next = self.next, self.state
            log_decoders = self._split(self.state)[0].reshape(self.joint.shape)
            device.multiply(self.tables.conditional, log_decoders.swapaxes(1, 2), self.encoder)
            self._step(_ENCODE)
            device.multiply(self.encoder.swapaxes(1, 2), self.table_joint, self.joint)
            self._step(_DECODE)
            if done % period == 0 and device.download(self.figures)[:, FIGURES].all():
                break
        return device.download(self.figures)[:, :FIGURES]

    def states(self) -> list[State]:
        log_decoders, log_weights = self._split(self.state)
        parts = [log_decoders[..., : self.tables.n_y], log_weights[..., None]]
        stack = self.device.contiguous(self.device.xp.concatenate(parts, axis=2), np.float64)
        pool, n = stack.reshape(-1, stack.shape[2]), stack.shape[1]
        return [State(pool, first, n) for first in range(0, len(pool), n)]

    def solutions(self) -> list[Array]:
        """The encoder, decoder and marginal of each table. An empty cluster decodes to p(y)."""
        n_x, n_y = self.tables.n_x, self.tables.n_y
        marginal = self.cluster_sums[..., 0]
        lives = marginal[..., None] > self.device.kernels.negligible[self.dtype.name]
        decoder = self.device.xp.where(
            lives, self.joint / marginal[..., None], self.tables.py[:, None]
        )
        return [self.encoder[:, :n_x], decoder[..., :n_y], marginal]

    def _split(self, state: Array) -> tuple[Array, Array]:
        problems, n, _ = self.cluster_sums.shape
        size = problems * n
        return state[:-size].reshape(problems, n, -1), state[-size:].reshape(problems, n)

    def _step(self, step: int) -> None:
        self.device.call(
            "broad_step",
            step,
            *self.tables,
            self.betas,
            self.options,
            self.encoder,
            self.joint,
            self.noise,
            self.cluster_sums,
            self.figures,
            self.state,
            self.next,
        )


def follow(
    device: Device,
    tables: Tables,
    betas: Floats,
    init: Array | None,
    options: Options,
    progress: Callable[[int], None] | None,
) -> tuple[Floats, list[State]]:
    """The figures and the state at each β, from the same start."""
    entries = len(betas) * options.max_clusters * max(tables.n_x, tables.n_y)
    figures, states = [], []
    for batch in np.array_split(betas, min(math.ceil(entries / BATCH_ENTRIES), len(betas))):
        sweeps = BroadSweeps(device, tables, batch, init, options)
        figures.append(sweeps.run())
        states += sweeps.states()
        if progress:
            progress(len(states))
    return np.concatenate(figures), states
