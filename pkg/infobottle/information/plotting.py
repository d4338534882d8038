"""Draws layerwise information against depth, with its errors and its permutation null."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.common.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAVEAT = (
    "A deterministic layer cannot add information about the target.\n"
    "Where the estimate rises with depth, it has become easier to read out."
)
_MEAN_STYLE: dict[str, Any] = {"color": "#0b2f52", "lw": 1.8, "elinewidth": 1.2, "capsize": 3}
_NOTE_STYLE: dict[str, Any] = {"ha": "center", "va": "top", "size": "small", "color": "0.4"}
_MOST_LEVEL_CHARACTERS = 60  # along the axis; longer names are slanted


def plot_layers(
    ax: "Axes | None",
    values: Floats,
    null: Floats,
    *,
    names: Sequence[str],
    method: str,
    note: bool,
    null_kind: str,
    conditional: bool,
) -> "Axes":
    """Draw what ``LayerwiseInformation.plot`` describes, and return the axes."""
    n_layers, n_groups = values.shape
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")
    depth = np.arange(n_layers)

    label, error = "Estimate", None
    if n_groups > 1:
        label = f"Mean of {n_groups:,} groups ± 2 s.e."
        error = 2 * values.std(1, ddof=1) / np.sqrt(n_groups)
        alpha = float(np.clip(1.6 / np.sqrt(n_groups), 0.03, 0.45))
        marker = "_" if n_layers == 1 else None
        ax.plot(depth, values, color="C0", lw=0.6, alpha=alpha, marker=marker, zorder=2)
    mean = ax.errorbar(
        depth, values.mean(1), error, fmt="o-", ms=4, label=label, zorder=4, **_MEAN_STYLE
    )
    handles: list[Any] = [mean]
    if n_groups > 1:
        handles += ax.plot([], [], color="C0", lw=0.8, alpha=0.6, label="One group")
    handles += _draw_null(ax, null, "Shifted" if null_kind == "shift" else "Shuffled")

    ax.axhline(0, color="0.35", lw=0.6, zorder=1)
    ax.set_xticks(depth, names, parse_math=False, usetex=False)
    if max(map(len, names)) * n_layers > _MOST_LEVEL_CHARACTERS:
        for text in ax.get_xticklabels():
            text.set(rotation=35, ha="right", rotation_mode="anchor")
    ax.set(xlabel="Layer", xlim=(-0.3, n_layers - 0.7))
    quantity = "Conditional information" if conditional else "Information about the target"
    ax.set_ylabel(f"{quantity} (nats, {method})")
    ax.spines[["top", "right"]].set_visible(False)
    # Room for the legend above the data.
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.14 * (high - low))
    ax.legend(handles=handles, loc="upper left", ncols=2, frameon=False, fontsize="small")
    if note:
        below: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
        ax.annotate(_CAVEAT, xy=(0.5, 0), xytext=(0, -5), **below, **_NOTE_STYLE)
    return ax


def _draw_null(ax: "Axes", null: Floats, moved: str) -> list[Any]:
    """The null's bands, pooled over permutations and groups so that a few of each suffice."""
    n_permutations, n_layers, n_groups = null.shape
    if n_permutations * n_groups < 2:
        return []
    # The bands run to the edges of the axes, so that a single layer has them too.
    depth = np.concatenate(([-0.3], np.arange(n_layers), [n_layers - 0.7]))
    centre = np.pad(null.mean((0, 2)), 1, "edge")
    spread = np.pad(2 * null.std((0, 2), ddof=1), 1, "edge")
    bands = [(f"{moved} target", 1.0, "0.87")]
    if n_groups > 1:
        bands = [(f"{moved}, one group", 1.0, "0.87"), (f"{moved}, mean", n_groups**-0.5, "0.62")]
    return [
        ax.fill_between(
            depth, centre - share * spread, centre + share * spread, fc=grey, label=label, zorder=0
        )
        for label, share, grey in bands
    ]
