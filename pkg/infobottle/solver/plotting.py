"""The figures of the solver: the information plane, and a rate-distortion function."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.extras import require

#: A curve of more points is drawn as a line alone.
_MOST_MARKERS = 120


def plot_plane(
    ax: Any,
    beta: NDArray[Any],
    complexity: NDArray[Any],
    relevance: NDArray[Any],
    *,
    onset: float,
    bound: float,
    held_out: NDArray[Any] | None = None,
    best: int | None = None,
) -> Any:
    """Relevance against complexity, the tangent of slope 1/``onset``, and the line at ``bound``.

    ``held_out`` is a second relevance for each point, and ``best`` the index of the one to mark.
    """
    ax = _axes(ax)
    _draw_curve(ax, beta, complexity, relevance, label="IB curve")
    top = bound if 0 < bound < math.inf else max(relevance.max(), 1e-3)
    if math.isfinite(onset):
        label = rf"onset: slope $1/\beta_c$, $\beta_c$ = {onset:.4g}"
        ax.plot([0, onset * top], [0, top], "--", color="C1", linewidth=1, label=label)
        ax.plot(0, 0, "o", color="C1", clip_on=False, zorder=3)
    if math.isfinite(bound):
        ax.axhline(bound, color="0.4", linestyle=":", linewidth=1, label=f"I(X;Y) = {bound:.4g}")
    bottom = 0.0
    if held_out is not None:
        _draw_curve(ax, beta, complexity, held_out, color="C2", label="held out")
        ax.plot(complexity[best], held_out[best], "*", color="C2", markersize=11, label="best")
        ax.axhline(0, color="0.4", linewidth=0.5)
        bottom, top = min(held_out.min(), 0), max(held_out.max(), top)
    ax.set(
        xlim=(0, 1.03 * complexity.max() or 1),
        ylim=(1.06 * bottom, 1.06 * top),
        xlabel="Complexity I(X;Z), nats",
        ylabel="Relevance I(Y;Z), nats",
    )
    ax.legend(frameon=False, loc="lower right" if held_out is None else "best")
    return ax


def plot_rate_distortion(
    ax: Any, beta: NDArray[Any], rate: NDArray[Any], distortion: NDArray[Any]
) -> Any:
    """The rate against the distortion."""
    ax = _axes(ax)
    _draw_curve(ax, beta, distortion, rate)
    ax.set(ylim=(0, 1.06 * rate.max() or 1), xlabel="Distortion", ylabel="Rate I(X;Z), nats")
    return ax


def _axes(ax: Any) -> Any:
    """The caller's axes or new ones, without the top and right of their frame."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(
            figsize=(5.2, 3.8), layout="constrained"
        )
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_curve(
    ax: Any, beta: NDArray[Any], across: NDArray[Any], up: NDArray[Any], **style: Any
) -> None:
    order = np.argsort(beta)
    marker = "o" if len(beta) <= _MOST_MARKERS else None
    ax.plot(across[order], up[order], marker=marker, markersize=2.5, **style)
