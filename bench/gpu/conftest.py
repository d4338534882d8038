"""In this folder ``compare`` times on the GPU, and takes its floors from the GPU."""

import time
from functools import cache

import pytest

import harness
from support.devices import take

torch = pytest.importorskip("torch")


def best_time(function, budget=0.1):
    """Wall-clock seconds a call, the stream drained, and the result. Long calls run once."""

    def finished():
        result = function()
        torch.cuda.synchronize()
        return result

    torch.cuda.synchronize()
    best, result = harness.timed(finished)
    deadline = time.perf_counter() + budget
    rounds = 0
    while best < 2 and (rounds < 2 or time.perf_counter() < deadline):
        best = min(best, harness.timed(finished)[0])
        rounds += 1
    return best, result


@cache
def product_rate(dtype):
    a = torch.rand(4096, 4096, dtype=getattr(torch, dtype.name), device="cuda")
    return 2 * 4096**3 / best_time(lambda: a @ a)[0]


@cache
def bandwidth():
    a = torch.rand(2**29, device="cuda")
    return 2 * a.nbytes / best_time(a.clone)[0]


@pytest.fixture
def compare(compare, monkeypatch):
    take("torch")
    for replacement in best_time, product_rate, bandwidth:
        monkeypatch.setattr(harness, replacement.__name__, replacement)
    return compare
