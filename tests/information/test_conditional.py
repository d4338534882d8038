"""Conditional information and transfer entropy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import infobottle as ib
from reference import information as reference
from support.conditional_tasks import TASKS, confounded, gaussian
from support.samples import KINDS, sample

METHODS = ["auto", "ksg", "linear", "copula"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def mean_estimate(name, draws, **options):
    samples = (TASKS[name][0](np.random.default_rng(seed), 2000) for seed in range(draws))
    return np.mean([ib.mutual_information(x, y, given=z, **options) for x, y, z in samples])


@pytest.mark.parametrize("name", TASKS)
def test_known_answers(name):
    assert mean_estimate(name, 4) == pytest.approx(TASKS[name][1], rel=0.15, abs=0.015)


def test_a_curve_beside_a_column_of_text(rng):
    z, a, b = rng.normal(size=(3, 2000))
    kind = rng.integers(20, size=2000)
    given = pd.DataFrame({"z": z, "kind": kind.astype(str)})
    y = 2 * rng.normal(size=20)[kind] + z + a**2 + b
    assert 0.25 < ib.mutual_information(a, y, given=given) < 0.47  # the truth is 0.43


def test_a_curved_confounder():
    assert mean_estimate("A curved confounder", 20) == pytest.approx(0, abs=0.002)
    assert mean_estimate("The same, with a link", 20) == pytest.approx(gaussian(0.5), rel=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_a_linear_confounder(method):
    assert mean_estimate("A linear confounder", 8, method=method) == pytest.approx(0.2231, abs=0.03)


@pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["ksg", "linear", "copula"])
@pytest.mark.parametrize(("n", "p", "q", "r"), [(60, 1, 1, 1), (700, 2, 2, 3)])
def test_the_named_methods_follow_their_formulas(method, kind, n, p, q, r):
    both, y = sample(n, p + r, q, kind)
    x, z = both[:, :p], both[:, p:]
    expected = getattr(reference, f"conditional_{method}")(x, y, z)
    assert ib.mutual_information(x, y, given=z, method=method) == pytest.approx(expected, abs=1e-8)


@pytest.mark.kernel
@pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [1, 7, 11, 13, 20, 150, 602])
def test_any_k_follows_the_formula(kind, k):
    """The searches keep few neighbours in registers, more in lists, and many by bisection."""
    both, y = sample(603, 3, 1, kind)
    x, z = both[:, :1], both[:, 1:]
    expected = reference.conditional_ksg(x, y, z, k=k)
    assert ib.mutual_information(x, y, given=z, k=k) == pytest.approx(expected, abs=1e-8)


def test_a_large_k_stays_within_the_classes_of_z(rng):
    x, y, _ = confounded(rng, 400)
    z = np.repeat(list("abc"), [250, 130, 20])
    within = [ib.mutual_information(x[z == c], y[z == c], k=30) for c in "ab"]
    # Alone, a class is standardised by its own spread, which moves its estimate a little.
    expected = np.dot(within, [250, 130]) / 400
    assert ib.mutual_information(x, y, given=z, k=30) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_given_classes(method):
    assert mean_estimate("Given 20 classes", 3, method=method) == pytest.approx(0.2231, abs=0.05)


@pytest.mark.parametrize("method", ["auto", "ksg"])
def test_labels_in_every_place(method, rng):
    x, z = rng.integers(3, size=(2, 3000))
    x, y, z = (np.array(list("abc"))[v] for v in (x, (x + z) % 3, z))
    assert ib.mutual_information(x, y, given=z, method=method) == pytest.approx(np.log(3), abs=0.01)
    assert ib.mutual_information(x, x, given=x, method=method) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_row_order_threads_groups_and_columns_change_nothing(method, rng):
    x, y, z = (v.round(1) for v in confounded(rng, 900, correlation=0.5, width=2))
    X, groups = np.c_[x, rng.normal(size=900)], np.arange(900) % 3
    options = {"given": z, "method": method}
    single = [ib.mutual_information(column, y, **options) for column in X.T]
    assert_allclose(ib.mutual_info_scores(X, y, **options), single, atol=1e-10)
    assert_allclose(ib.mutual_info_scores(sparse.csr_array(X), y, **options), single, atol=1e-10)
    rows = rng.permutation(900)
    moved = ib.mutual_information(x[rows], y[rows], given=z[rows], method=method)
    assert moved == pytest.approx(single[0], abs=1e-10)

    options |= {"groups": groups, "n_permutations": 3}
    one, many = (ib.layerwise_information([X, x], y, threads=t, **options) for t in (1, 4))
    assert_array_equal(one.null, many.null)
    last = ib.mutual_information(X[2::3], y[2::3], given=z[2::3], method=method)
    assert one.values[0, 2] == pytest.approx(last, abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_tells_nothing_and_x_itself_tells_all(method, rng):
    x, y, _ = confounded(rng, 500)
    plain = ib.mutual_information(x, y, method=method)
    assert ib.mutual_information(x, y, given=np.ones(500), method=method) == plain
    assert ib.mutual_information(x, y, given=x, method=method) == pytest.approx(0, abs=0.01)


def test_rows_with_gaps_in_given_are_omitted(rng):
    x, y, z = confounded(rng, 600, correlation=0.5)
    given = pd.DataFrame({"z": z[:, 0], "kind": rng.choice(list("ab"), 600)})
    given.loc[:9, "z"], given.loc[10:19, "kind"] = np.nan, None
    found = ib.mutual_info_scores(x[:, None], y, given=given, missing="omit")
    assert found == pytest.approx([ib.mutual_information(x[20:], y[20:], given=given[20:])])


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (np.ones(19), {}, "given has 19 rows but y has 20"),
        (np.r_[1, np.nan, np.ones(18)], {}, r"given\[1\] is nan"),
        (np.ones((20, 2, 2)), {}, "given has shape"),
        (np.eye(20), {}, r"Too few rows.*given \(20 columns\)"),
        (np.arange(20), {"method": "binned"}, "with given it must be one of"),
    ],
)
def test_a_bad_given_is_named(given, options, message, rng):
    with pytest.raises(ValueError, match=message):
        ib.mutual_information(*rng.normal(size=(2, 20)), given=given, **options)


@pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")
@pytest.mark.parametrize("method", METHODS)
def test_tiny_samples_give_a_number_or_say_why_not(method, rng):
    refusals = []
    for n in [*range(4, 30)] * 4:
        x, y, z = (
            rng.integers(rng.choice([2, 4, 99]), size=(n, rng.integers(1, 4))) for _ in "xyz"
        )
        try:
            test = ib.independence_test(x, y, z, method=method, n_permutations=3)
            assert np.isfinite([test.value, *test.null]).all()
        except ValueError as error:
            refusals.append((n, str(error)))
    assert all(n < 16 and message.startswith("Too few rows") for n, message in refusals)


def test_the_published_transfer_entropy(shared_data):
    """TRENTOOL standardises the series before it lags them, which moves the fourth decimal."""
    source, target = np.loadtxt(shared_data("ksg") / "2coupledRandomCols-1.txt", comments="%").T
    found = ib.transfer_entropy(source, target, k=4)
    assert found == pytest.approx(0.3058006, abs=6e-4)
    assert found == pytest.approx(0.3063267, abs=1e-7)


def test_transfer_entropy_finds_the_lag_and_the_direction(rng):
    source, noise = rng.normal(size=(2, 4000))
    target = np.roll(source, 3) + noise
    found = [ib.transfer_entropy(source, target, lag=lag) for lag in (1, 3)]
    assert found == pytest.approx([0, np.log(2) / 2], abs=0.03)
    assert ib.transfer_entropy(source, target, 2, source_history=3) == pytest.approx(
        found[1], abs=0.03
    )
    assert ib.transfer_entropy(target, source, lag=3) == pytest.approx(0, abs=0.005)


def test_transfer_entropy_between_labels(rng):
    source = rng.choice(list("abc"), 3000)
    assert ib.transfer_entropy(source, np.roll(source, 1), history=2) == pytest.approx(
        np.log(3), abs=0.01
    )


def test_long_histories_of_labels(rng):
    source = rng.choice(list("ab"), 2000)
    found = ib.transfer_entropy(source, np.roll(source, 1), history=16)
    assert found == pytest.approx(np.log(2), abs=0.03)
    with pytest.raises(ValueError, match="Use a shorter history"):
        ib.transfer_entropy(source, rng.choice(list("abcd"), 2000), history=8)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.ones(9), {}, "source has 9 rows but target has 10"),
        (np.r_[np.ones(9), np.inf], {}, r"source\[9\] is inf"),
        (np.ones(10), {"lag": 0}, "lag is 0"),
        (np.ones(10), {"history": 9}, "looking 9 steps back"),
    ],
)
def test_bad_series_are_named(source, options, message):
    with pytest.raises(ValueError, match=message):
        ib.transfer_entropy(source, np.arange(10), **options)


def test_a_gpu_is_refused_with_the_way_out(gpu, rng):
    x, y, z = map(gpu.put, rng.normal(size=(3, 50)))
    for call in (
        lambda: ib.mutual_information(x, y, given=z, method="ksg"),
        lambda: ib.mutual_information(x, y, given=np.arange(50)),
        lambda: ib.mutual_information(np.arange(50), np.arange(50), given=z),
        lambda: ib.mutual_info_scores(x, y, given=z, missing="omit"),
        lambda: ib.independence_test(x, y, z),
        lambda: ib.layerwise_information([x], y, given=z),
        lambda: ib.transfer_entropy(x, y),
        lambda: ib.mutual_info_matrix(x),
    ):
        with pytest.raises(ValueError, match="on the CPU; move them there"):
            call()
