"""The rate-distortion function of a source and the capacity of a channel, by Blahut–Arimoto.

The iteration is in csrc/solver/simd/blahut_arimoto.cpp. This file checks the arguments and chooses
the β of a curve.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, Floats, host_copy, like, to_floats
from infobottle.common.checks import (
    memory_size,
    real_number,
    real_numbers,
    thread_count,
    whole_number,
)
from infobottle.common.exceptions import ConvergenceWarning
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.backend import Stats, records
from infobottle.solver.host import (
    checked_counts,
    conditionals,
    host_counts,
    probabilities,
    refuse_gpu,
)
from infobottle.solver.plotting import plot_rate_distortion
from infobottle.solver.refinement import coarse_steps

_STATS = np.dtype([(name, np.float64) for name in _native.blahut_arimoto_columns])
#: The default tolerance grows with the entries, up to a limit, since small problems cost nothing.
_TOLERANCE_PER_ENTRY, _LOOSEST_TOLERANCE = 1e-10, 1e-6
_MAX_ITER = 100_000
#: The automatic grid grows by this factor, until the distortion is within this share of its range
#: of the least.
_GROWTH, _SATURATION = 4, 1e-4
#: A mean distortion below this share of the largest comes only from the floor on the weights.
_ROUNDING = 1e-40
#: Each β in progress holds the kernel and its two packed copies.
_COPIES = 3


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class RateDistortion:
    """Points of a rate-distortion function, as arrays in the order of ``betas``.

    Attributes
    ----------
    beta : array, (n,)
        Minus the slope of the rate against the distortion.
    rate : array, (n,)
        I(X;Z), in nats.
    distortion : array, (n,)
        The mean of d(x, z).
    marginal : array, (n, Z)
        q(z). The encoder is q(z|x) ∝ q(z) exp(−β d(x, z)).
    n_iter : array of int, (n,)
        The sweeps taken.
    converged : array of bool, (n,)
        Whether the bounds met before ``max_iter``.
    """

    beta: Array
    rate: Array
    distortion: Array
    marginal: Array
    n_iter: Array
    converged: Array

    def __repr__(self) -> str:
        return short_repr(self, "beta", "rate", "distortion")

    def plot(self, ax: Any = None) -> Any:
        """Draw the rate against the distortion.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        columns = (host_copy("curve", c) for c in (self.beta, self.rate, self.distortion))
        return plot_rate_distortion(ax, *columns)


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class Capacity:
    """The most information that a channel can carry.

    Attributes
    ----------
    capacity : float
        The greatest I(X;Y), in nats for each use.
    input : array, (X,)
        A distribution p(x) that reaches it.
    n_iter : int
        The iterations taken.
    converged : bool
        Whether the bounds met before ``max_iter``.
    """

    capacity: float
    input: Array
    n_iter: int
    converged: bool

    def __repr__(self) -> str:
        return short_repr(self, "capacity", "input", "converged")


def rate_distortion(
    px: Array,
    distortion: Array,
    betas: Array | None = None,
    *,
    tol: float | None = None,
    max_iter: int = _MAX_ITER,
    threads: int | None = None,
) -> RateDistortion:
    """Find the least rate I(X;Z) for each mean distortion, by minimising I(X;Z) + β E[d(X, Z)].

    Parameters
    ----------
    px : array, (X,)
        The source's probabilities or counts, on the CPU.
    distortion : array, (X, Z)
        The cost d(x, z) of reproducing x as z. Infinity forbids that pair.
    betas : sequence of float, optional
        In any order. By default a grid from the least rate to the least distortion, finer where
        the curve bends.
    tol : float, optional
        The objective is certain to be within so many nats of its minimum. The default is
        1e-10 · X · Z, and at most 1e-6.
    max_iter : int
        The most sweeps for each β; reaching it gives a `ConvergenceWarning`.
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Returns
    -------
    RateDistortion

    Examples
    --------
    >>> coin = rate_distortion([0.7, 0.3], [[0, 1], [1, 0]], [0.5, 3])
    >>> coin.rate.round(4), coin.distortion.round(4)
    (array([0.  , 0.42]), array([0.3   , 0.0474]))
    """
    refuse_gpu("rate_distortion", px=px, distortion=distortion)
    source, costs = to_floats("px", px), to_floats("distortion", distortion)
    dtype = np.result_type(source, costs)
    source, costs = _check_source(source, costs)
    settings = _settings(costs.size, tol, max_iter, threads)
    at_once = settings["threads"] or _native.default_threads()
    settings["threads"] = min(at_once, _affordable_threads(costs))
    # A constant in a row changes no encoder, and without it no row of the kernel underflows.
    least = costs.min(axis=1)
    excess = costs - least[:, None]

    def solve(values: Floats) -> tuple[Stats, Floats]:
        rows, marginals = _native.rate_distortion(source, excess, values, **settings)
        return records(rows, _STATS), marginals

    if betas is None:
        values, stats, marginals = _automatic_grid(solve, excess[np.isfinite(excess)].max())
    else:
        values = real_numbers("betas", host_copy("betas", betas))
        stats, marginals = solve(values)
    results = {
        "beta": values,
        "rate": stats["information"].astype(dtype),
        "distortion": (stats["distortion"] + source @ least).astype(dtype),
        "marginal": marginals.astype(dtype),
        "n_iter": stats["n_iter"].astype(int),
        "converged": _converged(stats, settings),
    }
    return RateDistortion(**{name: like(like(a, px), distortion) for name, a in results.items()})


def capacity(
    channel: Array,
    *,
    tol: float | None = None,
    max_iter: int = _MAX_ITER,
    threads: int | None = None,
) -> Capacity:
    """Find the input distribution that maximises I(X;Y) across a channel.

    Parameters
    ----------
    channel : array, (X, Y)
        p(y|x) on the CPU, dense or sparse, with a row for each input. Rows are scaled to sum to 1.
    tol : float, optional
        The result is certain to be within so many nats of the capacity. The default is
        1e-10 · X · Y, and at most 1e-6.
    max_iter : int
        The most sweeps to take; reaching it gives a `ConvergenceWarning`.
    threads : int, optional
        As for `rate_distortion`.

    Returns
    -------
    Capacity

    Examples
    --------
    >>> found = capacity([[1, 0], [0.5, 0.5]])
    >>> round(found.capacity, 4), found.input.round(4)
    (0.2231, array([0.6, 0.4]))
    """
    refuse_gpu("capacity", channel=channel)
    given = host_counts("channel", channel)
    if given.ndim != 2 or 0 in given.shape:
        raise ValueError(f"channel has shape {given.shape}; it must be a table p(y|x), (X, Y).")
    rows = conditionals(checked_counts("channel", given))
    if len(empty := np.flatnonzero(rows.sum(axis=1) == 0)):
        raise ValueError(f"channel[{empty[0]}] is all zero; every input needs an output.")
    n_x, n_y = rows.shape
    settings = _settings(n_x * n_y, tol, max_iter, threads)
    dense = isinstance(rows, np.ndarray)
    values, row_start, column = (
        (rows, None, None) if dense else (rows.data, rows.indptr, rows.indices)
    )
    stats_rows, best_input = _native.capacity(
        values, row_start, column, n_x=n_x, n_y=n_y, **settings
    )
    stats = records(stats_rows, _STATS)
    return Capacity(
        capacity=stats["information"].item(),
        input=like(best_input.astype(given.dtype), channel),
        n_iter=int(stats["n_iter"].item()),
        converged=_converged(stats, settings).item(),
    )


def _check_source(source: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """p(x) and the distortion in float64, without the rows that never occur."""
    if source.ndim != 1 or costs.ndim != 2 or len(costs) != len(source) or not costs.size:
        raise ValueError(
            f"px has shape {source.shape} and distortion {costs.shape}; they must be (X,) and "
            "(X, Z)."
        )
    source = probabilities(checked_counts("px", source))
    if len(bad := np.argwhere(~(costs > -np.inf))):
        x, z = bad[0]
        raise ValueError(f"distortion[{x}, {z}] is {costs[x, z]}; it must be a number or +inf.")
    occurs = source > 0
    if len(stuck := np.flatnonzero(occurs & np.isinf(costs).all(axis=1))):
        raise ValueError(f"distortion[{stuck[0]}] is all infinite; each x needs a reproduction.")
    return source[occurs], costs[occurs].astype(np.float64, copy=False)


def _settings(entries: int, tol: float | None, max_iter: int, threads: int | None) -> dict:
    default = min(_TOLERANCE_PER_ENTRY * entries, _LOOSEST_TOLERANCE)
    return {
        "tol": default if tol is None else real_number("tol", tol),
        "max_iter": whole_number("max_iter", max_iter),
        "threads": thread_count(threads),
    }


def _affordable_threads(costs: Floats) -> int:
    """How many β can be in progress at once, in half of the memory."""
    if (size := (2 + _COPIES) * costs.nbytes) > memory_size():
        raise ValueError(
            f"distortion has shape {costs.shape}, which would need {size / 2**30:,.0f} GiB; use "
            "fewer symbols."
        )
    return max(1, memory_size() // (2 * _COPIES * costs.nbytes))


def _converged(stats: Stats, settings: dict) -> Array:
    """Whether each row converged, with one warning for all that did not."""
    converged = stats["gap"] <= settings["tol"]
    if not converged.all():
        warnings.warn(
            f"The iteration did not converge in {settings['max_iter']} sweeps, and may be "
            f"{stats['gap'].max():.2g} nats from the optimum; raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return converged


def _automatic_grid(
    solve: Callable[[Floats], tuple[Stats, Floats]], largest: float
) -> tuple[Floats, Stats, Floats]:
    """Rising β from 0 to saturation, with the stats and the marginal at each.

    ``largest`` is the greatest finite distortion.
    """
    betas = np.zeros(1)
    stats, marginals = solve(betas)

    def add(places: Array, more: Floats) -> None:
        nonlocal betas, stats, marginals
        more_stats, more_marginals = solve(more)
        betas, stats = np.insert(betas, places, more), np.insert(stats, places, more_stats)
        marginals = np.insert(marginals, places, more_marginals, axis=0)

    widest = stats["distortion"][0]
    if widest <= _ROUNDING * largest:
        return betas, stats, marginals
    while stats["distortion"][-1] > _SATURATION * widest:
        add(np.array([len(betas)]), np.array([_GROWTH * betas[-1] or 1 / widest]))
    while True:
        falling = stats[::-1]
        steps, chords = coarse_steps(betas[::-1], falling["information"], -falling["distortion"], 0)
        if not len(steps):
            return betas, stats, marginals
        add(len(betas) - 1 - steps, chords)
