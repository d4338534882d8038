"""The power series of information around an encoder that ignores X.

From section A of the appendix to Ngampruetikorn and Schwab, "Perturbation Theory for the
Information Bottleneck".
"""

import numpy as np

from infobottle.common.arrays import Array, Floats, to_floats
from infobottle.common.checks import explain_entries, holds_distributions, thread_count
from infobottle.solver.host import positive, refuse_gpu

#: How far from 1 the sum of q0 may be. It allows for float32.
_SUM_TOLERANCE = 1e-5
#: The sums go through so many entries at a time.
_BLOCK_ENTRIES = 2**15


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
        Has no effect: the sums are NumPy's.

    Returns
    -------
    first : float
        The coefficient of ε, in nats.
    second : float
        That of ε². It is −∞ if a cluster that appears at first order reaches some x only at
        second order, because the series then has a term in ε² ln ε.

    Examples
    --------
    >>> information_series([0.5, 0.5], [0.5, 0.5], [[1, -1], [-1, 1]], [[0, 0], [0, 0]])
    (0.0, 2.0)
    """
    refuse_gpu("information_series", px=px, q0=q0, q1=q1, q2=q2)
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
    _check_distributions(px=p, q0=zeroth)
    p = p / p.sum()
    mean1, mean2 = _finite_mean("q1", p, first), _finite_mean("q2", p, second)

    # A cluster that exists at ε = 0 adds Var[q1(z|x)] / 2 q0(z) at second order.
    old = zeroth > 0
    variance = np.zeros(len(zeroth))
    for rows in _row_blocks(first.shape):
        deviation = first[rows] - mean1
        variance += p[rows] @ np.square(deviation, out=deviation)
    linear, quadratic = 0.0, (variance[old] / zeroth[old]).sum() / 2

    # One that appears later adds Σ p(x) q_n(z|x) ln[q(z|x) / q(z)] at order n, where the ratio is
    # that of its leading order.
    for order, mean, columns in (
        (1, mean1, np.flatnonzero(~old & (mean1 > 0))),
        (2, mean2, np.flatnonzero(~old & (mean1 <= 0))),
    ):
        scale = positive(mean[columns])
        for rows in _row_blocks((len(p), len(columns))):
            part1, part2 = first[rows].take(columns, 1), second[rows].take(columns, 1)
            ratio: Floats = (part1 if order == 1 else part2) / scale
            if order == 2 or ratio.min() <= 0:
                _check_signs(p[rows], part1, part2, first_row=rows.start, columns=columns)
                if ((ratio == 0) & (part2 > 0))[p[rows] > 0].any():
                    quadratic = -np.inf
                ratio = positive(ratio)
            log_ratio = np.log(ratio, out=ratio)
            linear += p[rows] @ np.vecdot(part1, log_ratio)
            quadratic += p[rows] @ np.vecdot(part2, log_ratio)
    return float(linear), float(quadratic)


def _row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Slices of the rows, each so small that the arrays made from it stay in the cache."""
    if not shape[1]:
        return []
    step = 1 + _BLOCK_ENTRIES // shape[1]
    return [slice(row, row + step) for row in range(0, shape[0], step)]


def _check_distributions(px: Floats, q0: Floats) -> None:
    for name, values in (("px", px), ("q0", q0)):
        if not holds_distributions(values):
            raise explain_entries(name, values, axes=1)
    if abs(q0.sum() - 1) >= _SUM_TOLERANCE:
        raise ValueError(f"q0 sums to {q0.sum():g}; it must sum to 1.")


def _finite_mean(name: str, p: Floats, values: Floats) -> Floats:
    """The mean of each column under p. Raises if any entry is not finite."""
    with np.errstate(invalid="ignore"):
        mean = p @ values
    # A bad entry spoils its column's mean, unless the product skips its row for having no weight.
    suspect = not (np.isfinite(mean).all() and np.isfinite(values[p == 0]).all())
    if suspect and len(bad := np.argwhere(~np.isfinite(values))):
        x, z = bad[0]
        raise ValueError(f"{name}[{x}, {z}] is {values[x, z]}; entries must be finite.")
    return mean


def _check_signs(px: Floats, q1: Floats, q2: Floats, first_row: int, columns: Array) -> None:
    """Raise if q(z|x) is negative for small ε, in a block of the clusters where q0 is zero."""
    for name, negative in (("q1", q1 < 0), ("q2", (q1 == 0) & (q2 < 0))):
        if len(bad := np.argwhere(negative & (px[:, None] > 0))):
            x, z = first_row + bad[0, 0], columns[bad[0, 1]]
            raise ValueError(f"{name}[{x}, {z}] is negative where q0 is zero, so q(z|x) would be.")
