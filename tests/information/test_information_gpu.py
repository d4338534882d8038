"""The GPU's estimators of mutual information keep the CPU's contract."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib
from reference import information as reference
from support.samples import KINDS, sample

pytestmark = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
METHODS = ["ksg", "ksg2", "linear"]


def tolerance(method, dtype, n):
    """KSG in float32 may round a row at the edge of a neighbourhood to the other side."""
    return 1e-9 if dtype == "f8" else 1e-6 if method == "linear" else 1e-6 + 0.7 / n


def agree(place, layers, y, method, dtype="f8", **options):
    expected = ib.layerwise_information(layers, y, method=method, **options)
    found = ib.layerwise_information(
        [place.put(layer) for layer in layers], place.put(y), method=method, **options
    )
    n = np.unique(options.get("groups", np.zeros(len(y))), return_counts=True)[1].min()
    assert place.get(found.values).dtype == expected.values.dtype
    for field in ("values", "null"):
        ours, theirs = place.get(getattr(found, field)), getattr(expected, field)
        assert_allclose(ours, theirs, rtol=0, atol=tolerance(method, dtype, n))
    assert_array_equal(place.get(found.live_units), expected.live_units)
    return found


@pytest.mark.parametrize("method", METHODS)
def test_matches_the_reference(place, method):
    x, y = sample(257, 3, 1, "relu")
    expected = {"ksg": reference.ksg(x, y), "ksg2": reference.ksg(x, y, 3, 2)}.get(method)
    found = ib.mutual_information(place.put(x), place.put(y), method=method)
    assert found == pytest.approx(expected or reference.linear(x, y), abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "dx", "dy", "k", "dtype"),
    [(7, 1, 1, 3, "f8"), (65, 33, 2, 9, "f8"), (130, 2, 9, 1, "f4"), (300, 12, 1, 3, "f4")],
)
def test_awkward_shapes(torch_gpu, n, dx, dy, k, dtype, kind, method):
    x, y = sample(n, dx, dy, kind, dtype)
    agree(torch_gpu, [x], y, method, dtype, k=k)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("dx", "kind"), [(1, "normal"), (2, "relu"), (32, "heavy")])
def test_many_tiles(torch_gpu, dx, kind, method):
    n, dtype = (1100, "f8") if torch_gpu.emulated else (40_000, "f4" if dx > 2 else "f8")
    x, y = sample(n, dx, 1, kind, dtype)
    tolerated = "f8" if dtype == "f8" else "f4"
    agree(torch_gpu, [x], y, method, tolerated, n_permutations=not torch_gpu.emulated)


@pytest.mark.sanitize
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ragged_groups_layers_and_permutations(gpu, dtype, method):
    groups = np.random.default_rng(0).permutation(np.repeat(["b", "a", "c"], [90, 64, 45]))
    x, y = sample(len(groups), 34, 1, "relu", dtype)
    x[groups == "b", 5] = 1
    layers = [x, x[:, 0], x[:, :12], 0 * x[:, :2]]
    draws = 20 if method == "linear" else 1
    found = agree(gpu, layers, y, method, dtype, groups=groups, n_permutations=draws, seed=7)
    assert "groups=3" in repr(found)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rank", [1, 50, 101])
def test_wide_layers_with_outliers_and_few_directions(torch_gpu, rank, method):
    """Half precision cannot tell a tight cluster's rows apart, and elimination needs panels."""
    x, y = sample(450, rank, 1)
    x = x @ np.random.default_rng(0).normal(size=(rank, 101 if rank > 1 else 11))
    x[:50] += 30
    x[50:100] *= 1e-3
    y[50:100] *= 1e-3
    y[-1] = 40
    agree(torch_gpu, [x], y, method)


@pytest.mark.parametrize("method", ["ksg", "ksg2"])
def test_a_float64_y_keeps_its_precision_beside_float32_x(torch_gpu, method):
    x, y = sample(2000, 1, 1)
    x, y = x.astype("f4"), np.exp(4 * y)
    found = ib.mutual_information(torch_gpu.put(x), torch_gpu.put(y), method=method)
    assert found == pytest.approx(ib.mutual_information(x, y, method=method), abs=1e-9)


@pytest.mark.parametrize("n_groups", [1, 2])
def test_dead_units_do_not_make_a_layer_too_wide(gpu, n_groups):
    x, y = sample(60, 3, 1)
    groups, wide = np.arange(60) % n_groups, np.zeros((60, 1030))
    wide[:, [5, 700, 1029]] = x
    wide[groups == 0, 700] = 1
    agree(gpu, [wide, 0 * wide], y, "linear", groups=groups)
    agree(gpu, [x + y], wide, "linear", groups=groups)
    wide[7, 800] = np.nan
    with pytest.raises(ValueError, match=r"x\[7, 800\] is nan"):
        ib.mutual_information(gpu.put(wide), gpu.put(y), method="linear")


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_frameworks_sort_changes_no_bit(gpu, dtype, monkeypatch):
    x, y = sample(300, 3, 1, "rounded", dtype)

    def run():
        found = ib.layerwise_information(
            [gpu.put(x.astype("f8"))], gpu.put(y), method="linear", n_permutations=2
        )
        return np.append(gpu.get(found.values), gpu.get(found.null))

    expected = run()
    monkeypatch.setattr("infobottle.information.gpu_kernels.LEAST_ROWS_TO_ARGSORT", 0)
    assert_array_equal(run(), expected)
    y[41] = np.nan
    with pytest.raises(ValueError, match=r"y\[41\] is nan"):
        run()


def test_results_are_converted_on_their_own_device(gpu, monkeypatch):
    kind, entered = type(gpu.device), []
    real_scope, real_contiguous = kind.scope, kind.contiguous

    @contextmanager
    def scope(device):
        entered.append(device)
        with real_scope(device):
            yield
        entered.pop()

    def contiguous(*arguments):
        assert entered, "CuPy would use whichever device is current"
        return real_contiguous(*arguments)

    monkeypatch.setattr(kind, "scope", scope)
    monkeypatch.setattr(kind, "contiguous", contiguous)
    x, y = map(gpu.put, sample(40, 2, 1, dtype="f4"))
    assert gpu.get(ib.layerwise_information([x], y).values).dtype == np.float32


def test_more_permutations_than_one_pass_holds(torch_gpu):
    x, y = sample(40, 2, 1)
    agree(torch_gpu, [x], y, "linear", n_permutations=130)


@pytest.mark.parametrize("method", [{}, {"k": 3}])
def test_scores_with_classes_and_labels_on_the_device(gpu, method):
    x, y = sample(200, 3, 1)
    labels = np.digitize(y[:, 0], [-1, 0, 1])
    found = ib.mutual_info_scores(gpu.put(x), gpu.put(labels), classes=True, **method)
    assert_allclose(
        gpu.get(found), ib.mutual_info_scores(x, labels.astype(str), **method), atol=1e-10
    )
    found = ib.mutual_information(gpu.put(x), gpu.put(y), groups=gpu.put(labels), **method)
    assert_allclose(
        gpu.get(found), ib.mutual_information(x, y, groups=labels, **method), atol=1e-10
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-310, 0), (1e307, 0), (1, 1e10)])
def test_extreme_values(torch_gpu, scale, shift, method):
    x, y = sample(100, 2, 1)
    agree(torch_gpu, [x * scale + shift], y * scale, method)


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_half_precision_strides_and_gradients(torch_gpu, method):
    x, y = map(torch_gpu.put, sample(100, 6, 1, dtype="f2"))
    x = x.requires_grad_()[:, ::2]
    expected = ib.mutual_information(torch_gpu.get(x), torch_gpu.get(y), method=method)
    assert ib.mutual_information(x, y, method=method) == pytest.approx(expected, abs=1e-10)


@pytest.mark.sanitize
@pytest.mark.parametrize("method", ["ksg", "linear"])
def test_faults_are_named(place, method):
    def run(x, y):
        return ib.mutual_information(place.put(x), place.put(y), method=method)

    x, y = sample(60, 2, 1)
    with pytest.warns(ib.EstimateWarning, match="saturated"):
        run(y, y)
    with pytest.warns(ib.EstimateWarning, match="duplicates of other rows"):
        run(np.tile(x, (2, 1)), np.tile(y, (2, 1)))
    with pytest.raises(ValueError, match=r"y\[41\] is nan"):
        run(x, np.where(np.arange(60) == 41, np.nan, y[:, 0]))
    x[17, 1] = -np.inf
    with pytest.raises(ValueError, match=r"x\[17, 1\] is -inf"):
        run(x, y)


def test_what_the_gpu_refuses(gpu):
    x, y = sample(30, 40, 1)
    with pytest.raises(ValueError, match="Too few rows"):
        ib.mutual_information(gpu.put(x), gpu.put(y), method="linear")
    with pytest.raises(ValueError, match="2,000 varying columns"):
        ib.mutual_information(gpu.put(np.tile(x, 50)), gpu.put(y), method="linear")
    with pytest.raises(ValueError, match="on a GPU; move"):
        ib.mutual_information(gpu.put(x), gpu.put(y), method="copula")
    with pytest.raises(ValueError, match="y is on the CPU"):
        ib.mutual_information(gpu.put(x), y)
