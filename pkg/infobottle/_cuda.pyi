"""The GPU kernels, as csrc/bind/cuda defines them. Only a build with nvcc has this module."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeAlias

#: The device's index and the stream's handle.
_Stream: TypeAlias = tuple[int, int]
#: A DLPack capsule of a C-contiguous array, or None.
_Tensor: TypeAlias = Any

class MatmulStep(Enum):
    encode = 0
    decode_start = 1
    decode = 2

path_columns: tuple[str, ...]
toolkit: str
architectures: tuple[str, ...]
large_table: int
#: By the dtype's name.
negligible: dict[str, float]

def fits_in_registers(n_clusters: int, n_y: int) -> bool: ...
def too_wide(live: int, n: int) -> bool: ...
def multiprocessors(stream: _Stream) -> int: ...
def memory_bytes(stream: _Stream) -> int: ...
def kl_matrix(
    stream: _Stream,
    p: _Tensor,
    q: _Tensor,
    out: _Tensor,
    scratch: _Tensor,
    multiply: Callable[[], object] | None,
) -> bool: ...
def are_distributions(stream: _Stream, rows: _Tensor, flag: _Tensor) -> bool: ...
def load_tables(
    stream: _Stream,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    counts: _Tensor,
    launch: Any,
) -> bool: ...
def solve_paths(
    stream: _Stream,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    paths: _Tensor,
    betas: _Tensor,
    starts: _Tensor,
    are_states: bool,
    widest_start: int,
    options: Any,
    stats: _Tensor,
    states: _Tensor = None,
    encoders: _Tensor = None,
    decoders: _Tensor = None,
    marginals: _Tensor = None,
    *,
    launch: Any,
) -> None: ...
def find_onsets(
    stream: _Stream,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    tol: float,
    max_iter: int,
    is_float32: bool,
    stats: _Tensor,
    r: _Tensor,
    launch: Any,
) -> None: ...
def matmul_step(
    stream: _Stream,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    step: MatmulStep,
    betas: _Tensor,
    options: Any,
    encoder: _Tensor,
    joint: _Tensor,
    conditional_entropy: _Tensor,
    cluster_sums: _Tensor,
    stats: _Tensor,
    state: _Tensor,
    next: _Tensor,
) -> None: ...
def draw_encoder(stream: _Stream, out: _Tensor, seed: int) -> None: ...
def layerwise_information(
    stream: _Stream,
    workspace: _Tensor,
    values: _Tensor,
    live: _Tensor,
    status: _Tensor,
    layers: Sequence[_Tensor],
    y: _Tensor,
    y_classes: bool,
    bounds: Sequence[int],
    order: _Tensor,
    y_order: _Tensor,
    by_column: bool,
    options: object,
) -> int: ...
def find_runs(
    stream: _Stream, keys: _Tensor, sorted: _Tensor, first: _Tensor, last: _Tensor, /
) -> None: ...
def hash_ranks(stream: _Stream, ranks: _Tensor, widths: _Tensor, out: _Tensor, /) -> None: ...
def hash_pairs(stream: _Stream, x: _Tensor, y: _Tensor, out: _Tensor, /) -> None: ...
def find_copies(
    stream: _Stream,
    repeats: _Tensor,
    sharing: _Tensor,
    n_distinct: _Tensor,
    n: _Tensor,
    out: _Tensor,
    /,
) -> None: ...
def draw_units(stream: _Stream, seeds: _Tensor, out: _Tensor, /) -> None: ...
def normal_scores(stream: _Stream, ranks: _Tensor, given: _Tensor, out: _Tensor, /) -> None: ...
def untied_scores(
    stream: _Stream, seeds: _Tensor, n: _Tensor, given: _Tensor, out: _Tensor, /
) -> None: ...
def radial_weights(stream: _Stream, scores: _Tensor, out: _Tensor, /) -> None: ...
def log_sides(stream: _Stream, points: _Tensor, n: _Tensor, out: _Tensor, /) -> None: ...
def class_terms(
    stream: _Stream, points: _Tensor, codes: _Tensor, n: _Tensor, euclidean: bool, out: _Tensor, /
) -> None: ...
def network_workspace(stream: _Stream, job: object) -> int: ...
def run_network(stream: _Stream, job: object) -> None: ...
def run_adam(stream: _Stream, job: object) -> None: ...
