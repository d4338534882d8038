"""A panel's ranked characteristics, as pandas and polars users find them.

Each function returns them in the order of the rows. The first three columns are permno, date and
ret, and all others are characteristics.
"""

import numpy as np
import polars as pl


def pandas_ranks(raw):
    months = raw.groupby("date")[list(raw.columns[3:])]
    ranks = months.rank().to_numpy(np.float32, copy=True)
    ranks *= (2 / (months.count() + 1)).to_numpy(np.float32)[months.ngroup()]
    return np.nan_to_num(ranks - 1, copy=False)


def polars_ranks(raw):
    values = pl.exclude("permno", "date", "ret")
    ranks = (values.rank() * 2 / (values.count() + 1) - 1).over("date")
    return raw.select(ranks.fill_null(0).cast(pl.Float32)).to_numpy()
