"""Which asset and month each row of a table belongs to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.assets import find_assets, tidy_labels
from infobottle.pricing.data.dates import NO_MONTH, as_periods, month_numbers
from infobottle.pricing.reading.columns import distinct_cells
from infobottle.pricing.reading.raw_table import Table


def _sort_keys(months: NDArray[np.int64], codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """One number for each pair, which orders by month and then by asset."""
    return (months << 32) + codes


@dataclass(frozen=True)
class Keys:
    """A table's rows in order of month and asset, without those that have neither.

    CRSP repeats a row for each further distribution in its month. Such ``repeats`` are not among
    ``rows``, and ``originals`` has the row that stands for each.
    """

    rows: NDArray[np.int64]
    months: NDArray[np.int64]
    codes: NDArray[np.int64]
    assets: pd.Index
    n_read: int
    repeats: NDArray[np.int64]
    originals: NDArray[np.int64]

    def refuse_differing_repeats(self, table: Table, j: int, values: NDArray[np.float64]) -> None:
        """Raise unless repeated rows agree in column j, which has these values."""
        ours, theirs = values[self.originals], values[self.repeats]
        differ = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        if differ.any():
            i = int(np.argmax(differ))
            raise ValueError(
                f"{self.describe_repeat(table, i)}, and the rows differ in {table.names[j]!r}. "
                "Keep one row for each asset and month."
            )

    def describe_repeat(self, table: Table, i: int) -> str:
        """The start of a message about repeated row i."""
        kept = np.flatnonzero(self.rows == self.originals[i])
        (asset,) = self.assets[self.codes[kept]].tolist()
        return (
            f"{table.label} repeats {self.assets.name} {asset!r} "
            f"in {as_periods(self.months[kept])[0]}, at {table.where(self.originals[i])} and "
            f"{table.where(self.repeats[i])} ({len(self.repeats):,} repeated in all)"
        )

    def find(self, months: NDArray[np.int64], other: "Keys") -> NDArray[np.int64]:
        """Where each of the other's assets, in the given month, is among these rows; else −1."""
        codes = other.codes
        if other.assets is not self.assets:
            codes = find_assets(self.assets, other.assets)[codes]
        ours, theirs = _sort_keys(self.months, self.codes), _sort_keys(months, codes)
        found = np.minimum(np.searchsorted(ours, theirs), len(ours) - 1)
        return np.where((ours[found] == theirs) & (codes >= 0), found, -1)


def read_keys(table: Table, date: int, asset: int, day_first: bool | None) -> Keys:
    """The keys in the columns ``date`` and ``asset``. An asset may have only one date a month."""
    date_codes, cells = distinct_cells(table, date)
    months = month_numbers(
        cells, day_first, lambda i: table.cell(date, int(np.argmax(date_codes == i)))
    )
    months = np.append(months, NO_MONTH)[date_codes]
    codes, assets = _asset_codes(table, asset)

    undated, unnamed = months == NO_MONTH, codes < 0
    if (undated != unnamed).any():
        row = int(np.argmax(undated != unnamed))
        raise ValueError(
            f"{table.cell(date if undated[row] else asset, row)} is empty. Every row needs a date "
            "and an asset: fill it in, or delete the row."
        )
    rows = np.flatnonzero(~undated)
    if len(rows) == 0:
        raise ValueError(f"{table.label} has no rows with a date and an asset.")
    order = _sort_keys(months[rows], codes[rows])
    ascending = np.argsort(order, kind="stable")
    rows, order = rows[ascending], order[ascending]
    is_first = np.append(True, order[1:] != order[:-1])
    rows, repeats = rows[is_first], rows[~is_first]
    originals = rows[(is_first.cumsum() - 1)[~is_first]]
    n_read = len(months) + table.n_skipped
    keys = Keys(rows, months[rows], codes[rows], assets, n_read, repeats, originals)
    if (other_day := date_codes[repeats] != date_codes[originals]).any():
        raise ValueError(
            f"{keys.describe_repeat(table, int(np.argmax(other_day)))}. The dates differ, as in "
            "daily or weekly data: make the data monthly first."
        )
    return keys


def _asset_codes(table: Table, j: int) -> tuple[NDArray[np.int64], pd.Index]:
    """Each row's position among the sorted labels, or −1."""
    codes, cells = distinct_cells(table, j)
    if set(map(type, cells)) != {int}:
        cells = tidy_labels(cells, from_text=table.lines is not None, decimal=table.decimal)
    labels = sorted(set(cells) - {None})
    places = {label: i for i, label in enumerate(labels)}
    positions = np.array([*(places.get(cell, -1) for cell in cells), -1])
    fits = labels and isinstance(labels[0], int) and max(-labels[0], labels[-1]) < 2**63
    return positions[codes], pd.Index(np.array(labels) if fits else labels, name=table.names[j])
