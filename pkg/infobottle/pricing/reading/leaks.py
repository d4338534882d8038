"""The guard against look-ahead: a column that reveals the return beside it.

Each month has two rank correlations with returns: that of the column's level, and that of each
stock's change in rank since the month before. Unlagged momentum shows in the first. Unlagged size
shows only in the second, since a month's return is a small part of size, but nearly all of its
change. Honest predictors average below 0.1 in both, and exposures to a factor change sign with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle.common.text import listed
from infobottle.pricing.data.dates import as_periods
from infobottle.pricing.data.ranks import monthly_ranks, previous_places


class Bound(NamedTuple):
    """The most that honest correlations average, over at least ``n_months``."""

    n_months: int
    mean: float
    deviations: float  # The mean must also pass this many standard deviations over the months.


#: A few months may all favour one factor, so short spans get wide bounds. bench/leak_alarms.py
#: measures how often they refuse honest panels, and how often they catch a leak.
BOUNDS = {
    "level": (Bound(24, 0.2, 2), Bound(6, 0.7, 0), Bound(1, 0.97, 0)),
    "change": (Bound(24, 0.2, 2), Bound(6, 0.35, 3), Bound(3, 0.6, 5)),
}
#: Chance alone must not explain the mean: it lies this many standard errors from zero.
_LEAST_Z = 6.0
#: Fisher's z of a perfect correlation is infinite, though a few stocks give one by chance.
_HIGHEST_CORRELATION = 0.99
#: A panel may be joined from sources of which one is not lagged, so each year is tested too.
_STRETCH_MONTHS = 12
#: Up to this many rows are compared with the returns' own values, and this many must differ.
_COPY_SAMPLE, _LEAST_COPIED = 1000, 3
#: A copy may have been rounded to a float32.
_COPY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Leak:
    """A column that reveals the return. The strongest one's evidence goes into the message."""

    name: str
    strength: float
    evidence: str


class Guard:
    """Gathers the leaks among a panel's columns, and then refuses them all at once.

    `monthly_ranks` finds the correlations as it ranks, given ``return_ranks`` and ``previous``.
    """

    def __init__(
        self,
        returns: NDArray[np.float64],
        asset_codes: NDArray[np.int64],
        months: NDArray[np.int64],
        offsets: NDArray[np.int64],
    ) -> None:
        self.months = as_periods(months)
        rows = np.arange(len(returns))
        ranks, _ = monthly_ranks(lambda _: returns, 1, rows, offsets, threads=1)
        self.return_ranks = np.where(np.isnan(returns), np.nan, ranks[:, 0])
        self.previous = previous_places(asset_codes, offsets)
        moved = np.flatnonzero(np.abs(returns) > 0)
        self.sample = moved[:: len(moved) // _COPY_SAMPLE + 1]
        self.sampled_returns = returns[self.sample]
        self.leaks: list[Leak] = []

    def check_copy(self, name: str, sampled: NDArray[np.float64]) -> None:
        """Compare a column's values in the rows ``sample`` with the returns, in either unit.

        This finds a copy in a panel too small or too thin for correlations to show it.
        """
        for unit in (1, 100):
            same = np.isclose(sampled, unit * self.sampled_returns, rtol=_COPY_TOLERANCE, atol=0)
            if 2 * same.sum() > len(same) and len(set(sampled[same])) >= _LEAST_COPIED:
                self.leaks.append(Leak(name, np.inf, "it is a copy of it"))

    def check_correlations(self, names: list[str], summaries: NDArray[np.void]) -> None:
        """Judge the (P, T) summaries that `monthly_ranks` gave for these columns."""
        months, whole = self.months, slice(None)
        for span in (whole, *_stretches(len(months))):
            for kind, what in {"level": "its rank", "change": "the change in its rank"}.items():
                means, too_high = _judge(summaries[kind][:, span], BOUNDS[kind])
                for j in np.flatnonzero(too_high):
                    evidence = (
                        f"the monthly rank correlation of the return with {what} averages "
                        f"{means[j]:+.2f} over the months from {months[span][0]} to "
                        f"{months[span][-1]}"
                    )
                    # The whole panel's evidence is quoted before that of a single year.
                    self.leaks.append(Leak(names[j], abs(means[j]) + (span is whole), evidence))

    def refuse(self, timing: str, market_value: str | None) -> None:
        """Raise if any column leaks. ``market_value`` is the name of that of the value weights."""
        if not self.leaks:
            return
        leaks = sorted(self.leaks, key=lambda leak: (-leak.strength, leak.name))
        worst, *rest = dict.fromkeys(leak.name for leak in leaks)
        likewise = f" (likewise {listed(rest)})" if rest else ""
        lag = 'lag it, pass timing="same-month" if no column is lagged yet'
        if worst == market_value:
            role, remedy = "Market value", "name a lagged one in market_value=, and exclude= this"
        else:
            role, remedy = "Characteristic", "leave it out with exclude="
        raise ValueError(
            f"{role} {worst!r} reveals the return that it should precede: {leaks[0].evidence}"
            f"{likewise}. To avoid look-ahead, {'lag it' if timing == 'same-month' else lag}, or "
            f"{remedy}. If it truly was known before the return's month, pass check_leaks=False."
        )


def _stretches(n_months: int) -> Iterator[slice]:
    """Successive years. The last one ends with the panel, so it may overlap the one before."""
    if n_months > _STRETCH_MONTHS:
        for stop in (*range(_STRETCH_MONTHS, n_months, _STRETCH_MONTHS), n_months):
            yield slice(stop - _STRETCH_MONTHS, stop)


def _judge(
    correlations: NDArray[np.void], bounds: tuple[Bound, ...]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The mean of each row of (P, T) correlations, and whether it is too high to be honest."""
    known = correlations["n_pairs"] > 0
    values, n_months = np.where(known, correlations["value"], 0), known.sum(axis=1)
    mean = values.sum(axis=1) / np.maximum(n_months, 1)
    squares = (np.where(known, values - mean[:, None], 0) ** 2).sum(axis=1)
    deviation = np.sqrt(squares / np.maximum(n_months - 1, 1))
    passes = [
        (n_months >= bound.n_months)
        & (np.abs(mean) > np.maximum(bound.mean, bound.deviations * deviation))
        for bound in bounds
    ]
    # Without any link, Fisher's z of n pairs has a variance of 1 / (n − 3).
    weights = np.maximum(correlations["n_pairs"] - 3, 0)
    fisher = np.arctanh(values.clip(-_HIGHEST_CORRELATION, _HIGHEST_CORRELATION))
    z = (weights * fisher).sum(axis=1) / np.sqrt(np.maximum(weights.sum(axis=1), 1))
    return mean, np.any(passes, axis=0) & (np.abs(z) > _LEAST_Z)
