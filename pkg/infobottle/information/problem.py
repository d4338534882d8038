"""What one call asks of the native estimators, checked, and what they answer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.common.arrays import Array
from infobottle.common.checks import whole_number
from infobottle.common.text import listed
from infobottle.information.groups import Groups
from infobottle.information.samples import Side

NULLS = ["auto", "shuffle", "shift"]


@dataclass(slots=True)
class EstimatorOptions:
    """The estimator's settings, which the extensions read by name."""

    method: str
    k: int
    bins: int | None = None
    n_permutations: int = 0
    seed: int = 0
    classes: bool | None = None
    null: str = "auto"

    @classmethod
    def of(
        cls, method: str, k: int | None, bins: int | None, classes: bool | None, **draws: Any
    ) -> "EstimatorOptions":
        """The settings for a public call, where ``k`` or ``bins`` alone names its own method."""
        if method == "auto" and k is not None:
            method = "ksg"
        elif method == "auto" and bins is not None:
            method = "binned"
        if not isinstance(classes, bool | np.bool_ | None):
            raise ValueError(f"classes is {classes!r}; it must be None, True or False.")
        k = _native.ESTIMATOR_DEFAULT_K if k is None else k
        return cls(method, k, bins, classes=None if classes is None else bool(classes), **draws)

    def __post_init__(self) -> None:
        if self.method not in (names := list(_native.ESTIMATOR_METHODS)):
            raise ValueError(f"method is {self.method!r}; it must be one of {listed(names)}.")
        if not isinstance(self.null, str) or self.null not in NULLS:
            raise ValueError(f"null is {self.null!r}; it must be one of {listed(NULLS)}.")
        self.k = whole_number("k", self.k, maximum=_native.ESTIMATOR_MAX_K)
        if self.bins is not None:
            if not self.info.uses_bins:
                raise ValueError(f"bins is for method='binned', but method is {self.method!r}.")
            least, most = _native.ESTIMATOR_MIN_BINS, _native.ESTIMATOR_MAX_BINS
            self.bins = whole_number("bins", self.bins, minimum=least, maximum=most)
        most = _native.ESTIMATOR_MAX_PERMUTATIONS
        self.n_permutations = whole_number(
            "n_permutations", self.n_permutations, minimum=0, maximum=most
        )
        self.seed = whole_number("seed", self.seed, minimum=0, maximum=2**64 - 1)

    @property
    def info(self) -> _native.EstimatorMethod:
        """The method's row of the table in csrc/information/methods.hpp."""
        return _native.ESTIMATOR_METHODS[self.method]

    @property
    def fewest_rows(self) -> int:
        return self.info.fewest_rows(self.k)


@dataclass(slots=True)
class Problem:
    """Each layer against y in each group; or, ``by_column``, each column of the only layer."""

    layers: list[Side]
    y: Side
    groups: Groups
    options: EstimatorOptions
    by_column: bool
    given: Side | None = None
    shifts: NDArray[np.int64] | None = None  # (permutations, groups); None means shuffles


class Results(NamedTuple):
    """The estimates, on the device that made them, but ``status`` and ``chosen`` on the host."""

    values: Array  # (1 + permutations, layers, groups)
    live: Array  # (layers, groups): how many columns vary
    status: NDArray[np.int8]  # (layers, groups): values of _native.EstimatorStatus
    chosen: NDArray[np.int8] | None = None  # the same shape: indices of ESTIMATOR_CANDIDATES
