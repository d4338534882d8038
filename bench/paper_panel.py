"""A generated panel shaped like the paper's, as frames or as a CSV file."""

import numpy as np
import pandas as pd

ROWS, MONTHS, CHARACTERISTICS, MISSING = 3_800_000, 767, 94, 0.3


def monthly_frames(n_rows=ROWS, n_characteristics=CHARACTERISTICS, n_months=MONTHS, seed=0):
    """A frame for each month from March 1957, with ever more stocks: 1,100 to 8,800 at full size.

    Characteristics persist, have ten decimals as in the published files, and are 30% missing.
    Three of them drive loadings on three factors, beside a market factor.
    """
    rng = np.random.default_rng(seed)
    growth = np.linspace(1, 8, n_months)
    sizes = np.diff(np.round(n_rows * np.append(0, growth.cumsum()) / growth.sum())).astype(int)
    names = [f"c{j + 1}" for j in range(n_characteristics)]
    state = rng.standard_normal((sizes.max(), n_characteristics))
    for month, n in zip(pd.period_range("1957-03", periods=n_months, freq="M"), sizes, strict=True):
        state[:n] = 0.95 * state[:n] + 0.312 * rng.standard_normal((n, n_characteristics))
        a, b, c = np.tanh(state[:n, :3]).T
        factors = rng.normal(0.008, 0.045, 4)
        returns = factors @ [np.ones(n), a, a * b, np.abs(c)] + 0.1 * rng.standard_t(5, n)
        values = np.where(rng.random((n, n_characteristics)) < MISSING, np.nan, state[:n].round(10))
        keys = {"permno": 10_000 + np.arange(n), "date": int(month.strftime("%Y%m28"))}
        yield pd.concat(
            [pd.DataFrame(keys | {"ret": returns.round(6)}), pd.DataFrame(values, columns=names)],
            axis=1,
        )


def frame(*arguments, **options):
    return pd.concat(monthly_frames(*arguments, **options), ignore_index=True)


def write_csv(path, frames):
    import pyarrow as pa
    import pyarrow.csv

    with open(path, "wb") as file:
        for i, month in enumerate(frames):
            table = pa.Table.from_pandas(month, preserve_index=False)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=i == 0))
