"""The Information Bottleneck over many β: the curve of relevance against complexity."""

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from infobottle import _native
from infobottle._native import SolverMethod
from infobottle.common.arrays import Array, host_copy
from infobottle.common.checks import real_numbers
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.backend import Joint, SolverOptions, Start, check_shape
from infobottle.solver.beta_grid import BetaGrid
from infobottle.solver.onset import onset_beta
from infobottle.solver.options import check_memory, check_options, open_joint, warn_unless_converged
from infobottle.solver.plotting import plot_plane
from infobottle.solver.solution import Solution, scalar_columns, single_solution

#: Points that the automatic grid is assumed to need, when memory is checked.
_USUAL_POINTS = 32


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class Curve:
    """The scalars of a `Solution` as arrays, in the order of ``betas``.

    ``curve[i]`` is the whole `Solution`. Only decoders are stored, so it takes one sweep.
    """

    beta: Array
    complexity: Array
    relevance: Array
    objective: Array
    n_clusters: Array
    n_iter: Array
    converged: Array
    _table: Joint = field(kw_only=True)
    _options: SolverOptions = field(kw_only=True)
    #: The β, state and stats of each point.
    _points: list[tuple[float, Any, np.void]] = field(kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data alone, so that a pickle names no private class."""
        options = self._options._asdict() | {"method": self._options.method.name}
        return vars(self) | {"_table": self._table.as_array(), "_options": options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = state["_options"] | {"method": getattr(SolverMethod, state["_options"]["method"])}
        vars(self).update(
            state, _table=open_joint(state["_table"]), _options=SolverOptions(**options)
        )

    @property
    def betas(self) -> Array:
        """The same as ``beta``."""
        return self.beta

    def __len__(self) -> int:
        return len(self._points)

    def __getitem__(self, index: int) -> Solution:
        beta, state, stats = self._points[operator.index(index)]
        options = self._options._replace(max_iter=1, max_clusters=int(stats["n_clusters"]))
        if options.method == SolverMethod.accelerated:
            options = options._replace(method=SolverMethod.expand)
        _, arrays = self._table.solve(np.array([beta]), Start(state=state), options)
        return single_solution(beta, arrays, stats, options.alpha)

    def __repr__(self) -> str:
        return short_repr(self, "beta", "complexity", "relevance")

    def plot(self, ax: Any = None) -> Any:
        """Draw the information plane, with the onset's tangent and the bound I(X;Y).

        Returns the Matplotlib axes, which are new unless given.
        """
        columns = (host_copy("curve", c) for c in (self.beta, self.complexity, self.relevance))
        onset = onset_beta(self._table, self._options.threads)
        return plot_plane(ax, *columns, onset=onset, bound=self._table.information())


def curve(
    joint: Array,
    betas: Array | None = None,
    *,
    n_clusters: int | None = None,
    alpha: float = 1.0,
    init: Array | None = None,
    accelerate: bool = True,
    tol: float | None = None,
    max_iter: int = _native.max_sweeps,
    seed: int = 0,
    progress: bool | Callable[[int, int], None] = False,
    threads: int | None = None,
) -> Curve:
    """Solve one table at many β, each solution starting from its neighbour's.

    Parameters
    ----------
    joint : array, (X, Y)
        Probabilities or counts, as for `solve`.
    betas : sequence of float, optional
        In any order. By default a grid from the onset to saturation, finer where the curve bends.
    init : array, (X, Z), optional
        The start for the largest β; with ``accelerate=False``, for every β.
    progress : bool or callable
        Print a count of the points solved, or call ``progress(done, total)``.
    n_clusters, alpha, accelerate, tol, max_iter, seed, threads
        As for `solve`; ``max_iter`` applies to each β.

    Returns
    -------
    Curve

    Examples
    --------
    >>> curve([[0.1, 0.4], [0.35, 0.15]], [2, 5, 50]).relevance.round(4)
    array([0.    , 0.0787, 0.1325])
    """
    table = open_joint(joint, init)
    check_shape(table.shape, stacks=False)
    start, options = check_options(
        table,
        n_clusters=n_clusters,
        alpha=alpha,
        init=init,
        accelerate=accelerate,
        tol=tol,
        max_iter=max_iter,
        seed=seed,
        threads=threads,
    )
    report = progress if callable(progress) else print_progress
    grid = BetaGrid(table, options, report if progress else None)
    if betas is None:
        if init is not None or not accelerate:
            raise ValueError("init and accelerate=False need betas; pass the values to solve at.")
        check_memory(table, start, options, states=_USUAL_POINTS)
        grid.solve_automatic(onset_beta(table, options.threads), _native.max_beta)
        order = np.arange(len(grid.betas))[::-1]
    else:
        wanted = real_numbers("betas", host_copy("betas", betas), _native.max_beta)
        distinct, order = np.unique(-wanted, return_inverse=True)
        check_memory(table, start, options, states=len(distinct))
        grid.solve_given(-distinct, start)
    if progress and report is print_progress:
        print(file=sys.stderr)
    warn_unless_converged(grid.stats, options, "values of beta")
    grid.keep(order)
    return Curve(
        table.deliver(grid.betas),
        **scalar_columns(table, grid.stats),
        _table=open_joint(table.as_array()),  # a copy, which changes to `joint` cannot reach
        _options=options,
        _points=list(zip(grid.betas.tolist(), grid.states, grid.stats, strict=True)),
    )


def print_progress(done: int, total: int) -> None:
    print(f"\rIB curve: {done} of {total} points", end="", file=sys.stderr, flush=True)
