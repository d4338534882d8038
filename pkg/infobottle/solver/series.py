"""The power series of information around an encoder that ignores X.

From section A of the appendix to Ngampruetikorn and Schwab, "Perturbation Theory for the
Information Bottleneck".
"""

import numpy as np

from infobottle.common.arrays import Array, Floats, to_floats
from infobottle.common.checks import explain_entries, holds_distributions, thread_count

#: How far from 1 the sum of q0 may be. It allows for float32.
_SUM_TOLERANCE = 1e-5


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
        Has no effect: the sums take one thread.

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
    thread_count(threads)
    p, zeroth, first, second = (
        to_floats(name, values).astype(np.float64, copy=False)
        for name, values in (("px", px), ("q0", q0), ("q1", q1), ("q2", q2))
    )
    if zeroth.ndim == 2 and len(zeroth) and (zeroth == zeroth[0]).all():
        zeroth = zeroth[0]
    for name, values in (("px", p), ("q0", zeroth)):
        if values.ndim != 1:
            raise ValueError(f"{name} has shape {values.shape}; it must be one distribution.")
    for name, values in (("q1", first), ("q2", second)):
        if values.shape != (shape := (len(p), len(zeroth))):
            raise ValueError(f"{name} has shape {values.shape}; px and q0 call for {shape}.")
    _check_entries(px=p, q0=zeroth, q1=first, q2=second)
    p = p / p.sum()

    # A cluster that exists at ε = 0 adds Var[q1(z|x)] / 2 q0(z) at second order.
    old = zeroth > 0
    mean1 = p @ first
    variance_term = (p @ (first - mean1) ** 2)[old] @ (0.5 / zeroth[old])

    # One that appears later adds Σ p(x) q_n(z|x) ln[q(z|x) / q(z)] at order n, where the ratio is
    # that of its leading order.
    first, second = first[:, ~old], second[:, ~old]
    leading = np.where(mean1[~old] > 0, first, second)
    mean = p @ leading
    ratio = leading / np.where(mean > 0, mean, np.inf)
    log_ratio = np.log(np.where(ratio > 0, ratio, 1))
    linear = float((p @ (first * log_ratio)).sum())
    if ((leading == 0) & (second > 0))[p > 0].any():
        return linear, -np.inf
    return linear, float(variance_term + (p @ (second * log_ratio)).sum())


def _check_entries(px: Floats, q0: Floats, q1: Floats, q2: Floats) -> None:
    """Raise unless q0 is a distribution, and q(z|x) stays one for small ε."""
    for name, values in (("px", px), ("q0", q0)):
        if not holds_distributions(values):
            raise explain_entries(name, values, axes=1)
    absent = (px[:, None] > 0) & (q0 == 0)
    for name, values, leads in (("q1", q1, absent), ("q2", q2, absent & (q1 == 0))):
        if not (finite := np.isfinite(values)).all():
            x, z = np.argwhere(~finite)[0]
            raise ValueError(f"{name}[{x}, {z}] is {values[x, z]}; entries must be finite.")
        if (negative := leads & (values < 0)).any():
            x, z = np.argwhere(negative)[0]
            raise ValueError(f"{name}[{x}, {z}] is negative where q0 is zero, so q(z|x) would be.")
    if abs(q0.sum() - 1) >= _SUM_TOLERANCE:
        raise ValueError(f"q0 sums to {q0.sum():g}; it must sum to 1.")
