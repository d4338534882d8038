"""What the public functions ask of a device, and the records that pass between them.

A *state* is what the solver keeps of a solution: for each cluster ln[q(y|z) / p(y)] and then
ln q(z), in float64. One sweep turns it back into the solution. *Stats* are a solution's scalars,
such as ``stats["objective"]``, and always live on the host.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, Floats

Stats = NDArray[np.void]
#: Receives the number of β solved so far or, from the CPU's `solve` of one table, of sweeps.
Progress = Callable[[int], None] | None
#: Receives the stats and states of a call that is about to raise. Unfinished β have no clusters.
OnStop = Callable[[Stats, list], None] | None

SOLVER_STATS = np.dtype([(name, np.float64) for name in _native.solver_columns])
ONSET_STATS = np.dtype([(name, np.float64) for name in _native.onset_columns])


class SolverOptions(NamedTuple):
    """The solver's checked settings."""

    method: _native.SolverMethod
    alpha: float
    tol: float
    max_iter: int
    max_clusters: int
    seed: int
    threads: int


class Start(NamedTuple):
    """A float64 encoder (one for each table, if 3-D) or a state. Neither lets the solver choose."""

    encoder: Array = None
    state: Any = None


class Run(NamedTuple):
    """So many consecutive β: the first is solved from ``start``, and each other from the last."""

    length: int
    start: Start = Start()


class Joint(Protocol):
    """A table or a stack of them on some device. Its entries are checked when they are used."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def memory(self) -> float:
        """Bytes in the memory that holds the table."""

    def count_runs(self, n_betas: int) -> int:
        """Into how many runs a curve is cut. Each starts afresh, so they can run in parallel."""

    def encoder(self, init: Any) -> Array:
        """``init`` in float64, with its entries checked."""

    def deliver(self, array: NDArray[Any]) -> Array:
        """A host array in the caller's framework and on the caller's device."""

    def as_array(self) -> Array:
        """A copy of the table, of the kind that the caller gave."""

    def solve(
        self, betas: Floats, start: Start, options: SolverOptions, progress: Progress = None
    ) -> tuple[Stats, list]:
        """Each table's stats at its β, and the list of the encoder, decoder and marginal."""

    def follow(
        self,
        betas: Floats,
        runs: list[Run],
        options: SolverOptions,
        progress: Progress,
        on_stop: OnStop = None,
    ) -> tuple[Stats, list]:
        """The stats and the state at each β. The runs' starts are all states, or none is."""

    def onset(self, tol: float, max_iter: int, threads: int) -> tuple[Stats, Array]:
        """The onset's stats and r, for each table."""

    def information(self) -> float:
        """I(X;Y) of a single table."""


def records(rows: Floats, dtype: np.dtype[np.void]) -> Stats:
    """Rows of numbers as records, whose fields are the columns."""
    return np.ascontiguousarray(rows).view(dtype)[:, 0]


def check_shape(shape: Sequence[int], stacks: bool = True) -> tuple[int, ...]:
    if len(shape) != 2 and not (stacks and len(shape) == 3):
        raise ValueError(
            f"joint has shape {tuple(shape)}; it must be a table (X, Y)"
            + (" or a stack of tables (batch, X, Y)." if stacks else ".")
        )
    if 0 in shape:
        raise ValueError(f"joint has shape {tuple(shape)}; it is empty.")
    return tuple(shape)
