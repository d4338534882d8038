"""The kernels for Numba: call these inside ``numba.njit`` functions, with or without ``cache``.

They run the same native code as their namesakes in ``infobottle``, with the same defaults, errors
and warnings, on one NumPy array at a time. Python can call them too. Numba cannot raise from a
``prange`` loop, so there a call that fails warns and returns NaN.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from infobottle import _native
from infobottle import _numba_calls as c
from infobottle._numba_errors import Refusal

__all__ = ["Onset", "Solution", "kl_matrix", "mutual_information", "onset", "solve"]

_KINDS = _native.onset_kinds
_METHODS = tuple(_native.ESTIMATOR_METHODS)
#: Unused entries that a solution's arrays may keep alive, which spares tiny solves a copy.
_SLACK = 256

_kl_matrix = c.native("kl_matrix")
_solve = c.native("solve", n_floats=3, n_integers=3)
_onset = c.native("onset", n_floats=3, n_integers=2)
_mutual_information = c.native("mutual_information", n_floats=1)


class Solution(NamedTuple):
    """What `solve` returns. The fields mean what they do in `infobottle.Solution`."""

    beta: float
    encoder: NDArray[Any]
    decoder: NDArray[Any]
    marginal: NDArray[Any]
    complexity: float
    relevance: float
    objective: float
    n_clusters: int
    n_iter: int
    converged: bool


class Onset(NamedTuple):
    """What `onset` returns. The fields mean what they do in `infobottle.Onset`."""

    beta: float
    r: NDArray[Any]
    kind: str
    kappa: float
    max_correlation: float
    converged: bool


def _compile(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:  # Numba found no folder that it may write its cache to.
        return njit(nogil=True)(function)


@register_jitable
def _failed_solution(table: NDArray[Any], beta: float) -> Solution:
    """NaN throughout. Its arrays have one cluster, so that they broadcast to any number."""
    n_x, n_y = table.shape
    encoder = np.full((n_x, 1), np.nan, table.dtype)
    decoder = np.full((1, n_y), np.nan, table.dtype)
    marginal = np.full(1, np.nan, table.dtype)
    return Solution(
        np.float64(beta), encoder, decoder, marginal, np.nan, np.nan, np.nan, 0, 0, False
    )


@register_jitable
def _count(value: int | None) -> int:
    """The C API reads 0 as None, so a 0 that was given becomes a number that it refuses."""
    if value is None:
        return 0
    return c.whole(value) or -1


@register_jitable
def _tolerance(value: float | None) -> float:
    """The C API reads −1 as None, so a negative value becomes a NaN, which it refuses."""
    if value is None:
        return -1.0
    return np.nan if value < 0 else value + 0.0


@_compile
def kl_matrix(p: NDArray[Any], q: NDArray[Any], threads: int | None = None) -> NDArray[Any]:
    """`infobottle.kl_matrix` for two matrices.

    Parameters
    ----------
    p, q : arrays, (n, k) and (m, k)
        Rows of probabilities or counts; each is scaled to sum to one.
    threads : int, optional
        The default is every processor that the process may use.

    Returns
    -------
    array, (n, m)
        KL(p[i] ‖ q[j]), in nats.

    Examples
    --------
    >>> kl_matrix(np.array([[0.5, 0.5]]), np.array([[0.5, 0.5], [0.9, 0.1]])).round(4)
    array([[0.    , 0.5108]])
    """
    left, right = c.matrix(p, q), c.matrix(q, p)
    (n, k), m = left.shape, right.shape[0]
    if right.shape[1] != k and c.failed(Refusal.UNEQUAL_COLUMNS.value):
        return np.full((n, m), np.nan, left.dtype)
    out = np.empty((n, m), left.dtype)
    if c.failed(_kl_matrix((left.itemsize, left, right, n, m, k, _count(threads), out))[0]):
        out[:] = np.nan
    return out


@_compile
def solve(
    joint: NDArray[Any],
    beta: float,
    n_clusters: int | None = None,
    alpha: float = 1.0,
    init: NDArray[Any] | None = None,
    accelerate: bool = True,
    tol: float | None = None,
    max_iter: int = _native.max_sweeps,
    seed: int = 0,
    threads: int | None = None,
) -> Solution:
    """`infobottle.solve` for one table, at one β.

    Parameters
    ----------
    joint : array, (X, Y)
        Probabilities or counts.
    beta : float
        The trade-off, from 0 to 1e12.
    n_clusters : int, optional
        The most clusters to use. By default, as many as help.
    alpha : float
        Minimise H(Z) − α H(Z|X) − β I(Y;Z); 0 is the deterministic IB.
    init : array, (X, Z), optional
        An encoder to start from.
    accelerate : bool
        False runs the textbook iteration alone.
    tol : float, optional
        Stop when a sweep changes the objective by less. The default follows the table's size.
    max_iter : int
        The most sweeps to take; reaching it gives a `ConvergenceWarning`.
    seed : int
        Varies the random starts.
    threads : int, optional
        The default is every processor that the process may use.

    Returns
    -------
    Solution

    Examples
    --------
    >>> round(solve(np.array([[0.1, 0.4], [0.35, 0.15]]), 5).relevance, 5)
    0.07867
    """
    table = c.matrix(joint, joint)
    n_x, n_y = table.shape
    if seed < 0 and c.failed(Refusal.NEGATIVE_SEED.value):
        return _failed_solution(table, beta)
    if init is not None and len(init) != n_x and c.failed(Refusal.INIT_ROWS.value):
        return _failed_solution(table, beta)
    # The fields of SolveOptions in capi.pxd.
    problem = _count(n_clusters), np.float64(alpha), *c.start(init), bool(accelerate)
    options = *problem, _tolerance(tol), c.whole(max_iter), c.whole(seed), _count(threads)
    room = c.max_clusters((n_x, n_y, options))
    memory = np.empty(room * (n_x + n_y + 1), table.dtype)
    encoder, decoder, marginal = memory, memory[room * n_x :], memory[room * (n_x + n_y) :]
    # With no room the call must fail, even if memory has been freed since it was refused.
    sent_beta = np.float64(beta) if room else np.nan
    status, complexity, relevance, objective, n, n_iter, converged = _solve(
        (table.itemsize, table, n_x, n_y, sent_beta, options, encoder, decoder, marginal)
    )
    if c.failed(status):
        return _failed_solution(table, beta)
    encoder, decoder, marginal = encoder[: n_x * n], decoder[: n * n_y], marginal[:n]
    if (room - n) * (n_x + n_y) > _SLACK:
        encoder, decoder, marginal = encoder.copy(), decoder.copy(), marginal.copy()
    by_row, by_cluster = encoder.reshape(n_x, n), decoder.reshape(n, n_y)
    scalars = complexity, relevance, objective, n, n_iter, converged != 0
    return Solution(sent_beta, by_row, by_cluster, marginal, *scalars)


@_compile
def onset(
    joint: NDArray[Any],
    tol: float = _native.onset_tolerance,
    max_iter: int = _native.onset_steps,
    threads: int | None = None,
) -> Onset:
    """`infobottle.onset` for one table.

    Parameters
    ----------
    joint : array, (X, Y)
        Probabilities or counts.
    tol : float
        Stop when a step changes β_c by less than this share of it.
    max_iter : int
        The most steps to take; reaching it gives a `ConvergenceWarning`.
    threads : int, optional
        The default is every processor that the process may use.

    Returns
    -------
    Onset

    Examples
    --------
    >>> found = onset(np.array([[0.5, 0], [0.25, 0.25]]))
    >>> round(found.beta, 3), found.kind
    (2.409, 'continuous')
    """
    table = c.matrix(joint, joint)
    n_x, n_y = table.shape
    r = np.empty(n_x, table.dtype)
    options = (np.float64(tol), c.whole(max_iter), _count(threads))
    status, beta, kappa, correlation, kind, converged = _onset(
        (table.itemsize, table, n_x, n_y, options, r)
    )
    if c.failed(status):
        r[:] = np.nan
        return Onset(np.nan, r, "failed", np.nan, np.nan, False)
    return Onset(beta, r, _KINDS[kind], kappa, correlation, converged != 0)


@_compile
def mutual_information(
    x: NDArray[Any],
    y: NDArray[Any],
    method: str = "auto",
    k: int | None = None,
    bins: int | None = None,
    threads: int | None = None,
) -> float:
    """`infobottle.mutual_information` for one pair of numeric samples.

    Parameters
    ----------
    x, y : arrays, (n,) or (n, d)
        Numbers, with a row for each sample.
    method : {"auto", "ksg", "ksg2", "linear", "copula", "binned"}
        The estimator.
    k : int, optional
        Neighbours for KSG. Given without a method, it asks for ``"ksg"``.
    bins : int, optional
        Bins a column for ``"binned"``. Given without a method, it asks for ``"binned"``.
    threads : int, optional
        The default is every processor that the process may use.

    Returns
    -------
    float
        I(x; y), in nats.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    >>> round(mutual_information(x, 0.6 * x + 0.8 * noise), 1)
    0.2
    """
    left, right = c.samples(x), c.samples(y)
    n = len(left)
    if len(right) != n and c.failed(Refusal.UNEQUAL_ROWS.value):
        return np.nan
    code = -1
    for index, name in enumerate(_METHODS):
        if name == method:
            code = index
    options = (code, _count(k), _count(bins), _count(threads))
    d_x, d_y = left.size // max(n, 1), right.size // max(n, 1)
    status, value = _mutual_information(
        (left.itemsize, left, right.itemsize, right, n, d_x, d_y, options)
    )
    return np.nan if c.failed(status) else value
