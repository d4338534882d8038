"""Arrays on a GPU. All that differs between torch and CuPy is in the two classes here.

The caller's framework allocates every array, and the kernels of ``infobottle._cuda`` borrow them
through DLPack and run on that framework's current stream::

    if device := find_device(p=p, q=q):
        with device:
            p = device.floats("p", p)
            out = device.empty(p.shape, device.dtype(p))
            device.call("kernel", p, out)
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from infobottle import _native
from infobottle.common.arrays import Array, is_torch, on_gpu


@cache
def extension() -> ModuleType | None:
    """The CUDA extension, if it was built. It loads without a driver."""
    return import_module("infobottle._cuda") if find_spec("infobottle._cuda") else None


class Device(ABC):
    """One GPU, as one framework sees it. Work on it inside a ``with`` block.

    ``xp`` is the framework's module, for the functions that torch and CuPy spell alike. Dtypes
    are NumPy's in every method.
    """

    xp: Any
    index: int
    array_type: type

    def __str__(self) -> str:
        return f"cuda:{self.index} ({self.xp.__name__})"

    def __enter__(self) -> Self:
        self._scope = self.scope()
        self._scope.__enter__()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._scope.__exit__(kind, error, trace)
        if isinstance(error, self.memory_errors()):
            raise MemoryError(
                f"{self} has too little free memory for this call; free some, or pass less at a "
                f"time. {error}"
            ) from None

    @property
    def kernels(self) -> Any:
        if (module := extension()) is None:
            raise RuntimeError(
                f"The data is on {self}, but infobottle was built without CUDA. Reinstall it with "
                "INFOBOTTLE_CUDA=1 and nvcc on PATH, or move the data to the CPU."
            )
        return module

    def call(self, kernel: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Queue a function of the extension on the current stream. Arrays must be contiguous."""

        def lend(value: Any) -> Any:
            return self.export(value) if isinstance(value, self.array_type) else value

        named = {name: lend(value) for name, value in keywords.items()}
        stream = (self.index, self.stream())
        return getattr(self.kernels, kernel)(stream, *map(lend, arguments), **named)

    def floats(self, name: str, value: Array) -> Array:
        """A contiguous array: float32 from half or single precision, otherwise float64."""
        dtype = self.dtype(value)
        if dtype.kind not in "fiub":
            raise ValueError(f"{name} has dtype {value.dtype}; it must hold real numbers.")
        single = dtype.kind == "f" and dtype.itemsize <= 4
        return self.contiguous(value, np.float32 if single else np.float64)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        array[...] = 0
        return array

    def copy(self, array: Array) -> Array:
        result = self.empty(array.shape, self.dtype(array))
        result[...] = array
        return result

    def multiply(self, left: Array, right: Array, out: Array) -> None:
        """The framework's product of stacks of matrices, or a plain product for a stack of one."""
        if len(out) == 1:
            left, right, out = (a[0] if a.ndim == 3 else a for a in (left, right, out))
        self.xp.matmul(left, right, out=out)

    def multiplies_exactly(self, dtype: DTypeLike) -> bool:
        """False where the user lets the framework round float32 products to TF32."""
        return np.dtype(dtype) == np.float64 or not self.allows_tf32()

    @abstractmethod
    def allows_tf32(self) -> bool: ...

    @abstractmethod
    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array: ...

    @abstractmethod
    def arange(self, size: int) -> Array: ...

    @abstractmethod
    def argsort(self, array: Array) -> Array:
        """The order that sorts the last axis, in which ties keep their places."""

    @abstractmethod
    def take(self, array: Array, indices: Array, axis: int = -1) -> Array:
        """NumPy's ``take_along_axis``. The other axes broadcast."""

    @abstractmethod
    def contiguous(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        """The array in C order and outside autograd, copied only if it must be."""

    @abstractmethod
    def dtype(self, array: Array) -> np.dtype[Any]:
        """The array's dtype; float16 stands for the short floats that NumPy lacks."""

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Array: ...

    @abstractmethod
    def download(self, array: Array) -> NDArray[Any]:
        """A copy on the host. It waits for the stream."""

    @abstractmethod
    def export(self, array: Array) -> Any:
        """A DLPack capsule, made without waiting on any stream."""

    @abstractmethod
    def stream(self) -> int: ...

    @abstractmethod
    def scope(self) -> Any:
        """A context in which this is the framework's current device."""

    @abstractmethod
    def memory_errors(self) -> tuple[type, ...]: ...


def _torch_dtype(dtype: DTypeLike) -> Any:
    return getattr(sys.modules["torch"], np.dtype(dtype).name)


class TorchDevice(Device):
    def __init__(self, array: Array) -> None:
        self.xp = sys.modules["torch"]
        self.array_type = self.xp.Tensor
        self.place = array.device
        self.index = self.place.index

    def allows_tf32(self) -> bool:
        flags = self.xp.backends.cuda.matmul
        if hasattr(flags, "fp32_precision"):  # from torch 2.9, where the older flag may raise
            return flags.fp32_precision == "tf32"
        return flags.allow_tf32

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        return self.xp.empty(shape, dtype=_torch_dtype(dtype), device=self.place)

    def arange(self, size: int) -> Array:
        return self.xp.arange(size, device=self.place)

    def argsort(self, array: Array) -> Array:
        return self.xp.argsort(array, dim=-1, stable=True)

    def take(self, array: Array, indices: Array, axis: int = -1) -> Array:
        return self.xp.take_along_dim(array, indices, axis)

    def contiguous(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        if array.layout is not self.xp.strided:
            raise ValueError(
                f"A sparse tensor is on {self}, where only dense arrays are supported. Call "
                ".to_dense(), or pass a SciPy sparse matrix to work on the CPU."
            )
        array = array.detach().resolve_neg()
        return (array if dtype is None else array.to(_torch_dtype(dtype))).contiguous()

    def dtype(self, array: Array) -> np.dtype[Any]:
        if array.is_complex():
            return np.dtype(np.complex128)
        if array.is_floating_point() and array.itemsize < 4:
            return np.dtype(np.float16)
        return np.dtype(str(array.dtype).removeprefix("torch."))

    def upload(self, array: NDArray[Any]) -> Array:
        return self.xp.from_numpy(np.array(array, order="C")).to(self.place, non_blocking=True)

    def download(self, array: Array) -> NDArray[Any]:
        return array.numpy(force=True)

    def export(self, array: Array) -> Any:
        return self.xp.to_dlpack(array)

    def stream(self) -> int:
        return self.xp.cuda.current_stream(self.index).cuda_stream

    def scope(self) -> Any:
        return self.xp.cuda.device(self.index)

    def memory_errors(self) -> tuple[type, ...]:
        return (self.xp.OutOfMemoryError,)


class CupyDevice(Device):
    def __init__(self, array: Array) -> None:
        self.xp = sys.modules["cupy"]
        self.array_type = self.xp.ndarray
        self.index = array.device.id

    def allows_tf32(self) -> bool:
        return os.environ.get("CUPY_TF32", "0") != "0"

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        return self.xp.empty(shape, dtype)

    def arange(self, size: int) -> Array:
        return self.xp.arange(size, dtype=np.int64)

    def argsort(self, array: Array) -> Array:
        return self.xp.argsort(array, axis=-1, kind="stable")

    def take(self, array: Array, indices: Array, axis: int = -1) -> Array:
        return self.xp.take_along_axis(array, indices, axis)

    def contiguous(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        return array.astype(array.dtype if dtype is None else dtype, order="C", copy=False)

    def dtype(self, array: Array) -> np.dtype[Any]:
        return np.dtype(np.float16) if array.dtype.name == "bfloat16" else array.dtype

    def upload(self, array: NDArray[Any]) -> Array:
        return self.xp.array(array, order="C")

    def download(self, array: Array) -> NDArray[Any]:
        return array.get()

    def export(self, array: Array) -> Any:
        return array.__dlpack__(stream=-1)

    def stream(self) -> int:
        return self.xp.cuda.get_current_stream(self.index).ptr

    def scope(self) -> Any:
        return self.xp.cuda.Device(self.index)

    def memory_errors(self) -> tuple[type, ...]:
        return (self.xp.cuda.memory.OutOfMemoryError,)


#: The Device for each array type that is not simply torch's. Tests add their emulated ones.
DEVICES: dict[type, Any] = {}


def padded(size: int) -> int:
    """The length of an axis, rounded up to a multiple that the tensor cores take."""
    return size + -size % _native.tensor_core_padding


def device_of(array: Array) -> Device:
    """The device of what is known to be a GPU array."""
    kind = DEVICES.get(type(array), TorchDevice if is_torch(array) else CupyDevice)
    return kind(array)


def _device_if_any(name: str, value: Any) -> Device | None:
    cupy = sys.modules.get("cupy")
    is_cupy = cupy is not None and isinstance(value, cupy.ndarray)
    if is_cupy or type(value) in DEVICES or (is_torch(value) and value.is_cuda):
        return device_of(value)
    package = type(value).__module__.partition(".")[0]
    if package == "cupyx" or on_gpu(value):
        raise ValueError(
            f"{name} is a {package} {type(value).__name__} on a GPU, where only dense torch and "
            "CuPy arrays are supported. Convert it, with torch.from_dlpack or .toarray() say."
        )
    return None


def find_device(**arrays: Any) -> Device | None:
    """The GPU that holds these arguments, or None if they are on the host. None is skipped.

    Raises ValueError if they are not all in one place, and RuntimeError if the build lacks CUDA.
    """
    if all(value is None or type(value) is np.ndarray for value in arrays.values()):
        return None
    found = {name: _device_if_any(name, a) for name, a in arrays.items() if a is not None}
    first, device = next(iter(found.items()))
    for name, other in found.items():
        if str(other) != str(device):
            raise ValueError(
                f"{first} is on {device or 'the CPU'} but {name} is on {other or 'the CPU'}; "
                "move them to one device and one framework."
            )
    if device:
        _ = device.kernels  # raises if the build lacks CUDA
    return device
