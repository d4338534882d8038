"""The CPU kernels, as csrc/bind defines them. Arrays are C-contiguous; 0 threads is the default."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Floats: TypeAlias = NDArray[np.float64]
_Reals: TypeAlias = NDArray[np.floating]
_Indices: TypeAlias = NDArray[np.int64]

instruction_set: str
instruction_sets: tuple[str, ...]
addresses: dict[str, int]
tensor_core_padding: int
max_beta: float
max_sweeps: int
onset_tolerance: float
onset_steps: int
onset_kinds: tuple[str, ...]
onset_columns: tuple[str, ...]
solver_columns: tuple[str, ...]
month_dtype: np.dtype[np.void]
network_chunk: int
network_stride: int
network_marker_rows: int
network_max_hidden: int
network_ridge: float
portfolio_ridge: float
rank_variance: float
network_penalties: tuple[str, ...]
network_summary_rows: tuple[str, ...]
network_result_rows: tuple[str, ...]
rank_tile: int
rank_summary_dtype: np.dtype[np.void]

class BadEntries(ValueError): ...

class SolverMethod(Enum):
    accelerated = 0
    textbook = 1
    expand = 2

class Optimality(Enum):
    unchecked = 0
    confirmed = 1
    improved = 2

class CgroupLimits:
    bytes: float
    processors: float

class ColumnExtent:
    low: float
    high: float
    finite: bool
    whole: bool

def default_threads() -> int: ...
def memory_limit() -> int: ...
def cgroup_limits(root: str) -> CgroupLimits: ...
def default_tolerance(n_x: int, n_y: int) -> float: ...
def label_codes(labels: _Array) -> tuple[_Indices, _Indices]: ...
def column_extent(values: _Array, threads: int) -> ColumnExtent: ...
def quantile_cuts(ordered: _Array, bins: int) -> _Array: ...
def bin_codes(values: _Array, cuts: _Array, threads: int) -> NDArray[np.int32]: ...
def kernel_sums(
    points: _Array, classes: _Indices, sigma: float, threads: int
) -> dict[str, NDArray[np.float64]]: ...
def count_pairs(
    x: _Array, x_low: int, y: _Array, y_low: int, table: _Indices, threads: int
) -> None: ...
def rank_months(
    column: _Array,
    rows: _Indices,
    offsets: _Indices,
    others: _Array,
    previous: _Array,
    tiles: _Array,
    j: int,
    summaries: _Array,
) -> None: ...
def is_encoder(rows: _Floats) -> bool: ...
def kl_matrix(p: _Array, q: _Array, threads: int) -> _Array: ...
def solver_workspace_bytes(
    n_x: int, n_y: int, itemsize: int, options: Any, n_start: int, grows: bool = True
) -> float: ...
def solve(
    table: Any, betas: _Floats, start: Any, options: Any, progress: Callable[[int], None] | None
) -> tuple[_Floats, _Array, _Array, _Array]: ...
def follow(
    table: Any,
    betas: _Floats,
    runs: list[Any],
    options: Any,
    progress: Callable[[int], None] | None,
    on_stop: Callable[[_Floats, list[_Floats | None]], None] | None,
) -> tuple[_Floats, list[_Floats]]: ...
def onset(table: Any, tol: float, max_iter: int, threads: int) -> tuple[_Floats, _Array]: ...
def table_information(table: Any) -> float: ...
def rate_distortion(
    px: _Array, distortion: _Array, betas: _Array, tol: float, max_iter: int, threads: int
) -> tuple[_Floats, _Floats]: ...
def capacity(
    values: _Floats,
    row_start: Any,
    column: Any,
    n_x: int,
    n_y: int,
    tol: float,
    max_iter: int,
    threads: int,
) -> tuple[_Floats, _Floats]: ...

blahut_arimoto_columns: tuple[str, ...]

def partition(
    table: Any, n_clusters: int, n_init: int, seed: int, threads: int
) -> tuple[NDArray[np.int32], int, bool]: ...
def partition_bytes(n_x: int, n_y: int, n_clusters: int, threads: int) -> float: ...
def agglomerate(table: Any, threads: int) -> _Floats: ...

class EstimatorMethod:
    code: int
    uses_k: bool
    uses_bins: bool
    needs_order: bool
    on_gpu: bool
    takes_given: bool
    def fewest_rows(self, k: int) -> int: ...

class EstimatorStatus:
    saturated: EstimatorStatus
    duplicates: EstimatorStatus
    x_not_finite: EstimatorStatus
    y_not_finite: EstimatorStatus
    too_few_rows: EstimatorStatus
    value: int

ESTIMATOR_METHODS: dict[str, EstimatorMethod]
ESTIMATOR_CANDIDATES: list[str]
#: The constants, formulas and choice of "auto": see csrc/bind/cpu/auto_formulas.cpp.
automatic: Any
ESTIMATOR_DEFAULT_K: int
ESTIMATOR_MAX_K: int
ESTIMATOR_MIN_BINS: int
ESTIMATOR_MAX_BINS: int
ESTIMATOR_MAX_PERMUTATIONS: int

def layerwise_information(
    layers: Sequence[object],
    y: object,
    given: object,
    bounds: _Indices,
    order: _Indices | None,
    by_column: bool,
    starts: _Indices | None,
    rows: _Indices | None,
    shifts: _Indices | None,
    options: object,
    threads: int,
) -> dict[str, _Array]: ...
def information_matrix(
    x: Sequence[object], y: Sequence[object], options: object, threads: int
) -> _Array: ...

class NetworkShape:
    def __init__(self, widths: Sequence[int], n_factors: int, n_portfolios: int) -> None: ...
    def weights(self, layer: int) -> int: ...
    def biases(self, layer: int) -> int: ...
    def scales(self, layer: int) -> int: ...
    @property
    def mixing(self) -> int: ...
    @property
    def n_parameters(self) -> int: ...

class NetworkJob:
    # The tensors are the fields of Job in csrc/pricing/network_layout.hpp.
    def __init__(self, shape: NetworkShape, table: NDArray[np.void], **tensors: Any) -> None: ...
    def set_workspace(self, workspace: Any) -> None: ...
    @property
    def capsule(self) -> object: ...

class AdamJob:
    def __init__(
        self,
        rate: float,
        averaging: float,
        step: Any,
        gradient: Any,
        parameters: Any,
        mean: Any,
        square: Any,
        average: Any,
    ) -> None: ...
    @property
    def capsule(self) -> object: ...

def network_workspace(job: NetworkJob, threads: int) -> int: ...
def run_network(job: NetworkJob, threads: int) -> None: ...
def run_adam(job: AdamJob, threads: int) -> None: ...
def project_rows(
    characteristics: NDArray[np.float32], gamma: NDArray[np.float32], threads: int = 0
) -> NDArray[np.float32]: ...
def regress_months(
    offsets: _Indices,
    returns: _Floats,
    loadings: _Reals,
    stocks: NDArray[np.int32] | None,
    variances: _Reals,
    additions: _Floats | None,
    ridge: float,
    leave_out: bool,
    threads: int = 0,
) -> tuple[_Floats, _Floats, _Floats]: ...
def combine_months(
    offsets: _Indices,
    returns: _Floats,
    loadings: _Reals,
    stocks: NDArray[np.int32] | None,
    factors: _Reals,
    threads: int = 0,
) -> _Floats: ...
def sum_columns(
    offsets: _Indices, returns: _Floats, characteristics: NDArray[np.float32], threads: int = 0
) -> _Floats: ...
def squared_errors(
    offsets: _Indices, returns: _Floats, fitted: _Reals | None, threads: int = 0
) -> _Floats: ...
def long_short(
    offsets: _Indices,
    returns: _Floats,
    forecasts: _Reals,
    market_values: _Floats | None,
    threads: int = 0,
) -> _Floats: ...
def solve_systems(
    matrices: _Reals, right: _Reals, ridge: float, threads: int = 0
) -> tuple[_Floats, _Floats]: ...
def ipca_losses(
    grams: _Reals,
    portfolios: _Reals,
    given: _Reals,
    draws: NDArray[np.int64],
    points: _Reals,
    ridge: float,
    threads: int = 0,
) -> tuple[_Floats, _Floats]: ...
def pack_months(
    characteristics: NDArray[np.float32],
    returns: _Floats,
    months: NDArray[np.void],
    scale: float,
    min_stocks: float,
    data: NDArray[np.float32] | None,
    moments: _Floats | None,
    portfolios: _Floats | None,
    threads: int,
) -> None: ...
