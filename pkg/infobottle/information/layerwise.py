"""The result of ``layerwise_information``, and its plot."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Array
from infobottle.common.devices import find_device
from infobottle.common.extras import require
from infobottle.counting.labels import on_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAVEAT = (
    "A deterministic layer cannot add information about the target.\n"
    "Where the estimate rises with depth, it has become easier to read out."
)


@dataclass(frozen=True, repr=False, eq=False)
class LayerwiseInformation:
    """Estimates of I(layer; y), in nats.

    Attributes
    ----------
    values : array, shape (layers, groups)
    groups : ndarray, shape (groups,)
        The sorted labels; ``[0]`` if there were none.
    null : array, shape (permutations, layers, groups)
        The estimates with y shuffled within each group.
    live_units : array, shape (layers, groups)
        How many of the layer's columns vary within the group.
    names : tuple of str
        The layers' keys, or their positions.
    method : str
    """

    values: Array
    groups: NDArray[Any]
    null: Array
    live_units: Array
    names: tuple[str, ...]
    method: str

    def __repr__(self) -> str:
        n_layers, n_groups = self.values.shape
        means = np.array2string(_host(self.mean), precision=4, suppress_small=True, threshold=12)
        return (
            f"LayerwiseInformation(method={self.method!r}, layers={n_layers}, groups={n_groups}, "
            f"permutations={len(self.null)}, mean={means})"
        )

    @property
    def mean(self) -> Array:
        """Each layer's mean over the groups, shape (layers,)."""
        with find_device(values=self.values) or nullcontext():
            return self.values.mean(1)

    def plot(
        self, ax: "Axes | None" = None, *, names: Sequence[str] | None = None, note: bool = True
    ) -> "Axes":
        """Draw the information against depth.

        There is a faint line for each group, and their mean with two standard errors, which treat
        the groups as independent. With permutations, grey bands span two standard deviations of
        the null: for one group (light) and for the mean (dark).

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The default is a new figure.
        names : sequence of str, optional
            Labels for the layers, in place of their own names.
        note : bool
            Print the reminder that true information cannot rise with depth.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> from infobottle import layerwise_information
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
        >>> ax = layerwise_information({"input": x, "sign": x > 0}, x + noise).plot()
        >>> [label.get_text() for label in ax.get_xticklabels()]
        ['input', 'sign']
        """
        values, null = _host(self.values), _host(self.null)
        n_layers, n_groups = values.shape
        names = self.names if names is None else [str(name) for name in names]
        if len(names) != n_layers:
            raise ValueError(f"names has {len(names)} entries, but there are {n_layers} layers.")
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plot")
            _, ax = pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")
        depth = np.arange(n_layers)

        label, error = "Estimate", None
        if n_groups > 1:
            label = f"Mean of {n_groups:,} groups ± 2 s.e."
            error = 2 * values.std(1, ddof=1) / math.sqrt(n_groups)
            alpha = float(np.clip(1.6 / math.sqrt(n_groups), 0.03, 0.45))
            marker = "_" if n_layers == 1 else None
            ax.plot(depth, values, color="C0", lw=0.6, alpha=alpha, marker=marker, zorder=2)
        style: dict[str, Any] = {
            "color": "#0b2f52",
            "lw": 1.8,
            "elinewidth": 1.2,
            "capsize": 3,
            "ms": 4,
        }
        handles: list[Any] = [
            ax.errorbar(depth, values.mean(1), error, fmt="o-", label=label, zorder=4, **style)
        ]
        if n_groups > 1:
            handles += ax.plot([], [], color="C0", lw=0.8, alpha=0.6, label="One group")
        handles += _draw_null(ax, null)

        ax.axhline(0, color="0.35", lw=0.6, zorder=1)
        slanted = max(map(len, names)) * n_layers > 60
        ax.set_xticks(depth, names, parse_math=False, usetex=False)
        for text in ax.get_xticklabels() if slanted else ():
            text.set(rotation=35, ha="right", rotation_mode="anchor")
        ax.set(xlabel="Layer", xlim=(-0.3, n_layers - 0.7))
        ax.set_ylabel(f"Information about the target (nats, {self.method})")
        ax.spines[["top", "right"]].set_visible(False)
        # Room for the legend above the data.
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.14 * (high - low))
        ax.legend(handles=handles, loc="upper left", ncols=2, frameon=False, fontsize="small")
        if note:
            below: dict[str, Any] = {
                "xycoords": ax.xaxis.label,
                "textcoords": "offset points",
                "va": "top",
            }
            ax.annotate(_CAVEAT, (0.5, 0), (0, -5), ha="center", size="small", c="0.4", **below)
        return ax


def _host(array: Array) -> NDArray[np.float64]:
    return np.asarray(on_host(array), np.float64)


def _draw_null(ax: "Axes", null: NDArray[np.float64]) -> list[Any]:
    """The null's bands, pooled over permutations and groups so that a few of each suffice."""
    n_permutations, n_layers, n_groups = null.shape
    if n_permutations * n_groups < 2:
        return []
    # The bands run to the edges of the axes, so that a single layer has them too.
    depth = np.concatenate(([-0.3], np.arange(n_layers), [n_layers - 0.7]))
    centre = np.pad(null.mean((0, 2)), 1, "edge")
    spread = np.pad(2 * null.std((0, 2), ddof=1), 1, "edge")
    bands = [("Shuffled target", 1.0, "0.87")]
    if n_groups > 1:
        bands = [("Shuffled, one group", 1.0, "0.87"), ("Shuffled, mean", n_groups**-0.5, "0.62")]
    return [
        ax.fill_between(
            depth, centre - share * spread, centre + share * spread, fc=grey, label=label, zorder=0
        )
        for label, share, grey in bands
    ]
