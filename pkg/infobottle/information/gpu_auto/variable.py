"""One side of some estimates, x or y, ranked once for every permutation and layer that uses it."""

import numpy as np

from infobottle._native import automatic as formulas
from infobottle.common.arrays import Array
from infobottle.information.gpu_auto.layout import Counts, Layout, Mask, Runs


class Classes:
    """Numbers the distinct keys in rising order. ``codes`` has each row's number."""

    def __init__(self, layout: Layout, runs: Runs) -> None:
        device = layout.device
        starts_run = (device.take(runs.first, runs.order) == layout.positions) & layout.valid
        self.count: Counts = device.download(starts_run.sum(-1)[:, 0])
        self.codes = (device.take(starts_run.cumsum(-1), runs.first) - 1) * layout.valid
        #: For each row, how many have its key.
        self.sharing = runs.last - runs.first
        self._device, self._runs, self._starts_run = device, runs, starts_run

    def sizes(self, where: Mask) -> dict[int, list[int]]:
        """The rows in each class, by sample."""
        if not where.any():
            return {}
        device, samples = self._device, np.flatnonzero(where)
        wanted = self._starts_run & device.upload(where[:, None, None])
        sizes = device.download(device.take(self.sharing, self._runs.order)[wanted])
        parts = np.split(sizes, self.count[where].cumsum()[:-1])
        return {int(sample): part.tolist() for sample, part in zip(samples, parts, strict=True)}


class Variable:
    """The columns that vary, their ranks, and the distinct rows.

    ``stack`` is padded with copies of an observation. ``classes`` says whether the values are
    labels or numbers, and None leaves that to the data.
    """

    def __init__(self, layout: Layout, stack: Array, classes: bool | None) -> None:
        device, xp = layout.device, layout.xp
        low, high = (device.download(extreme(stack, -1)) for extreme in (xp.amin, xp.amax))
        self.width: Counts = (low < high).sum(1)
        live_first = np.argsort(low == high, axis=1, kind="stable")[:, : max(1, self.width.max())]
        gains = np.take_along_axis(formulas.centring_gain(low, high) * (low < high), live_first, 1)
        stack = device.take(stack, device.upload(live_first[..., None]), -2)
        self.values = stack * device.upload(gains[..., None])
        runs = layout.runs(stack)
        #: Twice each mid-rank, from 2 to 2n.
        self.ranks = runs.first + runs.last + 1

        self.labels: Mask = np.full(len(stack), bool(classes))
        if stack.shape[1] > 1:
            first_column = self.values[:, :1]
            keys = layout.compute(
                "hash_ranks", self.ranks, self.width, shape=first_column.shape, dtype=np.float64
            )
            keys = layout.choose(self.width > 1, keys, stack[:, :1])
            if classes is None:
                self.labels, columns = self._one_hot(layout)
                keys = layout.choose(self.labels, columns, keys)
            runs = layout.runs(keys)
        distinct = Classes(layout, runs)
        self.codes, self.sharing, self.n_distinct = distinct.codes, distinct.sharing, distinct.count
        self.discrete: Mask = self.labels | formulas.is_discrete(self.n_distinct, layout.n)
        self.may_be_labels: Mask = self.discrete & (classes is not False)
        self.sizes = distinct.sizes(self.discrete)
        #: The most information that the side can hold.
        self.ceiling = np.full(len(stack), np.inf)
        for sample, sizes in self.sizes.items():
            self.ceiling[sample] = formulas.entropy_of(sizes)

    def _one_hot(self, layout: Layout) -> tuple[Mask, Array]:
        """Which samples are one-hot labels, and the column in which each row has its high value."""
        device, xp, values = layout.device, layout.xp, self.values
        raised = values > xp.amin(values, -1)[..., None]
        between = (raised & (values < xp.amax(values, -1)[..., None])).any(1)
        n_raised = raised.sum(1)
        fits = device.download(~(between | (n_raised > 1)).any(1))
        columns = (raised * device.arange(values.shape[1])[:, None]).sum(1)
        columns = xp.where(n_raised > 0, columns, values.shape[1])[:, None]
        one_hot = fits & (self.width > 1) & (2 * self.width <= layout.n)
        return one_hot, device.contiguous(columns, np.float64)
