"""Joint tables on the host, dense or sparse: the CPU's implementation of ``backend.Joint``."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, Floats, is_torch, to_floats
from infobottle.common.checks import explain_entries, memory_size
from infobottle.solver import backend
from infobottle.solver.backend import OnStop, Progress, Run, SolverOptions, Start, Stats, records

#: From this many entries, threads share each sweep of a curve rather than its runs.
LARGE_TABLE = 2**15
#: Below that, a curve has two runs for so many β, up to a limit. Each run pays for a fresh start.
BETAS_PER_TWO_RUNS, MAX_RUNS = 24, 16


class CpuJoint:
    """A sparse table is in CSR form: ``values`` holds its non-zeros, and ``row_start`` is set."""

    def __init__(self, joint: Any) -> None:
        self.torch = is_torch(joint)
        self.row_start: Any = None
        self.column: Any = None
        scipy_sparse = sys.modules.get("scipy.sparse")
        if scipy_sparse and scipy_sparse.issparse(joint):
            self.shape = backend.check_shape(joint.shape, stacks=False)
            rows = scipy_sparse.csr_array(joint, copy=True)
            rows.check_format()
            rows.sum_duplicates()
            self.values = to_floats("joint", rows.data)
            self.row_start = rows.indptr.astype(np.int64)
            self.column = rows.indices.astype(np.int64)
        else:
            self.values = to_floats("joint", joint)
            self.shape = backend.check_shape(self.values.shape)
        self.dtype = self.values.dtype

    def memory(self) -> float:
        return memory_size()

    def count_runs(self, n_betas: int) -> int:
        if self.shape[0] * self.shape[1] >= LARGE_TABLE:
            return 1
        return min(MAX_RUNS, max(1, n_betas // BETAS_PER_TWO_RUNS * 2))

    def encoder(self, init: Any) -> Array:
        encoder = to_floats("init", init).astype(np.float64, copy=False)
        if encoder.ndim > 1 and encoder.size and not _native.is_encoder(encoder):
            with np.errstate(all="ignore"):  # the only fault may be the rows' extreme scale
                scaled = encoder / np.abs(encoder).sum(-1, keepdims=True)
            if not _native.is_encoder(scaled):
                raise explain_entries("init", encoder, axes=1)
            return scaled
        return encoder

    def deliver(self, array: NDArray[Any]) -> Array:
        return sys.modules["torch"].from_numpy(array) if self.torch else array

    def as_array(self) -> Array:
        if self.row_start is None:
            return self.deliver(self.values.copy())
        parts = self.values, self.column, self.row_start
        return sys.modules["scipy.sparse"].csr_array(parts, shape=self.shape, copy=True)

    def solve(
        self, betas: Floats, start: Start, options: SolverOptions, progress: Progress = None
    ) -> tuple[Stats, list]:
        rows, *arrays = self.call(
            _native.solve, betas=betas, start=start, options=options, progress=progress
        )
        return records(rows, backend.SOLVER_STATS), [self.deliver(array) for array in arrays]

    def follow(
        self,
        betas: Floats,
        runs: list[Run],
        options: SolverOptions,
        progress: Progress,
        on_stop: OnStop = None,
    ) -> tuple[Stats, list]:
        def stopped(rows: Floats, states: list) -> None:
            if on_stop:
                on_stop(records(rows, backend.SOLVER_STATS), states)

        rows, states = self.call(
            _native.follow,
            betas=betas,
            runs=runs,
            options=options,
            progress=progress,
            on_stop=stopped,
        )
        return records(rows, backend.SOLVER_STATS), states

    def onset(self, tol: float, max_iter: int, threads: int) -> tuple[Stats, Array]:
        rows, r = self.call(_native.onset, tol=tol, max_iter=max_iter, threads=threads)
        return records(rows, backend.ONSET_STATS), self.deliver(r)

    def information(self) -> float:
        return self.call(_native.table_information)

    def call(self, kernel: Any, **arguments: Any) -> Any:
        """What a native function gives for this table, with any refusal explained."""
        try:
            return kernel(self, **arguments)
        except _native.BadEntries:
            raise explain_entries("joint", self.values, axes=2, locate=self._locate) from None
        except MemoryError:
            advice = "Merge some of its rows."
            if "options" in arguments:
                advice = "Set n_clusters, or lower it or beta, so that fewer clusters are kept."
            raise MemoryError(
                f"The work on a table of shape {self.shape} does not fit in the "
                f"{self.memory() / 2**30:,.1f} GiB that this process may use. {advice}"
            ) from None

    def _locate(self, index: tuple[int, ...]) -> tuple[int, ...]:
        """The place in the table of an entry of ``values``."""
        if self.row_start is None:
            return index
        return int(np.searchsorted(self.row_start, index[0], "right")) - 1, self.column[index[0]]
