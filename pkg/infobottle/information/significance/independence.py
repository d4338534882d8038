"""A permutation test of whether x and y are independent, or independent given z."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from infobottle.common.arrays import Array
from infobottle.common.checks import whole_number
from infobottle.common.devices import find_device
from infobottle.common.public import public
from infobottle.counting.labels import on_host
from infobottle.information.estimate import estimate
from infobottle.information.problem import EstimatorOptions
from infobottle.information.significance.p_values import permutation_p_values


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class IndependenceTest:
    """The result of `independence_test`.

    Attributes
    ----------
    value : float
        The estimate of the information, in nats. With groups, it is their mean.
    p_value : float
        The share of the draws, the data as given included, whose estimate is at least ``value``.
    null : array, shape (permutations,)
        The estimate in each draw.
    null_kind : {"shuffle", "shift"}
        How the draws were made.
    method : str
        The estimator.
    """

    value: float
    p_value: float
    null: Array
    null_kind: str
    method: str

    def __repr__(self) -> str:
        return (
            f"IndependenceTest(value={self.value:z.4f}, p_value={self.p_value:.4g}, "
            f"null_kind={self.null_kind!r}, permutations={len(self.null)})"
        )


def independence_test(
    x: Array,
    y: Array,
    given: Array | None = None,
    *,
    n_permutations: int = 199,
    null: str = "auto",
    groups: Any = None,
    method: str = "auto",
    classes: bool | None = None,
    k: int | None = None,
    bins: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> IndependenceTest:
    """Test whether x says anything about y, or anything beyond ``given``, by permutations.

    Parameters
    ----------
    x, y : array or data frame, shape (n,) or (n, d)
        Numbers, text or categorical class labels, or a frame that mixes them. It is y that is
        permuted.
    given : array or data frame, shape (n,) or (n, d), optional
        What is already known: only information beyond it counts. It needs samples on the CPU.
    n_permutations : int
        The number of draws. The smallest possible p-value is 1 / (1 + n_permutations).
    null : {"auto", "shuffle", "shift"}
        ``"shuffle"`` suits independent rows; with ``given``, it shuffles among neighbours in that.
        ``"shift"`` moves y circularly, and suits time series. ``"auto"`` shifts, and warns, if x
        and y are both clearly autocorrelated in the order of the rows, and neither is sorted.
    groups : array, shape (n,), optional
        A label for each row. Rows are permuted within groups, and the groups' mean is tested.
    method : {"auto", "ksg", "ksg2", "linear", "copula", "binned"}
        The estimator, as in `mutual_information`.
    classes : bool, optional
        Whether the distinct rows of y are unordered class labels. By default the data decide.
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
    IndependenceTest

    Warns
    -----
    EstimateWarning
        If ``null="auto"`` finds serial dependence. The p-value allows for it; the value does not.

    Examples
    --------
    >>> z, a, b = np.random.default_rng(0).normal(size=(3, 500))
    >>> x, y = z**2 + a, z**2 + b
    >>> independence_test(x, y).p_value, independence_test(x, y, given=z).p_value > 0.05
    (0.005, True)
    """
    n_permutations = whole_number("n_permutations", n_permutations)
    options = EstimatorOptions.of(
        method, k, bins, classes, n_permutations=n_permutations, seed=seed, null=null
    )
    found = estimate(
        {"x": x}, y, options, given=given, groups=groups, threads=threads, keep_float64=True
    )
    with find_device(values=found.values) or nullcontext():
        draws = found.values[:, 0].mean(1)
    on_cpu = np.asarray(on_host(draws))[:, None]
    p_value = float(permutation_p_values(on_cpu[0], on_cpu[1:], None)[0])
    return IndependenceTest(
        float(on_cpu[0, 0]), p_value, draws[1:], found.null_kind, options.method
    )
