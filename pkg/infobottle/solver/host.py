"""Tables as NumPy or SciPy arrays, for the functions that work on the CPU alone."""

import sys
from typing import Any

import numpy as np

from infobottle.common.arrays import Array, Floats, to_floats, to_numpy
from infobottle.common.checks import explain_entries
from infobottle.common.devices import find_device
from infobottle.solver.cpu import CpuJoint


def refuse_gpu(function: str, **arrays: Any) -> None:
    """Raise if any of the arguments is on a GPU."""
    for name, array in arrays.items():
        if device := find_device(**{name: array}):
            raise ValueError(
                f"{name} is on {device}, but {function} runs on the CPU; move it there with .cpu() "
                "or .get()."
            )


def on_host(array: Array) -> Any:
    """One of our own results as a NumPy array, wherever it lives."""
    if device := find_device(array=array):
        with device:
            return device.download(array)
    return to_numpy("array", array)


def host_matrix(table: CpuJoint) -> Any:
    """The checked entries in float64: a NumPy array, or a SciPy CSR array if the table is sparse.

    It may share the caller's memory.
    """
    matrix = table.values if table.row_start is None else table.as_array()
    return checked_counts("joint", matrix)


def host_counts(name: str, value: Any) -> Any:
    """An argument as a NumPy array of floats or, if it is sparse, as a SciPy CSR array."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    if not (scipy_sparse and scipy_sparse.issparse(value)):
        return to_floats(name, value)
    matrix = scipy_sparse.csr_array(value.reshape(-1, value.shape[-1]), copy=True)
    matrix.check_format()
    matrix.sum_duplicates()
    matrix.data = to_floats(name, matrix.data)
    return matrix


def host_rows(rows: Any, n_y: int) -> tuple[Any, tuple[int, ...]]:
    """New rows as checked counts (n, Y), and their shape as given, less the last axis."""
    counts = host_counts("rows", rows)
    shape = getattr(rows, "shape", counts.shape)
    if len(shape) not in (1, 2) or shape[-1] != n_y:
        raise ValueError(
            f"rows has shape {tuple(shape)}; it must be (n, {n_y}), with the table's columns."
        )
    return checked_counts("rows", counts.reshape(-1, n_y), allow_zero=True), tuple(shape[:-1])


def checked_counts(name: str, counts: Any, allow_zero: bool = False) -> Any:
    """Dense or sparse counts in float64. Unless ``allow_zero``, each table needs a positive one."""
    dense = isinstance(counts, np.ndarray)
    entries = counts if dense else counts.data
    has_mass = allow_zero or entries.any(axis=(-2, -1) if entries.ndim > 1 else None).all()
    if has_mass and entries.min(initial=0) >= 0 and np.isfinite(entries.max(initial=0)):
        return counts.astype(np.float64, copy=False)

    def locate(index: tuple[int, ...]) -> tuple[int, ...]:
        return index if dense else tuple(axis[index] for axis in counts.tocoo().coords)

    raise explain_entries(name, entries, axes=2, locate=locate)


def probabilities(counts: Any) -> Any:
    """One table, dense or sparse, scaled to sum to 1."""
    scaled = counts.copy()
    entries = scaled if isinstance(scaled, np.ndarray) else scaled.data
    entries /= entries.max()  # so that the sum cannot overflow
    entries /= entries.sum()
    return scaled


def conditionals(counts: Any) -> Any:
    """Dense or sparse rows, each scaled to sum to 1. Empty rows stay empty."""
    scaled = counts.copy()
    if isinstance(scaled, np.ndarray):
        for reduce in (np.max, np.sum):  # first the largest entry, so that no sum overflows
            scaled /= positive(reduce(scaled, axis=-1, keepdims=True))
    else:
        lengths = np.diff(scaled.indptr)
        scaled.data /= np.repeat(positive(scaled.max(axis=1).toarray()), lengths)
        scaled.data /= np.repeat(positive(scaled.sum(axis=1)), lengths)
    return scaled


def positive(values: Floats) -> Floats:
    """``values`` with 1 in place of 0, for a divisor or a logarithm whose term is then 0."""
    return np.where(values > 0, values, 1.0)


def entropy_terms(values: Floats) -> Floats:
    """−v ln v of each entry, which is 0 at 0."""
    return 0.0 - values * np.log(positive(values))


def table_information(joint: Floats) -> float:
    """The mutual information of a dense table of probabilities."""
    rows = joint / positive(joint.sum(axis=1, keepdims=True))
    ratio = rows / positive(joint.sum(axis=0))
    return max(float((joint * np.log(positive(ratio))).sum()), 0.0)
