"""The default solver: known answers, optimality, and the inputs that it takes."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import linalg, sparse

import infobottle as ib
from reference import bottleneck as reference
from reference.matrix_form import Textbook
from support.solver_checks import SEARCH_TOLERANCE
from support.tables import FAMILIES, make_table

TABLES = [
    pytest.param(make_table(family, *shape, seed), id=f"{family}-{shape}")
    for family in FAMILIES
    for seed, shape in enumerate([(2, 3), (5, 4), (9, 17), (21, 6), (32, 32)], start=40)
]
SMALL = np.array([[0.1, 0.4], [0.35, 0.15]])


def assert_consistent(joint, found, alpha=1.0):
    joint = reference.normalised(joint)
    expected = reference.stats(joint, found.encoder, found.beta, alpha)
    reported = found.complexity, found.relevance, found.objective
    np.testing.assert_allclose(reported, expected, atol=1e-11 * (1 + found.beta), rtol=0)
    np.testing.assert_allclose(found.encoder.sum(1), 1)
    np.testing.assert_allclose(found.marginal, joint.sum(1) @ found.encoder, atol=1e-14)
    np.testing.assert_allclose(
        found.marginal[:, None] * found.decoder, found.encoder.T @ joint, atol=1e-14
    )
    assert found.relevance <= min(found.complexity, reference.information(joint) + 1e-12)
    assert found.objective <= 0
    assert found.converged


@pytest.mark.parametrize(
    ("joint", "bits"),
    [([[1, 0, 1], [0, 1, 0]], (0.918296, 0.918296)), (SMALL, (0.496886, 0.113493))],
)
def test_known_solutions(joint, bits):
    found = ib.solve(joint, 5)
    np.testing.assert_allclose(
        np.array([found.complexity, found.relevance]) / np.log(2), bits, atol=3e-6
    )


@pytest.mark.kernel
@pytest.mark.parametrize("joint", TABLES)
def test_learning_begins_at_the_onset(joint):
    critical = ib.onset(joint).beta
    assert ib.solve(joint, 0.999 * critical).objective == 0
    for factor in (1.02, 1.5, 4, 100):
        found = ib.solve(joint, factor * critical)
        assert found.objective < 0
        assert_consistent(joint, found)


@pytest.mark.parametrize("joint", TABLES)
def test_no_textbook_run_does_better(joint):
    betas = ib.onset(joint).beta * np.geomspace(1.01, 10, 8)
    rival = Textbook(joint).anneal(betas)
    for seed in range(10):
        start = ib.curve(joint, betas, accelerate=False, tol=0, max_iter=500, seed=seed)
        rival = np.minimum(rival, start.objective)
    assert (ib.curve(joint, betas).objective <= rival + 1e-5).all()
    assert (ib.solve(np.stack([joint] * 8), betas).objective <= rival + 1e-5).all()


@pytest.mark.parametrize("joint", TABLES)
def test_order_of_rows_and_columns_is_immaterial(joint):
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(rng.permutation(joint), axis=1)
    for beta in ib.onset(joint).beta * np.array([1.1, 2, 6]):
        expected = ib.solve(joint, beta).objective
        assert ib.solve(shuffled, beta).objective == pytest.approx(expected, abs=1e-5)


@pytest.mark.kernel
def test_large_beta_on_a_narrow_channel():
    # Nearly all of this encoder is negligible, so most sweeps visit its support alone.
    grid = np.arange(90)
    joint = np.exp(-0.5 * ((grid[:, None] - grid) / 1.5) ** 2)
    for beta in (4, 12):
        found = ib.solve(joint, beta, threads=1)
        assert_consistent(joint, found)
        assert found.objective <= Textbook(joint).anneal([beta])[0] + 1e-5
        np.testing.assert_array_equal(ib.solve(joint, beta, threads=3).encoder, found.encoder)


@pytest.mark.parametrize(("shape", "beta"), [((150, 90), 20), ((1200, 30), 20), ((900, 5), 2000)])
def test_a_crowd_of_rows_gives_the_solution_of_its_distinct_ones(shape, beta):
    rng = np.random.default_rng(shape)
    distinct = rng.random((6 if beta < 100 else 300, shape[1])) ** 3
    repeated = distinct.repeat(shape[0] // len(distinct), axis=0)
    found, expected = ib.solve(repeated, beta), ib.solve(distinct, beta)
    assert found.objective == pytest.approx(expected.objective, abs=1e-5)
    assert found.n_clusters <= len(distinct)


@pytest.mark.parametrize("n_common", [960, 2400])
def test_rare_rows_that_a_sample_misses_get_their_clusters(n_common):
    joint = linalg.block_diag(np.eye(4).repeat(n_common // 4, axis=0), 1e-3 * np.eye(40))
    found, expected = ib.solve(joint, 4), ib.solve(np.diag(joint.sum(0)), 4)
    assert found.objective == pytest.approx(expected.objective, abs=1e-6)


def test_a_limit_on_the_clusters():
    margins = []
    for family, n_clusters in itertools.product(FAMILIES, [1, 2, 3, 5]):
        joint, rng = make_table(family, 30, 12, 0), np.random.default_rng(0)
        beta = 6 * ib.onset(joint).beta
        found = ib.solve(joint, beta, n_clusters=n_clusters)
        assert found.n_clusters <= n_clusters
        assert_consistent(joint, found)
        rival = Textbook(joint).best_of_random_starts(beta, 10, rng, n_clusters)
        margins.append(rival - found.objective)
    # The problem is not convex, so ten random starts can get lucky, but seldom.
    assert np.less(margins, -1e-5).sum() <= 1
    assert np.mean(margins) > 0


def partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*start, label] for start in found for label in range(max(start) + 2)]
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_the_deterministic_bottleneck_finds_the_best_partition(family):
    joint = make_table(family, 6, 5, 3)
    encoders = np.eye(6)[partitions(6)]
    betas = ib.onset(joint).beta * np.array([1.3, 2, 3, 20])
    for found in [*ib.curve(joint, betas, alpha=0), *(ib.solve(joint, b, alpha=0) for b in betas)]:
        beta = found.beta
        assert set(np.unique(found.encoder)) <= {0, 1}
        assert_consistent(joint, found, alpha=0)
        best = min(reference.stats(joint, encoder, beta, 0)[2] for encoder in encoders)
        assert found.objective == pytest.approx(best, abs=1e-9)


def test_alpha_moves_between_the_two_bottlenecks():
    joint = make_table("smooth", 20, 10, 0)
    found = [ib.solve(joint, 5, alpha=alpha) for alpha in (0, 0.5, 1)]
    assert_consistent(joint, found[1], alpha=0.5)
    assert found[0].objective > found[1].objective > found[2].objective


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.tolist(),
        lambda table: (table * 1000).round().astype(np.uint16),
        lambda table: table * 1e308,
        lambda table: table * 1e-310,
        lambda table: np.asfortranarray(table),
        lambda table: np.broadcast_to(table.repeat(2, 1)[:, ::2], (2, 2)),
        pd.DataFrame,
        sparse.csc_matrix,
        lambda table: sparse.coo_array(
            ([0.05, 0.05, 0.4, 0.35, 0.15], ([0, 0, 0, 1, 1], [0, 0, 1, 0, 1]))
        ),
    ],
)
def test_forms_of_one_table(form):
    assert ib.solve(form(SMALL), 9).objective == pytest.approx(ib.solve(SMALL, 9).objective)


def test_float32_and_tensors_come_back_as_they_came():
    found = ib.solve(torch.tensor(SMALL, dtype=torch.float32, requires_grad=True), 1e5)
    assert found.encoder.dtype == found.decoder.dtype == found.marginal.dtype == torch.float32
    assert found.relevance == pytest.approx(reference.information(SMALL), abs=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_empty_rows_and_columns_keep_their_place(form):
    joint = np.insert(np.insert(SMALL, 1, 0, axis=0), [0, 2], 0, axis=1)
    found, expected = ib.solve(form(joint), 9), ib.solve(SMALL, 9)
    np.testing.assert_allclose(found.encoder[[0, 2]], expected.encoder, atol=1e-5)
    np.testing.assert_allclose(found.encoder[1], found.marginal, atol=1e-5)
    assert not found.decoder[:, [0, 3]].any()


@pytest.mark.parametrize("joint", [[[3]], [[1, 2, 3]], [[1], [2]], np.outer([1, 2, 5], [3, 4])])
@pytest.mark.parametrize("beta", [0, 1, 7, 1e6])
def test_nothing_to_learn(joint, beta):
    found = ib.solve(joint, beta)
    assert (found.n_clusters, found.objective, found.converged) == (1, 0, True)


def test_a_stack_equals_its_tables():
    stack = np.stack([make_table(family, 9, 6, 0) for family in FAMILIES])
    found = ib.solve(stack, 12)
    assert len(set(found.n_clusters)) > 1
    np.testing.assert_allclose(found.decoder.sum(-1), 1)
    for i, joint in enumerate(stack):
        single = ib.solve(joint, 12)
        assert (found.objective[i], found.beta[i]) == (single.objective, 12)
        np.testing.assert_array_equal(found.encoder[i, :, : single.n_clusters], single.encoder)
        assert not found.marginal[i, single.n_clusters :].any()


def test_a_poor_start_is_improved_and_left_unchanged():
    joint, start = make_table("smooth", 20, 10, 0), np.ones((20, 2))
    found = ib.solve(joint, 8, init=start)
    assert found.objective == pytest.approx(ib.solve(joint, 8).objective, abs=1e-6)
    assert (start == 1).all()


@pytest.mark.parametrize("n_clusters", [4, 64])
def test_newsgroups(shared_data, n_clusters):
    arrays = np.load(shared_data("newsgroups") / "counts_csr.npz")
    counts = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]))
    found = ib.solve(counts, 100, n_clusters=n_clusters)
    assert (found.n_clusters, found.converged) == (n_clusters, True)
    assert found.relevance == pytest.approx(reference.information(counts.T @ found.encoder))
    (labels,) = np.load(shared_data("newsgroups") / "labels.npz").values()
    agreement = ib.joint_table(found.encoder.argmax(1), labels)
    assert agreement.max(1).sum() > 0.8 * len(labels)


def test_a_sparse_table_is_never_made_dense():
    n = 200_000  # 320 GB if it were
    joint = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 4)), shape=(n, n))
    found = ib.solve(joint, 10, n_clusters=4, accelerate=False)
    assert found.relevance > 0.5


def test_one_warning_names_what_to_change():
    with pytest.warns(ib.ConvergenceWarning, match="max_iter") as caught:
        found = ib.solve(np.stack([make_table("smooth", 30, 30, 0)] * 3), 4, max_iter=2)
    assert len(caught) == 1
    assert not found.converged.any()


@pytest.mark.parametrize(
    ("joint", "options", "message"),
    [
        ([[1, 2], [3, -0.2]], {}, r"joint\[1, 1\] is -0.2; entries must be probabilities"),
        ([[1, np.nan]], {}, r"joint\[0, 1\] is nan"),
        ([[np.inf, 1]], {}, r"joint\[0, 0\] is inf"),
        (sparse.csr_array([[1, 0, 0], [0, 0, -1]]), {}, r"joint\[1, 2\] is -1"),
        (np.zeros((2, 2)), {}, "joint is all zero"),
        (sparse.csr_array((2, 2)), {}, "joint is all zero"),
        ([SMALL, 0 * SMALL], {}, r"joint\[1\] is all zero"),
        ([1, 2], {}, r"joint has shape \(2,\)"),
        (np.ones((0, 2)), {}, "empty"),
        ([[1, 2], [3]], {}, "joint is not a rectangular array"),
        (SMALL * 1j, {}, "real numbers"),
        (SMALL, {"beta": -1}, "beta is -1"),
        (SMALL, {"beta": np.nan}, "beta is nan"),
        (SMALL, {"beta": [1, 2]}, "beta is .* single number"),
        ([SMALL] * 3, {"beta": [1, 2]}, "beta has 2 values"),
        (SMALL, {"alpha": 1.5}, "alpha is 1.5"),
        (SMALL, {"n_clusters": 0}, "n_clusters is 0"),
        (SMALL, {"threads": 0}, "threads is 0"),
        (SMALL, {"init": np.ones((3, 2))}, r"init has shape \(3, 2\)"),
        (SMALL, {"init": [[1, 0], [0, 0]]}, r"init\[1\] is all zero"),
        (SMALL, {"init": np.eye(2), "n_clusters": 1}, "init has 2 clusters"),
        (np.ones((2_000_000, 2)), {"accelerate": False}, "Set n_clusters"),
    ],
)
def test_bad_input(joint, options, message):
    with pytest.raises(ValueError, match=message):
        ib.solve(joint, **{"beta": 5, **options})


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_known_solution(place, dtype):
    result = ib.solve(place.put(np.array([[0.1, 0.4], [0.35, 0.15]], dtype)), 5)
    assert result.converged
    bits = np.array([result.complexity, result.relevance]) / np.log(2)
    np.testing.assert_allclose(bits, [0.496886, 0.113493], atol=1e-4)
    assert place.get(result.encoder).dtype == dtype


def test_a_stack_is_solved_like_its_tables_and_padded(place):
    stack = np.stack([make_table("smooth", 6, 5, seed) for seed in range(3)])
    betas = np.array([0.5, 4.0, 30.0])
    result = ib.solve(place.put(stack), place.put(betas))
    sizes, marginal = place.get(result.n_clusters), place.get(result.marginal)
    assert sizes[0] == 1 < sizes[2] == marginal.shape[1]
    np.testing.assert_array_equal(marginal[0, 1:], 0)
    np.testing.assert_allclose(place.get(result.decoder)[0] - stack[0].sum(0), 0, atol=1e-12)
    expected = [ib.solve(*pair).objective for pair in zip(stack, betas, strict=True)]
    np.testing.assert_allclose(place.get(result.objective), expected, atol=SEARCH_TOLERANCE)


@pytest.mark.parametrize("entry", [-1, np.nan, np.inf])
def test_bad_entries_are_named(place, entry):
    stack = np.ones((4, 3, 5))
    stack[3, 2, 1] = entry
    with pytest.raises(ValueError, match=rf"joint\[3, 2, 1\] is {entry}"):
        ib.solve(place.put(stack), 2)
    with pytest.raises(ValueError, match=rf"init\[2, 1\] is {entry}"):
        ib.solve(place.put(stack[0]), 2, init=place.put(stack[3]))
    with pytest.raises(ValueError, match="joint is all zero"):
        ib.onset(place.put(np.zeros((2, 2))))
