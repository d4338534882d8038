"""``information_plane`` against direct NumPy, quadrature and known answers."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import entropy, norm
from sklearn.metrics import mutual_info_score

import infobottle as ib

pytestmark = pytest.mark.kernel
RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=700)
X = np.tanh(RNG.normal(size=(700, 3)) + Y[:, None])


def binned(layer, y, edges):
    cells = np.unique(np.digitize(layer, edges[1:-1]), axis=0, return_inverse=True)[1]
    return entropy(np.bincount(cells)), mutual_info_score(cells, y)


def pairwise_bound(layer, width):
    return -np.log(np.exp(-cdist(layer, layer, "sqeuclidean") / width).mean(1)).mean()


def test_4096_distinct_codes():
    bits = np.arange(4096)[:, None] >> np.arange(12) & 1
    plane = ib.information_plane([np.tile(bits, 10)], bits.sum(1) % 2)
    assert_allclose([plane.complexity[0], plane.relevance[0]], [8.3178, np.log(2)], atol=5e-5)


@pytest.mark.parametrize("bins", [1, 2, 30, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bins_match_numpy(bins, dtype):
    layer = X.round(1).astype(dtype)  # Many values lie on an edge, or within rounding of it.
    edges = np.linspace(float(layer.min()), float(layer.max()), bins + 1)
    for given in bins, edges:
        plane = ib.information_plane([layer], Y, bins=given)
        assert_allclose([*plane.complexity, *plane.relevance], binned(layer, Y, edges), atol=1e-12)


def test_epochs_share_their_bins():
    history = [{"a": scale * X, "b": X[:, 0], "dead": 0 * X} for scale in (0.1, 0.5, 1)]
    plane = ib.information_plane(iter(history), Y)
    edges = np.linspace(X.min(), X.max(), 31)
    expected = [binned(epoch["a"], Y, edges) for epoch in history]
    assert_allclose(np.c_[plane.complexity[:, 0], plane.relevance[:, 0]], expected)
    assert_array_equal(plane.complexity[:, 2], 0)
    as_lists = ib.information_plane([list(epoch.values()) for epoch in history], Y)
    assert_array_equal(as_lists.relevance, plane.relevance)


@pytest.mark.parametrize(("n", "d"), [(1, 1), (5, 2), (128, 3), (131, 40), (385, 1), (600, 7)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-12)])
def test_noise_matches_the_formula(n, d, dtype, tolerance):
    y = Y[:n]
    layer = (np.random.default_rng(n).normal(size=(n, d)) + y[:, None] + 1000).astype(dtype)
    noise = 0.4 * np.sqrt(d)
    plane = ib.information_plane([layer], y, noise=noise, threads=1)
    lower, upper = (pairwise_bound(layer, width * noise**2) for width in (8, 2))
    within = sum(np.mean(y == c) * pairwise_bound(layer[y == c], 2 * noise**2) for c in set(y))
    assert_allclose(plane.complexity_bounds[:, 0], [lower, upper], atol=tolerance)
    assert_allclose([*plane.complexity, *plane.relevance], [upper, upper - within], atol=tolerance)
    threaded = ib.information_plane([layer], y, noise=noise, threads=3)
    assert_array_equal(threaded.relevance_bounds, plane.relevance_bounds)


@pytest.mark.parametrize("noise", [0.3, 1])
def test_distant_classes_are_passed_over_without_loss(noise):
    layer = 0.2 * np.random.default_rng(1).normal(size=(700, 100)) + Y[:, None]
    expected = [pairwise_bound(layer, width * noise**2) for width in (8, 2)]
    found = ib.information_plane([layer], Y, noise=noise).complexity_bounds[:, 0]
    assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize("noise", [0.02, 0.2, 1])
def test_the_bounds_hold_the_integral(noise):
    grid, step = np.linspace(-8, 8, 4001, retstep=True)
    densities = norm.pdf(grid, X[:, :1], noise)

    def information(rows):
        return entropy(densities[rows].mean(0)) + np.log(step) - norm.entropy(scale=noise)

    complexity = information(Y >= 0)
    relevance = complexity - sum(np.mean(c == Y) * information(c == Y) for c in range(3))
    plane = ib.information_plane([X[:, 0]], Y, noise=noise)
    assert plane.complexity_bounds[0] < complexity < plane.complexity_bounds[1]
    assert plane.relevance_bounds[0] < relevance < plane.relevance_bounds[1]


def test_tiny_noise_tells_all_rows_apart_but_duplicates():
    layer = np.tile(1e4 * X, (2, 1)).astype(np.float32)
    plane = ib.information_plane([layer], np.tile(Y, 2), noise=1e-12)
    assert_allclose(plane.complexity_bounds, np.log(700))
    assert_allclose(plane.relevance_bounds, plane.max_relevance)


def test_targets_and_layers_of_every_kind():
    expected = ib.information_plane([X], Y, bins=4).relevance
    for y in Y.astype(str), np.eye(3)[Y], 10 * Y - 5, torch.tensor(Y):
        assert_allclose(ib.information_plane([X[..., None]], y, bins=4).relevance, expected)
    measured = ib.information_plane([torch.tensor(X)], X[:, 0], y_bins=7)
    assert measured.max_relevance == pytest.approx(np.log(7))
    assert isinstance(measured.relevance, torch.Tensor)
    assert torch.equal(pickle.loads(pickle.dumps(measured)).relevance, measured.relevance)


@pytest.mark.parametrize("epochs", [None, [1, 10]])
def test_the_plot_shows_every_point_and_name(epochs):
    layers = {"_hidden": X, "$a^$": X[:, 0]}
    plane = ib.information_plane([layers] * 2 if epochs else layers, Y, epochs=epochs)
    ax = plane.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(layers)
    points = np.c_[plane.complexity[..., 1], plane.relevance[..., 1]]
    assert_array_equal(ax.collections[1].get_offsets(), points)
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        (X, {}, "pass a list"),
        ([], {}, "empty"),
        ([X[1:]], {}, "700 rows"),
        ([{"a": X}, {"b": X}], {}, "same layers"),
        ([{"a": X}, {"a": X * np.nan}], {"noise": 1}, r"layers\[1\]\['a'\]\[0, 0\] is nan"),
        ([X], {"bins": 3, "noise": 1}, "one of them"),
        ([X], {"noise": 0}, "noise is 0"),
        ([X], {"bins": 0}, "bins is 0"),
        ([X], {"bins": [0, 0.5, 1]}, "outside its bins"),
        ([{"a": X}], {"epochs": [1, 2]}, "one for each epoch"),
    ],
)
def test_bad_input(layers, options, message):
    with pytest.raises(ValueError, match=message):
        ib.information_plane(layers, Y, **options)
