"""The learning onset: the least β at which an encoder beats the trivial one."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array, host_copy
from infobottle.common.checks import real_number, real_numbers, thread_count, whole_number
from infobottle.common.exceptions import ConvergenceWarning
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.backend import Joint, Stats
from infobottle.solver.options import open_joint

TOLERANCE, MAX_ITER = _native.onset_tolerance, _native.onset_steps
_KINDS = np.array(_native.onset_kinds)


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class Onset:
    """Where learning begins. For a stack, every field has a leading batch axis.

    Attributes
    ----------
    beta : float
        β_c = inf KL[r(x) ‖ p(x)] / KL[r(y) ‖ p(y)]; infinite if X and Y are independent.
    r : array, (X,)
        The distribution that attains it, which is p(x|z) of the first cluster to appear. It is
        p(x) when the onset is spectral or never comes.
    kind : str
        ``"continuous"``: a cluster grows from zero weight. ``"spectral"``: β_c = 1/ρ², and the
        trivial cluster splits. ``"jump"``: the information leaps at β_c. Or ``"never"``.
    kappa : float
        χ²[r(x) ‖ p(x)] − β_c χ²[r(y) ‖ p(y)].
    max_correlation : float
        ρ, the second singular value of p(x,y) / √(p(x) p(y)).
    converged : bool
        Whether the iteration settled before ``max_iter``.
    """

    beta: Any
    r: Array
    kind: Any
    kappa: Any
    max_correlation: Any
    converged: Any
    #: One record, or one for each table of a stack.
    _stats: Stats = field(kw_only=True)

    def __repr__(self) -> str:
        return short_repr(self, "beta", "kind", "kappa", "max_correlation", "converged")

    def predict(self, beta: float | Array, *, order: int = 2) -> tuple[Any, Any]:
        """The complexity and relevance just above the onset, as a series in β − β_c.

        Parameters
        ----------
        beta : float or array
            A number or a list of them, with one for each table of a stack.
        order : {1, 2}
            1 keeps only the leading term, which is all that is known at a spectral onset, or where
            kappa is below 1e-6.

        Returns
        -------
        complexity : float or array
            I(X;Z), which is 0 up to β_c.
        relevance : float or array
            I(Y;Z), likewise.

        Raises
        ------
        ValueError
            Above an onset that has no expansion: a jump, tied optima, or a spectral onset other
            than the binary symmetric channel's.

        Examples
        --------
        >>> complexity, relevance = onset([[0.45, 0.05], [0.05, 0.45]]).predict(1.57)
        >>> round(complexity, 6), round(relevance, 6)
        (0.02, 0.0128)
        """
        values = host_copy("beta", beta)
        betas = real_numbers("beta", values) if values.ndim else real_number("beta", values)
        stats = self._stats
        if stats.ndim and np.ndim(betas) and np.shape(betas) != stats.shape:
            raise ValueError(f"beta has {np.size(betas)} values for {len(stats)} tables.")
        critical, slope, bend = stats["beta"], stats["slope"], stats["bend"]
        excess = np.maximum(betas - critical, 0)
        flat = slope == 0  # where no expansion is known
        if (unknown := (excess > 0) & flat).any():
            raise ValueError(_why_no_expansion(stats, int(np.argmax(unknown))))
        relevance, mean_beta = excess * slope, np.where(flat, 0, critical)
        if whole_number("order", order, 1, 2) == 2:
            # The slope's relative change, in a form that stays positive far from the onset.
            relevance *= (1 + excess * (abs(bend) / (slope + flat))) ** np.sign(bend)
            mean_beta = mean_beta + excess * ((bend != 0) / 2)
        complexity = mean_beta * relevance
        return (complexity, relevance) if excess.ndim else (float(complexity), float(relevance))


def _why_no_expansion(stats: Stats, index: int) -> str:
    row, which = (stats[index], f" of table {index}") if stats.ndim else (stats, "")
    kind = _KINDS[int(row["kind"])]
    if kind == "jump":
        reason = "is a jump"
    elif kind == "spectral":
        reason = "is spectral, with no known form"
    else:
        reason = "has several tied optima" if row["tied"] else "has kappa = 0"
    return f"The onset{which} {reason}, so no expansion exists above it; use solve(joint, beta)."


def onset(
    joint: Array, *, tol: float = TOLERANCE, max_iter: int = MAX_ITER, threads: int | None = None
) -> Onset:
    """Find β_c, below which the best encoder ignores X.

    Parameters
    ----------
    joint : array, (X, Y) or (batch, X, Y)
        Probabilities or counts, as for `solve`.
    tol : float
        Stop when a step changes β_c by less than this share of it.
    max_iter : int
        The most steps to take; reaching it gives a `ConvergenceWarning`.
    threads : int, optional
        As for `solve`.

    Returns
    -------
    Onset

    Examples
    --------
    >>> onset([[0.5, 0], [0.25, 0.25]])
    Onset(beta=2.409, kind='continuous', kappa=0.1969, max_correlation=0.5774, converged=True)
    """
    table = open_joint(joint)
    steps = whole_number("max_iter", max_iter)
    stats, r = table.onset(real_number("tol", tol), steps, thread_count(threads))
    if not stats["converged"].all():
        warnings.warn(
            f"The onset did not converge in {steps} steps, so beta may be too high; raise max_iter "
            "or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    kinds = _KINDS[stats["kind"].astype(int)]
    converged = stats["converged"] > 0
    names = ("beta", "kappa", "max_correlation")
    if len(table.shape) == 3:
        fields = {name: table.deliver(stats[name].astype(table.dtype)) for name in names}
        return Onset(r=r, kind=kinds, converged=table.deliver(converged), _stats=stats, **fields)
    fields = {name: stats[name].item() for name in names}
    return Onset(r=r[0], kind=kinds.item(), converged=converged.item(), _stats=stats[0], **fields)


def onset_beta(table: Joint, threads: int) -> float:
    """β_c of a single table."""
    return float(table.onset(TOLERANCE, MAX_ITER, threads)[0]["beta"][0])
