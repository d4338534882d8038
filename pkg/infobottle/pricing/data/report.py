"""The account that a reader gives of its input."""

from dataclasses import dataclass

from infobottle.common.public import public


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
        The share of each characteristic's values that were missing, and so took the median.
    extreme_returns : int
        Returns of −99% or less, or 900% or more. They are kept, but may be codes.
    risk_free : float or None
        Twelve times the mean monthly rate that was subtracted.
    """

    rows_read: int
    rows_kept: int
    dropped: dict[str, int]
    unknown_returns: dict[str, int]
    dropped_columns: dict[str, str]
    missing: dict[str, float]
    extreme_returns: int = 0
    risk_free: float | None = None

    def __repr__(self) -> str:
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
        if self.risk_free is not None:
            lines.append(f"Subtracted a risk-free rate that averages {self.risk_free:.2%} a year.")
        lines += [f"Dropped column {name!r}: {why}." for name, why in self.dropped_columns.items()]
        if not self.missing:
            return "\n".join([*lines, "Characteristics: none."])
        worst = max(self.missing, key=self.missing.__getitem__)
        share = sum(self.missing.values()) / len(self.missing)
        most = f", most in {worst!r} ({self.missing[worst]:.1%})" if share else ""
        lines.append(f"Characteristics: {len(self.missing)}, {share:.1%} missing{most}.")
        return "\n".join(lines)
