"""The risk-free rate, as a decimal a month, whatever units it came in."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.text import listed
from infobottle.pricing.data.column_names import find_name, name_key
from infobottle.pricing.data.dates import as_periods, month_numbers
from infobottle.pricing.reading.read_factors import monthly_columns, seem_percent

#: What a rate is divided by, in each of its units.
UNITS = {"decimal": 1, "percent": 100, "annual-decimal": 12, "annual-percent": 1200}
#: US bills have paid at most 1.35% a month. Higher rates exist, but look like annual ones.
HIGHEST_EVIDENT_RATE = 0.015


def monthly_rates(
    source: Any, units: str | None, encoding: str, decimal: str | None, day_first: bool | None
) -> pd.Series:
    """Rates by month number, from a factor file, a frame with "RF", or a Series."""
    if units not in (None, *UNITS):
        raise ValueError(f"risk_free_units is {units!r}; it must be one of {listed(list(UNITS))}.")
    assumed: str | None = "decimal"
    if isinstance(source, str | os.PathLike):
        percent, assumed = "decimal" not in (units or ""), None
        source = monthly_columns(
            Path(source), percent, encoding, decimal, day_first, "risk_free_encoding"
        )
    if isinstance(source, pd.DataFrame):
        names = [str(name) for name in source.columns]
        # The size of the market's excess return shows the units of the whole table. A column
        # that is only called Mkt may be a price, or one plus the return.
        market = source.loc[:, [name_key(name) == "mktrf" for name in names]]
        if len(sizes := market.select_dtypes("number").dropna().to_numpy(np.float64).ravel()):
            assumed = "percent" if seem_percent(sizes) else "decimal"
        j = find_name("RF", names)
        source = None if j is None else source.iloc[:, j]
    if not isinstance(source, pd.Series) or source.dtype.kind not in "iuf":
        raise ValueError(
            "risk_free must be a Series of rates indexed by month, or a factor file or DataFrame "
            'with a column "RF".'
        )
    months = month_numbers(source.index.tolist(), day_first, lambda i: "risk_free's index")
    if (index := pd.Index(months)).has_duplicates:
        month = as_periods(months[index.duplicated()])[0]
        raise ValueError(f"risk_free repeats {month}; it must have one rate a month.")
    rates = source.to_numpy(np.float64, na_value=np.nan)
    index, rates = index[np.isfinite(rates)], rates[np.isfinite(rates)]
    return pd.Series(rates / UNITS[units or _evident_units(rates, assumed)], index)


def _evident_units(rates: NDArray[np.float64], assumed: str | None) -> str:
    """The ``assumed`` units, unless the size of the rates leaves them in doubt."""
    highest = np.abs(rates).max(initial=0)
    is_round = np.allclose(rates, rates.round(2), rtol=0, atol=1e-9)
    if assumed is None:
        doubt = f"risk_free reaches {highest:g}, in a file with no Mkt-RF to show its units"
    elif (monthly := highest / UNITS[assumed]) > HIGHEST_EVIDENT_RATE:
        doubt = f"risk_free reaches {highest:g}, which would be {monthly:.1%} a month"
    elif assumed == "decimal" and highest and is_round:
        doubt = "risk_free has only two decimals, as if in percent"
    elif assumed == "percent" and highest <= HIGHEST_EVIDENT_RATE and not is_round:
        doubt = f"risk_free reaches only {highest:g}, as if in decimals, but Mkt-RF is in percent"
    else:
        return assumed
    raise ValueError(
        f'{doubt}. State its units: risk_free_units="decimal" or "percent" for a monthly rate, '
        'and "annual-decimal" or "annual-percent" for an annual one.'
    )


def rates_in(rates: pd.Series, months: NDArray[np.int64]) -> NDArray[np.float64]:
    positions = rates.index.get_indexer(months)
    if (positions < 0).any():
        absent = as_periods(np.unique(months[positions < 0]))
        raise ValueError(
            f"risk_free has no rate for {len(absent)} of the panel's months, from {absent[0]} to "
            f"{absent[-1]}. Supply rates that cover every month with a return."
        )
    return rates.to_numpy()[positions]
