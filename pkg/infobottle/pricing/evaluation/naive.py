"""The forecast that a model must beat: for every stock, the mean of all earlier returns.

A fitted model keeps each month's sum and count of known returns among the values of its state, as
``return_sums`` and ``return_counts``. One that was stored by release 0.1.0 lacks them.
"""

from typing import Any

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.pricing.data.panel import Panel, known_counts


def no_returns() -> dict[str, Any]:
    return {"return_sums": [], "return_counts": []}


def with_returns_of(panel: Panel, values: dict[str, Any]) -> dict[str, Any]:
    """A state's values, with the sums and counts of this later panel added."""
    if "return_sums" not in values:
        return values
    counts = known_counts(panel)
    return values | {
        "return_sums": values["return_sums"] + _return_sums(panel)[counts > 0].tolist(),
        "return_counts": values["return_counts"] + counts[counts > 0].tolist(),
    }


def naive_forecasts(panel: Panel, values: dict[str, Any], n_earlier: int) -> Floats:
    """For each row, the mean return before its month, from the state's first ``n_earlier`` on."""
    if "return_sums" not in values:
        return np.full(len(panel.returns), np.nan)
    sums = np.cumsum([sum(values["return_sums"][:n_earlier]), *_return_sums(panel)[:-1]])
    counts = np.cumsum([sum(values["return_counts"][:n_earlier]), *known_counts(panel)[:-1]])
    return (sums / np.maximum(counts, 1)).repeat(np.diff(panel.offsets))


def _return_sums(panel: Panel) -> Floats:
    known = np.where(np.isnan(panel.returns), 0, panel.returns)
    return np.add.reduceat(known, panel.offsets[:-1])
