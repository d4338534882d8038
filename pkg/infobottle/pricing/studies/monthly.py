"""The monthly results that a study's fits recorded, joined across refits and across cells.

They stay arrays until a table is asked for, since a frame for each fit would take most of the time
that opening a study takes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.pricing.data.dates import as_periods
from infobottle.pricing.evaluation.scores import PERIOD_COLUMN
from infobottle.pricing.studies.schema import Record


class Months(NamedTuple):
    """The rows of `Model.evaluate`. A column is NaN where a fit did not record it."""

    ordinals: NDArray[np.int64]
    columns: dict[str, Floats]

    @classmethod
    def of_fit(cls, fit: Record) -> Self:
        columns = {name: np.array(values, float) for name, values in fit["months"].items()}
        return cls(ordinals_of(fit["dates"]), columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = dict.fromkeys(name for part in parts for name in part.columns)
        columns = {name: np.concatenate([part.column(name) for part in parts]) for name in names}
        return cls(np.concatenate([part.ordinals for part in parts]), columns)

    def column(self, name: str) -> Floats:
        return self.columns[name] if name in self.columns else np.full(len(self.ordinals), np.nan)

    @property
    def months_per_period(self) -> float:
        return self.columns[PERIOD_COLUMN][0] if PERIOD_COLUMN in self.columns else 1

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns, as_periods(self.ordinals))


def ordinals_of(dates: list[str]) -> NDArray[np.int64]:
    return np.array(dates, "datetime64[M]").astype(np.int64)


def by_cell(
    cells: dict[tuple[str, int], Months], models: list[str], counts: list[int]
) -> pd.DataFrame:
    """One table, indexed by model, K and date."""
    if not cells:
        return pd.DataFrame()
    whole = Months.joined(list(cells.values()))
    lengths = [len(months.ordinals) for months in cells.values()]
    positions = np.repeat([(models.index(name), counts.index(k)) for name, k in cells], lengths, 0)
    dates, date_codes = np.unique(whole.ordinals, return_inverse=True)
    # With its levels in the study's own order, pandas counts the index as sorted.
    levels, codes = [models, counts, as_periods(dates)], [*positions.T, date_codes]
    index = pd.MultiIndex(levels, codes, names=["model", "n_factors", "date"])
    return pd.DataFrame(whole.columns, index)
