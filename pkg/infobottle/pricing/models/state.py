"""The plain records that pass between `Model` and its subclasses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Floats

#: Called after each epoch, with the number done and the most there will be.
Progress = Callable[[int, int], None] | None


class ModelState(NamedTuple):
    """All that a fit leaves behind: arrays, and values that JSON can hold."""

    weights: dict[str, NDArray[Any]]
    history: Floats  # (T, seeds, K): the factors of the training and validation months
    active: NDArray[np.bool_]  # (seeds, K)
    values: dict[str, Any]
    months: NDArray[np.int64] = np.empty(0, np.int64)  # the ordinals of those months
    names: tuple[str, ...] = ()  # of the characteristics


class FittedValues(NamedTuple):
    """A panel's factors, and each row's means over seeds. What was not asked for may be empty."""

    factors: Floats  # (T, seeds, K)
    fitted: Floats
    held_out: Floats
    forecast: Floats
    #: From exposures to what `Model._stock_weights` gives, reusing the work of this pass.
    stock_weights: Callable[[Floats], Floats] | None = None
