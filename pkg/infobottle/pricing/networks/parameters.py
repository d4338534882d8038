"""The shape of a network. Its parameters are one row; see csrc/pricing/network_layout.hpp."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle.pricing.models.packing import Singles

INITIAL_LOG_VARIANCE = -3.0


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

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The parameters in their order. The head gives means, then log variances."""
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (inputs, outputs) in enumerate(pairwise(self.widths)):
            shapes[f"hidden{layer}.weight"] = (inputs, outputs)
            shapes[f"hidden{layer}.bias"] = shapes[f"hidden{layer}.scale"] = (outputs,)
        shapes["head.weight"] = (self.widths[-1], 2 * self.n_factors)
        shapes["head.bias"] = (2 * self.n_factors,)
        if self.n_portfolios:
            shapes["mixing"] = (self.n_factors, self.n_portfolios)
        return shapes

    def split(self, parameters: Singles) -> dict[str, Singles]:
        """Named views of a (models, parameters) matrix."""
        shapes = self.shapes
        parts = np.split(parameters, np.cumsum([math.prod(s) for s in shapes.values()]), axis=1)
        return {
            name: part.reshape(len(part), *shape)
            for (name, shape), part in zip(shapes.items(), parts, strict=False)
        }

    def join(self, named: dict[str, NDArray[Any]]) -> Singles:
        rows = [named[name].reshape(len(named[name]), -1) for name in self.shapes]
        return np.concatenate(rows, axis=1, dtype=np.float32)

    def initial(self, generator: np.random.Generator) -> Singles:
        """One model: weights uniform within 1 / √inputs, and the same variance for every stock."""
        named = {}
        for name, shape in self.shapes.items():
            inputs = {"mixing": shape[-1], "head.bias": self.widths[-1]}.get(name, shape[0])
            named[name] = generator.uniform(-1, 1, (1, *shape)) / np.sqrt(inputs)
        for layer in range(len(self.hidden)):
            named[f"hidden{layer}.bias"][:] = 0
            named[f"hidden{layer}.scale"][:] = 1
        named["head.weight"][..., self.n_factors :] = 0
        named["head.bias"][..., self.n_factors :] = INITIAL_LOG_VARIANCE
        return self.join(named)[0]
