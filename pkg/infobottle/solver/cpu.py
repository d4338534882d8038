"""Joint tables: their checks, and the CPU's kernels for them."""

import copy
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, is_torch, to_floats
from infobottle.common.checks import explain_entries, memory_size
from infobottle.common.devices import find_device

Floats = NDArray[np.float64]

#: The columns of the figures that ``solve`` and ``follow`` return.
COMPLEXITY, RELEVANCE, OBJECTIVE, N_CLUSTERS, N_ITER, CONVERGED, TEST = range(7)
#: The values of TEST, as in csrc/solver/iteration.hpp.
SKIPPED, PASSED, IMPROVED = range(3)


class Method(IntEnum):
    """As in csrc/solver/iteration.hpp."""

    SEARCH = 0
    TEXTBOOK = 1
    EXPAND = 2


class Options(NamedTuple):
    """The solver's checked settings, in the order that the extension reads them."""

    method: int
    alpha: float
    tol: float
    max_iter: int
    max_clusters: int
    seed: int
    threads: int


class Joint:
    """A table or a stack of tables on the host, dense or sparse. Entries are checked on use.

    A *state* is what the solver keeps of a solution: for each cluster ln[q(y|z) / p(y)] and then
    ln q(z), in float64. One sweep turns it back into the solution.
    """

    def __init__(self, joint: Any) -> None:
        self.torch = is_torch(joint)
        self.sparse: tuple[Any, ...] | None = None
        scipy_sparse = sys.modules.get("scipy.sparse")
        if type(joint) is not np.ndarray and scipy_sparse and scipy_sparse.issparse(joint):
            self.shape = check_shape(joint.shape, stacks=False)
            rows = scipy_sparse.csr_array(joint, copy=True)
            rows.check_format()
            rows.sum_duplicates()
            self.values = to_floats("joint", rows.data)
            self.sparse = (*self.shape, rows.indptr.astype(np.int64), rows.indices.astype(np.int64))
        else:
            self.values = to_floats("joint", joint)
            self.shape = check_shape(self.values.shape)
        self.dtype = self.values.dtype

    def memory(self) -> float:
        """Bytes in the memory that holds the table."""
        return memory_size()

    def segments(self, n_betas: int) -> int:
        """Runs into which a curve is cut. Each starts cold, so threads can share them out."""
        if self.shape[0] * self.shape[1] >= 2**15:
            return 1  # threads share each sweep instead
        return min(16, max(1, n_betas // 24 * 2))

    def encoder(self, init: Any) -> Array:
        """``init`` in float64, with its entries checked."""
        encoder = to_floats("init", init).astype(np.float64, copy=False)
        if encoder.ndim > 1 and encoder.size and not _native.is_encoder(encoder):
            with np.errstate(all="ignore"):  # sound rows may only be of an extreme scale
                scaled = encoder / np.abs(encoder).sum(-1, keepdims=True)
            if not _native.is_encoder(scaled):
                raise explain_entries("init", encoder, axes=1)
            return scaled
        return encoder

    def deliver(self, array: NDArray[Any]) -> Array:
        """An array that is on the host, in the caller's framework and on the caller's device."""
        return import_module("torch").from_numpy(array) if self.torch else array

    def detached(self) -> "Joint":
        """A copy that later changes to the caller's array cannot reach."""
        twin = copy.copy(self)
        twin.values = self.values.copy()
        return twin

    def solve(
        self, beta: float | Floats, start: Array, is_state: bool, options: Options
    ) -> tuple[Floats, Array, Array, Array]:
        """Figures on the host (a row for each table), then the encoder, decoder and marginal."""
        figures, *arrays = self._run(_native.solve, beta, start, is_state, options)
        return figures, *(map(self.deliver, arrays) if self.torch else arrays)

    def follow(
        self,
        betas: Floats,
        runs: list[tuple[int, Array]],
        is_state: bool,
        options: Options,
        progress: Callable[[int], None] | None = None,
    ) -> tuple[Floats, Sequence[Array]]:
        """Figures on the host and states for consecutive runs of ``betas``: (length, start)."""
        return self._run(_native.follow, betas, runs, is_state, options, progress)

    def onset(self, tol: float, max_iter: int, threads: int) -> tuple[Floats, Array]:
        """Figures on the host and r, each with a row for each table."""
        figures, r = self._run(_native.onset, tol, max_iter, threads)
        return figures, self.deliver(r)

    def information(self) -> float:
        """I(X;Y) of a single table."""
        return self._run(_native.table_information)

    def _run(self, kernel: Any, *arguments: Any) -> Any:
        try:
            return kernel(self.values, self.sparse, *arguments)
        except _native.BadEntries:
            raise explain_entries("joint", self.values, axes=2, locate=self._locate) from None

    def _locate(self, index: tuple[int, ...]) -> tuple[int, ...]:
        if self.sparse is None:
            return index
        row_start, column = self.sparse[2:]
        return int(np.searchsorted(row_start, index[0], "right")) - 1, column[index[0]]


def check_shape(shape: Sequence[int], stacks: bool = True) -> tuple[int, ...]:
    if len(shape) != 2 and not (stacks and len(shape) == 3):
        raise ValueError(
            f"joint has shape {tuple(shape)}; it must be a table (X, Y)"
            + (" or a stack of tables (batch, X, Y)." if stacks else ".")
        )
    if 0 in shape:
        raise ValueError(f"joint has shape {tuple(shape)}; it is empty.")
    return tuple(shape)


def open_joint(joint: Any, init: Any = None) -> Joint:
    """The table, with the kernels of the place where it and ``init`` live."""
    if find_device(joint=joint, init=init):
        return import_module("infobottle.solver.gpu").GpuJoint(joint)
    return Joint(joint)
