"""Joint tables in torch or CuPy: the GPU's implementation of ``backend.Joint``.

A *path* is a run of β on one table. A team of GPU threads solves a whole path inside one kernel,
unless the work is mostly large matrix products, which go to ``gpu_matmul``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle._native import SolverMethod
from infobottle.common.arrays import Array, Floats
from infobottle.common.checks import explain_entries
from infobottle.common.devices import Device, device_of
from infobottle.solver import backend, gpu_matmul
from infobottle.solver.backend import OnStop, Progress, Run, SolverOptions, Start, Stats
from infobottle.solver.gpu_tables import STATS_WIDTH, State, Tables, download_stats, state_rows

#: Threads in a block and blocks in a team. Zeros choose by the work; tests force each kind.
TEAM = (0, 0)


class Launch(NamedTuple):
    """How a kernel of teams gets its memory and reports progress, and the size of a team."""

    allocate: Callable[[int], Any]
    progress: Progress
    threads: int
    blocks: int


class GpuJoint:
    """A dense table or a stack of them, in torch or CuPy. Only stats visit the host."""

    def __init__(self, joint: Array) -> None:
        with device_of(joint) as device:
            self.values = device.floats("joint", joint)
        self.shape = backend.check_shape(self.values.shape)
        self.dtype = device.dtype(self.values)
        self._loaded: dict[Any, Tables] = {}

    def memory(self) -> float:
        with device_of(self.values) as device:
            return device.call("memory_bytes")

    def count_runs(self, n_betas: int) -> int:
        with device_of(self.values) as device:
            # On a large table the cold starts cost more than finer sharing gains.
            large = math.prod(self.shape) >= device.kernels.large_table
            return min(n_betas, max(1, device.call("multiprocessors") // (2 if large else 1)))

    def encoder(self, init: Any) -> Array:
        with device_of(self.values) as device:
            encoder = device.contiguous(device.floats("init", init), np.float64)
            if encoder.ndim < 2 or 0 in encoder.shape:
                return encoder
            if not device.call("are_distributions", encoder, device.empty(1, np.float64)):
                raise explain_entries("init", device.download(encoder), axes=1)
            # The kernels multiply by the inverse of a row's sum, which a subnormal row lacks.
            return encoder / device.xp.amax(encoder, -1)[..., None]

    def deliver(self, array: NDArray[Any]) -> Array:
        with device_of(self.values) as device:
            return device.upload(array)

    def as_array(self) -> Array:
        with device_of(self.values) as device:
            return device.copy(self.values)

    def solve(
        self, betas: Floats, start: Start, options: SolverOptions, progress: Progress = None
    ) -> tuple[Stats, list]:
        with device_of(self.values) as device:
            tables = self._tables(device, options.method)
            if start.state is None and gpu_matmul.suits(device, tables, n_betas=1, options=options):
                sweeps = gpu_matmul.MatmulSweeps(
                    device, tables, betas, init=start.encoder, options=options
                )
                stats, arrays = sweeps.run(), sweeps.solutions()
            else:
                job = _Job.of_runs(
                    device, tables, betas, runs=[Run(1, start)] * tables.count, options=options
                )
                job.paths["table"] = np.arange(tables.count)
                if start.encoder is not None and start.encoder.ndim == 3:
                    job.paths["start"] = job.paths["table"] * math.prod(start.encoder.shape[1:])
                stats, arrays = job.solutions(progress)
            if len(self.shape) == 2:
                arrays = [array[0] for array in arrays]
            return stats, [device.contiguous(array, self.dtype) for array in arrays]

    def follow(
        self,
        betas: Floats,
        runs: list[Run],
        options: SolverOptions,
        progress: Progress,
        on_stop: OnStop = None,
    ) -> tuple[Stats, list]:
        with device_of(self.values) as device:
            tables = self._tables(device, options.method)
            start = runs[0].start
            if start.state is None and gpu_matmul.suits(
                device, tables, len(betas), options=options
            ):
                return gpu_matmul.follow(
                    device,
                    tables,
                    betas,
                    init=start.encoder,
                    options=options,
                    progress=progress,
                    on_stop=on_stop,
                )
            job = _Job.of_runs(device, tables, betas, runs=runs, options=options)
            stats, rows, states = job.states(progress, on_stop)
            return stats, _split_states(device, stats, rows, states)

    def onset(self, tol: float, max_iter: int, threads: int) -> tuple[Stats, Array]:
        with device_of(self.values) as device:
            tables = self._tables(device, SolverMethod.accelerated)
            rows = device.empty((tables.count, len(_native.onset_columns)), np.float64)
            r = device.empty((tables.count, tables.n_x), np.float64)
            device.call(
                "find_onsets",
                **tables._asdict(),
                tol=tol,
                max_iter=max_iter,
                is_float32=self.dtype == np.float32,
                stats=rows,
                r=r,
                launch=_launch(device),
            )
            stats = backend.records(device.download(rows), backend.ONSET_STATS)
            return stats, device.contiguous(r, self.dtype)

    def information(self) -> float:
        with device_of(self.values) as device:
            tables = self._tables(device, SolverMethod.accelerated)
            ratio = tables.conditional * tables.inverse_py[:, None]
            terms = tables.joint() * device.xp.log(ratio + (ratio == 0))
            return max(float(terms.sum()), 0.0)

    def _tables(self, device: Device, method: SolverMethod) -> Tables:
        """The normalised tables in the method's precision, made on first use."""
        dtype = self.dtype if method == SolverMethod.textbook else np.dtype(np.float64)
        if dtype not in self._loaded:
            tables = Tables.empty(device, self.shape, dtype)
            launch = _launch(device)
            if not device.call(
                "load_tables", **tables._asdict(), counts=self.values, launch=launch
            ):
                raise explain_entries("joint", device.download(self.values), axes=2)
            self._loaded[dtype] = tables
        return self._loaded[dtype]


def _launch(device: Device, progress: Progress = None) -> Launch:
    return Launch(lambda size: device.export(device.empty(size, np.uint8)), progress, *TEAM)


def _split_states(device: Device, stats: Stats, rows: NDArray[np.int64], states: Array) -> list:
    """The state at each β, in a copy of only those rows of ``states`` that are used."""
    sizes = stats["n_clusters"].astype(np.int64)
    pool = device.copy(states[: int((rows + sizes).max())])
    spans = zip(rows.tolist(), sizes.tolist(), strict=True)
    return [State(pool=pool, first=first, n_clusters=n) for first, n in spans]


@dataclass
class _Job:
    """Paths that teams follow to the end inside one kernel. ``starts`` holds all their starts."""

    device: Device
    tables: Tables
    betas: Array
    paths: NDArray[np.void]
    starts: Array
    are_states: bool
    options: SolverOptions

    @classmethod
    def of_runs(
        cls, device: Device, tables: Tables, betas: Floats, runs: list[Run], options: SolverOptions
    ) -> "_Job":
        """A path on the first table for each run."""
        paths = np.zeros(len(runs), [(name, np.int64) for name in device.kernels.path_columns])
        paths["count"] = [run.length for run in runs]
        paths["first"] = paths["count"].cumsum() - paths["count"]
        are_states = runs[0].start.state is not None
        # Runs often share a start, so each is packed once.
        offsets: dict[int, int] = {}
        pieces, size = [], 0
        for i, run in enumerate(runs):
            source = run.start.state if are_states else run.start.encoder
            if source is None:
                continue
            if id(source) not in offsets:
                offsets[id(source)] = size
                pieces.append((state_rows(source) if are_states else source).reshape(-1))
                size += len(pieces[-1])
            paths["start"][i] = offsets[id(source)]
            paths["n_start"][i] = source["n_clusters"] if are_states else source.shape[-1]
        starts = device.xp.concatenate(pieces) if pieces else None
        return cls(device, tables, device.upload(betas), paths, starts, are_states, options)

    def states(
        self, progress: Progress = None, on_stop: OnStop = None
    ) -> tuple[Stats, NDArray[np.int64], Array]:
        """The stats, each state's first row, and the rows of all states."""
        shape = (len(self.betas) * self.options.max_clusters, self.tables.n_y + 1)
        states = self.device.empty(shape, np.float64)
        stats, rows = self._run(progress, on_stop, states=states)
        return stats, rows, states

    def solutions(self, progress: Progress = None) -> tuple[Stats, list[Array]]:
        """The stats, and the stacked encoders, decoders and marginals."""
        device, tables = self.device, self.tables
        if self.options.method == SolverMethod.accelerated:
            # How many clusters to make room for is known only afterwards.
            stats, rows, states = self.states(progress)
            self.paths["start"] = rows * (tables.n_y + 1)
            self.paths["n_start"] = stats["n_clusters"]
            options = self.options._replace(method=SolverMethod.expand, max_iter=1)
            _, arrays = replace(self, starts=states, are_states=True, options=options).solutions()
            return stats, arrays
        width = int(self.paths["n_start"].max()) or self.options.max_clusters
        dtype = device.dtype(tables.conditional)
        encoders = device.zeros((tables.count, tables.n_x, width), dtype)
        decoders = device.empty((tables.count, width, tables.n_y), dtype)
        marginals = device.zeros((tables.count, width), dtype)
        stats, _ = self._run(
            progress, None, encoders=encoders, decoders=decoders, marginals=marginals
        )
        return stats, [encoders, decoders, marginals]

    def _run(self, progress: Progress, on_stop: OnStop, **results: Array) -> tuple[Stats, Array]:
        device = self.device
        rows = device.zeros((len(self.betas), STATS_WIDTH), np.float64)
        paths = device.upload(self.paths.view(np.int64).reshape(len(self.paths), -1))
        try:
            device.call(
                "solve_paths",
                **self.tables._asdict(),
                paths=paths,
                betas=self.betas,
                starts=self.starts,
                are_states=self.are_states,
                widest_start=int(self.paths["n_start"].max()),
                options=self.options,
                stats=rows,
                launch=_launch(device, progress),
                **results,
            )
        except BaseException:
            if on_stop:
                stats, first_rows = download_stats(device, rows)
                on_stop(stats, _split_states(device, stats, first_rows, results["states"]))
            raise
        return download_stats(device, rows)
