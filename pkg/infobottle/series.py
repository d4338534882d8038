"""The power series of information around an encoder that ignores X.

From section A of the appendix to Ngampruetikorn and Schwab, "Perturbation Theory for the
Information Bottleneck".
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle._arrays import Array, to_floats
from infobottle._checks import explain_entries


def information_series(px: Array, q0: Array, q1: Array, q2: Array) -> tuple[float, float]:
    """The coefficients of ε and ε² in I(Z;X), for q(z|x) = q0(z) + ε q1(z|x) + ε² q2(z|x).

    Parameters
    ----------
    px : array, (X,)
        Probabilities or counts.
    q0 : array, (Z,)
        The encoder at ε = 0. It may also be given as (X, Z) with equal rows.
    q1, q2 : arrays, (X, Z)
        Where q0(z) is zero, the first of them that is not must be positive.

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
    p, zeroth, first, second = (
        to_floats(name, value).astype(np.float64, copy=False)
        for name, value in (("px", px), ("q0", q0), ("q1", q1), ("q2", q2))
    )
    if zeroth.ndim == 2 and len(zeroth) and (zeroth == zeroth[0]).all():
        zeroth = zeroth[0]
    for name, values in (("px", p), ("q0", zeroth)):
        if values.ndim != 1:
            raise ValueError(f"{name} has shape {values.shape}; it must be one distribution.")
        if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
            raise explain_entries(name, values, axes=1)
    if abs(zeroth.sum() - 1) > 1e-5:
        raise ValueError(f"q0 sums to {zeroth.sum():g}; it must sum to 1.")
    for name, values in (("q1", first), ("q2", second)):
        if values.shape != (shape := (len(p), len(zeroth))):
            raise ValueError(f"{name} has shape {values.shape}; px and q0 call for {shape}.")
        if not np.isfinite(values).all():
            x, z = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(f"{name}[{x}, {z}] is {values[x, z]}; entries must be finite.")

    p = p / p.max()
    p /= p.sum()
    old = zeroth > 0
    spread = first[:, old]
    spread -= p @ spread
    curvature = p @ np.square(spread, out=spread) @ (0.5 / zeroth[old])

    first, second = (np.where(p[:, None] > 0, values[:, ~old], 0) for values in (first, second))
    for x, z in np.argwhere((first < 0) | ((first == 0) & (second < 0)))[:1]:
        name, z = "q1" if first[x, z] < 0 else "q2", np.flatnonzero(~old)[z]
        raise ValueError(f"{name}[{x}, {z}] is negative where q0 is zero, so q(z|x) would be too.")
    early = first.any(axis=0)
    leading = np.where(early, first, second)
    log_ratio = _log_ratio(p, leading)
    slope = float(p @ (first * log_ratio).sum(axis=1))
    if (early & (first == 0) & (second > 0)).any():
        return slope, -np.inf
    return slope, float(curvature + p @ (second * log_ratio).sum(axis=1))


def _log_ratio(p: NDArray[Any], q: NDArray[Any]) -> NDArray[Any]:
    """ln[q(z|x) / q(z)], and 0 where q(z|x) is."""
    return np.log(np.divide(q, p @ q, out=np.ones_like(q), where=q > 0))
