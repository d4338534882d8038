"""The power series of information around an encoder that ignores X.

From section A of the appendix to Ngampruetikorn and Schwab, "Perturbation Theory for the
Information Bottleneck".
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, to_floats
from infobottle.common.checks import explain_entries, holds_distributions, thread_count


def information_series(
    px: Array, q0: Array, q1: Array, q2: Array, *, threads: int | None = None
) -> tuple[float, float]:
    """The coefficients of ε and ε² in I(Z;X), for q(z|x) = q0(z) + ε q1(z|x) + ε² q2(z|x).

    Parameters
    ----------
    px : array, (X,)
        Probabilities or counts.
    q0 : array, (Z,)
        The encoder at ε = 0. It may also be given as (X, Z) with equal rows.
    q1, q2 : arrays, (X, Z)
        Where q0(z) is zero, the first of them that is not must be positive. The rows of a true
        encoder's q1 and q2 sum to zero; the formulas do not rely on that.
    threads : int, optional

    Returns
    -------
    first, second : float
        In nats. ``second`` is −∞ if a cluster that appears at first order reaches some x only at
        second order, because the series then has a term in ε² ln ε.

    Examples
    --------
    >>> information_series([0.5, 0.5], [0.5, 0.5], [[1, -1], [-1, 1]], [[0, 0], [0, 0]])
    (0.0, 2.0)
    """
    p = to_floats("px", px).astype(np.float64, copy=False)
    zeroth = to_floats("q0", q0).astype(np.float64, copy=False)
    first, second = to_floats("q1", q1), to_floats("q2", q2)
    if zeroth.ndim == 2 and len(zeroth) and (zeroth == zeroth[0]).all():
        zeroth = zeroth[0]
    for name, values in (("px", p), ("q0", zeroth)):
        if values.ndim != 1:
            raise ValueError(f"{name} has shape {values.shape}; it must be one distribution.")
    for name, values in (("q1", first), ("q2", second)):
        if values.shape != (shape := (len(p), len(zeroth))):
            raise ValueError(f"{name} has shape {values.shape}; px and q0 call for {shape}.")
    try:
        return _native.information_series(p, zeroth, first, second, thread_count(threads))
    except _native.BadEntries:
        raise _explain(p, zeroth, first, second) from None


def _explain(px: NDArray[Any], q0: NDArray[Any], q1: NDArray[Any], q2: NDArray[Any]) -> ValueError:
    for name, values in (("px", px), ("q0", q0)):
        if not holds_distributions(values):
            return explain_entries(name, values, axes=1)
    absent = (px[:, None] > 0) & (q0 == 0)
    for name, values, leads in (("q1", q1, absent), ("q2", q2, absent & (q1 == 0))):
        for x, z in np.argwhere(~np.isfinite(values))[:1]:
            return ValueError(f"{name}[{x}, {z}] is {values[x, z]}; entries must be finite.")
        for x, z in np.argwhere(leads & (values < 0))[:1]:
            return ValueError(f"{name}[{x}, {z}] is negative where q0 is zero, so q(z|x) would be.")
    return ValueError(f"q0 sums to {q0.sum():g}; it must sum to 1.")
