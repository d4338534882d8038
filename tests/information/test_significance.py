"""The nulls, the choice between them, and p-values."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import false_discovery_control

import infobottle as ib
from support.conditional_tasks import TASKS, confounded, slow_series

quiet = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def null_kind(x, y, **options):
    return ib.independence_test(x, y, n_permutations=1, **options).null_kind


@quiet
@pytest.mark.parametrize(
    ("draw", "method"),
    [
        (lambda rng: rng.normal(size=(2, 300)), "auto"),
        (lambda rng: slow_series(rng, 300, 2).T, "auto"),
        *((lambda rng: confounded(rng, 300), m) for m in ("auto", "ksg", "linear", "copula")),
    ],
)
def test_false_alarms_are_rare(draw, method, rng):
    tests = [ib.independence_test(*draw(rng), method=method, n_permutations=19) for _ in range(100)]
    assert sum(test.p_value <= 0.05 for test in tests) <= 11


@pytest.mark.parametrize(
    "name",
    [
        "A product of three columns",
        "A sine of two columns",
        "A trend 100 times the noise",
        "Slopes by class, in a frame",
        "A layer given the one before",
    ],
)
def test_hard_confounders_raise_few_alarms(name, rng):
    tests = [ib.independence_test(*TASKS[name][0](rng, 500), n_permutations=19) for _ in range(40)]
    assert sum(test.p_value <= 0.05 for test in tests) <= 6


@pytest.mark.parametrize("method", ["auto", "ksg"])
def test_a_link_beyond_z_is_found(method, rng):
    x, y, z = confounded(rng, 500, correlation=0.5)
    test = pickle.loads(pickle.dumps(ib.independence_test(x, y, z, method=method)))
    assert (test.p_value, test.null.shape, test.null_kind) == (0.005, (199,), "shuffle")
    assert test.value == ib.mutual_information(x, y, given=z, method=method)
    assert "p_value=0.005" in repr(test)


def test_slow_series_get_shifts_and_a_warning(rng):
    x, noise = slow_series(rng, 1000, 2).T
    with pytest.warns(ib.EstimateWarning, match="both autocorrelated") as caught:
        test = ib.independence_test(x, 2 * x + noise)
    assert caught[0].filename == __file__
    assert (test.null_kind, test.p_value) == ("shift", 0.005)
    assert null_kind(x, noise, null="shuffle") == "shuffle"
    assert null_kind(x, noise, null="shift") == "shift"


@quiet
def test_other_serial_dependence_is_noticed(rng):
    slow = slow_series(rng, 2000, 3)
    assert null_kind(*(np.exp(slow[:, :2] / 3) * rng.normal(size=(2000, 2))).T) == "shift"
    assert null_kind(slow[:, 0] > 0, np.digitize(slow[:, 1], [-2, 2]).astype(str)) == "shift"
    assert null_kind(slow[:, 0], slow[:, 1], given=slow[:, 2]) == "shift"
    assert (
        null_kind(*slow[:, :2].reshape(2, 1000, 2).T.reshape(2, -1), groups=[0, 1] * 1000)
        == "shift"
    )


@pytest.mark.filterwarnings("error:.*autocorrelated", "ignore:.*saturated")
def test_sorted_and_grouped_rows_are_not_series(rng):
    x, y, z = confounded(rng, 2000, np.copy, 0.8)
    for key in (x, -y):
        assert null_kind(x[key.argsort()], y[key.argsort()]) == "shuffle"
    rows = z[:, 0].argsort()
    assert null_kind(x[rows], y[rows], given=z[rows]) == "shuffle"
    blocks = rng.permutation(10).repeat(200)
    assert null_kind(x + blocks, blocks) == "shuffle"
    assert null_kind(x + blocks, y + blocks, groups=blocks) == "shuffle"
    assert null_kind(x + blocks, y + blocks, given=blocks.astype(str)) == "shuffle"
    assert null_kind(x, y, groups=np.arange(2000) // 4, method="copula") == "shuffle"
    assert null_kind(slow_series(rng, 2000, 1), y) == "shuffle"


def test_the_past_of_a_target_explains_its_serial_dependence(rng):
    source, target = slow_series(rng, 2000, 2).T
    assert null_kind(source[:-1], target[1:], given=target[:-1]) == "shuffle"


@quiet
@pytest.mark.parametrize("method", ["auto", "ksg", "ksg2", "linear", "copula", "binned"])
def test_shifts_roll_y_within_each_group(method, rng):
    x, y = rng.normal(size=(2, 60))
    options = {"method": method, "groups": np.arange(60) % 2}
    null = ib.layerwise_information([x], y, null="shift", n_permutations=9, **options).null
    rolls = [ib.mutual_information(x[1::2], np.roll(y[1::2], s), method=method) for s in range(30)]
    assert abs(null[:, 0, 1:] - rolls[1:]).min(1).max() < 1e-12


@quiet
@pytest.mark.parametrize(("method", "tolerance"), [("auto", 1e-3), ("ksg", 1e-9), ("linear", 1e-9)])
def test_a_gpu_makes_the_same_shifts(gpu, method, tolerance, rng):
    """For "auto", the CPU searches in float32, so one neighbour may be counted differently."""
    x, y = slow_series(rng, 300, 2).T.copy()
    options = {"method": method, "n_permutations": 3, "groups": np.arange(300) % 5 < 2}
    expected = ib.layerwise_information([x], y, **options)
    found = ib.layerwise_information([gpu.put(x)], gpu.put(y), **options)
    assert found.null_kind == expected.null_kind == "shift"
    assert_allclose(gpu.get(found.null), expected.null, atol=tolerance)
    assert_array_equal(gpu.get(found.p_values()), expected.p_values())
    test = ib.independence_test(gpu.put(x), gpu.put(y), **options)
    assert test.p_value == expected.p_values()[0]


def test_corrections_for_the_number_of_layers(rng):
    x, noise = rng.normal(size=(2, 400))
    layers = [x, *rng.normal(size=(6, 400)), rng.normal(size=(400, 40)), np.ones(400)]
    result = ib.layerwise_information(layers, 0.3 * x + noise, n_permutations=199, method="linear")
    plain = result.p_values(None)
    assert_allclose(plain, (1 + (result.null[..., 0] >= result.mean).sum(0)) / 200)
    assert_allclose(result.p_values("fdr"), false_discovery_control(plain))
    assert (result.p_values() >= plain).all()
    assert result.p_values()[[0, -1]].tolist() == [0.005, 1]
    copies = ib.layerwise_information([layers[1]] * 5, noise, n_permutations=49)
    assert_array_equal(copies.p_values(), copies.p_values(None))


def test_the_largest_of_many_layers_raises_few_alarms(rng):
    alarms = 0
    for _ in range(200):
        y, *layers = rng.normal(size=(11, 100))
        result = ib.layerwise_information(layers, y, n_permutations=39, method="copula")
        alarms += result.p_values().min() <= 0.05
    assert 3 <= alarms <= 18


def test_bad_requests_are_named(rng):
    x, y = rng.normal(size=(2, 30))
    with pytest.raises(ValueError, match="null is 'roll'"):
        ib.independence_test(x, y, null="roll")
    with pytest.raises(ValueError, match="n_permutations is 0"):
        ib.independence_test(x, y, n_permutations=0)
    with pytest.raises(ValueError, match="no null to test against"):
        ib.layerwise_information([x], y).p_values()
    with pytest.raises(ValueError, match="correction is 'holm'"):
        ib.layerwise_information([x], y, n_permutations=2).p_values("holm")
