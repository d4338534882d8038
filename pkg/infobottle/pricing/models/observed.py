"""A user's table of observed factors or test assets: its checks, and looking up months in it."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.pricing.data.column_names import is_risk_free, name_key
from infobottle.pricing.data.dates import period_length
from infobottle.pricing.data.panel import Panel, known_counts
from infobottle.pricing.models.core import MAX_FACTORS

#: Factors are in percent if most are larger than this.
_PERCENT_SIZE = 0.5
#: A factor repeats the others if it adds less than this share of their mean square.
RANK_TOLERANCE = 1e-12


def months_of(name: str, factors: pd.DataFrame) -> pd.PeriodIndex:
    """The month of each row of the argument called ``name``."""
    if not isinstance(factors, pd.DataFrame) or not isinstance(
        factors.index, pd.PeriodIndex | pd.DatetimeIndex
    ):
        raise ValueError(f"{name} must be a DataFrame indexed by month, as read_factors gives.")
    months = factors.index
    if isinstance(months, pd.DatetimeIndex):
        months = months.tz_localize(None).to_period("M")
    if (frequency := months.freqstr)[0] not in "MDB" or not len(months):
        raise ValueError(
            f"{name} has {len(months)} rows of frequency {frequency}; it must be monthly."
        )
    months = months if frequency == "M" else months.asfreq("M")
    if not months.is_unique:
        raise ValueError(
            f"{name} has several rows for {months[months.duplicated()][0]}; it must be monthly."
        )
    return months


class ObservedFactors(NamedTuple):
    """Factors by month. ``argument`` is what the user passed them as, for messages."""

    argument: str
    months: NDArray[np.int64]  # ordinals, ascending
    values: Floats
    names: list[str]

    @classmethod
    def from_columns(cls, argument: str, factors: pd.DataFrame, columns: list[int]) -> Self:
        """A checked copy of the columns at these positions."""
        months = months_of(argument, factors).asi8
        order = months.argsort()
        try:
            values = factors.iloc[order, columns].to_numpy(na_value=np.nan).astype(float, "C")
        except (TypeError, ValueError) as error:
            raise ValueError(f"{argument} must hold numbers: {error}") from None
        sizes = np.abs(values[np.isfinite(values)])
        if 2 * np.count_nonzero(sizes > _PERCENT_SIZE) > sizes.size:
            raise ValueError(
                f"The values of {argument} are in percent (their median size is "
                f"{np.median(sizes):.3g}); divide by 100."
            )
        return cls(argument, months[order], values, [str(factors.columns[c]) for c in columns])

    def to_frame(self) -> pd.DataFrame:
        months = pd.PeriodIndex.from_ordinals(self.months, freq="M")
        return pd.DataFrame(self.values, months, self.names, copy=True)

    def of_panel(self, panel: Panel) -> Floats:
        """A row for each of the panel's months. One without known returns needs none, and is 0."""
        known = known_counts(panel) > 0
        factors = np.zeros((len(known), len(self.names)))
        factors[known] = self.over_periods(panel.months.asi8[known], panel.months_per_period)
        return factors

    def over_periods(self, ends: NDArray[np.int64], months_per_period: int) -> Floats:
        """The factors, compounded over the periods that end in the months with these ordinals."""
        if months_per_period == 1:
            return self._at(ends)
        lags = range(0, months_per_period, period_length(np.diff(self.months)))
        return np.prod([1 + self._at(ends - lag) for lag in lags], axis=0) - 1

    def _at(self, months: NDArray[np.int64]) -> Floats:
        """The factors of the months with these ordinals, all of which must have been supplied."""
        rows = self.months.searchsorted(months)
        values = self.values.take(rows, axis=0, mode="clip")
        supplied = np.isfinite(values) & (self.months.take(rows, mode="clip") == months)[:, None]
        if not supplied.all():
            month, column = np.argwhere(~supplied)[0]
            raise ValueError(
                f"{self.argument} has no value of {self.names[column]!r} for "
                f"{pd.Period(ordinal=months[month], freq='M')}; supply it, or leave that month "
                "out of the panel."
            )
        return values


def all_factors(factors: pd.DataFrame) -> ObservedFactors:
    """Every column of the argument ``observed`` but a risk-free rate."""
    months_of("observed", factors)
    keys = [name_key(str(column)) for column in factors.columns]
    columns = [at for at, key in enumerate(keys) if not is_risk_free(key)]
    if not 1 <= len(columns) <= MAX_FACTORS:
        raise ValueError(
            f"observed has {len(columns)} factors, not counting a risk-free rate; it must have "
            f"from 1 to {MAX_FACTORS}."
        )
    if repeated := [factors.columns[at] for at in columns if keys.count(keys[at]) > 1]:
        raise ValueError(f"observed has more than one column for {repeated[0]!r}; keep one.")
    return ObservedFactors.from_columns("observed", factors, columns)


def matched_returns(
    returns: pd.DataFrame | pd.Series, months: pd.PeriodIndex, months_per_period: int
) -> pd.DataFrame:
    """The assets' returns over those periods, ending in ``months``, that ``returns`` has."""
    table = returns.to_frame() if isinstance(returns, pd.Series) else returns
    shared = months[months.isin(months_of("returns", table))]
    columns = [i for i, name in enumerate(table.columns) if not is_risk_free(name_key(str(name)))]
    if shared.empty or not columns:
        raise ValueError(
            f"returns has no asset's return in the panel's months, {months[0]} to {months[-1]}."
        )
    assets = ObservedFactors.from_columns("returns", table, columns)
    values = assets.over_periods(shared.asi8, months_per_period)
    return pd.DataFrame(values, shared, table.columns[columns])
