"""Joint tables on a GPU: the twin of ``Joint``, with the same methods."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array
from infobottle.common.checks import explain_entries
from infobottle.common.devices import Device, device_of
from infobottle.solver import gpu_matmul as _gpu_sweeps
from infobottle.solver.cpu import N_CLUSTERS, Floats, Joint, Method, Options, check_shape
from infobottle.solver.gpu_matmul import FIGURES, State, Tables

#: Threads in a block and blocks in a team. Zeros choose by the work; tests force each kind.
TEAM = (0, 0)


class GpuJoint(Joint):
    """A dense table or a stack of them, in torch or CuPy. Only figures visit the host."""

    def __init__(self, joint: Array) -> None:
        with device_of(joint) as device:
            self.values = device.floats("joint", joint)
        self.shape = check_shape(self.values.shape)
        self.dtype = device.dtype(self.values)
        self._loaded: dict[Any, Tables] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Copies load their own tables: pickle would part arrays that kernels need adjacent."""
        return vars(self) | {"_loaded": {}}

    def memory(self) -> float:
        with device_of(self.values) as device:
            return device.call("memory_bytes")

    def segments(self, n_betas: int) -> int:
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

    def detached(self) -> "GpuJoint":
        twin = copy.copy(self)
        with device_of(self.values) as device:
            twin.values = device.copy(self.values)
        return twin

    def solve(
        self, beta: float | Floats, start: Array, is_state: bool, options: Options
    ) -> tuple[Floats, Array, Array, Array]:
        with device_of(self.values) as device:
            tables = self._tables(device, options.method)
            betas = np.full(tables.count, beta)
            if not is_state and _gpu_sweeps.suits(device, tables, 1, options):
                sweeps = _gpu_sweeps.BroadSweeps(device, tables, betas, start, options)
                figures, arrays = sweeps.run(), sweeps.solutions()
            else:
                paths = _paths(np.ones(tables.count, np.int64), tables=np.arange(tables.count))
                if is_state:
                    paths[:, _N_START], start = len(start), start.rows()
                elif start is not None:
                    paths[:, _N_START] = start.shape[-1]
                    if start.ndim == 3:
                        paths[:, _START] = paths[:, _TABLE] * math.prod(start.shape[1:])
                job = _Job(device, tables, betas, paths, start, is_state, options)
                figures, arrays = job.solutions()
            encoder, decoder, marginal = (
                device.contiguous(a if len(self.shape) == 3 else a[0], self.dtype) for a in arrays
            )
            return figures, encoder, decoder, marginal

    def follow(
        self,
        betas: Floats,
        runs: list[tuple[int, Array]],
        is_state: bool,
        options: Options,
        progress: Callable[[int], None] | None = None,
    ) -> tuple[Floats, Sequence[Array]]:
        with device_of(self.values) as device:
            tables = self._tables(device, options.method)
            if not is_state and _gpu_sweeps.suits(device, tables, len(betas), options):
                return _gpu_sweeps.follow(device, tables, betas, runs[0][1], options, progress)
            paths = _paths(np.array([length for length, _ in runs]))
            # Runs often share a start, so each is packed once.
            offsets: dict[int, int] = {}
            pieces, size = [], 0
            for path, (_, start) in zip(paths, runs, strict=True):
                if start is None:
                    continue
                if id(start) not in offsets:
                    offsets[id(start)] = size
                    pieces.append((start.rows() if is_state else start).reshape(-1))
                    size += len(pieces[-1])
                path[_START], path[_N_START] = (
                    offsets[id(start)],
                    len(start) if is_state else start.shape[1],
                )
            starts = device.xp.concatenate(pieces) if pieces else None
            job = _Job(device, tables, betas, paths, starts, is_state, options)
            figures, rows, states = job.states(progress)
            sizes = figures[:, N_CLUSTERS].astype(np.int64)
            pool = device.copy(states[: int((rows + sizes).max())])
            return figures, [
                State(pool, *span) for span in zip(rows.tolist(), sizes.tolist(), strict=True)
            ]

    def onset(self, tol: float, max_iter: int, threads: int) -> tuple[Floats, Array]:
        with device_of(self.values) as device:
            tables = self._tables(device, Method.SEARCH)
            figures = device.empty((tables.count, _native.onset_figures), np.float64)
            r = device.empty((tables.count, tables.n_x), np.float64)
            single = self.dtype == np.float32
            device.call("find_onsets", *tables, tol, max_iter, single, figures, r, _how(device))
            return device.download(figures), device.contiguous(r, self.dtype)

    def information(self) -> float:
        with device_of(self.values) as device:
            tables = self._tables(device, Method.SEARCH)
            ratio = tables.conditional * tables.inverse_py[:, None]
            terms = tables.joint() * device.xp.log(ratio + (ratio == 0))
            return max(float(terms.sum()), 0.0)

    def _tables(self, device: Device, method: int) -> Tables:
        dtype = self.dtype if method == Method.TEXTBOOK else np.dtype(np.float64)
        if dtype not in self._loaded:
            tables = Tables.empty(device, self.shape, dtype)
            if not device.call("load_tables", *tables, self.values, _how(device)):
                raise explain_entries("joint", device.download(self.values), axes=2)
            self._loaded[dtype] = tables
        return self._loaded[dtype]


# The columns of a path, as in csrc/solver/cuda/solver.hpp.
_TABLE, _FIRST, _COUNT, _START, _N_START = range(5)


def _paths(lengths: NDArray[np.int64], tables: Any = 0) -> NDArray[np.int64]:
    """Consecutive runs of β, with no starts yet."""
    paths = np.zeros((len(lengths), 5), np.int64)
    paths[:, _TABLE], paths[:, _COUNT] = tables, lengths
    paths[:, _FIRST] = lengths.cumsum() - lengths
    return paths


def _how(device: Device, progress: Callable[[int], None] | None = None) -> tuple[Any, ...]:
    return lambda size: device.export(device.empty(size, np.uint8)), progress, *TEAM


class _Job:
    """Paths that teams follow to the end inside one kernel."""

    def __init__(
        self,
        device: Device,
        tables: Tables,
        betas: Floats,
        paths: NDArray[np.int64],
        starts: Array,
        are_states: bool,
        options: Options,
    ) -> None:
        self.device, self.tables, self.betas = device, tables, device.upload(betas)
        self.paths, self.starts, self.are_states, self.options = paths, starts, are_states, options

    def states(
        self, progress: Callable[[int], None] | None = None
    ) -> tuple[Floats, NDArray[np.int64], Array]:
        """The figures, each state's first row, and the rows of all states."""
        shape = (len(self.betas) * self.options.max_clusters, self.tables.n_y + 1)
        states = self.device.empty(shape, np.float64)
        figures = self._run((states, None, None, None), progress)
        return figures[:, :FIGURES], figures[:, FIGURES].astype(np.int64), states

    def solutions(self) -> tuple[Floats, list[Array]]:
        """The figures, and the stacked encoders, decoders and marginals."""
        if self.options.method == Method.SEARCH:
            # How many clusters to make room for is known only afterwards.
            figures, rows, self.starts = self.states()
            self.paths[:, _START] = rows * (self.tables.n_y + 1)
            self.paths[:, _N_START] = figures[:, N_CLUSTERS]
            self.are_states = True
            self.options = self.options._replace(method=Method.EXPAND, max_iter=1)
            return figures, self.solutions()[1]
        device, tables = self.device, self.tables
        width = int(self.paths[:, _N_START].max()) or self.options.max_clusters
        dtype = device.dtype(tables.conditional)
        arrays = [
            device.zeros((tables.count, tables.n_x, width), dtype),
            device.empty((tables.count, width, tables.n_y), dtype),
            device.zeros((tables.count, width), dtype),
        ]
        return self._run((None, *arrays))[:, :FIGURES], arrays

    def _run(
        self, results: Sequence[Array], progress: Callable[[int], None] | None = None
    ) -> Floats:
        device = self.device
        figures = device.empty((len(self.betas), FIGURES + 1), np.float64)
        device.call(
            "solve_paths",
            *self.tables,
            device.upload(self.paths),
            self.betas,
            self.starts,
            self.are_states,
            int(self.paths[:, _N_START].max()),
            self.options,
            figures,
            *results,
            _how(device, progress),
        )
        return device.download(figures)
