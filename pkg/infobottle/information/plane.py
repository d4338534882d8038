"""The information plane of a network: I(X;T) against I(T;Y), for each layer T and each epoch.

This file reads the layers and holds the result. ``plane_estimates`` has the formulas.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array, Floats, host_copy, like, to_floats
from infobottle.common.checks import real_number, thread_count, whole_number
from infobottle.common.public import public
from infobottle.common.text import listed, short_repr
from infobottle.counting import axes
from infobottle.information.plane_estimates import Bounded, entropy, with_bins, with_noise
from infobottle.information.plane_plot import plot_paths
from infobottle.information.samples import keyed_layers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_BINS = 30
#: Within these, the noise's variance and its inverse are far from the limits of float32.
_LEAST_NOISE, _MOST_NOISE = 1e-15, 1e15


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class InformationPlane:
    """Where each layer lies in the information plane, in nats.

    Attributes
    ----------
    complexity, relevance : arrays, shape (layers,) or (epochs, layers)
        I(X;T) and I(T;Y). With noise they come from the upper bound on each entropy.
    complexity_bounds, relevance_bounds : arrays, shape (2, layers) or (2, epochs, layers)
        A lower and an upper bound on each. With bins, both equal the value.
    names : tuple of str
        The layers' keys, or their positions.
    epochs : ndarray or None
        The number of each epoch, if there are epochs.
    max_complexity, max_relevance : float
        ln n and H(Y), which a layer reaches if it tells all n rows apart.
    """

    complexity: Array
    relevance: Array
    complexity_bounds: Array
    relevance_bounds: Array
    names: tuple[str, ...]
    epochs: NDArray[Any] | None
    max_complexity: float
    max_relevance: float

    def __repr__(self) -> str:
        return short_repr(self, "complexity", "relevance", "max_complexity", "max_relevance")

    def plot(self, ax: "Axes | None" = None, *, names: Sequence[str] | None = None) -> "Axes":
        """Draw relevance against complexity: a path for each layer, coloured by epoch.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The default is a new figure.
        names : sequence of str, optional
            Labels for the layers, in place of their own names.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> x = np.random.default_rng(0).normal(size=(500, 2))
        >>> information_plane([x, x[:, 0]], x[:, 0] > 0).plot().get_xlabel()
        'Complexity I(X;T), nats'
        """
        names = self.names if names is None else [str(name) for name in names]
        if len(names) != (n_layers := len(self.names)):
            raise ValueError(f"names has {len(names)} entries, but there are {n_layers} layers.")
        return plot_paths(
            ax,
            host_copy("complexity", self.complexity).reshape(-1, n_layers),
            host_copy("relevance", self.relevance).reshape(-1, n_layers),
            names=names,
            epochs=self.epochs,
            limits=(self.max_complexity, self.max_relevance),
        )


def information_plane(
    layers: Any,
    y: Array,
    *,
    bins: int | Array | None = None,
    noise: float | None = None,
    y_bins: int | Array | None = None,
    epochs: Sequence[float] | None = None,
    threads: int | None = None,
) -> InformationPlane:
    """I(X;T) and I(T;Y) for every layer T, after binning it or adding noise to it, in nats.

    The values describe these rows at this resolution. For what a layer says about the y of new
    rows, use `layerwise_information`.

    Parameters
    ----------
    layers : mapping or sequence of arrays, or a sequence of those
        Activations on the CPU, each of shape (n,) or (n, ...). A sequence of mappings has one for
        each epoch, all with the same layers and rows.
    y : array, shape (n,) or (n, d)
        Class labels, one-hot rows, or measurements, which are binned as by `joint_table`.
    bins : int or array of edges, optional
        Bins for each unit; the default is 30. They are of equal width, from the layer's least
        value to its greatest over all units and epochs. Edges serve for every layer.
    noise : float, optional
        In place of bins, the standard deviation of Gaussian noise on every unit. Nothing is
        drawn at random. Time grows as n² times the units, and memory as n times the units.
    y_bins : int or array of edges, optional
        Bins for y, as in `joint_table`.
    epochs : sequence of numbers, optional
        The number of each epoch, for the plot. The default counts from 0.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

    Returns
    -------
    InformationPlane

    Examples
    --------
    >>> bits = np.arange(4096)[:, None] >> np.arange(12) & 1
    >>> plane = information_plane({"all": bits, "two": bits[:, :2]}, bits[:, 0])
    >>> plane.complexity.round(4), plane.relevance.round(4)
    (array([8.3178, 1.3863]), array([0.6931, 0.6931]))
    """
    workers = thread_count(threads)
    if noise is not None:
        if bins is not None:
            raise ValueError("bins and noise are both set; give one of them.")
        noise = real_number("noise", noise, _LEAST_NOISE, _MOST_NOISE)
    snapshots, numbers = _read_epochs(layers, epochs)
    y_columns = axes.read_columns("y", y, y_bins, workers)
    classes = axes.trimmed("y", axes.combine("y", y_columns)).codes.astype(np.int64)

    found = []
    for key in snapshots[0]:
        history = {
            f"layers[{key!r}]" if numbers is None else f"layers[{index}][{key!r}]": snapshot[key]
            for index, snapshot in enumerate(snapshots)
        }
        found.append(_follow_layer(history, classes, bins=bins, noise=noise, threads=workers))
    # Each is indexed by the fields of Bounded, then by epoch and by layer.
    complexity, relevance = np.ascontiguousarray(np.transpose(found, (2, 3, 1, 0)))
    if numbers is None:
        complexity, relevance = complexity[:, 0], relevance[:, 0]
    source = next(iter(snapshots[0].values()))
    return InformationPlane(
        complexity=like(complexity[0], source),
        relevance=like(relevance[0], source),
        complexity_bounds=like(complexity[1:], source),
        relevance_bounds=like(relevance[1:], source),
        names=tuple(map(str, snapshots[0])),
        epochs=numbers,
        max_complexity=float(np.log(len(classes))),
        max_relevance=entropy(classes),
    )


def _is_epoch(item: Any) -> bool:
    """Whether this holds layers. A list of rows of numbers is itself a layer."""
    if isinstance(item, list | tuple):
        return any(getattr(layer, "ndim", 0) > 1 for layer in item)
    return isinstance(item, Mapping)


def _read_epochs(layers: Any, epochs: Any) -> tuple[list[Mapping[Any, Array]], NDArray[Any] | None]:
    """A mapping of layers for each epoch, and the epochs' numbers, or None if there are none."""
    keyed = keyed_layers(layers)
    has_epochs = not isinstance(layers, Mapping) and any(map(_is_epoch, keyed.values()))
    snapshots = [keyed_layers(one) for one in keyed.values()] if has_epochs else [keyed]
    for index, snapshot in enumerate(snapshots):
        if unshared := sorted(map(str, set(snapshot) ^ set(snapshots[0]))):
            raise ValueError(
                f"Only one of layers[0] and layers[{index}] has {listed(unshared)}; every epoch "
                "needs the same layers."
            )
    if epochs is None:
        return snapshots, np.arange(len(snapshots)) if has_epochs else None
    numbers = host_copy("epochs", epochs).copy()
    if numbers.shape != (len(snapshots),) or not np.isfinite(numbers).all():
        raise ValueError(f"epochs must be {len(snapshots)} finite numbers, one for each epoch.")
    return snapshots, numbers


def _read_layer(name: str, layer: Array, n: int) -> Floats:
    """The layer as floats of shape (n, units)."""
    values = to_floats(name, layer)
    if values.shape[:1] != (n,) or not values.size:
        raise ValueError(f"{name} has shape {values.shape}; it needs units for y's {n:,} rows.")
    return values.reshape(n, -1)


def _extent(name: str, values: Floats, threads: int) -> tuple[float, float]:
    """The least and the greatest value, which must all be finite."""
    extent = _native.column_extent(values, threads)
    if not extent.finite:
        row, unit = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"{name}[{row}, {unit}] is {values[row, unit]}; layers must be finite.")
    return extent.low, extent.high


def _follow_layer(
    history: dict[str, Array],
    classes: NDArray[np.int64],
    *,
    bins: Any,
    noise: float | None,
    threads: int,
) -> list[tuple[Bounded, Bounded]]:
    """One layer's complexity and relevance in each epoch. One epoch is converted at a time."""
    n = len(classes)
    extents = [_extent(name, _read_layer(name, one, n), threads) for name, one in history.items()]
    arrays = (_read_layer(name, one, n) for name, one in history.items())
    if noise is not None:
        return [with_noise(values, classes, noise, threads) for values in arrays]
    if np.ndim(bins) == 0:
        count = whole_number("bins", DEFAULT_BINS if bins is None else bins, maximum=axes.MAX_BINS)
        edges = np.linspace(np.min(extents), np.max(extents), count + 1)
    else:
        edges = host_copy("bins", bins)
        for name, (low, high) in zip(history, extents, strict=True):
            axes.checked_edges(name, edges, low, high)
    return [with_bins(values, classes, edges[1:-1], threads) for values in arrays]
