"""How GPU arrays are recognised, converted and refused."""

import numpy as np
import pytest

import infobottle as ib
from infobottle.common import devices


def test_host_arrays_have_no_device():
    assert devices.find_device(p=np.ones(2), q=[1, 2], init=None) is None


def test_a_kernel_call_reaches_the_device(gpu):
    with devices.find_device(p=gpu.put(np.ones(2))) as device:
        assert device.call("multiprocessors") >= 1


@pytest.mark.parametrize(
    ("given", "expected"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i4", "f8"), ("?", "f8")]
)
def test_floats_are_contiguous_and_single_or_double(gpu, given, expected):
    values = np.arange(6).reshape(2, 3).astype(given)
    result = gpu.get(gpu.device.floats("p", gpu.put(values).T))
    assert result.dtype == expected
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, values.T)


def test_complex_numbers_are_refused(gpu):
    with pytest.raises(ValueError, match=r"p has dtype .*complex"):
        gpu.device.floats("p", gpu.put(np.ones(2, complex)))


def test_mixed_devices_are_refused(gpu):
    with pytest.raises(ValueError, match=r"p is on cuda:0 .* but q is on the CPU"):
        devices.find_device(p=gpu.put(np.ones(2)), q=np.ones(2))


def test_foreign_gpu_arrays_are_refused():
    class Foreign:
        __cuda_array_interface__ = None

    with pytest.raises(ValueError, match=r"p is a .* Foreign on a GPU"):
        devices.find_device(p=Foreign())


def test_a_build_without_cuda_says_so(monkeypatch):
    import torch

    class OnGpu(torch.Tensor):
        is_cuda = True

    monkeypatch.setattr(devices, "extension", lambda: None)
    assert ib.build_info().cuda is None
    with pytest.raises(RuntimeError, match=r"built without CUDA.*INFOBOTTLE_CUDA=1"):
        devices.find_device(p=torch.ones(2).as_subclass(OnGpu))


def test_exhausted_memory_is_a_memory_error(gpu):
    with pytest.raises(MemoryError), gpu.device as device:
        device.empty(2**57, np.float64)
