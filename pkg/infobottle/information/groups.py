"""Splits the rows into groups, from one label a row."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.devices import find_device
from infobottle.counting.labels import code_labels, on_host


@dataclass(slots=True)
class Groups:
    """Group g is rows ``order[bounds[g]:bounds[g + 1]]``; no ``order`` means the rows as given."""

    labels: NDArray[Any] | None
    bounds: NDArray[np.int64]
    order: NDArray[np.int64] | None = None

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self.bounds[1:] - self.bounds[:-1]

    def place(self, group: int) -> str:
        """The words that name a group in a message."""
        return "" if self.labels is None else f" in group {self.labels[group]!s}"


def _runs(keys: Any, xp: Any) -> tuple[Any, NDArray[np.int64]]:
    """The key of each run of equal rows, and the runs' bounds. ``xp`` is the keys' framework."""
    starts = xp.argwhere(keys[1:] != keys[:-1])[:, 0] + 1
    return xp.hstack((keys[:1], keys[starts])), np.hstack((0, on_host(starts), len(keys)))


def read_groups(groups: Any, n: int) -> Groups:
    """Index n rows by their labels, which are not samples and so may live on any device."""
    if groups is None:
        return Groups(None, np.array((0, n), np.int64))
    device = find_device(groups=groups)
    dtype = device.dtype(groups) if device else groups.dtype if type(groups) is np.ndarray else None
    if dtype is not None and dtype.kind == "i" and groups.ndim == 1:
        # No integer is missing, so only one label a run needs coding, or copying from a GPU.
        with device or nullcontext():
            keys, bounds = _runs(groups, device.xp if device else np)
        labels, codes = code_labels("groups", keys)
    else:
        labels, row_codes = code_labels("groups", groups)
        codes, bounds = _runs(row_codes, np)
    if bounds[-1] != n:
        raise ValueError(f"groups has {bounds[-1]:,} labels but y has {n:,} rows; they must match.")
    labels = np.asarray(labels)
    if (codes[1:] > codes[:-1]).all():
        return Groups(labels, bounds)
    # NumPy has a radix sort for integers of up to 16 bits.
    codes = codes.astype(np.min_scalar_type(len(labels) - 1)).repeat(np.diff(bounds))
    return Groups(labels, np.append(0, np.bincount(codes).cumsum()), codes.argsort(kind="stable"))
