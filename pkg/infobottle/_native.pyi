"""The CPU kernels, as csrc/bind defines them. Arrays are C-contiguous; 0 threads is the default."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Floats: TypeAlias = NDArray[np.float64]
_Reals: TypeAlias = NDArray[np.floating]
_Indices: TypeAlias = NDArray[np.int64]
_Sparse: TypeAlias = tuple[int, int, _Indices, _Indices] | None
_Options: TypeAlias = tuple[int, float, float, int, int, int, int]

instruction_set: str
instruction_sets: tuple[str, ...]
addresses: dict[str, int]
max_beta: float
max_sweeps: int
onset_tolerance: float
onset_steps: int
onset_figures: int
chunk_layout: tuple[int, int, int]
rank_tile: int

class BadEntries(ValueError): ...

def default_threads() -> int: ...
def default_tolerance(n_x: int, n_y: int, /) -> float: ...
def information_series(
    px: _Floats, q0: _Floats, q1: _Array, q2: _Array, threads: int, /
) -> tuple[float, float]: ...
def first_seen(labels: _Array, /) -> tuple[_Indices, _Indices]: ...
def extent(values: _Array, threads: int, /) -> tuple[float, float, bool, bool]: ...
def quantile_cuts(ordered: _Array, bins: int, /) -> _Array: ...
def bin_codes(values: _Array, cuts: _Array, threads: int, /) -> NDArray[np.int32]: ...
def count_pairs(
    x: _Array, x_low: int, y: _Array, y_low: int, table: _Indices, threads: int, /
) -> None: ...
def rank_months(
    column: _Array,
    rows: _Indices,
    offsets: _Indices,
    others: _Array,
    tiles: _Array,
    j: int,
    correlations: _Floats,
    /,
) -> int: ...
def is_encoder(rows: _Floats, /) -> bool: ...
def kl_matrix(p: _Array, q: _Array, threads: int, /) -> _Array: ...
def solve(
    values: _Array,
    sparse: _Sparse,
    beta: float | _Floats,
    start: _Floats | None,
    is_state: bool,
    options: _Options,
    /,
) -> tuple[_Floats, _Array, _Array, _Array]: ...
def follow(
    values: _Array,
    sparse: _Sparse,
    betas: _Floats,
    runs: list[tuple[int, _Floats | None]],
    is_state: bool,
    options: _Options,
    progress: Callable[[int], None] | None,
    /,
) -> tuple[_Floats, list[_Floats]]: ...
def onset(
    values: _Array, sparse: _Sparse, tol: float, max_iter: int, threads: int, /
) -> tuple[_Floats, _Array]: ...
def table_information(values: _Array, sparse: _Sparse, /) -> float: ...
def layerwise_information(
    layers: Sequence[_Array],
    classes: Sequence[bool],
    y: _Array,
    y_classes: bool,
    bounds: _Indices,
    order: _Indices | None,
    by_column: bool,
    sparse: tuple[_Array, _Indices, _Indices] | None,
    method: int,
    k: int,
    bins: int,
    n_permutations: int,
    seed: int,
    threads: int,
    /,
) -> tuple[_Floats, _Indices, NDArray[np.int8]]: ...

class NetworkJob:
    n_models: int
    n_months: int
    n_seeds: int
    first_omitted: int
    max_chunks: int
    n_rows: int
    data_rows: int
    # Addresses.
    data: int
    characteristics: int
    months: int
    portfolios: int
    month: int
    parameters: int
    penalties: int
    premia: int
    workspace: int
    loss: int
    gradient: int
    summary: int
    rows: int
    activations: int
    first_products: int
    @property
    def address(self) -> int: ...
    def set_shape(self, widths: Sequence[int], factors: int, portfolios: int, /) -> int: ...
    def thread_workspace(self) -> int: ...

class AdamJob:
    size: int
    rate: float
    # Addresses.
    step: int
    gradient: int
    parameters: int
    mean: int
    square: int
    @property
    def address(self) -> int: ...

def run_network(job: NetworkJob, threads: int, /) -> None: ...
def run_adam(job: AdamJob, threads: int, /) -> None: ...
def project_rows(z: NDArray[np.float32], gamma: NDArray[np.float32], /) -> NDArray[np.float32]: ...
def regress_months(
    offsets: _Indices,
    returns: _Floats,
    loadings: _Reals,
    stocks: NDArray[np.int32] | None,
    variances: _Reals,
    ridge: float,
    leave_out: bool,
    /,
) -> tuple[_Floats, _Floats]: ...
def combine_months(
    offsets: _Indices,
    returns: _Floats,
    loadings: _Reals,
    stocks: NDArray[np.int32] | None,
    factors: _Reals,
    /,
) -> _Floats: ...
def sum_columns(offsets: _Indices, returns: _Floats, z: NDArray[np.float32], /) -> _Floats: ...
def squared_errors(offsets: _Indices, returns: _Floats, fitted: _Reals | None, /) -> _Floats: ...
def long_short(
    offsets: _Indices, returns: _Floats, forecasts: _Reals, values: _Floats | None, /
) -> _Floats: ...
def solve_systems(matrices: _Reals, right: _Reals, ridge: float, /) -> tuple[_Floats, _Floats]: ...
def sparse_times(
    n_rows: int, rows: _Indices, columns: _Indices, entries: _Floats, dense: _Reals, /
) -> _Floats: ...
def pack_months(
    characteristics: NDArray[np.float32],
    returns: _Floats,
    months: _Indices,
    scale: float,
    data: NDArray[np.float32] | None,
    moments: _Floats | None,
    portfolios: _Floats | None,
    threads: int,
    /,
) -> None: ...
