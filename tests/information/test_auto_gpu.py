"""The default estimator on a GPU follows the CPU's, candidate for candidate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import infobottle as ib
from support.information_tasks import BEYOND_NORMAL, CLASSES, LATER, TRAPS
from support.samples import KINDS, sample

pytestmark = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
TASKS = TRAPS | CLASSES | LATER | BEYOND_NORMAL
#: These count no neighbours, and so agree but for rounding.
SMOOTH = ["constant", "table", "gaussian", "gaussian raw", "discriminant"]
AUTO = "infobottle.information.gpu_auto"


def draw(name, n, seed=0):
    return TASKS[name].draw(np.random.default_rng(seed), n)


def agree(gpu, layers, y, **options):
    """Holds a call to the manual's bounds, and returns the candidates chosen."""
    expected = ib.layerwise_information(layers, y, **options)
    found = ib.layerwise_information([gpu.put(layer) for layer in layers], gpu.put(y), **options)
    sizes = np.unique(options.get("groups", np.zeros(len(y))), return_counts=True)[1]
    # Columns of two values make the two Gaussian candidates equal, and rounding picks one.
    assert_array_equal(*(np.char.replace(r.chosen, " raw", "") for r in (found, expected)))
    assert_array_equal(gpu.get(found.live_units), expected.live_units)
    assert gpu.get(found.values).dtype == expected.values.dtype
    bound = np.where(np.isin(expected.chosen, SMOOTH), 1e-6, 0.3 / np.sqrt(sizes))
    assert (np.abs(gpu.get(found.values) - expected.values) <= bound).all()
    assert_allclose(gpu.get(found.null), expected.null, rtol=0, atol=1e-6)
    return found.chosen


@pytest.mark.parametrize(
    "name", ["pair rounded", "square 1x1", "spread in 32", "4 clusters 16x16", "10 classes 32"]
)
def test_known_answers(place, name):
    n, truth = 1000, TASKS[name].truth
    found = ib.mutual_information(*map(place.put, draw(name, n)))
    assert found == pytest.approx(truth, abs=0.1 * truth + 2 / np.sqrt(n))


@pytest.mark.parametrize(
    ("name", "candidate"),
    [
        ("20 noisy symbols", "table"),
        ("linear 32 skewed", "gaussian"),
        ("pair bootstrap", "gaussian raw"),
        ("dense 25x25", "variates"),
        ("spiral 3x3", "radial variates"),
        ("swiss roll 2x1", "all columns"),
        ("line and square in 20", "summaries"),
        ("100 classes 32", "discriminant"),
        ("xor in 2", "class neighbours"),
        ("mixed classes 16", "class neighbours"),
        ("xor in 32", "class summaries"),
    ],
)
def test_every_candidate(gpu, name, candidate):
    x, y = draw(name, 500)
    assert agree(gpu, [x], y)[0, 0] == candidate


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "dx", "dy", "dtype"), [(4, 1, 1, "f8"), (9, 2, 3, "f2"), (70, 90, 2, "f4")]
)
def test_awkward_shapes(torch_gpu, n, dx, dy, dtype, kind):
    x, y = sample(n, dx, dy, kind, dtype)
    agree(torch_gpu, [x], y)


@pytest.mark.sanitize
@pytest.mark.parametrize("target", ["numbers", "two columns", "integers", "labels", "one-hot"])
def test_ragged_groups_layers_and_permutations(gpu, target):
    groups = np.random.default_rng(0).permutation(np.repeat(list("badc"), [150, 110, 7, 97]))
    x, y = sample(len(groups), 30, 2, "relu", "f4")
    x[groups == "b", 1:6] = 1
    labels = np.digitize(y[:, 0], np.quantile(y[:, 0], [0.6, 0.8]))
    y = {"numbers": y[:, 0], "two columns": y, "one-hot": np.eye(3)[labels]}.get(target, labels)
    layers = [x, x[:, 0], x[:, :3], x[:, :3] > 0, 0 * x[:, :3]]
    classes = True if target == "labels" else None
    agree(gpu, layers, y, groups=groups, n_permutations=1, seed=7, classes=classes)


@pytest.mark.parametrize("width", [40, 300])
def test_layers_of_few_directions(gpu, width):
    """The framework's Cholesky must get past hundreds of dependent columns."""
    x, y = sample(500, 3, 1)
    mixed = x @ np.random.default_rng(0).normal(size=(3, width))
    agree(gpu, [mixed, np.tile(x[:, :1], width)], y)


def test_small_stacks_give_the_same(torch_gpu, monkeypatch):
    monkeypatch.setattr(f"{AUTO}.batches.MOST_ENTRIES", 1000)
    x, y = sample(150, 3, 1)
    agree(torch_gpu, [x, -x, x[:, 0]], y, groups=np.arange(150) % 3, n_permutations=2)
    found = ib.mutual_info_scores(torch_gpu.put(x), torch_gpu.put(y))
    assert_allclose(torch_gpu.get(found), ib.mutual_info_scores(x, y), atol=1e-6)


def test_many_rows_take_the_tiled_search_against_labels(torch_gpu, monkeypatch):
    monkeypatch.setattr(f"{AUTO}.neighbours.MOST_ROWS_IN_PAIRS", 100)
    x, y = draw("xor in 2", 400)
    assert agree(torch_gpu, [x], y)[0, 0] == "class neighbours"


@pytest.mark.parametrize("name", ["ReLU 32", "pair bootstrap", "4 clusters 16x16", "xor in 32"])
def test_row_order_changes_no_bit(gpu, name):
    x, y = draw(name, 300)
    rows = np.random.default_rng(1).permutation(len(y))
    expected = ib.mutual_information(gpu.put(x), gpu.put(y))
    assert ib.mutual_information(gpu.put(x[rows]), gpu.put(y[rows])) == expected


def test_classes_says_how_y_is_read(gpu):
    rng = np.random.default_rng(0)
    y = rng.integers(7, size=200)
    x = rng.normal(size=(7, 40))[y] + 1e-3 * rng.normal(size=(200, 40))
    found = ib.mutual_information(gpu.put(x), gpu.put(y), classes=True)
    entropy = stats.entropy(np.bincount(y))
    assert 0.95 * entropy < found <= entropy + 1e-12
    assert agree(gpu, [x], y, classes=False)[0, 0] not in ("discriminant", "class neighbours")


@pytest.mark.parametrize(("scale", "shift"), [(1e-310, 0), (1e307, 0), (1, 1e10)])
def test_extreme_values(gpu, scale, shift):
    x, y = sample(100, 2, 1)
    agree(gpu, [x * scale + shift], y * scale)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_scores_omit_missing_rows(gpu, dtype):
    x, y = sample(90, 4, 1, dtype=dtype)
    x[::3, 0] = x[2:, 2] = y[5] = np.nan
    found = gpu.get(ib.mutual_info_scores(gpu.put(x), gpu.put(y), missing="omit"))
    assert found.dtype == dtype
    assert np.isnan(found).tolist() == [False, False, True, False]
    assert_allclose(found, ib.mutual_info_scores(x, y, missing="omit"), atol=1e-6)


def test_faults_are_named(gpu):
    x, y = sample(60, 2, 1)
    with pytest.warns(ib.EstimateWarning, match="saturated"):
        ib.mutual_information(gpu.put(y), gpu.put(y))
    x[17, 1] = -np.inf
    with pytest.raises(ValueError, match=r"x\[17, 1\] is -inf"):
        ib.mutual_information(gpu.put(x), gpu.put(y))
    y[41] = np.nan
    with pytest.raises(ValueError, match=r"y\[41\] is nan"):
        ib.mutual_information(gpu.put(x), gpu.put(y))
