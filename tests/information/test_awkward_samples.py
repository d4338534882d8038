"""Mutual information on the inputs that real samples bring."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import infobottle as ib
from support.samples import normal_pair, relu_layer, relu_layer_strength

pytestmark = pytest.mark.filterwarnings("error::infobottle.EstimateWarning")
METHODS = ["ksg", "ksg2", "linear", "copula", "binned"]
TRUTH = -0.5 * np.log(1 - 0.6**2)


@pytest.fixture(params=METHODS)
def mi(request):
    def estimate(x, y, **options):
        return ib.mutual_information(x, y, method=request.param, **options)

    estimate.method = request.param
    return estimate


def test_the_base_pair(mi):
    assert np.mean([mi(*normal_pair(seed)) for seed in range(20)]) == pytest.approx(
        TRUTH, abs=0.025
    )


def test_constants_carry_nothing(mi):
    x, y = normal_pair(0)
    constant = np.full(2000, 0.1)
    assert mi(constant, y) == mi(x, constant) == 0
    assert mi(np.c_[constant, x], np.c_[y, constant]) == pytest.approx(mi(x, y), abs=1e-12)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1000, 0), (1, 1e10), (-1, 0), (4e307, 0), (1e-310, 0)]
)
def test_units_do_not_matter(mi, scale, shift):
    x, y = normal_pair(0)
    assert mi(x * scale + shift, y) == pytest.approx(mi(x, y), abs=0.005)
    assert mi(x, y * scale + shift) == pytest.approx(mi(x, y), abs=0.005)


def test_a_unit_that_varies_only_by_rounding_does_not_erase_the_rest():
    x, y = normal_pair(0)
    saturated = np.where(np.arange(2000) % 50, 1, 1 - 2.0**-24)
    assert ib.mutual_information(np.c_[x, saturated].astype("f4"), y) > 0.18


def test_independent_relu_units(mi):
    draws = np.maximum(np.random.default_rng(0).normal(size=(20, 2, 2000)) - 1, 0)
    assert abs(np.mean([mi(x, y) for x, y in draws])) < 0.015


def test_a_repeated_column_adds_nothing(mi):
    x, y = normal_pair(0)
    assert mi(np.c_[x, x], y) == pytest.approx(mi(x, y), abs=1e-9)
    assert mi(np.c_[x, -2 * x], np.c_[y, y]) == pytest.approx(mi(x, y), abs=1e-9)


def test_nothing_is_clipped(mi):
    x, y = np.random.default_rng(0).normal(size=(2, 400 * 300))
    values = mi(x, y, groups=np.arange(len(x)) // 300)
    assert (values < 0).mean() > 0.4
    assert abs(values.mean()) < 3 * values.std() / 20


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounded_data(mi, dtype):
    pairs = [np.round(normal_pair(seed), 1).astype(dtype) for seed in range(20)]
    values = [mi(*pair) for pair in pairs]
    assert np.mean(values) == pytest.approx(TRUTH, abs=0.04)
    order = np.random.default_rng(0).permutation(2000)
    assert_allclose([mi(*pair[:, order]) for pair in pairs], values, rtol=0, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, bool])
def test_integers_and_booleans_equal_their_floats(mi, dtype):
    x, y = (np.maximum(3 * v, 0).round().astype(dtype) for v in normal_pair(0))
    assert mi(x, y) == mi(x.astype(float), y.astype(float))


def classes(seed, n=2000):
    """Five classes whose means are in no order, and their true information about x."""
    rng, means = np.random.default_rng(seed), np.array([1.0, -2, 0, 2, -1])
    labels, grid = rng.integers(5, size=n), np.linspace(-10, 10, 2001)
    density = stats.norm.pdf(grid[:, None] - means).mean(1)
    truth = np.trapezoid(-density * np.log(density), grid) - stats.norm.entropy()
    return means[labels] + rng.normal(size=n), labels, truth


@pytest.mark.parametrize("method", ["ksg", "ksg2", "binned"])
def test_unordered_classes(method):
    draws = [classes(seed) for seed in range(10)]
    names = np.array(list("vwxyz"))
    values = [ib.mutual_information(x, names[y], method=method) for x, y, _ in draws]
    x, y, truth = draws[0]
    assert np.mean(values) == pytest.approx(truth, abs=0.03)
    renamed = np.array([30, 7, 1000, 8, 9])[y]
    for labels in (
        names[::-1][y].tolist(),
        names[y].astype(object),
        names[y].astype("S"),
        pd.Series(names[y]),
        pd.Categorical(renamed),
        pd.DataFrame({"class": pd.Categorical(renamed)}),
    ):
        assert ib.mutual_information(x, labels, method=method) == pytest.approx(values[0], abs=1e-9)
    assert ib.mutual_information(names[y], x, method=method) == pytest.approx(values[0], abs=1e-9)


def test_classes_smaller_than_k_add_nothing_false():
    x = np.random.default_rng(0).normal(size=2000)
    labels = np.where(np.arange(2000) < 300, np.arange(2000) // 2, -1).astype(str)
    assert abs(ib.mutual_information(x, labels)) < 0.02


@pytest.mark.parametrize("method", ["ksg", "ksg2"])
def test_the_names_of_small_classes_do_not_matter(method):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(7), [1, 1, 2, 1, 3, 20, 20])
    x = labels + rng.normal(size=48)
    for k in (1, 3):
        names = [rng.permutation(list("abcdefg"))[labels] for _ in range(40)]
        assert np.ptp([ib.mutual_information(x, y, method=method, k=k) for y in names]) < 1e-12


@pytest.mark.parametrize("method", ["ksg", "ksg2"])
@pytest.mark.parametrize(
    ("n", "count", "spread", "tolerance"),
    [(2000, 30, 30, 0.03), (2000, 30, 8, 0.04), (1000, 40, 8, 0.12), (5000, 500, 1, 0.02)],
)
def test_classes_on_both_sides(n, count, spread, tolerance, method):
    rng = np.random.default_rng(0)
    x = rng.integers(count, size=n)
    y = (x + rng.integers(spread, size=n)) % count
    names = [rng.permutation(count).astype(str) for _ in range(3)]
    values = [ib.mutual_information(a[x], b[y], method=method) for a in names for b in names]
    assert np.ptp(values) == 0
    beside_numbers = ib.layerwise_information(
        [x.astype(str), rng.random(n)], y.astype(str), method=method
    )
    assert beside_numbers.values[0, 0] == values[0]
    assert values[0] == pytest.approx(np.log(count / spread), abs=tolerance)


def test_classes_on_both_sides_average_zero_over_shuffles():
    x, y = np.random.default_rng(0).zipf(1.6, size=(2, 400)).astype(str)
    x[:20] = np.arange(20)
    options = {"groups": np.arange(400) >= 20, "method": "ksg", "n_permutations": 2000}
    alone, null = ib.layerwise_information([x], y, **options).null[:, 0].T
    assert not alone.any()
    assert abs(null.mean()) < 3 * null.std() / np.sqrt(2000) < 0.01


@pytest.mark.parametrize("method", ["linear", "copula"])
def test_ordered_methods_take_two_classes_and_refuse_more(method):
    x, y, _ = classes(0)
    for labels in (y.astype(str), pd.Categorical(y)):
        with pytest.raises(ValueError, match="y has 5 unordered classes"):
            ib.mutual_information(x, labels, method=method)
    two = ib.mutual_information(x, np.where(y == 1, "a", "b"), method=method)
    assert two == pytest.approx(ib.mutual_information(x, y == 1, method=method))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_y_equal_to_x_warns(mi, dtype):
    x = normal_pair(0)[0].astype(dtype)
    for y in (x, 3 * x + 1):
        with pytest.warns(ib.EstimateWarning, match="saturated"):
            assert 1 < mi(x, y) < np.inf


@pytest.mark.parametrize("kind", ["twice", "four times", "bootstrap", "wide and tied"])
def test_duplicate_rows_warn(mi, kind):
    x, y = relu_layer(0, 0.5, 2000, 6) if kind == "wide and tied" else normal_pair(0)
    rows = np.arange(2000).repeat(2 if kind == "twice" else 4)
    if kind == "bootstrap":
        rows = np.random.default_rng(0).integers(2000, size=2000)
    with pytest.warns(ib.EstimateWarning, match="duplicates of other rows"):
        mi(x[rows], y[rows])


@pytest.mark.parametrize("share", [0.001, 0.01, 0.03])
def test_a_discrete_x_and_a_rare_y_are_no_duplicates(place, share):
    rng = np.random.default_rng(0)
    x, y = place.put(rng.integers(365, size=3000)), place.put(rng.random(3000) < share)
    assert abs(ib.mutual_information(x, y, method="linear")) < 0.002
    assert abs(ib.mutual_information(y, x, method="linear")) < 0.002


def test_duplicates_warn_though_y_is_rare(place):
    x, y = (v.repeat(2) for v in normal_pair(0, 1000))
    with pytest.warns(ib.EstimateWarning, match="duplicates of other rows"):
        ib.mutual_information(place.put(x), place.put(y > 2.3), method="linear")


def test_a_warning_names_the_group_and_the_callers_line():
    x, y = normal_pair(0)
    x[1500:], y[1500:] = x[1000:1500], y[1000:1500]
    with pytest.warns(ib.EstimateWarning, match=r"layers\[0\] and y in group b") as caught:
        ib.layerwise_information([x], y, groups=np.repeat(["a", "b"], 1000), method="linear")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", ["ksg", "ksg2", "binned"])
def test_a_discrete_variable_holds_its_entropy_without_a_warning(method):
    x = np.arange(3000) % 3
    assert ib.mutual_information(x, x, method=method) == pytest.approx(np.log(3), abs=0.002)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_samples_are_named(mi, bad):
    x, y = normal_pair(0)
    wide, groups = np.c_[x, x], np.arange(2000) % 2
    wide[1234, 1] = bad
    with pytest.raises(ValueError, match=rf"x\[1234, 1\] is {bad}"):
        mi(wide, y, groups=groups)
    with pytest.raises(ValueError, match=rf"y\[1234\] is {bad}"):
        mi(0 * x, wide[:, 1].astype("f4"))
    with pytest.raises(ValueError, match=rf"layers\[1\]\[1234, 1\] is {bad}"):
        ib.layerwise_information([x, wide], 0 * y, method=mi.method)


def test_a_small_group_is_named(mi):
    x, y = np.random.default_rng(0).normal(size=(2, 503, 3))
    with pytest.raises(ValueError, match="Too few rows in group 2020-02: there are 3,"):
        mi(x, y[:, 0], groups=pd.PeriodIndex(["2020-01"] * 500 + ["2020-02"] * 3, freq="M"))


@pytest.mark.parametrize("method", ["linear", "copula", "binned"])
def test_a_hopelessly_wide_x_is_refused(method):
    x = np.random.default_rng(0).normal(size=(20, 100_000))
    with pytest.raises(ValueError, match="100,000 varying columns"):
        ib.mutual_information(x, x[:, 0], method=method)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros(9)}, "x has 9 rows but y has 10"),
        ({"x": np.zeros((10, 2, 2))}, "x has shape"),
        ({"x": np.zeros((10, 0))}, "at least one column"),
        ({"x": 3.0}, "x has shape"),
        ({"x": [], "y": []}, "y has no rows"),
        ({"x": np.zeros(10, complex)}, "x has dtype complex"),
        ({"x": [None, *range(9)]}, r"x\[0\] is nan"),
        ({"x": pd.DataFrame({"a": range(10), "b": list("abcdefghij")})}, "'b'] has 10 classes"),
        ({"y": [str(i) for i in range(10)]}, "pass them as numbers"),
        ({"y": ["a", "b", np.nan, "a", "b"] * 2}, r"y\[2\] is missing"),
        ({"y": pd.Categorical(["a", None] * 5)}, r"y\[1\] is missing"),
        ({"groups": [0] * 9}, "groups has 9 labels"),
        ({"groups": []}, "groups has 0 labels"),
        ({"groups": [0.0] * 9 + [np.nan]}, r"groups\[9\] is missing"),
        ({"groups": np.array(["2020-01", "NaT"] * 5, "M8[M]")}, r"groups\[1\] is missing"),
        ({"groups": ["a", 1] * 5}, "one sortable type"),
        ({"groups": np.zeros((10, 2))}, "one label a row"),
        ({"method": "knn"}, "method is 'knn'"),
        ({"k": 0}, "k is 0"),
        ({"k": 2.5}, "k is 2.5"),
        ({"k": 10}, "k=10 needs at least 11"),
        ({"bins": 4, "method": "ksg"}, "bins is for method='binned'"),
        ({"bins": 4, "method": "binned"}, "more cells"),
        ({"threads": 0}, "threads is 0"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        ib.mutual_information(**{"x": np.arange(10), "y": np.arange(10) ** 2 % 11} | change)


@pytest.mark.parametrize(("truth", "tolerance"), [(0, 0.002), (0.1, 0.012)])
def test_linear_reads_a_wide_relu_layer(truth, tolerance):
    strength = relu_layer_strength(truth)
    values = [ib.mutual_information(*relu_layer(s, strength), method="linear") for s in range(40)]
    assert np.mean(values) == pytest.approx(truth, abs=tolerance)


def test_inputs_are_left_alone(mi):
    x, y = normal_pair(0)
    x.flags.writeable = False
    mi(x, y, groups=np.arange(2000) % 3)
    assert_array_equal([x, y], normal_pair(0))
