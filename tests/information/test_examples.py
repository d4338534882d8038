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


def test_the_example_given_size(monkeypatch):
    monkeypatch.setattr("sys.argv", ["layers_beyond_size.py", "--n-permutations", "19"])
    table = runpy.run_path(str(EXAMPLES / "layers_beyond_size.py"))["table"]
    assert table["p-value"].tolist() == [0.05, 0.05, 0.05, 1]
    assert table["nats given size"]["size itself"] == 0
    assert (table["nats given size"] < table["nats"]).all()
