"""The panel: stock-months, sorted by month and then asset, with ranked characteristics."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from infobottle.common.checks import whole_number
from infobottle.common.public import public
from infobottle.pricing.data.column_names import find_name
from infobottle.pricing.data.dates import month_of, period_length
from infobottle.pricing.data.report import Report

#: A month such as "1974-12" or a Period, or a count of months from the panel's start.
Cut: TypeAlias = str | pd.Period | int

#: Scoring packs about this many characteristic values at a time.
_BLOCK_VALUES = 2**23

#: Stands for a ``months_per_period`` that was not given.
_FROM_SPACING = 0

#: Such as 1974, 197412 or 19741231.
_DATE_AS_NUMBER = re.compile(r"(1[6-9]|2[0-5])\d\d(\d\d){0,2}")
_DTYPES = {"offsets": np.int64, "asset_codes": np.int32, "characteristics": np.float32}


@public("infobottle.pricing")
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
        The distinct asset labels.
    asset_codes : int32, (n,)
        Each row's position in ``assets``. No asset has two rows in one month.
    returns : float64, (n,)
        Excess returns in decimals. NaN where not known, as in a latest month: such a row gets a
        forecast, and takes no part in fitting or scoring.
    characteristics : float32, (n, P)
        Ranked each month into (-1, 1), with 0 for a missing value. No constant column, and P may
        be 0.
    names : tuple of str, (P,)
        The characteristics' names.
    market_values : float64, (n,), or None
        Market values before the return's month, for value weights. NaN where missing.
    report : Report or None
        What `read_panel` kept and dropped, and why.
    months_per_period : int
        The months over which each return is earned: 1, or 3 for quarterly returns and 12 for
        annual ones. Left out, it follows from the spacing of ``months``. Slices keep it.
    parent : Panel or None
        The panel from which `where` took these rows. Slices keep it.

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
    months_per_period: int = _FROM_SPACING
    parent: "Panel | None" = None

    def __post_init__(self) -> None:
        """Convert and check the arrays here, since native code trusts their types and sizes."""
        n_rows = len(self.returns)
        assets = self.assets if isinstance(self.assets, pd.Index) else pd.Index(self.assets)
        vars(self).update(assets=assets, names=tuple(self.names))
        shapes: dict[str, tuple[int, ...]] = {
            "offsets": (len(self.months) + 1,),
            "characteristics": (n_rows, len(self.names)),
            **dict.fromkeys(("returns", "asset_codes", "market_values"), (n_rows,)),
        }
        for name, shape in shapes.items():
            if name == "market_values" and self.market_values is None:
                continue
            array = np.ascontiguousarray(getattr(self, name), _DTYPES.get(name, np.float64))
            if array.shape != shape:
                raise ValueError(
                    f"The arrays do not match: {name} have shape {array.shape}, not {shape}."
                )
            vars(self)[name] = array
        self._check_rows()
        self._check_values()
        self._settle_period()

    def _check_rows(self) -> None:
        """Raise unless each row belongs to one month and one asset, which no other row does."""
        n_rows = len(self.returns)
        are_months = isinstance(self.months, pd.PeriodIndex) and self.months.dtype == "period[M]"
        if not are_months or (np.diff(self.months.asi8) <= 0).any():
            raise ValueError("The panel's months must be an ascending PeriodIndex of months.")
        ends = (self.offsets[0], self.offsets[-1])
        if n_rows == 0 or ends != (0, n_rows) or np.diff(self.offsets).min() < 1:
            raise ValueError(f"The panel's offsets must rise from 0 to its {n_rows} rows.")
        if self.asset_codes.min() < 0 or self.asset_codes.max() >= len(self.assets):
            raise ValueError("The asset_codes do not match: each must be a position in assets.")
        # Codes that fall only where a month begins, as a reader's do, need no closer look.
        falls = np.flatnonzero(self.asset_codes[1:] <= self.asset_codes[:-1]) + 1
        months = self.offsets.searchsorted(falls, "right") - 1
        for month in np.unique(months[self.offsets[months] != falls]):
            codes = np.sort(self.asset_codes[month_rows(self, month)])
            if len(repeated := codes[1:][codes[1:] == codes[:-1]]):
                raise ValueError(
                    f"Asset {self.assets[repeated[0]]} has two rows in {self.months[month]}; keep "
                    "one for each asset and month."
                )

    def _check_values(self) -> None:
        if np.isinf(self.returns).any():
            raise ValueError("The panel's returns must be finite, or NaN where they are not known.")
        with np.errstate(all="ignore"):
            total = self.characteristics.sum()  # A test of each value would need a large array.
        if not np.isfinite(total):
            raise ValueError(
                "The panel's characteristics must be finite ranks, with 0 for a missing value. "
                "read_panel ranks the raw values of a frame."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._settle_period()  # A pickle may have been made without the field.

    def _settle_period(self) -> None:
        length = self.months_per_period or period_length(np.diff(self.months.asi8))
        vars(self)["months_per_period"] = whole_number("months_per_period", length)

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
        counts = slice(self._position(months.start, "left"), self._position(months.stop, "right"))
        start, stop, _ = counts.indices(len(self.months))
        if start >= stop:
            raise ValueError(f"No month lies from {months.start} to {months.stop} in {self!r}.")
        offsets = self.offsets[start : stop + 1]
        rows = slice(offsets[0], offsets[-1])
        return self._part(self.months[start:stop], offsets - offsets[0], rows)

    def _part(
        self, months: pd.PeriodIndex, offsets: NDArray[np.int64], rows: slice | NDArray[np.int64]
    ) -> "Panel":
        part = copy.copy(self)  # Unlike a new panel, a copy is not checked again.
        vars(part).update(
            months=months,
            offsets=offsets,
            asset_codes=self.asset_codes[rows],
            returns=self.returns[rows],
            characteristics=self.characteristics[rows],
            market_values=None if self.market_values is None else self.market_values[rows],
        )
        return part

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

    def where(self, mask: ArrayLike) -> "Panel":
        """Keep some rows, such as the largest stocks, with the ranks that they have now.

        Parameters
        ----------
        mask : bool, (n,)
            True for each row to keep, in the panel's order. A mask made from ``returns`` looks
            ahead; one made from ``characteristics`` or ``market_values`` does not.

        Returns
        -------
        Panel
            A copy of those rows, without the months that have none left.

        Examples
        --------
        >>> from infobottle.pricing import simulate
        >>> panel = simulate(n_assets=50, n_months=36, n_characteristics=4)
        >>> panel.where(panel.characteristics[:, panel.position_of("c1")] > 0)
        Panel(36 months from 2000-01 to 2002-12, 900 rows, 4 characteristics)
        """
        keep = np.asarray(mask)
        if keep.dtype != bool or keep.shape != self.returns.shape:
            raise ValueError(
                f"mask has type {keep.dtype} and shape {keep.shape}; it must be True or False for "
                f"each of the panel's {len(self.returns):,} rows."
            )
        rows = np.flatnonzero(keep)
        if len(rows) == 0:
            raise ValueError(f"mask keeps no row of {self!r}.")
        offsets = rows.searchsorted(self.offsets)
        part = self._part(self.months[np.diff(offsets) > 0], np.unique(offsets), rows)
        vars(part)["parent"] = self
        return part

    def position_of(self, name: str) -> int | None:
        """Find the column of a characteristic.

        Parameters
        ----------
        name : str
            Its name, in any letter case and spacing.

        Returns
        -------
        int or None
            Its column in ``characteristics``, or None if the panel has none of that name.
        """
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
        return int(self.months.asi8.searchsorted(month_of(cut, last=side == "right").ordinal, side))


def known_counts(panel: Panel) -> NDArray[np.int64]:
    """How many returns are known in each month."""
    unknown_before = np.flatnonzero(np.isnan(panel.returns)).searchsorted(panel.offsets)
    return np.diff(panel.offsets - unknown_before)


def listed_assets(panel: Panel) -> tuple[pd.Index, NDArray[np.int32]]:
    """``assets`` and ``asset_codes`` without the stocks that have no row, as in a slice."""
    listed = np.zeros(len(panel.assets), bool)
    listed[panel.asset_codes] = True
    return panel.assets[listed], (listed.cumsum(dtype=np.int32) - 1).take(panel.asset_codes)


def month_rows(panel: Panel, month: int) -> slice:
    return slice(*panel.offsets[month : month + 2].tolist())


def blocks(panel: Panel) -> Iterator[Panel]:
    """Consecutive runs of months, each small enough to copy."""
    labels = panel.offsets[:-1] * max(len(panel.names), 1) // _BLOCK_VALUES
    starts = np.flatnonzero(np.diff(labels, prepend=-1)).tolist()
    for start, stop in pairwise([*starts, len(labels)]):
        yield panel[start:stop]
