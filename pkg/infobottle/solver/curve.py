"""The Information Bottleneck over many β: the curve of relevance against complexity."""

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from infobottle.common.arrays import Array, host_copy
from infobottle.common.checks import real_numbers
from infobottle.common.text import short_repr
from infobottle.solver.beta_grid import Trace, print_progress
from infobottle.solver.cpu import Floats, Joint, Method, Options, check_shape, open_joint
from infobottle.solver.onset import onset_beta
from infobottle.solver.plotting import plot_plane
from infobottle.solver.solve import (
    MAX_BETA,
    MAX_ITER,
    Solution,
    check_memory,
    figure_columns,
    settings,
    single_solution,
    warn_unless_converged,
)

#: Points that the automatic grid is assumed to need, when memory is checked.
_USUAL_POINTS = 32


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
    _options: Options = field(kw_only=True)
    _points: list[tuple[float, Array, Floats]] = field(kw_only=True)

    @property
    def betas(self) -> Array:
        """The same as ``beta``."""
        return self.beta

    def __len__(self) -> int:
        return len(self._points)

    def __getitem__(self, index: int) -> Solution:
        beta, state, figures = self._points[operator.index(index)]
        method = Method.EXPAND if self._options.method == Method.SEARCH else Method.TEXTBOOK
        options = self._options._replace(method=method, max_iter=1, max_clusters=len(state))
        _, *arrays = self._table.solve(beta, state, True, options)
        return single_solution(beta, arrays, figures)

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
    max_iter: int = MAX_ITER,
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
    start, options = settings(
        table, n_clusters, alpha, init, accelerate, tol, max_iter, seed, threads
    )
    report = progress if callable(progress) else print_progress if progress else None
    trace = Trace(table, options, report)
    if betas is None:
        if init is not None or not accelerate:
            raise ValueError("init and accelerate=False need betas; pass the values to solve at.")
        check_memory(table, options, states=_USUAL_POINTS)
        trace.explore(onset_beta(table, options.threads), MAX_BETA)
        order = np.arange(len(trace.betas))[::-1]
    else:
        wanted = real_numbers("betas", host_copy("betas", betas), MAX_BETA)
        distinct, order = np.unique(-wanted, return_inverse=True)
        check_memory(table, options, states=len(distinct))
        trace.cover(-distinct, start)
    if report is print_progress:
        print(file=sys.stderr)
    warn_unless_converged(trace.figures, options, "values of beta")
    trace.keep(order)
    return Curve(
        table.deliver(trace.betas),
        *figure_columns(table, trace.figures),
        _table=table.detached(),
        _options=options,
        _points=list(zip(trace.betas.tolist(), trace.states, trace.figures, strict=True)),
    )
