"""Which asset and month each row of a table belongs to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.assets import find_assets, tidy_labels
from infobottle.pricing.data.dates import NO_MONTH, as_periods, month_numbers
from infobottle.pricing.reading.columns import distinct
from infobottle.pricing.reading.raw_table import Table


def _sort_keys(months: NDArray[np.int64], codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """One number for each pair, which orders by month and then by asset."""
    return (months << 32) + codes


@dataclass(frozen=True)
class Keys:
    """A table's rows in order of month and asset, without those that have neither."""

    rows: NDArray[np.int64]
    months: NDArray[np.int64]
    codes: NDArray[np.int64]
    assets: pd.Index
    n_read: int

    def find(self, months: NDArray[np.int64], other: "Keys") -> NDArray[np.int64]:
        """Where each of the other's assets, in the given month, is among these rows; else −1."""
        codes = other.codes
        if other.assets is not self.assets:
            codes = find_assets(self.assets, other.assets)[codes]
        ours, theirs = _sort_keys(self.months, self.codes), _sort_keys(months, codes)
        found = np.minimum(np.searchsorted(ours, theirs), len(ours) - 1)
        return np.where((ours[found] == theirs) & (codes >= 0), found, -1)


def read_keys(table: Table, date: int, asset: int, day_first: bool | None) -> Keys:
    """The keys in the columns ``date`` and ``asset``. An asset may come only once a month."""
    (dates,), (labels,) = table.parts(date), table.parts(asset)
    date_codes, cells = distinct(table, date, dates)
    months = month_numbers(
        cells, day_first, lambda i: table.cell(date, int(np.argmax(date_codes == i)))
    )
    months = np.append(months, NO_MONTH)[date_codes]
    codes, assets = _asset_codes(table, asset, labels)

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
    if len(repeats := np.flatnonzero(order[1:] == order[:-1])):
        first, second = sorted(rows[repeats[0] : repeats[0] + 2])
        remedy = (
            "Keep one row for each asset and month."
            if date_codes[first] == date_codes[second]
            else "The dates differ, as in daily or weekly data: make the data monthly first."
        )
        raise ValueError(
            f"{table.label} repeats {table.names[asset]} {assets.tolist()[codes[first]]!r} in "
            f"{as_periods(months[[first]])[0]}, at {table.where(first)} and "
            f"{table.where(second)} ({len(repeats):,} repeated in all). {remedy}"
        )
    return Keys(rows, months[rows], codes[rows], assets, len(months) + table.n_skipped)


def refuse_non_monthly(label: str, keys: Keys) -> None:
    """Raise if assets recur, but never in the next month: then the returns are hardly monthly."""
    months = pd.unique(keys.months)
    if len(months) < 4 or len(keys.assets) == len(keys.codes):
        return
    if (keys.find(keys.months + 1, keys) >= 0).any():
        return
    raise ValueError(
        f"No asset in {label} has rows in two months running; its dates begin "
        f"{', '.join(map(str, as_periods(months[:3])))}. Returns must be monthly, not annual or "
        "quarterly, and years must have four digits. If these are monthly returns in chosen "
        "months, pass check_monthly=False."
    )


def _asset_codes(table: Table, j: int, column: pd.Series) -> tuple[NDArray[np.int64], pd.Index]:
    """Each row's position among the sorted labels, or −1."""
    codes, cells = distinct(table, j, column)
    if set(map(type, cells)) != {int}:
        cells = tidy_labels(cells, from_text=table.lines is not None)
    labels = sorted(set(cells) - {None})
    places = {label: i for i, label in enumerate(labels)}
    positions = np.array([*(places.get(cell, -1) for cell in cells), -1])
    fits = labels and isinstance(labels[0], int) and max(-labels[0], labels[-1]) < 2**63
    return positions[codes], pd.Index(np.array(labels) if fits else labels, name=table.names[j])
