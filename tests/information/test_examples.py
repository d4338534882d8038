"""The scripts in examples/ that estimate mutual information."""

import runpy
from pathlib import Path

from numpy.testing import assert_array_equal

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_feature_selection_example():
    names = runpy.run_path(str(EXAMPLES / "feature_selection.py"))
    assert_array_equal(names["selector"].get_support(indices=True), [7, 31])


def test_the_torch_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean = runpy.run_path(str(EXAMPLES / "torch_layers.py"))["result"].mean
    # The input holds 0.33 nats, all of it in a product, and no layer can hold more.
    assert 0.25 < mean.min() <= mean.max() < 0.36
    assert (tmp_path / "layers.png").stat().st_size > 10_000
