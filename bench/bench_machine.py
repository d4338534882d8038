"""The rates of this machine's BLAS and memory, from which page.py computes each floor."""

import numpy as np
import pytest

from floors import time_rate

pytestmark = pytest.mark.baseline


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_product_rate(benchmark, dtype):
    a = np.random.default_rng(0).random((2048, 2048), dtype)
    out = np.empty_like(a)
    time_rate(benchmark, dtype, 2 * len(a) ** 3, lambda: np.matmul(a, a, out=out))


def test_bandwidth(benchmark):
    """BLAS reads an array far larger than the caches."""
    a = np.random.default_rng(0).random((8192, 8192))
    time_rate(benchmark, "bytes", a.nbytes, lambda: a @ a[0])
