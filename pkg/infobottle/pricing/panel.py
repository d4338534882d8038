"""The panel: stock-months, sorted by month and then asset, with ranked characteristics."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Returns, and the characteristics that were known before each return's month.

    Attributes
    ----------
    months : PeriodIndex, (T,)
        The returns' months, ascending. There may be gaps.
    offsets : int64, (T + 1,)
        Month ``t`` holds rows ``offsets[t]`` up to ``offsets[t + 1]``, and is never empty.
    assets : Index
        The distinct asset labels; ``asset_codes`` gives each row's position in it.
    returns : float64, (n,)
        Excess returns in decimals. NaN where not known, as in a latest month: such a row gets a
        forecast, and takes no part in fitting or scoring.
    characteristics : float32, (n, P)
        Ranked each month into (-1, 1), with 0 for a missing value. No constant column.
    names : tuple of str, (P,)
    market_values : float64, (n,), or None
        Market values before the return's month, for value weights. NaN where missing.
    """

    months: pd.PeriodIndex
    offsets: NDArray[np.int64]
    assets: pd.Index
    asset_codes: NDArray[np.int32]
    returns: NDArray[np.float64]
    characteristics: NDArray[np.float32]
    names: tuple[str, ...]
    market_values: NDArray[np.float64] | None = None

    @property
    def dates(self) -> pd.PeriodIndex:
        """Each row's month."""
        return self.months.repeat(np.diff(self.offsets))
