"""The public functions that estimate mutual information from samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array
from infobottle.common.public import public
from infobottle.information.by_column import column_scores
from infobottle.information.estimate import estimate
from infobottle.information.layerwise import LayerwiseInformation
from infobottle.information.problem import EstimatorOptions
from infobottle.information.samples import keyed_layers


def mutual_information(
    x: Array,
    y: Array,
    *,
    given: Array | None = None,
    groups: Any = None,
    method: str = "auto",
    classes: bool | None = None,
    k: int | None = None,
    bins: int | None = None,
    threads: int | None = None,
) -> float | Array:
    """Estimate I(x; y), or I(x; y | given), from paired samples, in nats.

    Estimates are not clipped at zero, so that their mean over independent samples is zero. The same
    rows always give the same value, in any order. They are taken as independent draws; for time
    series, `independence_test` shows what chance alone gives.

    Parameters
    ----------
    x, y : array or data frame, shape (n,) or (n, d)
        Numbers, text or categorical class labels, or a frame that mixes them. Constant columns are
        ignored.
    given : array or data frame, shape (n,) or (n, d), optional
        What is already known: the estimate is of what x says about y beyond it. It needs samples
        on the CPU, and any method but ``"ksg2"`` and ``"binned"``.
    groups : array, shape (n,), optional
        A label for each row, of any sortable type. Each group gets its own estimate.
    method : {"auto", "ksg", "ksg2", "linear", "copula", "binned"}
        ``"auto"`` takes the best of several estimators, and suits any width and any kind of y.
        ``"ksg"`` and ``"ksg2"`` (nearest neighbours) see any dependence, but read low past some
        six columns. ``"linear"`` is what a linear read-out of x recovers about the ranks of y.
        ``"copula"`` assumes a Gaussian copula. ``"binned"`` counts in equal-frequency bins, for a
        few columns.
    classes : bool, optional
        Whether the distinct rows of y are unordered class labels. By default text and categories
        are, and ``"auto"`` tries a y with few distinct rows both ways.
    k : int, optional
        Neighbours for KSG, 3 by default. More give less variance and more bias. Given without a
        method, it asks for ``"ksg"``.
    bins : int, optional
        Bins a column for ``"binned"``. The default leaves about ten rows a cell. Given without a
        method, it asks for ``"binned"``.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

    Returns
    -------
    float, or array of shape (n_groups,) in the order of the sorted labels

    Warns
    -----
    EstimateWarning
        If the estimate is saturated (y is a function of x), or if many rows are duplicates and the
        method is not ``"auto"``, which drops them.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    >>> round(mutual_information(x, 0.6 * x + 0.8 * noise), 1)  # the truth is 0.223
    0.2
    """
    options, one_value = EstimatorOptions.of(method, k, bins, classes), groups is None
    found = estimate(
        {"x": x}, y, options, given=given, groups=groups, threads=threads, keep_float64=one_value
    )
    return float(found.values[0, 0, 0]) if one_value else found.values[0, 0]


def layerwise_information(
    layers: Sequence[Array] | Mapping[str, Array],
    y: Array,
    *,
    given: Array | None = None,
    groups: Any = None,
    method: str = "auto",
    classes: bool | None = None,
    n_permutations: int = 0,
    null: str = "auto",
    k: int | None = None,
    bins: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> LayerwiseInformation:
    """Estimate I(layer; y) for every layer within every group, in nats, in one native call.

    Parameters
    ----------
    layers : sequence or mapping of arrays, each of shape (n,) or (n, d)
        Activations, of any widths, input first. A mapping's keys name the layers in the plot.
    y : array or data frame, shape (n,) or (n, d)
        The target: numbers, or text or categorical class labels.
    given : array or data frame, shape (n,) or (n, d), optional
        What is already known: only information beyond it counts. It needs samples on the CPU.
    groups : array, shape (n,), optional
        A label for each row, of any sortable type. Each group gets its own estimates.
    method : {"auto", "ksg", "ksg2", "linear", "copula", "binned"}
        The estimator, as in `mutual_information`.
    classes : bool, optional
        Whether the distinct rows of y are unordered class labels. By default the data decide.
    n_permutations : int
        How often to permute y within each group and estimate again, which shows what no
        information looks like and gives p-values. Every layer sees the same permutations.
    null : {"auto", "shuffle", "shift"}
        ``"shuffle"`` suits independent rows; with ``given``, it shuffles among neighbours in that.
        ``"shift"`` moves y circularly, and suits time series. ``"auto"`` shifts, and warns, if y
        and a layer are both clearly autocorrelated in the order of the rows, and neither is sorted.
    k : int, optional
        Neighbours for KSG, 3 by default. Given without a method, it asks for ``"ksg"``.
    bins : int, optional
        Bins a column for ``"binned"``. Given without a method, it asks for that.
    seed : int
        Fixes the permutations.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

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
    keyed = keyed_layers(layers).items()
    named = {f"layers[{key!r}]": layer for key, layer in keyed}
    options = EstimatorOptions.of(
        method, k, bins, classes, n_permutations=n_permutations, seed=seed, null=null
    )
    values, live, labels, chosen, null_kind = estimate(
        named, y, options, given=given, groups=groups, threads=threads
    )
    return LayerwiseInformation(
        values=values[0],
        groups=np.zeros(1, np.int64) if labels is None else labels,
        null=values[1:],
        live_units=live,
        names=tuple(str(key) for key, _ in keyed),
        method=options.method,
        chosen=None if chosen is None else np.array(_native.ESTIMATOR_CANDIDATES)[chosen],
        null_kind=null_kind,
        conditional=given is not None,
    )


# A pickled scikit-learn pipeline names its score function.
@public("infobottle")
def mutual_info_scores(
    X: Array,
    y: Array,
    *,
    given: Array | None = None,
    classes: bool | None = None,
    method: str = "auto",
    missing: str = "raise",
    k: int | None = None,
    threads: int | None = None,
) -> Array:
    """Score each column of X by its mutual information with y, in nats, in one native call.

    It fits scikit-learn's ``SelectKBest(score_func=...)``. Unlike scikit-learn's scores, these are
    not clipped at zero and are the same on every run.

    Parameters
    ----------
    X : array, data frame or SciPy sparse matrix, shape (n, d)
        The features. Columns of text or categories are unordered classes.
    y : array, shape (n,) or (n, d_y)
        Numbers, or text or categorical class labels.
    given : array or data frame, shape (n,) or (n, d), optional
        What is already known: only information beyond it counts. It needs samples on the CPU.
    classes : bool, optional
        Whether the distinct rows of y are unordered class labels. By default the data decide.
    method : {"auto", "ksg", "ksg2", "linear", "copula", "binned"}
        The estimator, as in `mutual_information`.
    missing : {"raise", "omit"}
        With ``"omit"``, each column is scored on the rows where it, y and ``given`` are present. A
        column with too few of them scores NaN.
    k : int, optional
        Neighbours for KSG, 3 by default. Given without a method, it asks for ``"ksg"``.
    threads : int, optional
        The default is every processor allowed. The result does not depend on it.

    Returns
    -------
    array, shape (d,)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 5))
    >>> int(mutual_info_scores(X, np.cos(X[:, 3]) + 0.1 * X[:, 0]).argmax())
    3
    """
    options = EstimatorOptions.of(method, k, None, classes)
    return column_scores(X, y, given, options, missing, threads)
