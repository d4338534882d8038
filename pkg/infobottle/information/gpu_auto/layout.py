"""Which entries of a stack are padding, and the steps that must know: sorts, folds and means."""

from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.common.devices import Device

#: On the host, with an entry for each sample of a stack.
Counts: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = NDArray[np.float64]


class Runs(NamedTuple):
    """A stable sort, and the positions ``first:last`` that each key's equals take in it."""

    order: Array
    first: Array
    last: Array


class Layout:
    """Sample i has the first ``n[i]`` of ``length`` observations."""

    def __init__(self, device: Device, n: Counts, length: int) -> None:
        self.device, self.xp, self.n, self.length = device, device.xp, n, length
        self.positions = device.arange(length)
        self.valid = self.positions < self.spread(n)

    def spread(self, values: ArrayLike, ndim: int = 3) -> Array:
        """A value for each sample, on the device, shaped to broadcast over ``ndim`` axes."""
        return self.device.upload(np.reshape(values, (-1,) + (1,) * (ndim - 1)))

    def first_rows(self, stack: Array, counts: Counts) -> Array:
        """Each sample's first ``counts`` rows, padded with zeros. At least one row remains."""
        stack = stack[..., : max(1, int(counts.max())), :]
        rows = self.device.arange(stack.shape[-2])[:, None]
        return stack * (rows < self.spread(counts, stack.ndim))

    def choose(self, where: Mask, chosen: Array, other: Array) -> Array:
        return self.xp.where(self.spread(where, chosen.ndim), chosen, other)

    def compute(self, kernel: str, *arguments: Array, shape: tuple[int, ...], dtype: type) -> Array:
        """The result of a kernel of csrc/information/cuda/auto_steps.hpp."""
        device, inputs = self.device, []
        for argument in arguments:
            if type(argument) is np.ndarray:
                argument = device.upload(argument.astype(np.int64))
            inputs.append(argument if type(argument) is bool else device.contiguous(argument))
        out = device.empty(shape, dtype)
        device.call(kernel, *inputs, out)
        return out

    def runs(self, keys: Array) -> Runs:
        """Sorts each row of a stack, with the padding last."""
        device = self.device
        # Adding 0 gives zeros one sign, which a radix sort would otherwise tell apart.
        keys = self.xp.where(self.valid, device.contiguous(keys, np.float64) + 0.0, np.inf)
        keys, order = device.contiguous(keys), device.argsort(keys)
        first, last = device.empty(keys.shape, np.int64), device.empty(keys.shape, np.int64)
        device.call("find_runs", keys, device.contiguous(device.take(keys, order)), first, last)
        return Runs(order, first, last)

    def standardised(self, stack: Array, valid: Array = None) -> Array:
        """Each row with mean 0 and variance 1 over the valid entries; zeros if it is constant."""
        valid = self.valid if valid is None else valid
        n = valid.sum(axis=-1, keepdims=True).clip(1, None)
        # Measured from the first value, equal values are exactly zero.
        stack = (stack - stack[..., :1]) * valid
        stack = (stack - stack.sum(axis=-1, keepdims=True) / n) * valid
        variances = (stack * stack).sum(axis=-1, keepdims=True) / n
        return stack / self.xp.sqrt(self.xp.where(variances > 0, variances, np.inf))

    @cached_property
    def folds(self) -> "Folds":
        return Folds(self)


class Folds:
    """Rearranges a stack as (samples, folds, variables, observations), and back."""

    def __init__(self, layout: Layout) -> None:
        self.device = device = layout.device
        bounds = formulas.fold_start(layout.n[:, None], np.arange(formulas.FOLDS + 1))
        self.sizes: Counts = np.diff(bounds)
        longest = int(self.sizes.max())
        within, starts = device.arange(longest), device.upload(bounds[:, :-1, None, None])
        self.valid = within < device.upload(self.sizes[:, :, None, None])
        self._sources = (starts + within) * self.valid
        fold = (layout.positions >= starts[:, 1:]).sum(1)
        start = device.take(starts[:, None, :, 0, 0], fold)
        self._places = (fold * longest + layout.positions - start) * layout.valid
        self._valid_rows = layout.valid

    def split(self, stack: Array) -> Array:
        return self.device.take(stack[:, None], self._sources) * self.valid

    def join(self, by_fold: Array) -> Array:
        side_by_side = by_fold.swapaxes(1, 2).reshape(len(by_fold), by_fold.shape[2], -1)
        return self.device.take(side_by_side, self._places) * self._valid_rows

    def outside(self, sums: Array) -> Array:
        """For each fold, the total of the other folds' sums. Subtracting its own would cancel."""
        others = self.device.upload(1 - np.eye(formulas.FOLDS))
        return (others @ sums.reshape(len(sums), formulas.FOLDS, -1)).reshape(sums.shape)
