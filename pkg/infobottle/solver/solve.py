"""The Information Bottleneck at one β."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, host_copy
from infobottle.common.checks import real_number, real_numbers
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.backend import Joint, Stats
from infobottle.solver.options import check_memory, check_options, open_joint, warn_unless_converged

#: The fields of a result that come from the solver's stats, and their types.
_SCALARS: dict[str, type] = {"complexity": float, "relevance": float, "objective": float}
_SCALARS |= {"n_clusters": int, "n_iter": int, "converged": bool}


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """An encoder and its information, in nats. For a stack, every field has a leading batch axis.

    Attributes
    ----------
    beta : float
    encoder : array, (X, Z)
        q(z|x). A row of zero probability gets q(z).
    decoder : array, (Z, Y)
        q(y|z).
    marginal : array, (Z,)
        q(z), largest first unless ``accelerate=False``. A stack is padded with empty clusters.
    complexity, relevance : float
        I(X;Z) and I(Y;Z).
    objective : float
        complexity − β · relevance, plus (1 − α) H(Z|X).
    n_clusters, n_iter : int
        Z, and the sweeps taken.
    converged : bool
    """

    beta: Any
    encoder: Array
    decoder: Array
    marginal: Array
    complexity: Any
    relevance: Any
    objective: Any
    n_clusters: Any
    n_iter: Any
    converged: Any

    def __repr__(self) -> str:
        return short_repr(self, "beta", "complexity", "relevance", "n_clusters", "converged")


def solve(
    joint: Array,
    beta: float | Array,
    *,
    n_clusters: int | None = None,
    alpha: float = 1.0,
    init: Array | None = None,
    accelerate: bool = True,
    tol: float | None = None,
    max_iter: int = _native.max_sweeps,
    seed: int = 0,
    threads: int | None = None,
) -> Solution:
    """Find the encoder q(z|x) that minimises I(X;Z) − β I(Y;Z).

    Parameters
    ----------
    joint : array, (X, Y) or (batch, X, Y)
        Probabilities or counts: an array, nested lists, a DataFrame or a SciPy sparse matrix.
    beta : float
        The trade-off, from 0 to 1e12. A stack may have one for each table.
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
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Returns
    -------
    Solution

    Examples
    --------
    >>> solve([[0.1, 0.4], [0.35, 0.15]], beta=5)
    Solution(beta=5, complexity=0.3444, relevance=0.07867, n_clusters=2, converged=True)
    """
    table = open_joint(joint, init)
    stacked = len(table.shape) == 3
    if stacked and np.ndim(beta) > 0:
        betas = real_numbers("beta", host_copy("beta", beta), _native.max_beta)
        if len(betas) != table.shape[0]:
            raise ValueError(
                f"beta has {len(betas)} values, but joint has {table.shape[0]} tables."
            )
    else:
        beta = real_number("beta", beta, maximum=_native.max_beta)
        betas = np.full(table.shape[0] if stacked else 1, beta)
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
    check_memory(table, start, options, solutions=len(betas))
    stats, arrays = table.solve(betas, start, options)
    warn_unless_converged(stats, options, "tables")
    if stacked:
        return Solution(table.deliver(betas), *arrays, **scalar_columns(table, stats))
    return single_solution(beta, arrays, stats[0])


def single_solution(beta: float, arrays: list[Array], stats: np.void) -> Solution:
    """From the encoder, decoder and marginal of one table."""
    values = dict(zip(_native.solver_columns, stats.item(), strict=True))
    return Solution(beta, *arrays, **{name: kind(values[name]) for name, kind in _SCALARS.items()})


def scalar_columns(table: Joint, stats: Stats) -> dict[str, Array]:
    """The scalars of many solutions as arrays, in the table's precision and on its device."""
    return {
        name: table.deliver(stats[name].astype(table.dtype if kind is float else kind))
        for name, kind in _SCALARS.items()
    }
