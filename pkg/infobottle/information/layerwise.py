"""The result of ``layerwise_information``."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Array, like
from infobottle.common.devices import find_device
from infobottle.common.public import public
from infobottle.counting.labels import on_host
from infobottle.information.plotting import plot_layers
from infobottle.information.significance.p_values import permutation_p_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class LayerwiseInformation:
    """Estimates of I(layer; y), or of I(layer; y | given), in nats.

    Attributes
    ----------
    values : array, shape (layers, groups)
        The estimates.
    groups : ndarray, shape (groups,)
        The sorted labels; ``[0]`` if there were none.
    null : array, shape (permutations, layers, groups)
        The estimates with y permuted within each group.
    live_units : array, shape (layers, groups)
        How many of the layer's columns vary within the group.
    names : tuple of str
        The layers' keys, or their positions.
    method : str
        The estimator that made them.
    chosen : ndarray of str, shape (layers, groups), or None
        The candidate that ``"auto"`` took for each estimate. None for the other methods.
    null_kind : {"shuffle", "shift"}
        How y was permuted.
    conditional : bool
        Whether something was given.
    """

    values: Array
    groups: NDArray[Any]
    null: Array
    live_units: Array
    names: tuple[str, ...]
    method: str
    chosen: NDArray[np.str_] | None = None
    null_kind: str = "shuffle"
    conditional: bool = False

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

    def p_values(self, correction: str | None = "max") -> Array:
        """Test each layer's mean over the groups against the same mean in each permutation.

        Parameters
        ----------
        correction : {"max", "fdr", None}
            For the number of layers. ``"max"`` (Westfall and Young) bounds the chance of any false
            alarm, and loses little where layers are alike. ``"fdr"`` (Benjamini and Hochberg)
            bounds their expected share.

        Returns
        -------
        array, shape (layers,)
            None is below 1 / (1 + permutations).

        Examples
        --------
        >>> from infobottle import layerwise_information
        >>> x, noise, other = np.random.default_rng(0).normal(size=(3, 500))
        >>> result = layerwise_information([x, other], x + noise, n_permutations=99)
        >>> (result.p_values() < 0.05).tolist()
        [True, False]
        """
        if len(self.null) == 0:
            raise ValueError(
                "There is no null to test against; pass layerwise_information n_permutations=199."
            )
        found = permutation_p_values(
            _host(self.values).mean(1), _host(self.null).mean(2), correction
        )
        if device := find_device(values=self.values):
            with device:
                return device.upload(found)
        return like(found, self.values)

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
        return plot_layers(
            ax,
            values,
            null,
            names=names,
            method=self.method,
            note=note,
            null_kind=self.null_kind,
            conditional=self.conditional,
        )


def _host(array: Array) -> NDArray[np.float64]:
    return np.asarray(on_host(array), np.float64)
