"""Where a network runs: on some threads of the CPU, or on one GPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, Self

import numpy as np
import threadpoolctl
import torch
from numpy.typing import NDArray
from torch import Tensor

from infobottle import _native
from infobottle.common import devices
from infobottle.pricing.models.packing import aligned

#: From this size NumPy asks for huge pages, which torch does not, and so has far fewer faults.
_HUGE_VALUES = 2**20


@cache
def _openmp() -> Any:
    torch.get_num_threads()  # torch sets its own count on first use, which would undo a limit
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


class ComputeDevice:
    """Makes tensors and runs kernels on ``gpu``, or else on ``threads`` (0 for the default)."""

    def __init__(self, gpu: Any = None, threads: int = 0) -> None:
        self.gpu, self.threads = gpu, threads
        self.place = gpu.place if gpu else torch.device("cpu")

    @classmethod
    def open(cls, device: str, threads: int = 0) -> Self:
        if device == "cpu":
            return cls(None, threads)
        if (torch.device(device).index or 0) >= torch.cuda.device_count():
            raise RuntimeError(f'device is {device!r}, but torch finds no such GPU; use "cpu".')
        return cls(devices.find_device(device=torch.empty(0, device=device)), threads)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Sets aside the caller's torch modes, and keeps torch on this one thread.

        Torch's idle workers spin, and would take cores from the kernels.
        """
        with (
            self.gpu or nullcontext(),
            _openmp().limit(limits=1),
            torch.autocast(self.place.type, enabled=False),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autograd.set_multithreading_enabled(False),
        ):
            yield

    def put(self, array: NDArray[Any], dtype: Any = np.float32) -> Tensor:
        """The array as a tensor here, sharing its memory if it can."""
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.place)

    def empty(self, *shape: int) -> Tensor:
        if self.place.type == "cpu" and math.prod(shape) > _HUGE_VALUES:
            return torch.from_numpy(aligned(*shape))
        return torch.empty(shape, dtype=torch.float32, device=self.place)

    def call(self, kernel: str, job: _native.NetworkJob | _native.AdamJob) -> Any:
        """Call a function that ``_native`` and ``_cuda`` both have."""
        if self.gpu:
            return self.gpu.call(kernel, job)
        return getattr(_native, kernel)(job, self.threads)
