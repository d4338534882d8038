"""P-values of several estimates against the same permutations, corrected for their number."""

import numpy as np

from infobottle.common.arrays import Floats

#: Values this close are equal but for rounding, and a draw that ties counts against the estimate.
ROUNDING = 1e-10


def permutation_p_values(values: Floats, null: Floats, correction: str | None) -> Floats:
    """A p-value for each of ``values``, shape (tests,), from ``null``, shape (draws, tests)."""
    if correction not in ("max", "fdr", None):
        raise ValueError(f"correction is {correction!r}; it must be 'max', 'fdr' or None.")
    # Under the null, the data as given are one more draw.
    draws = np.vstack((values, null))
    if correction == "max":
        return _step_down(draws)
    p_values = (draws >= values - ROUNDING).mean(0)
    return p_values if correction is None else _false_discovery(p_values)


def _step_down(draws: Floats) -> Floats:
    """Westfall and Young's p-values: each test against the largest of itself and the weaker ones.

    Tests are put on one scale first, or the noisiest would set the bar for all. The scale treats
    the first row like the others, which keeps the p-values exact.
    """
    low, middle, high = np.quantile(draws, (0.1, 0.5, 0.9), axis=0)
    spread = np.where(high - low > ROUNDING, high - low, np.maximum(draws.std(0), ROUNDING))
    scores, bars = (draws - middle) / spread, (draws[0] - ROUNDING - middle) / spread
    weakest_first = np.argsort(bars)
    largest = np.maximum.accumulate(scores[:, weakest_first], axis=1)
    exceeded = (largest >= bars[weakest_first]).mean(0)
    p_values = np.empty(len(bars))
    p_values[weakest_first] = np.maximum.accumulate(exceeded[::-1])[::-1]
    return p_values


def _false_discovery(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values."""
    largest_first = np.argsort(p_values)[::-1]
    ranks = np.arange(len(p_values), 0, -1)
    adjusted = np.empty(len(p_values))
    adjusted[largest_first] = np.minimum.accumulate(p_values[largest_first] * len(ranks) / ranks)
    return adjusted
