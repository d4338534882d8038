"""The account that a reader gives of its input."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from infobottle.common.public import public
from infobottle.common.text import printable

_LINE_WIDTH = 100


@public("infobottle.pricing")
@dataclass(frozen=True, repr=False)
class Report:
    """What `read_panel` kept and dropped, and why. Printing it gives a summary.

    Attributes
    ----------
    rows_read, rows_kept : int
        Rows of the source below its header, and rows of the panel.
    dropped : dict of str to int
        How many rows or returns were left out, by reason.
    unknown_returns : dict of str to int
        Rows kept without a return, by reason. They are ranked and get a forecast.
    dropped_columns : dict of str to str
        The reason for each column that did not become a characteristic by default.
    missing : dict of str to float
        Each characteristic that was used, with the share of its values that were missing, and so
        took the median.
    extreme_returns : int
        Returns of −99% or less, or 900% or more. They are kept, but may be codes.
    risk_free : float or None
        The mean rate that was subtracted, for a year. None if returns were taken as excess.
    first_seen : dict of str to str
        The first month of each characteristic that has no value when the panel begins, or "never".
    missing_codes : dict of str to int
        By column, how many values such as −999 were taken as missing.
    delisting_returns : int
        How many of CRSP's delisting returns were compounded in.
    months_per_period : int
        The months that each return was taken to cover.
    """

    rows_read: int
    rows_kept: int
    dropped: dict[str, int]
    unknown_returns: dict[str, int]
    dropped_columns: dict[str, str]
    missing: dict[str, float]
    extreme_returns: int = 0
    risk_free: float | None = None
    first_seen: dict[str, str] = field(default_factory=dict)
    missing_codes: dict[str, int] = field(default_factory=dict)
    delisting_returns: int = 0
    months_per_period: int = 1

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Report(**state)))  # Fields that a pickle lacks get their defaults.

    def __repr__(self) -> str:
        lines = [*self._on_rows(), *self._on_returns(), *self._on_columns()]
        wrapper = textwrap.TextWrapper(_LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        return "\n".join(wrapper.fill(printable(line)) for line in lines)

    def _on_rows(self) -> list[str]:
        lines = [f"Kept {self.rows_kept:,} of {self.rows_read:,} rows."]
        lines += [f"Dropped {count:,}: {reason}." for reason, count in self.dropped.items()]
        lines += [
            f"Kept {count:,} without a return: {reason}."
            for reason, count in self.unknown_returns.items()
        ]
        if self.extreme_returns:
            lines.append(
                f"Kept {self.extreme_returns:,} with a return of -99% or less, or 900% or more: "
                "check that none is a code for a missing one."
            )
        return lines

    def _on_returns(self) -> list[str]:
        lines = []
        if self.months_per_period > 1:
            lines.append(f"Took each return to cover {self.months_per_period} months.")
        if self.delisting_returns:
            lines.append(f"Compounded in {self.delisting_returns:,} delisting returns.")
        if self.risk_free is None:
            lines.append("Took the returns as excess returns: no risk-free rate was subtracted.")
        else:
            lines.append(f"Subtracted a risk-free rate that averages {self.risk_free:.2%} a year.")
        return lines

    def _on_columns(self) -> list[str]:
        lines = [
            f"Took {count:,} in {name!r} as missing: a code such as -999, below all other values."
            for name, count in self.missing_codes.items()
        ]
        lines += [f"Dropped column {name!r}: {why}." for name, why in self.dropped_columns.items()]
        if not self.missing:
            return [*lines, "Characteristics: none."]
        worst = max(self.missing, key=self.missing.__getitem__)
        share = sum(self.missing.values()) / len(self.missing)
        most = f", most in {worst!r} ({self.missing[worst]:.1%})" if share else ""
        lines.append(f"Characteristics: {len(self.missing)}, {share:.1%} missing{most}.")
        lines.append(f"Used: {', '.join(self.missing)}.")
        if self.first_seen:
            late = (f"{name} ({month})" for name, month in self.first_seen.items())
            lines.append(f"First seen late: {', '.join(late)}.")
        return lines
