"""In this folder ``compare`` needs a GPU, and waits for it at the end of each timed call."""

import pytest

from support.devices import take

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def needs_gpu():
    take("torch")


@pytest.fixture
def compare(compare):
    compare.finish = torch.cuda.synchronize
    return compare
