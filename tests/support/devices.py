"""Where a contract test's arrays live: the ``place`` and ``gpu`` fixtures.

Tests that run on a real GPU carry the mark ``gpu``, and their host-thread twins ``emulated``.
"""

import os
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest

from infobottle.common import devices


class Place:
    """Moves NumPy arrays to a device, and results back. ``device`` is None on the CPU."""

    def __init__(self, name, device=None):
        self.name, self.device = name, device
        self.emulated = name.startswith("emulated")

    def put(self, array):
        return self.device.upload(np.asarray(array)) if self.device else np.asarray(array)

    def get(self, result):
        """As NumPy, having checked that the result stayed on this device and in this framework."""
        if self.device is None:
            assert isinstance(result, np.ndarray | np.generic | float | int)
            return np.asarray(result)
        assert str(devices.find_device(result=result)) == str(self.device)
        return self.device.download(result)


@cache
def open_place(name):
    """The place, or the reason why this machine lacks it."""
    if name == "cpu":
        return Place(name)
    if name.startswith("emulated"):
        import emulation

        if not find_spec("emulation._cuda"):
            return "needs python setup.py build_emulation"
        kind = emulation.TorchDevice if name.endswith("torch") else emulation.CupyDevice
        return Place(name, kind())
    if not devices.extension() or not find_spec(name):
        return f"needs a build with CUDA, and {name}"
    import torch

    if not torch.cuda.is_available():
        return "needs a GPU"
    probe = torch.zeros(1, device="cuda") if name == "torch" else __import__(name).zeros(1)
    return Place(name, devices.find_device(probe=probe))


def take(name):
    found = open_place(name)
    if isinstance(found, str):
        # `make gpu-check` must never pass by skipping.
        (pytest.fail if os.environ.get("INFOBOTTLE_REQUIRE_GPU") else pytest.skip)(found)
    return found


GPUS = [
    pytest.param("emulated-torch", marks=pytest.mark.emulated),
    pytest.param("emulated-cupy", marks=pytest.mark.emulated),
    pytest.param("torch", marks=pytest.mark.gpu),
    pytest.param("cupy", marks=pytest.mark.gpu),
]


@pytest.fixture(params=["cpu", *GPUS])
def place(request):
    """The CPU and every kind of GPU array."""
    return take(request.param)


@pytest.fixture(params=GPUS)
def gpu(request):
    """Every kind of GPU array."""
    return take(request.param)


@pytest.fixture(params=GPUS[::2])
def torch_gpu(request):
    """GPU tensors alone: for what only torch has, and for tests that one framework covers."""
    return take(request.param)
