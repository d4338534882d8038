"""Textbook sweeps that are mostly matrix products, which torch or CuPy does best.

All problems of a table share each product: its clusters for every β lie side by side. The softmax,
the logarithms and the rule for stopping are kernels between the products.
"""

import math
from typing import Any

import numpy as np

from infobottle._native import SolverMethod
from infobottle.common.arrays import Array, Floats
from infobottle.common.devices import Device
from infobottle.solver.backend import OnStop, Progress, SolverOptions, Stats
from infobottle.solver.gpu_tables import STATS_WIDTH, State, Tables, download_stats

#: Multiply-adds in one product from which this beats teams inside one kernel, on an H100.
LEAST_PRODUCTS = 1e8
#: The β of a curve go in batches whose arrays have about this many entries.
BATCH_ENTRIES = 2**25
#: The host waits for the GPU after this many multiply-adds, or sweeps if a tolerance can end them.
_PRODUCTS_PER_WAIT, _SWEEPS_PER_WAIT = 2e11, 16


def beats_teams(device: Device, tables: Tables, n_betas: int, n_clusters: int) -> bool:
    """Whether the framework's products are faster. They never beat sweeps held in registers."""
    products = tables.count * n_betas * n_clusters * tables.n_x * tables.n_y
    return products >= LEAST_PRODUCTS and not device.kernels.fits_in_registers(
        n_clusters, tables.n_y
    )


def suits(device: Device, tables: Tables, n_betas: int, options: SolverOptions) -> bool:
    """Whether to take this route: the sweeps are plain, and it is faster and as accurate."""
    return (
        options.method == SolverMethod.textbook
        and beats_teams(device, tables, n_betas, options.max_clusters)
        and device.multiplies_exactly(device.dtype(tables.conditional))
    )


class MatmulSweeps:
    """The textbook iteration at one β for each table of a stack, or at many for a lone table."""

    def __init__(
        self,
        device: Device,
        tables: Tables,
        betas: Floats,
        init: Array | None,
        options: SolverOptions,
    ) -> None:
        self.device, self.tables, self.options = device, tables, options
        self.betas = device.upload(betas)
        self.dtype = dtype = device.dtype(tables.conditional)
        count, wide_x, wide_y = tables.conditional.shape
        problems, n = len(betas), options.max_clusters
        self.table_joint = tables.joint()
        self.encoder = device.empty((count, wide_x, problems // count * n), dtype)
        self.joint = device.empty((count, problems // count * n, wide_y), dtype)
        self.conditional_entropy = device.empty((problems, wide_x), np.float64)
        self.cluster_sums = device.empty((problems, n, 2), np.float64)
        self.stats = device.zeros((problems, STATS_WIDTH), np.float64)
        self.state, self.next = (device.empty(problems * n * (wide_y + 1), dtype) for _ in range(2))

        if init is None:
            init = device.empty((tables.n_x, n), np.float64)
            device.call("draw_encoder", init, options.seed)
        start = device.contiguous(init / init.sum(-1)[..., None], dtype)
        first = device.empty((count, n, wide_y), dtype)
        device.multiply(start.swapaxes(-1, -2), self.table_joint[:, : tables.n_x], first)
        self.joint.reshape(count, -1, n, wide_y)[...] = first[:, None]
        self._step(device.kernels.MatmulStep.decode_start)

    def run(self) -> Stats:
        """Sweep until every problem has ended, and return the stats."""
        device, options = self.device, self.options
        products = math.prod(self.encoder.shape) * self.joint.shape[-1]
        period = math.ceil(_PRODUCTS_PER_WAIT / products)
        if options.tol > 0:
            period = min(period, _SWEEPS_PER_WAIT)
        for done in range(1, options.max_iter + 1):
            self.state, self.next = self.next, self.state
            log_decoders = self._split(self.state)[0].reshape(self.joint.shape)
            device.multiply(self.tables.conditional, log_decoders.swapaxes(1, 2), self.encoder)
            self._step(device.kernels.MatmulStep.encode)
            device.multiply(self.encoder.swapaxes(1, 2), self.table_joint, self.joint)
            self._step(device.kernels.MatmulStep.decode)
            if done % period == 0 or done == options.max_iter:
                stats, ended = download_stats(device, self.stats)
                if ended.all():
                    break
        return stats

    def states(self) -> list[State]:
        log_decoders, log_weights = self._split(self.state)
        parts = [log_decoders[..., : self.tables.n_y], log_weights[..., None]]
        stack = self.device.contiguous(self.device.xp.concatenate(parts, axis=2), np.float64)
        pool, n = stack.reshape(-1, stack.shape[2]), stack.shape[1]
        return [State(pool=pool, first=first, n_clusters=n) for first in range(0, len(pool), n)]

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

    def _step(self, step: Any) -> None:
        self.device.call(
            "matmul_step",
            **self.tables._asdict(),
            step=step,
            betas=self.betas,
            options=self.options,
            encoder=self.encoder,
            joint=self.joint,
            conditional_entropy=self.conditional_entropy,
            cluster_sums=self.cluster_sums,
            stats=self.stats,
            state=self.state,
            next=self.next,
        )


def follow(
    device: Device,
    tables: Tables,
    betas: Floats,
    init: Array | None,
    options: SolverOptions,
    progress: Progress,
    on_stop: OnStop,
) -> tuple[Stats, list[State]]:
    """The stats and the state at each β, from the same start."""
    entries = len(betas) * options.max_clusters * max(tables.n_x, tables.n_y)
    stats, states = [], []
    try:
        for batch in np.array_split(betas, min(math.ceil(entries / BATCH_ENTRIES), len(betas))):
            sweeps = MatmulSweeps(device, tables, betas=batch, init=init, options=options)
            stats.append(sweeps.run())
            states += sweeps.states()
            if progress:
                progress(len(states))
    except BaseException:
        if on_stop and states:
            on_stop(np.concatenate(stats)[: len(states)], states)
        raise
    return np.concatenate(stats), states
