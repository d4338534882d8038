"""Draws the layers of a network in the information plane."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Colour is taken by the epochs, so each layer has a shape.
_MARKERS = "os^DvP<X>*ph"
_LINE_STYLE: dict[str, Any] = {"color": "0.7", "lw": 0.8, "zorder": 1}
_LIMIT_STYLE: dict[str, Any] = {"color": "0.4", "ls": ":", "lw": 1, "zorder": 0}
_LIMIT_TEXT: dict[str, Any] = {"color": "0.4", "size": "small", "textcoords": "offset points"}
_MARGIN = 1.07


def plot_paths(
    ax: "Axes | None",
    complexity: Floats,
    relevance: Floats,
    *,
    names: Sequence[str],
    epochs: NDArray[Any] | None,
    limits: tuple[float, float],
) -> "Axes":
    """Draw values of shape (epochs, layers), and return the axes. ``limits`` is ln n and H(Y)."""
    pyplot = require("matplotlib.pyplot", "plot")
    if ax is None:
        _, ax = pyplot.subplots(figsize=(6.4, 4.4), layout="constrained")
    handles = []
    for layer, marker in zip(range(len(names)), cycle(_MARKERS)):
        path = complexity[:, layer], relevance[:, layer]
        if epochs is None:
            handles.append(ax.scatter(*path, s=40, marker=marker, clip_on=False, zorder=2))
            continue
        ax.plot(*path, **_LINE_STYLE)
        points = ax.scatter(*path, c=epochs, s=22, marker=marker, lw=0, clip_on=False, zorder=2)
        handles.append(pyplot.Line2D([], [], color="0.3", marker=marker, ms=5, ls=""))
    if epochs is None:
        ax.plot(complexity[0], relevance[0], **_LINE_STYLE)
    else:
        whole_numbers = pyplot.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True)
        ax.figure.colorbar(points, ax=ax, label="Epoch", ticks=whole_numbers)

    max_complexity, max_relevance = limits
    ax.axvline(max_complexity, **_LIMIT_STYLE)
    ax.axhline(max_relevance, **_LIMIT_STYLE)
    ax.annotate("ln n", (max_complexity, 0), (3, 4), **_LIMIT_TEXT)
    ax.annotate("H(Y)", (0, max_relevance), (4, 3), **_LIMIT_TEXT)
    ax.set(xlim=(0, _MARGIN * max_complexity or 1), xlabel="Complexity I(X;T), nats")
    ax.set(ylim=(0, _MARGIN * max_relevance or 1), ylabel="Relevance I(T;Y), nats")
    ax.spines[["top", "right"]].set_visible(False)
    columns = 1 + (len(names) - 1) // len(_MARKERS)
    legend = ax.legend(handles, [""] * len(names), title="Layer", ncols=columns, fontsize="small")
    # Set afterwards, since Matplotlib gives a meaning to dollar signs and leading underscores.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False, usetex=False)
    return ax
