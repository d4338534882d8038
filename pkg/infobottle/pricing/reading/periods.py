"""How many months each return covers, from the spacing of each asset's rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.dates import as_periods, period_length
from infobottle.pricing.reading.keys import Keys

#: Fewer dates than this show no pattern, so their returns are taken to be monthly.
_LEAST_DATES = 3


def find_period(label: str, keys: Keys, stated: int | None, check_monthly: bool) -> int:
    """The months that each return covers. Unless told, it refuses returns that are not monthly."""
    gaps = _gaps(keys)
    if stated is not None:
        if 2 * np.count_nonzero(gaps < stated) > len(gaps):
            raise ValueError(
                f"months_per_period is {stated}, but most rows of an asset in {label} lie closer "
                "together. Returns that overlap would look ahead; keep one row a period."
            )
        return stated
    length = period_length(gaps)
    if not check_monthly:
        return length
    months = pd.unique(keys.months)
    never_running = len(months) > _LEAST_DATES and len(gaps) > 0 and gaps.min() > 1
    if never_running or (length > 1 and len(months) >= _LEAST_DATES):
        raise ValueError(
            f"Assets in {label} seldom or never have rows in two months running; its dates begin "
            f"{', '.join(map(str, as_periods(months[:3])))}. Years must have four digits. For "
            "quarterly or annual returns, pass check_monthly=False. If these are monthly returns "
            "in chosen months, pass months_per_period=1."
        )
    return 1


def _gaps(keys: Keys) -> NDArray[np.int64]:
    """The months from each row back to its asset's row before, where there is one."""
    order = np.argsort(keys.codes, kind="stable")
    return np.diff(keys.months[order])[np.diff(keys.codes[order]) == 0]


def covered_months(months: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """The ``length`` months that a return of each date covers, (T, length).

    A return is dated by its last month, unless every date opens a calendar quarter or year.
    """
    opens_period = not (months % length).any()
    first = months if opens_period else months - (length - 1)
    return first[:, None] + np.arange(length)
