"""Factor returns from the files of Kenneth French's data library."""

import io
import re
from pathlib import Path

import pandas as pd


def read_factors(path: str | Path) -> pd.DataFrame:
    """The monthly rows of a factor file, in decimals, indexed by month."""
    block = re.search(r"^,.*\n(\d{6}\s*,.*\n)+", Path(path).read_text(), re.MULTILINE)
    if block is None:
        raise ValueError(f"{path} has no block of monthly rows.")
    table = pd.read_csv(io.StringIO(block[0]), index_col=0, skipinitialspace=True) / 100
    table.index = pd.to_datetime(table.index, format="%Y%m").to_period("M").rename("date")
    return table.rename(columns=str.strip)
