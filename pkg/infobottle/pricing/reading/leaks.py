"""The guard against a characteristic that reveals the return beside it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from infobottle.common.text import listed


def refuse_leaks(names: Sequence[str], correlations: NDArray[np.float64], timing: str) -> None:
    """Raise if a characteristic's (P, T) monthly rank correlations with returns are too good.

    Over 24 months or more, that is a mean beyond both ±0.2 and twice their standard deviation;
    over 6 to 23 months, a mean beyond ±0.7. Honest predictors stay below 0.1, and exposures to a
    factor change sign with it.
    """
    known = ~np.isnan(correlations)
    n = known.sum(axis=1)
    mean = np.where(known, correlations, 0).sum(axis=1) / np.maximum(n, 1)
    squares = (np.where(known, correlations - mean[:, None], 0) ** 2).sum(axis=1)
    spread = np.sqrt(squares / np.maximum(n - 1, 1))
    bound = np.select([n >= 24, n >= 6], [np.maximum(0.2, 2 * spread), 0.7], np.inf)
    leaks = sorted(np.flatnonzero(np.abs(mean) > bound).tolist(), key=lambda j: -abs(mean[j]))
    if not leaks:
        return
    worst, rest = leaks[0], [names[j] for j in leaks[1:]]
    lag = 'lag it, pass timing="same-month" if no column is lagged yet'
    likewise = f" (likewise {listed(rest)})" if rest else ""
    raise ValueError(
        f"Characteristic {names[worst]!r} reveals the return that it is meant to predict: their "
        f"monthly rank correlation averages {mean[worst]:+.2f} over {n[worst]} months"
        f"{likewise}. To avoid look-ahead, "
        f"{'lag it' if timing == 'same-month' else lag}, or leave it out with exclude=. If it "
        "truly was known before the return's month, pass check_leaks=False."
    )
