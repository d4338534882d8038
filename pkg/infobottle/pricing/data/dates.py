"""Calendar months, from dates in the forms that CRSP, SAS, Stata and spreadsheets write.

A date that could be read in two ways is refused, unless other dates in its column settle it.
"""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infobottle.pricing.data.cells import is_missing, plain_text, to_whole

#: Stands for a missing date among month numbers, which count from January 1970 as Periods do.
NO_MONTH = np.iinfo(np.int64).min

#: Years, half-years and quarters, in months.
_LONGER_PERIODS = (12, 6, 3)
#: The share of gaps that must be whole periods.
_REGULAR_SHARE = 0.9
_YEARS = range(1600, 2600)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_TIME = r"(?:[ t:]\d\d?:\d\d.*)?"
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAME, _GAP = r"(?P<name>[a-z]{3,9})\.?", r"[-/., ]{0,2}"
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)?",  # 195703, 19570329
        rf"{_YEAR}[-/.m:]{_MONTH}(?:[-/.]{_DAY})?",  # 1957-03-29, 1957m3
        rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}",  # 03/29/1957, 29.03.1957
        rf"{_MONTH}[-/.]{_YEAR}",  # 03/1957
        rf"(?:{_DAY}{_GAP})?{_NAME}{_GAP}{_YEAR}",  # 29MAR1957, Mar 1957
        rf"{_NAME}{_GAP}{_DAY}[-/., ]{{1,2}}{_YEAR}",  # March 29, 1957
        rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",  # 1957-Mar-29
    )
]
#: A year, a quarter, or an ISO month of any year, such as 9999-12.
_PERIOD = re.compile(r"[12]\d{3}(-?[Qq][1-4])?|\d{4}-(0[1-9]|1[0-2])")
_QUARTER = re.compile(r"\d{4}[-: ]?q[1-4]")
_SHORT_YEAR = re.compile(rf"(?:\d\d?[-/.]\d\d?[-/.]|(?:\d\d?{_GAP})?[a-z]{{3}}{_GAP})\d\d{_TIME}")


def as_periods(months: NDArray[np.int64]) -> pd.PeriodIndex:
    return pd.PeriodIndex.from_ordinals(months, freq="M", name="date")


def period_length(gaps: NDArray[np.int64]) -> int:
    """The months that a return covers, given the gaps in months between successive dates.

    Most quarterly dates are 3 months apart, and nearly all others a multiple of 3: a firm seldom
    changes its fiscal year. Dates with any other pattern are monthly ones with gaps.
    """
    for length in _LONGER_PERIODS:
        is_usual = 2 * np.count_nonzero(gaps == length) > len(gaps)
        if is_usual and np.mean(gaps % length == 0) >= _REGULAR_SHARE:
            return length
    return 1


def _text(cell: Any) -> str:
    whole = to_whole(cell)
    if whole is None and isinstance(cell, Real):
        return f"the fraction {cell}"  # 1957.10 would lose its zero, and pass for January.
    return plain_text(str(cell)).lower() if whole is None else str(whole)


def date_fields(cell: Any) -> dict[str, int] | None:
    """A date's year, month and day; or year, first and second, if those may be either way round."""
    if isinstance(cell, datetime.date | pd.Period):
        coarse = isinstance(cell, pd.Period) and cell.freqstr[0] in "QYA"
        return None if coarse else {"year": cell.year, "month": cell.month}
    text = _text(cell)
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    fields = {key: value for key, value in match.groupdict().items() if value}
    if name := fields.pop("name", None):
        starts = [month.startswith(name) for month in _MONTH_NAMES.split()]
        fields["month"] = starts.index(True) + 1 if any(starts) else 0
    return {key: int(value) for key, value in fields.items()}


def is_date(cell: str) -> bool:
    date = date_fields(cell)
    return date is not None and ("first" in date or _exists(date))


def month_numbers(
    cells: Sequence[Any], day_first: bool | None, place: Callable[[int], str]
) -> NDArray[np.int64]:
    """The month of each of a column's distinct cells. ``place(i)`` begins a message on cell i.

    ``day_first`` serves only where no cell settles the order, so one value suits several files.
    """
    dates = {i: date_fields(cell) for i, cell in enumerate(cells) if not is_missing(cell)}
    either_way = {i: date for i, date in dates.items() if date and "first" in date}
    day_first = _day_comes_first(either_way, cells, place, day_first)
    months = np.full(len(cells), NO_MONTH)
    for i, date in dates.items():
        if date and i in either_way:
            of_month, of_day = ("second", "first") if day_first else ("first", "second")
            date = {"year": date["year"], "month": date[of_month], "day": date[of_day]}
        if date is None or not _exists(date):
            raise ValueError(f"{place(i)} has {str(cells[i])[:60]!r}, {_fault(cells[i], date)}")
        months[i] = 12 * (date["year"] - 1970) + date["month"] - 1
    return months


def month_of(cut: str | pd.Period, last: bool = True, day_first: bool | None = None) -> pd.Period:
    """The month of a date typed as an argument. A year or a quarter gives its first or last."""
    if isinstance(cut, pd.Period) or _PERIOD.fullmatch(str(cut)):
        period = cut if isinstance(cut, pd.Period) else pd.Period(str(cut))
        return period.asfreq("M", "end" if last else "start")
    with suppress(ValueError):
        (month,) = month_numbers([cut], day_first, place=str)
        if month != NO_MONTH:
            return pd.Period(ordinal=month, freq="M")
    raise ValueError(f'{cut!r} is not a month, or not plainly one; write it as "1974-12".')


def _exists(date: dict[str, int]) -> bool:
    return date["year"] in _YEARS and 1 <= date["month"] <= 12 and 1 <= date.get("day", 1) < 32


def _day_comes_first(
    dates: dict[int, dict[str, int]],
    cells: Sequence[Any],
    place: Callable[[int], str],
    stated: bool | None,
) -> bool:
    """Whether dates such as 01/03/1957 begin with the day. A number above 12 shows it."""

    def count_months(day_first: bool) -> int:
        field = "second" if day_first else "first"
        return len({(date["year"], date[field]) for date in dates.values() if date[field] <= 12})

    for date in dates.values():
        if max(date["first"], date["second"]) > 12:
            # The stated order may be meant for another file, but one stray cell must not undo it.
            evident = date["first"] > 12
            stands = stated is not None and count_months(stated) > count_months(evident)
            return bool(stated) if stands else evident
    if stated is not None:
        return stated
    for i, date in dates.items():
        if date["first"] != date["second"]:
            raise ValueError(
                f"{place(i)} has {cells[i]!r}, and no date in the column shows whether the day or "
                "the month comes first. Pass day_first=True or day_first=False."
            )
    return False


def _fault(cell: Any, date: dict[str, int] | None) -> str:
    text = _text(cell)
    if _SHORT_YEAR.fullmatch(text):
        cause = "whose two-digit year leaves the century open"
    elif _QUARTER.fullmatch(text) or isinstance(cell, pd.Period):
        cause = "which is no month: date each quarter or year by its last month"
    elif re.fullmatch(r"-?\d{1,5}", text):
        cause = "a count that Excel, SAS and Stata would each take for another date"
    elif date and re.match(r"\d\d?\D\d\d?\D", text):
        cause = "which is no date if its day and month are in the order of the others"
    else:
        cause = "which is not a date"
    return f"{cause}. Write dates as 195703, 19570329, 1957-03, 03/29/1957 or 29MAR1957."
