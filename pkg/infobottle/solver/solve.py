"""The Information Bottleneck at one β, or at one complexity or relevance."""

from collections.abc import Callable

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, Floats
from infobottle.common.checks import real_number
from infobottle.common.progress import Report, reporting
from infobottle.solver.backend import Joint, SolverOptions, Start, Stats
from infobottle.solver.cpu import CpuJoint
from infobottle.solver.evaluate import values_of_stack
from infobottle.solver.host import refuse_gpu
from infobottle.solver.options import check_memory, check_options, open_joint, warn_unless_converged
from infobottle.solver.solution import Solution, scalar_columns, single_solution
from infobottle.solver.target import Target, solve_at_targets

#: What ``progress=True`` prints.
_SWEEPS = "IB solve: {done} sweeps"
_TABLES = "IB solve: {done} of {total} tables"
_BETAS = "IB solve: {done} values of beta"


def solve(
    joint: Array,
    beta: float | Array | None = None,
    *,
    complexity: float | Array | None = None,
    relevance: float | Array | None = None,
    n_clusters: int | None = None,
    alpha: float = 1.0,
    init: Array | None = None,
    accelerate: bool = True,
    tol: float | None = None,
    max_iter: int = _native.max_sweeps,
    seed: int = 0,
    progress: bool | Callable[[int, int], None] = False,
    threads: int | None = None,
) -> Solution:
    """Find the encoder q(z|x) that minimises I(X;Z) − β I(Y;Z).

    Parameters
    ----------
    joint : array, (X, Y) or (batch, X, Y)
        Probabilities or counts: an array, nested lists, a DataFrame or a SciPy sparse matrix.
    beta : float
        The trade-off, from 0 to 1e12. A stack may have one for each table.
    complexity, relevance : float, optional
        In place of ``beta``, on the CPU: the most relevant encoder of this complexity, or the least
        complex of this relevance, in nats. Inside a jump it mixes the solutions at the jump's ends.
        A complexity past the curve's end gives the solution there. With ``alpha`` below 1 nothing
        is mixed, so the result may have less complexity or more relevance than asked for.
    n_clusters : int, optional
        The most clusters to use. By default, as many as help.
    alpha : float
        Minimise H(Z) − α H(Z|X) − β I(Y;Z) instead; 0 is the deterministic IB.
    init : array, (X, Z) or (batch, X, Z), optional
        An encoder to start from.
    accelerate : bool
        False runs the textbook iteration alone, from ``init`` or a random encoder. It keeps every
        cluster and often ends in a poor local optimum.
    tol : float, optional
        Stop when a sweep changes the objective by less. The default is 1.5e-12 · X · Y, and at most
        1e-7. With ``accelerate=False``, 0 runs exactly ``max_iter`` sweeps.
    max_iter : int
        The most sweeps to take; reaching it gives a `ConvergenceWarning`.
    seed : int
        Varies the random starts.
    progress : bool or callable
        Print a count, or call ``progress(done, total)``. It counts the sweeps, out of at most
        ``max_iter``; for a stack, the tables; and for one table's target, the β tried. The last
        call has ``done == total``. A GPU gives its sweeps only then.
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Returns
    -------
    Solution

    Examples
    --------
    >>> solve([[0.1, 0.4], [0.35, 0.15]], beta=5)
    Solution(beta=5, complexity=0.3444, relevance=0.07867, n_clusters=2, converged=True)
    >>> solve(np.eye(4), complexity=0.7)
    Solution(beta=1, complexity=0.7, relevance=0.7, n_clusters=4, converged=True)
    """
    given = {"beta": beta, "complexity": complexity, "relevance": relevance}
    names = [name for name, value in given.items() if value is not None]
    if len(names) != 1:
        raise ValueError(
            "solve needs exactly one of beta, complexity and relevance, but got "
            f"{' and '.join(names) or 'none'}."
        )
    name = names[0]
    table = open_joint(joint, init)
    stacked = len(table.shape) == 3
    if stacked:
        values = values_of_stack(name, given[name], table.shape[0])
    else:
        values = np.full(1, real_number(name, given[name], maximum=_native.max_beta))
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
    check_memory(table, start, options, solutions=len(values))
    if name != "beta":
        refuse_gpu(f"solve at a {name}", joint=joint)
        if not accelerate:
            raise ValueError(f"A target {name} needs the default solver; drop accelerate=False.")
        assert isinstance(table, CpuJoint)
        targets = [Target(name, value) for value in values.tolist()]
        with reporting(progress, _TABLES if stacked else _BETAS) as report:
            solution, stats = solve_at_targets(table, targets, start, options, n_clusters, report)
        warn_unless_converged(stats, options, "values of beta")
        return solution
    with reporting(progress, _TABLES if len(values) > 1 else _SWEEPS) as report:
        stats, arrays = _solve_reporting(table, values, start, options, report)
    warn_unless_converged(stats, options, "tables")
    if stacked:
        scalars = scalar_columns(table, stats) | {"alpha": options.alpha}
        return Solution(table.deliver(values), *arrays, **scalars)
    return single_solution(float(values[0]), arrays, stats[0], options.alpha)


def _solve_reporting(
    table: Joint, betas: Floats, start: Start, options: SolverOptions, report: Report | None
) -> tuple[Stats, list]:
    """As `Joint.solve`, reporting the tables done or, if there is only one, its sweeps."""
    if report is None:
        return table.solve(betas, start, options)
    total = len(betas) if len(betas) > 1 else options.max_iter
    latest = 0

    def advance(done: int) -> None:
        nonlocal latest
        latest = min(done, total)
        report(latest, total)

    stats, arrays = table.solve(betas, start, options, advance)
    done = total if len(betas) > 1 else max(latest, int(stats["n_iter"][0]))
    report(done, done)
    return stats, arrays
