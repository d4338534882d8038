"""The risk-free rate over each return's own period, as a decimal, whatever units it came in."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.text import listed
from infobottle.pricing.data.column_names import find_name, is_risk_free, name_key
from infobottle.pricing.data.dates import as_periods, period_length
from infobottle.pricing.reading.monthly_table import TextOptions, monthly_columns
from infobottle.pricing.reading.periods import covered_months
from infobottle.pricing.reading.read_factors import MONTHLY_RATES, has_two_decimals, seem_percent

#: What a rate is divided by, in each of its units.
UNITS = {"decimal": 1, "percent": 100, "annual-decimal": 12, "annual-percent": 1200}
#: US bills have paid at most 1.35% a month. Higher rates exist, but look like annual ones.
HIGHEST_EVIDENT_RATE = 0.015
#: The market's excess return. A column that is only called Mkt may be a price or a gross return.
_MARKET_NAMES = ("mktrf", "rmrf", "rmkt", "mktexcess")
#: A rate of another name, such as FRED's TB3MS, was joined to the factors and has its own units.
_FACTOR_RATE_NAMES = ("rf", "riskfree")


@dataclass(frozen=True)
class Rates:
    """Decimals by month number. Annual rates have been divided by 12."""

    values: pd.Series
    were_annual: bool

    def over(self, months: NDArray[np.int64], length: int) -> NDArray[np.float64]:
        """The rate over each period of ``length`` months with one of these dates."""
        covered = covered_months(months, length)
        rates = self.values.reindex(covered.ravel()).to_numpy().reshape(covered.shape)
        has_same_period = period_length(np.diff(self.values.index)) == length
        if has_same_period:  # The period's one rate may be dated by any of its months.
            result = np.fmax.reduce(rates, axis=1) * (length if self.were_annual else 1)
        else:
            result = rates.sum(axis=1) if self.were_annual else (1 + rates).prod(axis=1) - 1
        if np.isnan(result).any():
            absent = as_periods(months[np.isnan(result)])
            raise ValueError(
                f"risk_free has no rate for {len(absent)} of the panel's months, from {absent[0]} "
                f"to {absent[-1]}. Supply rates that cover every month of every return."
            )
        return result


def read_rates(source: Any, column: str | None, units: str | None, text: TextOptions) -> Rates:
    """The rates in a file, a frame or a Series."""
    if units not in (None, *UNITS):
        raise ValueError(f"risk_free_units is {units!r}; it must be one of {listed(list(UNITS))}.")
    if isinstance(source, pd.Series):
        frame = source.to_frame("RF" if source.name is None else source.name)
    elif isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        frame = source
    else:
        raise ValueError(
            f"risk_free is a {type(source).__name__}; it must be a Series of rates indexed by "
            'month, or a file or DataFrame with a column such as "RF".'
        )
    table = monthly_columns(frame, "risk_free", "decimal" not in (units or ""), text)
    rates = table.iloc[:, _rate_column(list(table.columns), column)].dropna()
    if units is None:
        checked = getattr(source, "attrs", {}).get(MONTHLY_RATES, ())
        is_known = rates.isin([0, *checked]) & (rates.abs() <= HIGHEST_EVIDENT_RATE)
        units = "decimal" if is_known.all() else _units_shown(rates, table)
    by_month = pd.Series(rates.to_numpy() / UNITS[units], rates.index.asi8)
    return Rates(by_month, were_annual=units.startswith("annual"))


def _rate_column(names: list[str], stated: str | None) -> int:
    """The stated column, or RF, or the only one named like a rate, or else the only one."""
    j = find_name(stated or "RF", names)
    if j is not None:
        return j
    usual = [j for j, name in enumerate(names) if is_risk_free(name)]
    if stated is None and len(usual) == 1:
        return usual[0]
    if stated is None and len(names) == 1 and name_key(names[0]) not in _MARKET_NAMES:
        return 0
    raise ValueError(
        f"risk_free has no column {stated or 'RF'!r}; set risk_free_column= to the rate's, among "
        f"{listed(names)}."
    )


def _units_shown(rates: pd.Series, table: pd.DataFrame) -> str:
    """The units of the market's return beside the rate, unless the rate leaves them in doubt.

    A rate alone never shows them: 0.004 a month is as likely as 0.004 a year.
    """
    market = table.loc[:, table.columns.map(name_key).isin(_MARKET_NAMES)].dropna().to_numpy()
    highest = rates.abs().max()
    is_round = has_two_decimals(rates)
    units = "percent" if market.size and seem_percent(market) else "decimal"
    if not market.size or name_key(str(rates.name)) not in _FACTOR_RATE_NAMES:
        doubt = f"risk_free reaches {highest:g}, and is no RF with a Mkt-RF to show its units"
    elif (monthly := highest / UNITS[units]) > HIGHEST_EVIDENT_RATE:
        doubt = f"risk_free reaches {highest:g}, which would be {monthly:.1%} a month"
    elif units == "decimal" and is_round:
        doubt = "risk_free has only two decimals, as if in percent"
    elif units == "percent" and highest <= HIGHEST_EVIDENT_RATE and not is_round:
        doubt = f"risk_free reaches only {highest:g}, as if in decimals, but Mkt-RF is in percent"
    else:
        return units
    raise ValueError(
        f'{doubt}. State its units: risk_free_units="decimal" or "percent" for a monthly rate, '
        'and "annual-decimal" or "annual-percent" for an annual one. CRSP\'s t30ret is "decimal", '
        'and FRED\'s rates are "annual-percent".'
    )
