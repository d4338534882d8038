"""The rows of some estimates, as the candidates see them, and the choice among those candidates.

The rows have no resampled copies, and are in a random order that depends on the data but not on
the order in which they were given. That order, and every seed, is the CPU's.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.common.devices import Device
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask, Numbers, Runs
from infobottle.information.gpu_auto.variable import Variable


class Side:
    """Sample i is the observations ``rows[i]`` of the variable's sample ``samples[i]``."""

    def __init__(self, device: Device, variable: Variable, samples: Counts, rows: Array) -> None:
        self.device, self.variable, self.samples, self.rows = device, variable, samples, rows
        self.width, self.n_distinct = variable.width[samples], variable.n_distinct[samples]
        self.labels, self.discrete = variable.labels[samples], variable.discrete[samples]
        self.may_be_labels = variable.may_be_labels[samples]

    def gather(self, stack: Array) -> Array:
        """This side's part of one of the variable's stacks."""
        columns = stack[:, : int(self.width.max())]
        return self.device.take(columns[self.device.upload(self.samples)], self.rows)

    def codes(self) -> Array:
        return self.gather(self.variable.codes)

    def reordered(self, order: Array) -> "Side":
        return Side(self.device, self.variable, self.samples, self.device.take(self.rows, order))


class Sample:
    """Made from two paired sides, and the ``pairs`` of their codes, sorted."""

    def __init__(self, given: Layout, x: Side, y: Side, pairs: Runs, choices: list[Any]) -> None:
        self.device = device = given.device
        self.choices, self._given = choices, given.n
        self._shape = shape = len(given.n), 1, given.length
        hashes = given.compute("hash_pairs", x.codes(), y.codes(), shape=shape, dtype=np.int64)
        # The sum wraps around, as the CPU's does.
        self._seed = device.download((hashes * given.valid).sum(-1)).view(np.uint64)
        self._n_seeds = np.zeros(len(given.n), np.int64)

        order, self.n = _without_copies(given, x, y, pairs)
        self.layout = Layout(device, self.n, given.length)
        shuffle_seeds, jitter_seeds = self.next_seeds(np.full(len(self.n), 2)).T
        shuffles = formulas.shuffles(shuffle_seeds, self.n, given.length)
        order = device.take(order, device.upload(shuffles[:, None]))
        self.x, self.y = x.reordered(order), y.reordered(order)
        self._untied_scores = given.compute(
            "untied_scores", jitter_seeds, self.n, given.n, shape=shape, dtype=np.float64
        )

    def next_seeds(self, counts: Counts) -> NDArray[np.uint64]:
        """A row of seeds for each sample, of which it uses up the first ``counts``."""
        counters = self._n_seeds[:, None] + np.arange(max(1, counts.max()))
        self._n_seeds += counts
        return formulas.random_bits(self._seed, counters)

    def raw(self, side: Side) -> Array:
        return side.gather(side.variable.values) * self.layout.valid

    def normal_scores(self, side: Side) -> Array:
        """The normal scores of a side's mid-ranks."""
        layout, ranks = self.layout, side.gather(side.variable.ranks)
        scores = layout.compute(
            "normal_scores", ranks, self._given, shape=ranks.shape, dtype=np.float64
        )
        return layout.first_rows(scores, side.width) * layout.valid

    def untied_side(self, side: Side, where: Mask) -> Array:
        """A side's normal scores, with ties broken at random."""
        width = side.width * where
        seeds = formulas.random_bits(self.next_seeds(where * 1), np.arange(max(1, width.max())))
        return self._untied(side.gather(side.variable.ranks), width, seeds)

    def untied(self, stack: Array, width: Counts) -> Array:
        """The same for the first ``width`` rows of a stack."""
        return self._untied(stack, width, self.next_seeds(width))

    def _untied(self, stack: Array, width: Counts, seeds: NDArray[np.uint64]) -> Array:
        layout, device, keys = self.layout, self.device, stack[:, : seeds.shape[1]]
        runs = layout.runs(keys)
        ranks = runs.first
        tied = device.download(((runs.last - runs.first > 1) & layout.valid).any(-1))
        tied &= np.arange(seeds.shape[1]) < width[:, None]
        if tied.any():
            sizes = (self.n[:, None] * tied).ravel()
            shuffles = formulas.shuffles(seeds.ravel(), sizes, layout.length)
            shuffles = device.upload(shuffles.reshape(tuple(keys.shape)))
            order = device.take(shuffles, device.argsort(device.take(ranks, shuffles)))
            ranks = device.argsort(order)
        return layout.first_rows(device.take(self._untied_scores, ranks), width) * layout.valid

    def could_win(self, deviations: Numbers) -> Mask:
        pairs = zip(self.choices, deviations.tolist(), strict=True)
        return np.array([choice.could_win(deviation) for choice, deviation in pairs])

    def offer(self, estimates: Iterable[Any], where: Mask) -> None:
        for choice, estimate, wanted in zip(self.choices, estimates, where, strict=True):
            if wanted:
                choice.offer(estimate)

    def offer_values(
        self, candidate: Any, values: Numbers, deviations: Numbers, where: Mask
    ) -> None:
        pairs = zip(values.tolist(), deviations.tolist(), strict=True)
        self.offer((formulas.Estimate(candidate, *pair) for pair in pairs), where)


def _without_copies(given: Layout, x: Side, y: Side, pairs: Runs) -> tuple[Array, Counts]:
    """The rows in sorted order, but with resampled copies last, and how many are not copies."""
    device, repeats = given.device, pairs.last - pairs.first
    repeated = (device.take(pairs.first, pairs.order) != given.positions) & given.valid
    if not repeated.any():
        return pairs.order, given.n
    kept = given.valid
    for side in (x, y):
        counts = repeats, side.gather(side.variable.sharing), side.n_distinct, given.n
        copies = given.compute("find_copies", *counts, shape=repeats.shape, dtype=np.int64)
        kept = kept & ~(
            repeated & given.spread(~side.labels) & (device.take(copies, pairs.order) > 0)
        )
    kept_first = device.argsort(device.contiguous(~kept, np.uint8))
    return device.take(pairs.order, kept_first), device.download(kept.sum(-1)[:, 0])
