"""One layer's complexity I(X;T) and relevance I(T;Y), after binning it or adding noise to it.

X is the row, so both are properties of the rows given. A deterministic layer tells all rows apart
until its resolution is limited, in one of two ways. With bins (Shwartz-Ziv and Tishby, 2017), T is
the cell that a row falls in, and both values are exact. With added Gaussian noise, T is a mixture
of Gaussians, whose entropy has the pairwise-distance bounds of Kolchinsky and Tracey (2017).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Floats

#: Entries that are binned at a time, so that their codes stay in cache.
_BLOCK_ENTRIES = 1 << 18


class Bounded(NamedTuple):
    value: float
    lower: float
    upper: float


def entropy(codes: NDArray[np.int64]) -> float:
    counts = np.bincount(codes)
    counts = counts[counts > 0]
    return float((counts * np.log(len(codes) / counts)).sum() / len(codes))


def _occupied_cells(values: Floats, cuts: Floats, threads: int) -> NDArray[np.int64]:
    """A code for each row, equal for rows whose units all fall in the same bins."""
    # Rounding the cuts upwards leaves every float32 value on the same side of each.
    with np.errstate(over="ignore"):
        rounded = cuts.astype(values.dtype)
    rounded = np.where(rounded < cuts, np.nextafter(rounded, np.inf), rounded)
    flat = values.reshape(-1)
    unit_bins = np.empty(flat.size, np.min_scalar_type(len(cuts)))
    for start in range(0, flat.size, _BLOCK_ENTRIES):
        block = slice(start, start + _BLOCK_ENTRIES)
        unit_bins[block] = _native.bin_codes(flat[block], rounded, threads)
    row_as_bytes = np.dtype((np.void, values.shape[1] * unit_bins.itemsize))
    return _native.label_codes(unit_bins.view(row_as_bytes))[0]


def with_bins(
    values: Floats, classes: NDArray[np.int64], cuts: Floats, threads: int
) -> tuple[Bounded, Bounded]:
    """I(X;T) = H(T), since a row settles its cell, and I(T;Y) = H(T) + H(Y) − H(T, Y)."""
    cells = _occupied_cells(values, cuts, threads)
    pairs = _native.label_codes(classes * len(cells) + cells)[0]
    complexity = entropy(cells)
    relevance = max(complexity - entropy(pairs) + entropy(classes), 0.0)
    return Bounded(complexity, complexity, complexity), Bounded(relevance, relevance, relevance)


def with_noise(
    values: Floats, classes: NDArray[np.int64], noise: float, threads: int
) -> tuple[Bounded, Bounded]:
    """Bounds on I(X;T), and on I(T;Y) = I(X;T) − I(X;T | Y).

    I(X;T) is bounded by −meanᵢ ln meanⱼ exp(−Dᵢⱼ). For rows a distance r apart, the KL divergence
    D = r²/2σ² gives the upper bound, and the Bhattacharyya distance D = r²/8σ² the lower. For
    I(X;T | Y), j runs over the class of i alone.
    """
    # The kernel passes quickly over runs of distant rows, which rows of other classes often are.
    order = classes.argsort(kind="stable")
    values, classes = values[order], classes[order]
    sums = _native.kernel_sums(points=values, classes=classes, sigma=noise, threads=threads)
    n, class_size = len(classes), np.bincount(classes)[classes]
    lower = np.log(n / sums["wide"]).mean()
    upper = np.log(n / sums["narrow"]).mean()
    lower_in_class = np.log(class_size / sums["wide_in_class"]).mean()
    upper_in_class = np.log(class_size / sums["narrow_in_class"]).mean()
    relevance = [upper - upper_in_class, lower - upper_in_class, upper - lower_in_class]
    return Bounded(upper, lower, upper), Bounded(*np.clip(relevance, 0, entropy(classes)))
