"""Arrays that infobottle takes for GPU arrays, and whose kernels run on the host: see cuda.hpp.

One kind follows torch and the other CuPy, so both Python paths are tested. Fresh memory is NaN.
"""

from contextlib import nullcontext
from importlib import import_module

import numpy as np
import torch

from infobottle.common import devices


class Tensor(torch.Tensor):
    is_cuda = True

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a cuda tensor to numpy")
        return self.detach().as_subclass(torch.Tensor).numpy().copy()


class Array(np.ndarray):
    __cuda_array_interface__ = None

    def __getitem__(self, key):
        return np.asarray(super().__getitem__(key)).view(Array)

    def __array_function__(self, function, types, args, kwargs):
        result = super().__array_function__(function, types, args, kwargs)
        if function is np.linalg.eigh:
            return tuple(part.view(Array) for part in result)
        return result.view(Array) if type(result) is np.ndarray else result

    def get(self):
        return np.array(self)


class Emulated:
    index = 0

    @property
    def kernels(self):
        return import_module("emulation._cuda")

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = 0xFF
        return self.upload(array)

    def arange(self, size):
        return self.upload(np.arange(size))

    def stream(self):
        return 0

    def scope(self):
        return nullcontext()


class TorchDevice(Emulated, devices.TorchDevice):
    def __init__(self, array=None):
        self.xp, self.array_type, self.place = torch, torch.Tensor, torch.device("cpu")

    def upload(self, array):
        return super().upload(array).as_subclass(Tensor)


class CupyDevice(Emulated, devices.CupyDevice):
    def __init__(self, array=None):
        self.xp, self.array_type = np, Array

    def upload(self, array):
        return super().upload(array).view(Array)

    def export(self, array):
        return np.require(array, requirements="W").__dlpack__()

    def scope(self):
        return np.errstate(all="ignore")

    def memory_errors(self):
        return (MemoryError,)


devices.DEVICES.update({Tensor: TorchDevice, Array: CupyDevice})
