"""The information plane."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.extras import require


def plot_plane(
    ax: Any,
    beta: NDArray[Any],
    complexity: NDArray[Any],
    relevance: NDArray[Any],
    *,
    onset: float,
    bound: float,
) -> Any:
    """Relevance against complexity, the tangent of slope 1/``onset``, and the line at ``bound``."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(
            figsize=(5.2, 3.8), layout="constrained"
        )
    order = np.argsort(beta)
    marker = "o" if len(beta) <= 120 else None
    ax.plot(complexity[order], relevance[order], marker=marker, markersize=2.5, label="IB curve")
    top = bound if 0 < bound < math.inf else max(relevance.max(), 1e-3)
    if math.isfinite(onset):
        label = rf"onset: slope $1/\beta_c$, $\beta_c$ = {onset:.4g}"
        ax.plot([0, onset * top], [0, top], "--", color="C1", linewidth=1, label=label)
        ax.plot(0, 0, "o", color="C1", clip_on=False, zorder=3)
    if math.isfinite(bound):
        ax.axhline(bound, color="0.4", linestyle=":", linewidth=1, label=f"I(X;Y) = {bound:.4g}")
    ax.set(
        xlim=(0, 1.03 * complexity.max() or 1),
        ylim=(0, 1.06 * top),
        xlabel="Complexity I(X;Z), nats",
        ylabel="Relevance I(Y;Z), nats",
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="lower right")
    return ax
