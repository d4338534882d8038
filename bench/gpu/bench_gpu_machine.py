"""The rates of the GPU's products and memory, from which page.py computes each floor."""

import pytest
import torch

from floors import time_rate

pytestmark = pytest.mark.baseline


def finished(result):
    torch.cuda.synchronize()
    return result


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_product_rate(benchmark, dtype):
    a = torch.rand(4096, 4096, dtype=getattr(torch, dtype), device="cuda")
    time_rate(benchmark, dtype, 2 * len(a) ** 3, lambda: finished(a @ a))


def test_bandwidth(benchmark):
    a = torch.rand(2**29, device="cuda")
    time_rate(benchmark, "bytes", 2 * a.nbytes, lambda: finished(a.clone()))
