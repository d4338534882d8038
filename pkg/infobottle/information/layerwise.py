"""The result of ``layerwise_information``."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Array
from infobottle.common.devices import find_device
from infobottle.common.public import public
from infobottle.counting.labels import on_host
from infobottle.information.plotting import plot_layers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class LayerwiseInformation:
    """Estimates of I(layer; y), in nats.

    Attributes
    ----------
    values : array, shape (layers, groups)
        The estimates.
    groups : ndarray, shape (groups,)
        The sorted labels; ``[0]`` if there were none.
    null : array, shape (permutations, layers, groups)
        The estimates with y shuffled within each group.
    live_units : array, shape (layers, groups)
        How many of the layer's columns vary within the group.
    names : tuple of str
        The layers' keys, or their positions.
    method : str
        The estimator that made them.
    chosen : ndarray of str, shape (layers, groups), or None
        The candidate that ``"auto"`` took for each estimate. None for the other methods.
    """

    values: Array
    groups: NDArray[Any]
    null: Array
    live_units: Array
    names: tuple[str, ...]
    method: str
    chosen: NDArray[np.str_] | None = None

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
        names = self.names if names is None else [str(name) for name in names]
        if len(names) != (n_layers := len(self.values)):
            raise ValueError(f"names has {len(names)} entries, but there are {n_layers} layers.")
        values, null = _host(self.values), _host(self.null)
        return plot_layers(ax, values, null, names=names, method=self.method, note=note)


def _host(array: Array) -> NDArray[np.float64]:
    return np.asarray(on_host(array), np.float64)
