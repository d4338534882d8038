"""The arrays that the GPU's solver works on: normalised tables, states, and rows of stats."""

import math
from typing import Any, NamedTuple, TypedDict

import numpy as np

from infobottle import _native
from infobottle.common.arrays import Array
from infobottle.common.devices import Device, padded
from infobottle.solver.backend import SOLVER_STATS, Stats, records

#: The kernels add one column to the stats: a state's first row, or whether a problem has ended.
STATS_WIDTH = len(_native.solver_columns) + 1


class Tables(NamedTuple):
    """Normalised tables, padded with zeros, as the kernels take them."""

    conditional: Array
    margins: Array
    n_x: int
    n_y: int

    @classmethod
    def empty(cls, device: Device, shape: tuple[int, ...], dtype: Any) -> "Tables":
        count, wide_x, wide_y = math.prod(shape[:-2]), padded(shape[-2]), padded(shape[-1])
        size = count * wide_x * wide_y
        both = device.empty(size + count * (wide_x + 2 * wide_y), dtype)
        conditional = both[:size].reshape(count, wide_x, -1)
        margins = both[size:].reshape(count, -1)
        return cls(conditional, margins, *shape[-2:])

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.conditional)

    @property
    def py(self) -> Array:
        return self.margins[:, padded(self.n_x) : -padded(self.n_y)]

    @property
    def inverse_py(self) -> Array:
        return self.margins[:, -padded(self.n_y) :]

    def joint(self) -> Array:
        return self.conditional * self.margins[:, : padded(self.n_x), None]


class State(TypedDict):
    """Rows of an array that many states share. Each pickled torch view would copy all of it."""

    pool: Array
    first: int
    n_clusters: int


def state_rows(state: State) -> Array:
    return state["pool"][state["first"] : state["first"] + state["n_clusters"]]


def download_stats(device: Device, rows: Array) -> tuple[Stats, Array]:
    """The stats, and the kernels' added column as integers."""
    host = device.download(rows)
    return records(host[:, :-1], SOLVER_STATS), host[:, -1].astype(np.int64)
