"""A network's shape, and its parameters by name. The kernels take each model's as one row."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from infobottle import _native
from infobottle.pricing.models.packing import Singles

INITIAL_LOG_VARIANCE = -3.0

#: The group penalties to try, or "auto" for one that is set by the size of the months.
GroupPenalty = tuple[float, ...] | Literal["auto"]


@dataclass(frozen=True)
class Architecture:
    """``n_portfolios`` is 0 where factors come from a regression; a factor bias adds one."""

    n_characteristics: int
    hidden: tuple[int, ...]
    n_factors: int
    n_portfolios: int

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.n_characteristics, *self.hidden)

    @cached_property
    def shape(self) -> _native.NetworkShape:
        return _native.NetworkShape(self.widths, self.n_factors, self.n_portfolios)

    def split(self, parameters: Singles) -> dict[str, Singles]:
        """Named views of a (models, parameters) matrix. The head has means, then log variances."""

        def view(offset: int, *shape: int) -> Singles:
            return parameters[:, offset : offset + math.prod(shape)].reshape(-1, *shape)

        shape, named = self.shape, {}
        for layer, (inputs, outputs) in enumerate(pairwise(self.widths)):
            named[f"hidden{layer}.weight"] = view(shape.weights(layer), inputs, outputs)
            named[f"hidden{layer}.bias"] = view(shape.biases(layer), outputs)
            named[f"hidden{layer}.scale"] = view(shape.scales(layer), outputs)
        head = len(self.hidden)
        named["head.weight"] = view(shape.weights(head), self.widths[-1], 2 * self.n_factors)
        named["head.bias"] = view(shape.biases(head), 2 * self.n_factors)
        if self.n_portfolios:
            named["mixing"] = view(shape.mixing, self.n_factors, self.n_portfolios)
        return named

    def join(self, named: dict[str, NDArray[Any]]) -> Singles:
        """The inverse of `split`."""
        parameters = np.empty((len(named["head.bias"]), self.shape.n_parameters), np.float32)
        for name, view in self.split(parameters).items():
            if np.shape(named.get(name, ())) != view.shape:
                raise ValueError("The model's settings no longer match its weights; fit it again.")
            view[...] = named[name]
        return parameters

    def initial(self, generator: np.random.Generator) -> Singles:
        """One model: weights uniform within 1 / √inputs, and the same variance for every stock."""
        parameters = np.empty((1, self.shape.n_parameters), np.float32)
        named = self.split(parameters)
        inputs = {"mixing": self.n_portfolios, "head.bias": self.widths[-1]}
        for name, view in named.items():
            view[...] = generator.uniform(-1, 1, view.shape) / np.sqrt(
                inputs.get(name) or view.shape[1]
            )
        for layer in range(len(self.hidden)):
            named[f"hidden{layer}.bias"][:] = 0
            named[f"hidden{layer}.scale"][:] = 1
        named["head.weight"][..., self.n_factors :] = 0
        named["head.bias"][..., self.n_factors :] = INITIAL_LOG_VARIANCE
        return parameters[0]
