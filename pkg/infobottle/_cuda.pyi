"""The GPU kernels, as csrc/bind/cuda defines them. Only a build with nvcc has this module."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

#: The device's index and the stream's handle.
_Stream: TypeAlias = tuple[int, int]
#: A DLPack capsule of a C-contiguous array, or None.
_Tensor: TypeAlias = Any
_Options: TypeAlias = tuple[int, float, float, int, int, int, int]
#: allocate, progress, threads and blocks.
_How: TypeAlias = tuple[Callable[[int], _Tensor], Callable[[int], None] | None, int, int]

toolkit: str
architectures: tuple[str, ...]
large_table: int
#: By the dtype's name.
negligible: dict[str, float]

def can_reside(n_clusters: int, n_y: int, /) -> bool: ...
def too_wide(live: int, n: int, /) -> bool: ...
def multiprocessors(stream: _Stream, /) -> int: ...
def memory_bytes(stream: _Stream, /) -> int: ...
def kl_matrix(
    stream: _Stream,
    p: _Tensor,
    q: _Tensor,
    out: _Tensor,
    scratch: _Tensor,
    multiply: Callable[[], object] | None,
    /,
) -> bool: ...
def are_distributions(stream: _Stream, rows: _Tensor, flag: _Tensor, /) -> bool: ...
def load_tables(
    stream: _Stream,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    counts: _Tensor,
    how: _How,
    /,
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
    options: _Options,
    figures: _Tensor,
    states: _Tensor,
    encoders: _Tensor,
    decoders: _Tensor,
    marginals: _Tensor,
    how: _How,
    /,
) -> None: ...
def find_onsets(
    stream: _Stream,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    tolerance: float,
    max_iter: int,
    single: bool,
    figures: _Tensor,
    r: _Tensor,
    how: _How,
    /,
) -> None: ...
def broad_step(
    stream: _Stream,
    step: int,
    conditional: _Tensor,
    margins: _Tensor,
    n_x: int,
    n_y: int,
    betas: _Tensor,
    options: _Options,
    encoder: _Tensor,
    joint: _Tensor,
    noise: _Tensor,
    cluster_sums: _Tensor,
    figures: _Tensor,
    state: _Tensor,
    next: _Tensor,
    /,
) -> None: ...
def draw_encoder(stream: _Stream, out: _Tensor, seed: int, /) -> None: ...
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
    method: int,
    k: int,
    bins: int,
    n_permutations: int,
    seed: int,
    /,
) -> int: ...
def network_workspace(stream: _Stream, job: int, /) -> int: ...
def run_network(stream: _Stream, job: int, /) -> None: ...
def run_adam(stream: _Stream, job: int, /) -> None: ...
