"""The Information Bottleneck at one β."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, host_copy
from infobottle.common.checks import real_number, real_numbers, thread_count, whole_number
from infobottle.common.exceptions import ConvergenceWarning
from infobottle.common.text import short_repr
from infobottle.solver.cpu import CONVERGED, TEST, Floats, Joint, Method, Options, open_joint

MAX_BETA, MAX_ITER = _native.max_beta, _native.max_sweeps
_SEARCH, _TEXTBOOK = int(Method.SEARCH), int(Method.TEXTBOOK)


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """An encoder and its figures, in nats. For a stack, every field has a leading batch axis.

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
    max_iter: int = MAX_ITER,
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
    betas: float | Floats
    if stacked and np.ndim(beta) > 0:
        betas = real_numbers("beta", host_copy("beta", beta), MAX_BETA)
        if len(betas) != table.shape[0]:
            raise ValueError(
                f"beta has {len(betas)} values, but joint has {table.shape[0]} tables."
            )
    else:
        betas = real_number("beta", beta, maximum=MAX_BETA)
    start, options = settings(
        table, n_clusters, alpha, init, accelerate, tol, max_iter, seed, threads
    )
    check_memory(table, options, solutions=table.shape[0] if stacked else 1)
    figures, *arrays = table.solve(betas, start, False, options)
    if stacked:
        warn_unless_converged(figures, options, "tables")
        betas = table.deliver(np.full(len(figures), betas))
        fields = [*arrays, *figure_columns(table, figures)]
        return Solution(betas, *fields)
    solution = single_solution(betas, arrays, figures[0])
    if not solution.converged:
        warn_unless_converged(figures, options, "tables")
    return solution


def single_solution(beta: Any, arrays: list[Array], figures: Floats) -> Solution:
    complexity, relevance, objective, size, n_iter, converged, _ = figures.tolist()
    fields = [*arrays, complexity, relevance, objective, int(size), int(n_iter), bool(converged)]
    return Solution(beta, *fields)


def figure_columns(table: Joint, figures: Floats) -> list[Array]:
    """The kernel's figures as the result's arrays."""
    dtypes = [table.dtype] * 3 + [np.int64, np.int64, np.bool_]
    return [
        table.deliver(c.astype(dtype)) for c, dtype in zip(figures.T[:TEST], dtypes, strict=True)
    ]


def settings(
    table: Joint,
    n_clusters: int | None,
    alpha: float,
    init: Array | None,
    accelerate: bool,
    tol: float | None,
    max_iter: int,
    seed: int,
    threads: int | None,
) -> tuple[Array | None, Options]:
    """The checked start and options."""
    n_x, n_y = table.shape[-2:]
    limit = n_x if n_clusters is None else whole_number("n_clusters", n_clusters)
    if accelerate:
        limit = min(limit, n_x)
    if init is not None:
        init = table.encoder(init)
        shape = tuple(init.shape)
        if shape[:-1] not in ((n_x,), table.shape[:-1]) or shape[-1] == 0:
            raise ValueError(
                f"init has shape {shape}; for joint of shape {table.shape} it must be an encoder "
                f"({n_x}, Z)."
            )
        if n_clusters is not None and shape[-1] > n_clusters:
            raise ValueError(f"init has {shape[-1]} clusters, but n_clusters is {n_clusters}.")
        if not accelerate:
            limit = shape[-1]
    return init, Options(
        _SEARCH if accelerate else _TEXTBOOK,
        real_number("alpha", alpha, maximum=1.0),
        _native.default_tolerance(n_x, n_y) if tol is None else real_number("tol", tol),
        whole_number("max_iter", max_iter),
        limit,
        whole_number("seed", seed, 0, 2**64 - 1),
        thread_count(threads),
    )


def check_memory(table: Joint, options: Options, solutions: int = 0, states: int = 0) -> None:
    """Refuse a problem whose results and workspace could outgrow the memory."""
    n_x, n_y = table.shape[-2:]
    kept = solutions * (n_x + n_y) * table.dtype.itemsize + states * (n_y + 1) * 8
    working = 8 * (n_x + (7 if options.method == _SEARCH else 3) * n_y)
    if (size := (kept + working) * options.max_clusters) > table.memory():
        raise ValueError(
            f"With up to {options.max_clusters:,} clusters this problem could need "
            f"{size / 2**30:,.0f} GiB, and there are {table.memory() / 2**30:,.0f}. Set n_clusters "
            f"to at most {max(1, int(table.memory() / (kept + working) / 2)):,}."
        )


def warn_unless_converged(figures: Floats, options: Options, what: str) -> None:
    """One warning for all rows. A textbook run with ``tol=0`` asked for its count of sweeps."""
    has_goal = options.tol > 0 or options.method == _SEARCH
    if has_goal and (missed := int((figures[:, CONVERGED] == 0).sum())):
        where = f" for {missed} of {len(figures)} {what}" if len(figures) > 1 else ""
        warnings.warn(
            f"The iteration did not converge in {options.max_iter} sweeps{where}; raise max_iter "
            "or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
