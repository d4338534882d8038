"""The layerwise result, its null and its plot; feature scores; and the layer recorder."""

import io
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectKBest, mutual_info_classif, mutual_info_regression
from torch import nn

import infobottle as ib
from support.interruption import interrupted
from support.samples import sample

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def network():
    x, y = sample(1200, 4, 1, "relu")
    x[:400, 3] = 0
    return {"input": x, "$last_": x[:, 1:3]}, y, np.arange(1200) // 400


@pytest.mark.parametrize("method", ["ksg", "ksg2", "linear", "copula", "binned"])
def test_the_null_is_seeded_shared_by_layers_and_within_groups(method):
    rng = np.random.default_rng(0)
    groups = np.arange(900) % 3
    x = 50 * groups + rng.normal(size=900)
    y = x + rng.normal(size=900)

    def null(n_permutations, seed=0):
        options = {"method": method, "n_permutations": n_permutations, "seed": seed}
        return ib.layerwise_information([x, 2 * x], y, groups=groups, **options).null

    draws = null(140)
    assert draws.shape == (140, 2, 3)
    assert abs(draws.mean()) < 4 * draws.std() / np.sqrt(420) < 0.01
    assert len(np.unique(draws[:, 0].round(12))) > 200
    assert_allclose(draws[:, 0], draws[:, 1], atol=1e-12)
    assert_allclose(null(3), draws[:3], atol=1e-12)
    assert not np.allclose(null(3, seed=1), draws[:3])


def test_shuffles_are_uniform():
    x = np.array([0.0, 1, 3, 7, 20])
    y = np.array([1, 1, 0, 0, 0])
    null = ib.layerwise_information([x], y, n_permutations=5000).null
    _, counts = np.unique(null.round(9), return_counts=True)
    assert len(counts) == 10
    assert abs(counts - 500).max() < 80


def test_the_result(network):
    layers, y, groups = network
    months = pd.Series(pd.period_range("2020-01", periods=3, freq="M")[2 - groups])
    result = pickle.loads(pickle.dumps(ib.layerwise_information(layers, y, groups=months)))
    assert [str(month) for month in result.groups] == ["2020-01", "2020-02", "2020-03"]
    assert_array_equal(result.live_units, [[4, 4, 3], [2, 2, 2]])
    assert result.null.shape == (0, 2, 3)
    assert result.names == ("input", "$last_")
    assert "layers=2, groups=3" in repr(result)
    assert ib.layerwise_information(layers, y).values.shape == (2, 1)


def test_tensors_come_back_in_their_precision(network):
    layers, y, groups = network
    x = torch.tensor(layers["input"], dtype=torch.float32, requires_grad=True)
    result = ib.layerwise_information([x], y, groups=torch.tensor(groups), n_permutations=1)
    assert result.values.dtype == result.null.dtype == torch.float32
    expected = ib.layerwise_information([layers["input"]], y, groups=groups)
    assert_allclose(result.values, expected.values, atol=1e-6)


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        (np.ones((10, 2)), {}, "pass a list"),
        ([], {}, "layers is empty"),
        ([np.ones(10), np.ones(9)], {}, r"layers\[1\] has 9 rows"),
        ([np.ones(10)], {"n_permutations": -1}, "n_permutations is -1"),
        ([np.ones(10)], {"seed": None}, "seed is None"),
    ],
)
def test_bad_layers_are_named(layers, options, message):
    with pytest.raises(ValueError, match=message):
        ib.layerwise_information(layers, np.arange(10), **options)


def test_the_plot_shows_the_numbers(network):
    layers, y, groups = network
    result = ib.layerwise_information(layers, y, groups=groups, n_permutations=5)
    ax = result.plot(Figure().subplots())
    assert_allclose([line.get_ydata() for line in ax.lines[:3]], result.values.T)
    mean, _, (bars,) = ax.containers[0]
    assert_allclose(mean.get_ydata().astype(float), result.mean)
    error = 2 * result.values.std(1, ddof=1) / np.sqrt(3)
    assert_allclose([np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()], error)
    band = ax.collections[1].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 0, 1]) == pytest.approx(4 * result.null[:, 0].std(ddof=1))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["input", "$last_"]
    ax.figure.savefig(io.BytesIO())


def test_the_plot_of_one_layer_and_one_group(network):
    layers, y, _ = network
    result = ib.layerwise_information([layers["input"]], y, n_permutations=1)
    ax = result.plot(Figure().subplots(), names=[r"$\bad$"], note=False)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Estimate"]
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="names has 2 entries"):
        result.plot(names=["a", "b"])


@pytest.mark.parametrize("method", ["ksg", "linear"])
def test_ctrl_c_stops_a_long_call(method):
    x, y = sample(20_000, 32, 1)
    with interrupted():
        ib.layerwise_information([x], y, method=method, n_permutations=1_000_000)


def test_scores_equal_scikit_learns_before_its_clipping():
    x, y = sample(1500, 12, 1)
    y, labels = y[:, 0], np.digitize(y[:, 0], [-1, 0, 1])
    scores = ib.mutual_info_scores(x, y)
    assert scores.min() < 0
    assert_allclose(np.maximum(scores, 0), mutual_info_regression(x, y, random_state=0), atol=1e-9)
    scores = np.maximum(ib.mutual_info_scores(x, labels, classes=True), 0)
    assert_allclose(scores, mutual_info_classif(x, labels, random_state=0), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("target", ["numbers", "integers", "text"])
def test_select_k_best(form, target):
    x = np.maximum(np.random.default_rng(0).normal(size=(1000, 8)), -0.5) + 0.5
    x[:, 0] = 1
    y = np.cos(2 * x[:, 2]) + x[:, 5]
    if target != "numbers":
        y = np.array([2, 0, 1])[np.digitize(y, [0.3, 1.2])].astype(str if target == "text" else int)
    selector = SelectKBest(ib.mutual_info_scores, k=2).fit(form(x), y)
    assert_array_equal(selector.get_support(indices=True), [2, 5])
    assert_allclose(selector.scores_, [ib.mutual_information(column, y) for column in x.T])


@pytest.mark.kernel
@pytest.mark.parametrize("method", ["ksg", "ksg2", "linear", "copula", "binned"])
@pytest.mark.parametrize("target", ["numbers", "rounded", "mixed", "classes", "two columns"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
def test_sparse_scores_equal_dense_ones(dtype, target, method):
    rng = np.random.default_rng(0)
    shares = [0, 0.001, 0.004, 0.02, 0.1, 0.3, 0.9, 1]
    x = (rng.normal(1, 2, (1200, 8)) * (rng.random((1200, 8)) < shares)).astype(dtype)
    y = x[:, 3:5].sum(1) + rng.normal(size=1200)
    y = {
        "numbers": y,
        "rounded": y.round(),
        "mixed": np.where(y > 2, y, 0),
        "classes": np.clip(y.round(), *(0, 1) if method in ("linear", "copula") else (-9, 9)),
        "two columns": np.c_[y > 0, rng.integers(3, size=1200)],
    }[target]
    options = {"method": method, "classes": target == "classes"}
    scores = ib.mutual_info_scores(sparse.csr_array(x), y, **options)
    expected = ib.mutual_info_scores(x, y, **options)
    assert scores.dtype == expected.dtype
    assert_allclose(scores, expected, atol=1e-11)


@pytest.mark.parametrize("method", ["ksg", "linear"])
def test_scores_of_a_sparse_matrix_too_large_to_fill_in(method):
    """Unsummed entries and a stored zero, in the last of 200,000 columns."""
    rows = np.array([2, 4, 2, 6, 8, 10, 12, 14, 3])
    starts = np.append(np.zeros(200_000, int), 9)
    x = sparse.csc_array((np.append(np.ones(8), 0), rows, starts), (200_000, 200_000))
    y = np.arange(200_000) % 2
    scores = ib.mutual_info_scores(x, y, method=method)
    assert not scores[:-1].any()
    assert_allclose(scores[-1:], ib.mutual_info_scores(x[:, [-1]].toarray(), y, method=method))
    assert_array_equal(x.indices, rows)


@pytest.mark.parametrize("method", ["ksg", "linear"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scores_name_a_bad_entry(form, method):
    x, y = sample(50, 4, 1)
    x[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[7, 2\] is nan"):
        ib.mutual_info_scores(form(x), y, method=method)


class Tangle(nn.Module):
    """Reuses an in-place activation, and has layers that return tuples and images."""

    def __init__(self):
        super().__init__()
        self.relu, self.conv = nn.ReLU(inplace=True), nn.Conv1d(3, 2, 1)
        self.gru = nn.GRU(4, 5, batch_first=True)
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(10, 1))

    def forward(self, *, x):
        return self.relu(self.head(self.gru(self.relu(self.conv(x)))[0].flatten(1)))


def test_the_recorder_follows_any_module_over_batches():
    torch.manual_seed(0)
    model, x = Tangle(), torch.randn(200, 3, 4)
    with ib.record_layers(model) as layers:
        outputs = torch.cat([model(x=batch) for batch in x.split(64)])
    model(x=x)
    widths = {"input": 12, "conv": 8, "relu": 8, "gru": 10, "head": 1, "relu#2": 1}
    assert [(k, v.shape) for k, v in layers.items()] == [(k, (200, w)) for k, w in widths.items()]
    assert_allclose(layers["conv"], model.conv(x).detach().flatten(1), atol=1e-6)
    assert_array_equal(layers["relu#2"], outputs.detach())
    result = ib.layerwise_information(layers, x[:, 0, 0] + torch.randn(200))
    assert result.names == tuple(widths)
    assert_array_equal(pickle.loads(pickle.dumps(layers))["gru"], layers["gru"])


def test_the_recorder_takes_names_and_always_unhooks():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3), nn.Tanh()), nn.Linear(3, 1))
    with ib.record_layers(model, ["1", "0"], include_input=False) as layers:
        model(torch.ones(5, 2))
    assert list(layers) == ["0", "1"]
    with pytest.raises(ValueError, match="names has 'x'"), ib.record_layers(model, ["0", "x"]):
        pass
    with pytest.raises(RuntimeError), ib.record_layers(model):
        model(torch.ones(5, 7))
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())


def test_the_recorder_keeps_a_submodule_named_input_apart():
    model = nn.Sequential()
    model.add_module("input", nn.Linear(2, 3))
    with ib.record_layers(model) as layers:
        model(torch.ones(5, 2))
    assert {name: layer.shape[1] for name, layer in layers.items()} == {"input": 2, "input#2": 3}


def test_the_feature_selection_example():
    names = runpy.run_path(str(EXAMPLES / "feature_selection.py"))
    assert_array_equal(names["selector"].get_support(indices=True), [7, 31])


def test_the_torch_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean = runpy.run_path(str(EXAMPLES / "torch_layers.py"))["result"].mean
    assert abs(mean[0]) < 0.01 < 0.15 < mean[1:].min()
    assert (tmp_path / "layers.png").stat().st_size > 10_000
