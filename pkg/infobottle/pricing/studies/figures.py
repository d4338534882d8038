"""Figures 1 and 2, at the width of a journal's page. A panel without data shows the reason."""

import textwrap
from typing import IO, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from infobottle.common.text import printable
from infobottle.information.layerwise import LayerwiseInformation
from infobottle.pricing.evaluation.scores import Scores

_WIDTH = 7.2
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}
_CAVEAT = (
    "True information cannot rise with depth in one network. This estimate, of what can be "
    "read out, can."
)


def save(figure: Figure, file: IO[bytes], kind: str) -> None:
    # Journals refuse Type 3 fonts, the default. Without a date, equal figures are equal files.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        metadata = {"CreationDate": None} if kind == "pdf" else None
        figure.savefig(file, format=kind, dpi=200, metadata=metadata)


def _explain(ax: Axes, reason: str) -> None:
    text = textwrap.fill(printable(reason), 34)
    literal: dict[str, Any] = {"parse_math": False, "usetex": False, "transform": ax.transAxes}
    ax.text(0.5, 0.5, text, ha="center", va="center", color="0.35", size="small", **literal)


@matplotlib.rc_context(_STYLE)
def information_figure(parts: dict[str, LayerwiseInformation | str], setting: str) -> Figure:
    figure = Figure((_WIDTH, 3.5), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    heights: list[float] = []
    legend: Any = None
    for letter, ax, (part, result) in zip("ab", axes, parts.items(), strict=False):
        title = f"({letter}) {part.capitalize()} months"
        if isinstance(result, str):
            _explain(ax, result)
            ax.set(title=title, xticks=[], yticks=[])
            continue
        legend = result.plot(ax, note=False).get_legend()
        legend.remove()
        ax.set(title=f"{title}, {result.groups[0]} to {result.groups[-1]}", ylabel=None)
        ax.set_xlabel("Characteristics z, hidden layers, loadings β")
        heights += [ax.dataLim.ymin, ax.dataLim.ymax]
    if legend is not None:
        margin = 0.04 * np.ptp(heights) or 0.01
        axes[0].set_ylim(min(heights) - margin, max(heights) + margin)
        labels = ["Mean ± 2 s.e.", "One month", "Shuffled returns: a month", "Shuffled: the mean"]
        handles = [*axes[1].containers[:1], *legend.legend_handles[1:]]
        place: dict[str, Any] = {"loc": "outside upper center", "ncols": 4, "frameon": False}
        figure.legend(handles, labels[: len(handles)], **place)
    axes[0].set_ylabel("Information about returns (nats)")
    figure.supxlabel(f"Autoencoder with {setting}.\n{_CAVEAT}", size="small", color="0.35")
    return figure


@matplotlib.rc_context(_STYLE)
def returns_figure(cells: dict[tuple[bool, int], pd.DataFrame | str], setting: str) -> Figure:
    """``cells`` has each network's monthly results, by whether it has the bottleneck and depth."""
    depths = sorted({depth for _, depth in cells})
    figure = Figure((_WIDTH, 2.9), layout="constrained")
    axes = figure.subplots(1, len(depths), sharex=True, sharey=True)
    styles = {False: ("Without", "#c8551b", (0, (4, 1.5))), True: ("With", "#0b2f52", "-")}
    for letter, ax, depth in zip("abcdef", axes, depths, strict=False):
        ax.set_title(f"({letter}) {depth} hidden layer{'s' if depth > 1 else ''}")
        reasons = []
        for bottleneck, (word, color, dashes) in styles.items():
            months = cells[bottleneck, depth]
            if isinstance(months, str):
                reasons.append(f"{word} bottleneck: {months}")
                continue
            sharpe = Scores.from_months(months).tangency_sharpe
            label = f"{word} bottleneck" + ("" if sharpe is None else f" ({sharpe:.2f})")
            ends = (months.index + 1).insert(0, months.index[0]).to_timestamp()
            total = 100 * np.append(0, months["tangency"].cumsum())
            zorder = 2 if bottleneck else 3  # The dashed line lies over the solid one.
            line = {"color": color, "linestyle": dashes, "lw": 1.3, "zorder": zorder}
            ax.plot(ends, total, label=label.replace("-", "−"), **line)
        if reasons:
            _explain(ax, " ".join(reasons))
        if ax.lines:
            ax.legend(loc="upper left", frameon=False, fontsize="small", borderaxespad=0.2)
            ax.axhline(0, color="0.35", lw=0.6, zorder=1)
            locator = dates.AutoDateLocator(minticks=3, maxticks=6)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
    low, high = axes[0].get_ylim()
    axes[0].set(ylabel="Cumulative excess return (%)", ylim=(low, high + 0.2 * (high - low)))
    figure.supxlabel(
        f"Tangency portfolios of autoencoders with {setting}, scaled to 1% monthly volatility. "
        "Annual Sharpe ratios in brackets.",
        size="small",
        color="0.35",
    )
    return figure
