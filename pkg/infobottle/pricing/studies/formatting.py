"""A score by model and K, for the terminal, CSV and LaTeX. In each, a name stays text."""

import csv
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from infobottle.common.text import printable

#: Each score's title, the factor by which it is shown, and its format.
HEADINGS = {
    "total_r2": ("Out-of-sample total R² (%)", 100, ".2f"),
    "held_out_r2": ("Out-of-sample held-out R² (%)", 100, ".2f"),
    "predictive_r2": ("Out-of-sample predictive R² (%)", 100, ".2f"),
    "tangency_sharpe": ("Annual Sharpe ratio of the tangency portfolio", 1, ".2f"),
    "long_short_sharpe": ("Annual Sharpe ratio of the equal-weighted decile spread", 1, ".2f"),
    "value_weighted_sharpe": ("Annual Sharpe ratio of the value-weighted decile spread", 1, ".2f"),
    "n_active": ("Active factors", 1, ".1f"),
    "bottleneck": ("λ (0 for no bottleneck)", 1, ".2g"),
    "naive_r2": ("Out-of-sample predictive R² of the historical mean (%)", 100, ".2f"),
    "turnover": ("Turnover of the tangency portfolio (% of its gross book)", 100, ".0f"),
}

_LATEX = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    # After a line break, [ and * would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "²": "$^2$",
    "−": "$-$",
    "λ": r"$\lambda$",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau phi psi"
)
_LATEX |= {
    unicodedata.lookup(f"GREEK SMALL LETTER {name}"): f"$\\{name}$" for name in _GREEK.split()
}


@dataclass(frozen=True)
class Sheet:
    """``rows`` has, for each model and K, a value or the number of one of the ``notes``.

    ``errors`` has the text under each of a row's values, and ``legend`` says what that is.
    """

    title: str
    counts: list[int]
    rows: dict[str, list[float | int]]
    notes: list[str]
    style: str
    errors: dict[str, list[str]] = field(default_factory=dict)
    legend: str = ""


def sheet(
    score: str,
    models: list[str],
    counts: list[int],
    values: NDArray[Any],
    reasons: NDArray[Any],
    period: str,
) -> Sheet:
    title, scale, style = HEADINGS[score]
    notes: dict[str, int] = {}
    absent = "It needs two test months" + (", and market values." if "value" in score else ".")
    if score in ("naive_r2", "turnover"):
        absent = "It needs two test months, and release 0.1.0 did not record it."

    def cell(value: float, reason: str) -> float | int:
        if math.isnan(value):
            return notes.setdefault(reason or absent, len(notes) + 1)
        return scale * float(value)

    rows = {name: list(map(cell, values[i], reasons[i])) for i, name in enumerate(models)}
    return Sheet(f"{title}, {period}", counts, rows, list(notes), style)


def error_text(score: str, own: float, paired: float = math.nan) -> str:
    """Such as "(3.40) [0.13]", on the score's scale. An error that is NaN is left out."""
    _, scale, style = HEADINGS[score]
    marks = {"({})": own, "[{}]": paired}
    return " ".join(
        mark.format(format(scale * error, style))
        for mark, error in marks.items()
        if not math.isnan(error)
    )


def _width(text: str) -> int:
    """The columns that the text takes in a terminal."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def as_text(sheet: Sheet) -> str:
    rows = [["Model", *(f"K={k}" for k in sheet.counts)]]
    for name, cells in sheet.rows.items():
        shown = (f"n/a({c})" if isinstance(c, int) else format(c, sheet.style) for c in cells)
        rows.append([printable(name), *shown])
        if any(errors := sheet.errors.get(name, [])):
            rows.append(["", *errors])
    first = max(_width(row[0]) for row in rows)
    rest = 2 + max(len(cell) for row in rows for cell in row[1:])
    lines = [
        name + " " * (first - _width(name)) + "".join(cell.rjust(rest) for cell in cells)
        for name, *cells in rows
    ]
    lines.insert(1, "-" * (first + rest * len(sheet.counts)))
    lines += textwrap.wrap(printable(sheet.legend), 96)
    for number, note in enumerate(sheet.notes, 1):
        lines += textwrap.wrap(f"({number}) {printable(note)}", 96, subsequent_indent="    ")
    return "\n".join([sheet.title, *lines, ""])


def as_csv(sheet: Sheet) -> str:
    rows: list[list[Any]] = [["model", *(f"K={k}" for k in sheet.counts), "notes"]]
    for name, cells in sheet.rows.items():
        empty = {k: c for k, c in zip(sheet.counts, cells, strict=True) if isinstance(c, int)}
        notes = (
            f"K={','.join(str(k) for k in empty if empty[k] == n)}: {sheet.notes[n - 1]}"
            for n in dict.fromkeys(empty.values())
        )
        values = ("n/a" if isinstance(c, int) else float(f"{c:.6g}") for c in cells)
        rows.append([name, *values, " ".join(notes)])
    return _csv(rows)


def frame_as_csv(frame: pd.DataFrame) -> str:
    levels = [frame.index.get_level_values(name) for name in frame.index.names if name]
    labels = [(i if i.dtype.kind == "i" else i.astype(str)).tolist() for i in levels]
    columns = [*labels, *frame.to_numpy(object, na_value="").T.tolist()]
    return _csv([[*(level.name for level in levels), *frame], *zip(*columns, strict=True)])


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe leads."""

    def inert(cell: str) -> str:
        text = printable(cell)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text

    stream = io.StringIO()
    # Quoted, since a spreadsheet that splits at semicolons would otherwise find new cells in text.
    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([inert(c) if isinstance(c, str) else c for c in row] for row in rows)
    return stream.getvalue()


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in printable(text))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would make a dash.


def as_latex(sheet: Sheet) -> str:
    def cell(value: float | int) -> str:
        return f"n/a$^{{{value}}}$" if isinstance(value, int) else f"${value:{sheet.style}}$"

    rows = []
    for name, cells in sheet.rows.items():
        rows.append(" & ".join([_latex(name), *map(cell, cells)]))
        if any(errors := sheet.errors.get(name, [])):
            rows.append(" & ".join(["", *(rf"{{\footnotesize {error}}}" for error in errors)]))
    remarks = [_latex(sheet.legend)] if sheet.legend else []
    remarks += [f"$^{{{n}}}$\\,{_latex(note)}" for n, note in enumerate(sheet.notes, 1)]
    notes = r"\\ ".join(remarks)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(sheet.title)}.}}",
        rf"\begin{{tabular}}{{l{'r' * len(sheet.counts)}}}",
        r"\toprule",
        " & ".join(["Model", *(f"$K={k}$" for k in sheet.counts)]) + r" \\",
        r"\midrule",
        *(rf"{row} \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    if notes:
        lines.append(rf"\par\smallskip\parbox{{0.8\linewidth}}{{\footnotesize {notes}}}")
    return "\n".join([*lines, r"\end{table}", ""])
