"""The returns of outside test assets, checked and matched to the months of a model's factors."""

import pandas as pd

from infobottle.pricing.data.column_names import is_risk_free, name_key
from infobottle.pricing.models.observed import ObservedFactors, months_of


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
