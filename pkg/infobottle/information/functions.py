"""The public functions that estimate mutual information from samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from infobottle.common.arrays import Array
from infobottle.information.estimate import estimate
from infobottle.information.layerwise import LayerwiseInformation
from infobottle.information.problem import EstimatorOptions


def mutual_information(
    x: Array,
    y: Array,
    *,
    groups: Any = None,
    method: str = "ksg",
    k: int = 3,
    bins: int | None = None,
    threads: int | None = None,
) -> float | Array:
    """Estimate I(x; y) from paired samples, in nats.

    Estimates are not clipped at zero, so that their mean over independent samples is zero. Nothing
    is random, and the order of the rows does not matter.

    Parameters
    ----------
    x, y : array, shape (n,) or (n, d)
        Numbers, or one column of text or categorical class labels. Integers count as numbers.
        Constant columns are ignored.
    groups : array, shape (n,), optional
        A label for each row, of any sortable type. Each group gets its own estimate.
    method : {"ksg", "ksg2", "linear", "copula", "binned"}
        ``"ksg"`` and ``"ksg2"`` (nearest neighbours) see any dependence, but read low past some
        six columns. ``"linear"`` is what a linear read-out of x recovers about the ranks of y,
        and suits wide x. ``"copula"`` assumes a Gaussian copula. ``"binned"`` counts in
        equal-frequency bins, for a few columns.
    k : int
        Neighbours, for KSG. More give less variance and more bias.
    bins : int, optional
        Bins a column, for ``"binned"``. The default leaves about ten rows a cell.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

    Returns
    -------
    float, or array of shape (n_groups,) in the order of the sorted labels

    Warns
    -----
    EstimateWarning
        If the estimate is saturated (y is a function of x), or many rows are duplicates.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    >>> round(mutual_information(x, 0.6 * x + 0.8 * noise), 1)  # the truth is 0.223
    0.2
    """
    options, one_value = EstimatorOptions(method, k, bins), groups is None
    found = estimate({"x": x}, y, options, groups=groups, threads=threads, keep_float64=one_value)
    return float(found.values[0, 0, 0]) if one_value else found.values[0, 0]


def layerwise_information(
    layers: Sequence[Array] | Mapping[str, Array],
    y: Array,
    *,
    groups: Any = None,
    method: str = "linear",
    n_permutations: int = 0,
    k: int = 3,
    bins: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> LayerwiseInformation:
    """Estimate I(layer; y) for every layer within every group, in nats, in one native call.

    Parameters
    ----------
    layers : sequence or mapping of arrays, each of shape (n,) or (n, d)
        Activations, of any widths, input first. A mapping's keys name the layers in the plot.
    y, groups, method, k, bins, threads
        As in :func:`mutual_information`, except that the default method is ``"linear"``.
    n_permutations : int
        How often to shuffle y within each group and estimate again, which shows what no
        information looks like. Every layer sees the same shuffles.
    seed : int
        Fixes the shuffles.

    Returns
    -------
    LayerwiseInformation

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(6000, 8))
    >>> y = x[:, 0] + 2 * rng.normal(size=6000)
    >>> result = layerwise_information([x, x[:, 1:]], y, groups=np.arange(6000) // 2000)
    >>> result.values.shape, bool(result.mean[0] > 0.08), bool(abs(result.mean[1]) < 0.01)
    ((2, 3), True, True)
    """
    if (shape := getattr(layers, "shape", None)) is not None and len(shape) < 3:
        raise ValueError(
            f"layers is one array of shape {tuple(shape)}; pass a list of layers, such as [x]."
        )
    keyed = list(layers.items() if isinstance(layers, Mapping) else enumerate(layers))
    if not keyed:
        raise ValueError("layers is empty; it needs at least one layer.")
    named = {f"layers[{key!r}]": layer for key, layer in keyed}
    options = EstimatorOptions(method, k, bins, n_permutations=n_permutations, seed=seed)
    values, live, labels = estimate(named, y, options, groups=groups, threads=threads)
    return LayerwiseInformation(
        values=values[0],
        groups=np.zeros(1, np.int64) if labels is None else labels,
        null=values[1:],
        live_units=live,
        names=tuple(str(key) for key, _ in keyed),
        method=method,
    )


def mutual_info_scores(
    X: Array,
    y: Array,
    *,
    classes: bool = False,
    method: str = "ksg",
    k: int = 3,
    threads: int | None = None,
) -> Array:
    """Score each column of X by its mutual information with y, in nats, in one native call.

    It fits scikit-learn's ``SelectKBest(score_func=...)``. Unlike scikit-learn's scores, these are
    not clipped at zero and use no random jitter.

    Parameters
    ----------
    X : array or SciPy sparse matrix, shape (n, d)
        The features.
    y : array, shape (n,) or (n, d_y)
        Numbers, or text or categorical class labels.
    classes : bool
        Treat y as unordered class labels even if they are numbers.
    method, k, threads
        As in :func:`mutual_information`.

    Returns
    -------
    array, shape (d,)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 5))
    >>> int(mutual_info_scores(X, np.cos(X[:, 3]) + 0.1 * X[:, 0]).argmax())
    3
    """
    options = EstimatorOptions(method, k)
    found = estimate({"X": X}, y, options, threads=threads, by_column=True, y_classes=classes)
    return found.values[0, :, 0]
