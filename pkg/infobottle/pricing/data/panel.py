"""The panel: stock-months, sorted by month and then asset, with ranked characteristics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.column_names import find_name
from infobottle.pricing.data.report import Report

#: A month such as "1974-12" or a Period, or a count of months from the panel's start.
Cut: TypeAlias = str | pd.Period | int

#: Scoring packs about this many characteristic values at a time.
_BLOCK_VALUES = 2**23

#: A year, a quarter, or an ISO month of any year, such as 9999-12.
_PERIOD = re.compile(r"[12]\d{3}(-?[Qq][1-4])?|\d{4}-(0[1-9]|1[0-2])")
_DATE_AS_NUMBER = re.compile(r"(1[6-9]|2[0-5])\d\d(\d\d){0,2}")


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Returns, and the characteristics that were known before each return's month.

    Attributes
    ----------
    months : PeriodIndex, (T,)
        The returns' months, ascending. There may be gaps.
    offsets : int64, (T + 1,)
        Month ``t`` holds rows ``offsets[t]`` up to ``offsets[t + 1]``, and is never empty.
    assets : Index
        The distinct asset labels; ``asset_codes`` gives each row's position in it.
    returns : float64, (n,)
        Excess returns in decimals. NaN where not known, as in a latest month: such a row gets a
        forecast, and takes no part in fitting or scoring.
    characteristics : float32, (n, P)
        Ranked each month into (-1, 1), with 0 for a missing value. No constant column.
    names : tuple of str, (P,)
    market_values : float64, (n,), or None
        Market values before the return's month, for value weights. NaN where missing.
    report : Report or None
        What `read_panel` kept and dropped, and why.

    Examples
    --------
    Slices count months, and share the panel's memory. Months by name include both ends.

    >>> from infobottle.pricing import simulate
    >>> panel = simulate(n_assets=50, n_months=36, n_characteristics=4)
    >>> panel[-12:]
    Panel(12 months from 2002-01 to 2002-12, 600 rows, 4 characteristics)
    >>> panel["2000-07":"2000-09"]
    Panel(3 months from 2000-07 to 2000-09, 150 rows, 4 characteristics)
    """

    months: pd.PeriodIndex
    offsets: NDArray[np.int64]
    assets: pd.Index
    asset_codes: NDArray[np.int32]
    returns: NDArray[np.float64]
    characteristics: NDArray[np.float32]
    names: tuple[str, ...]
    market_values: NDArray[np.float64] | None = None
    report: Report | None = None

    @property
    def dates(self) -> pd.PeriodIndex:
        """Each row's month."""
        return self.months.repeat(np.diff(self.offsets))

    def __repr__(self) -> str:
        return (
            f"Panel({len(self.months)} months from {self.months[0]} to {self.months[-1]}, "
            f"{len(self.returns):,} rows, {len(self.names)} characteristics)"
        )

    def __getitem__(self, months: slice) -> "Panel":
        if not isinstance(months, slice) or months.step not in (None, 1):
            raise ValueError(
                f"A panel takes a slice of months, as in panel[12:24] or "
                f'panel["1987-01":"1996-12"], not {months!r}.'
            )
        start, stop, _ = slice(
            self._position(months.start, "left"), self._position(months.stop, "right")
        ).indices(len(self.months))
        if start >= stop:
            raise ValueError(f"No month lies from {months.start} to {months.stop} in {self!r}.")
        rows = slice(self.offsets[start], self.offsets[stop])
        return replace(
            self,
            months=self.months[start:stop],
            offsets=self.offsets[start : stop + 1] - self.offsets[start],
            asset_codes=self.asset_codes[rows],
            returns=self.returns[rows],
            characteristics=self.characteristics[rows],
            market_values=None if self.market_values is None else self.market_values[rows],
        )

    def split(self, *cuts: Cut) -> tuple["Panel", ...]:
        """Cut the panel into consecutive parts, which share its memory.

        Parameters
        ----------
        *cuts : str, Period or int
            The last month of each part but the final one: a month such as ``"1974-12"``, or a
            count of months from the panel's start.

        Returns
        -------
        tuple of Panel
            One more than there are cuts.

        Examples
        --------
        >>> from infobottle.pricing import simulate
        >>> train, validation, test = simulate().split(60, "2009-12")
        >>> test
        Panel(60 months from 2010-01 to 2014-12, 12,000 rows, 50 characteristics)
        """
        edges = [0, *(self._position(cut, "right") or 0 for cut in cuts), len(self.months)]
        if any(start >= stop for start, stop in pairwise(edges)):
            raise ValueError(
                f"Cuts at {', '.join(map(str, cuts))} would leave a part empty or overlapping "
                f"another. They must ascend, and lie within the panel's {len(self.months)} "
                f'months, from "{self.months[0]}" to before "{self.months[-1]}".'
            )
        return tuple(self[start:stop] for start, stop in pairwise(edges))

    def position_of(self, name: str) -> int | None:
        """The column of a characteristic, whatever its letter case and spacing; None if absent."""
        return find_name(name, self.names)

    def _position(self, cut: Cut | None, side: Literal["left", "right"]) -> int | None:
        if cut is None:
            return None
        if isinstance(cut, Integral):
            # As a count, it would put every later month into panel[:197412].
            if int(cut) > 2 * len(self.months) and _DATE_AS_NUMBER.fullmatch(str(cut)):
                raise ValueError(
                    f"{cut} is a number, so it counts months, and the panel has "
                    f'{len(self.months)}. Write a date as text: "{cut}".'
                )
            return int(cut)
        return int(self.months.asi8.searchsorted(month_of(cut, side == "right"), side))


def month_of(cut: str | pd.Period, last: bool = True, day_first: bool | None = None) -> int:
    """A cut's month, counted as Periods do. A year or a quarter gives its first or last."""
    from infobottle.pricing.data.dates import one_month  # The readers import this module.

    if isinstance(cut, pd.Period) or _PERIOD.fullmatch(str(cut)):
        return pd.Period(cut).asfreq("M", "end" if last else "start").ordinal
    return one_month(cut, day_first)


def known_counts(panel: Panel) -> NDArray[np.int64]:
    known_before = panel.offsets - np.isnan(panel.returns).nonzero()[0].searchsorted(panel.offsets)
    return known_before[1:] - known_before[:-1]


def listed_assets(panel: Panel) -> tuple[pd.Index, NDArray[np.int32]]:
    """``assets`` and ``asset_codes`` without the stocks that have no row, as in a slice."""
    if (panel.offsets[1:] - panel.offsets[:-1]).max() == len(panel.assets):
        return panel.assets, panel.asset_codes
    listed = np.zeros(len(panel.assets), bool)
    listed[panel.asset_codes.astype(np.intp)] = True
    if listed.all():
        return panel.assets, panel.asset_codes
    return panel.assets[listed], (listed.cumsum(dtype=np.int32) - 1).take(panel.asset_codes)


def month_rows(panel: Panel, month: int) -> slice:
    return slice(*panel.offsets[month : month + 2].tolist())


def blocks(panel: Panel) -> Iterator[Panel]:
    """Consecutive runs of months, each small enough to copy."""
    if panel.characteristics.size <= _BLOCK_VALUES:
        yield panel
        return
    labels = panel.offsets[:-1] * max(len(panel.names), 1) // _BLOCK_VALUES
    starts = np.flatnonzero(np.diff(labels, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(labels)], strict=True):
        yield panel[start:stop]
