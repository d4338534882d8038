"""The default estimator: known answers, its NumPy reference, and what it must not depend on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import digamma
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import infobottle as ib
from reference import auto_information
from support.information_tasks import BEYOND_NORMAL, CLASSES, LATER, TRAPS

TASKS = TRAPS | CLASSES | LATER
#: The manual lists these among the samples on which the default reads low.
READ_LOW = {"sine in 32", "isotropic d 2000 n 500", "xor in 32", "product in 32", "rings in 10"}


def draw(name, seed=0, n=None):
    task = (TASKS | BEYOND_NORMAL)[name]
    return task.draw(np.random.default_rng(seed), n or task.n)


@pytest.mark.parametrize("name", TASKS)
def test_known_answers(name):
    truth = TASKS[name].truth
    mean = np.mean([ib.mutual_information(*draw(name, seed)) for seed in range(3)])
    allowed = 0.1 * truth + 1 / np.sqrt(TASKS[name].n)
    assert mean < truth + allowed
    assert mean > (0 if name in READ_LOW else truth) - allowed


@pytest.mark.parametrize(
    "name", ["swiss roll 2x1", "dense 25x25", "student 3x3 dof 2", "half-cube 5x5"]
)
def test_beyond_normal(name):
    assert ib.mutual_information(*draw(name)) == pytest.approx(BEYOND_NORMAL[name].truth, rel=0.15)


@pytest.mark.parametrize(
    "name", ["ReLU 32", "square in 32", "sine 1x1", "4 clusters 16x16", "10 classes 32", "xor in 2"]
)
def test_it_agrees_with_the_reference(name):
    x, y = draw(name, n=2000)
    assert ib.mutual_information(x, y) == pytest.approx(auto_information.estimate(x, y), abs=0.05)


def test_the_gaussian_candidate_is_the_debiased_regression():
    x, y = draw("linear 32 faint")
    result = ib.layerwise_information([x], y)
    (n, d), target = x.shape, stats.norm.ppf(stats.rankdata(y) / (len(y) + 1))
    scores = stats.norm.ppf(stats.rankdata(x, axis=0) / (n + 1))
    columns = {"gaussian": scores, "gaussian raw": x}[result.chosen[0, 0]]
    residual = np.linalg.lstsq(np.c_[columns, np.ones(n)], target)[1][0] / (target @ target)
    bias = digamma((n - 1) / 2) - digamma((n - d - 1) / 2)
    assert result.mean[0] == pytest.approx(-0.5 * (np.log(residual) + bias), abs=1e-4)


def test_two_wide_layers_of_few_inputs_do_not_read_high():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 2000, 5))
    x = z @ rng.normal(size=(5, 100))
    y = np.maximum((z + noise) @ rng.normal(size=(5, 200)), 0)
    # The manual lists a shared curved surface among the samples that read low.
    truth = 2.5 * np.log(2)
    assert 0.75 * truth < ib.mutual_information(x, y) < 1.05 * truth


def test_the_mean_under_independence_is_zero():
    values = [ib.mutual_information(*draw("independent ReLU 32", seed)) for seed in range(100)]
    assert abs(np.mean(values)) < 0.0005


@pytest.mark.parametrize(
    "name", ["ReLU 32", "pair rounded", "pair bootstrap", "4 clusters 16x16", "xor in 32"]
)
def test_row_order_and_threads_change_no_bit(name):
    x, y = draw(name)
    rows = np.random.default_rng(1).permutation(len(y))
    expected = ib.mutual_information(x, y, threads=1)
    assert ib.mutual_information(x[rows], y[rows], threads=3) == expected


def test_layers_and_groups_are_estimated_as_if_alone():
    x, y = draw("square in 32")
    layers, groups = [x, x[:, :3], np.ones(len(y))], np.arange(len(y)) % 2
    result = ib.layerwise_information(layers, y, groups=groups, n_permutations=5)
    assert_array_equal(result.values, [ib.mutual_information(v, y, groups=groups) for v in layers])
    assert result.values[0, 1] == ib.mutual_information(x[1::2], y[1::2])
    assert result.chosen[[0, 2]].tolist() == [["summaries"] * 2, ["constant"] * 2]
    assert np.abs(result.null).max() < 0.02
    assert ib.layerwise_information(layers, y, method="linear").chosen is None


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_layer_of_a_digit_classifier():
    x, y = load_digits(return_X_y=True)
    model = MLPClassifier((64, 32), max_iter=40, random_state=0).fit(x, y)
    layers = [x]
    for weights, bias in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        layers.append(np.maximum(layers[-1] @ weights + bias, 0))
    layers.append(model.predict_proba(x))
    for labels in (y, y.astype(str), np.eye(10)[y]):
        values = ib.layerwise_information(layers, labels).mean
        assert ((values > 2.1) & (values <= np.log(10))).all()


@pytest.mark.parametrize("n_classes", [2, 7, 400])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_separate_classes_hold_their_entropy_and_no_more(n_classes, width):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=3000)
    x = rng.normal(size=(n_classes, width))[y] + 1e-6 * rng.normal(size=(3000, width))
    entropy = stats.entropy(np.bincount(y))
    for value in (ib.mutual_information(x, y), ib.mutual_information(y.astype(str), x)):
        assert 0.95 * entropy < value <= entropy + 1e-12


@pytest.mark.parametrize("n", [4, 5, 9, 26, 41])
@pytest.mark.parametrize(("d", "q"), [(1, 1), (3, 2), (100, 1), (60, 50)])
def test_tiny_independent_groups_average_near_zero(n, d, q):
    rng = np.random.default_rng(n)
    x, y = rng.normal(size=(200 * n, d)), rng.normal(size=(200 * n, q))
    groups = np.arange(200 * n) // n
    for target in (y, y[:, 0] > 0):
        assert abs(ib.mutual_information(x, target, groups=groups).mean()) < 2 / n


def test_three_rows_are_too_few():
    with pytest.raises(ValueError, match="there are 3, and at least 4"):
        ib.mutual_information([1, 2, 3], [3, 1, 2])


def test_a_function_is_saturated():
    x = np.random.default_rng(0).normal(size=1000)
    with pytest.warns(ib.EstimateWarning, match="saturated"):
        assert ib.mutual_information(x, np.exp(x)) > 4


def test_many_rows_in_several_columns_are_taken_in_blocks():
    x, y = draw("spiral 3x3", n=25_001)
    assert ib.mutual_information(x, y) == pytest.approx(BEYOND_NORMAL["spiral 3x3"].truth, rel=0.1)


def test_k_or_bins_alone_names_its_method():
    x, y = draw("pair")
    assert ib.mutual_information(x, y, k=3) == ib.mutual_information(x, y, method="ksg")
    assert ib.layerwise_information([x], y, bins=5).method == "binned"
    assert_allclose(ib.mutual_info_scores(x, y, k=3), ib.mutual_info_scores(x, y, method="ksg"))


@pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
@pytest.mark.parametrize("n", [4, 6, 8, 14])
def test_tiny_groups_of_many_columns_hold_no_information(n):
    data = np.random.default_rng(n).normal(size=(500 * n, 12))
    found = ib.mutual_information(data[:, 1:], data[:, 0], groups=np.arange(500 * n) // n)
    assert abs(found.mean()) < 0.1
