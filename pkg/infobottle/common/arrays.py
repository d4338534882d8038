"""Converts host arrays of any framework to NumPy, and results back to that framework."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A NumPy, torch or CuPy array; as an argument, also anything that NumPy can convert.
Array = Any
Floats = NDArray[np.floating]


def is_torch(value: Any) -> bool:
    """Whether this is a torch tensor. Never imports torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def on_gpu(value: Any) -> bool:
    """Whether this is a torch or CuPy array in GPU memory."""
    return value.is_cuda if is_torch(value) else hasattr(value, "__cuda_array_interface__")


def to_numpy(name: str, value: Any) -> NDArray[Any]:
    """A NumPy view of host data where one is possible, of whatever dtype it has."""
    if type(value) is np.ndarray:
        return value
    if is_torch(value):
        if value.layout != sys.modules["torch"].strided:
            raise ValueError(f"{name} is a sparse tensor; make it dense with .to_dense().")
        if value.device.type != "cpu":
            raise ValueError(f"{name} is on {value.device}; move it to the CPU with .cpu().")
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()
        return value.numpy(force=True)
    if hasattr(type(value), "toarray"):
        raise ValueError(f"{name} is a sparse matrix; make it dense with .toarray().")
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError(f"{name} has masked entries; fill or remove them first.")
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def to_floats(name: str, value: Any) -> NDArray[Any]:
    """A C-contiguous array: float32 from half or single precision, otherwise float64."""
    array = to_numpy(name, value)
    kind = array.dtype.kind
    if kind not in "fiubO":
        raise ValueError(f"{name} has dtype {array.dtype}; it must hold real numbers.")
    dtype = np.float32 if kind == "f" and array.itemsize <= 4 else np.float64
    try:
        array = np.asarray(array, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    return array if array.flags.aligned else array.copy()


def like(result: Any, source: Any) -> Array:
    """A NumPy result in the framework of ``source``. Scalars stay as they are."""
    if isinstance(result, np.ndarray) and is_torch(source):
        return sys.modules["torch"].from_numpy(result)
    return result


def host_copy(name: str, value: Any) -> NDArray[Any]:
    """A small array of numbers as NumPy floats, wherever it lives."""
    is_foreign = not isinstance(value, np.ndarray) and hasattr(value, "tolist")
    return to_floats(name, value.tolist() if is_foreign else value)
