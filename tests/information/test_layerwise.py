"""`layerwise_information`: its groups, its null, its result and its plot."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import infobottle as ib
from support.interruption import interrupted
from support.samples import sample


@pytest.fixture
def network():
    x, y = sample(1200, 4, 1, "relu")
    x[:400, 3] = 0
    return {"input": x, "$last_": x[:, 1:3]}, y, np.arange(1200) // 400


@pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
@pytest.mark.parametrize("method", ["ksg", "ksg2", "linear", "copula", "binned"])
def test_groups_equal_separate_calls_for_any_threads(method):
    labels = np.random.default_rng(0).permutation(np.repeat([5, -1, 3, 9], [40, 6000, 700, 90]))
    x, y = sample(len(labels), 3, 1, "relu")
    layers = [x, x[:, 0].astype(np.float32), x[:, 1:]]
    options = {"groups": labels, "method": method, "n_permutations": 2}
    result = ib.layerwise_information(layers, y, threads=1, **options)
    expected = [
        [
            ib.mutual_information(v[labels == g], y[labels == g], method=method)
            for g in (-1, 3, 5, 9)
        ]
        for v in layers
    ]
    assert_array_equal(result.groups, [-1, 3, 5, 9])
    assert_allclose(result.values, expected, atol=1e-12)
    for threads in (2, 5):
        again = ib.layerwise_information(layers, y, threads=threads, **options)
        assert_array_equal(again.values, result.values)
        assert_array_equal(again.null, result.null)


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


@pytest.mark.parametrize("dtype", ["i8", "u1", "f4", "?"])
@pytest.mark.parametrize("runs", [[0, 1], [1, 0], [1, 0, 1, 0], [1]])
def test_groups_in_runs_of_any_order(place, runs, dtype):
    x, y = sample(120, 2, 1)
    labels = np.repeat(runs, 120 // len(runs)).astype(dtype)
    result = ib.layerwise_information(
        [place.put(x)], place.put(y), groups=place.put(labels), method="linear"
    )
    rows = [labels == label for label in np.unique(labels)]
    expected = [ib.mutual_information(x[own], y[own], method="linear") for own in rows]
    assert_array_equal(result.groups, np.unique(labels), strict=True)
    assert_allclose(place.get(result.values)[0], expected, atol=1e-10)


def test_pickles_name_only_public_classes(network):
    layers, y, groups = network
    model, named = nn.Linear(4, 2), set()
    with ib.record_layers(model) as recorded:
        model(torch.ones(5, 4))

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    result = ib.layerwise_information(layers, y, groups=groups)
    Spy(io.BytesIO(pickle.dumps((result, recorded)))).load()
    ours = {name for name in named if name.startswith("infobottle")}
    assert ours == {"infobottle.LayerwiseInformation", "infobottle.RecordedLayers"}
