"""Hard clusters from `partition`, and the same moves inside `solve` and `curve`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import infobottle as ib
from reference import bottleneck, clustering
from support.corpora import equal_rows, load_newsgroups, make_corpus
from support.tables import FAMILIES, make_table

NINE_ROWS = [[9, 4], [8, 10], [15, 7], [4, 8], [2, 15], [18, 1], [17, 0], [4, 16], [0, 7]]


def two_columns(n_rows, seed):
    """Counts with ties, zeros and perhaps empty rows, or real numbers of very different sizes."""
    rng = np.random.default_rng(seed)
    return rng.integers(6, size=(n_rows, 2)) if seed % 2 else rng.gamma(0.3, size=(n_rows, 2))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n_rows", [3, 16, 41, 300])
def test_two_columns_are_solved_exactly(n_rows, seed):
    joint = two_columns(n_rows, seed)
    for n_clusters in 1, 2, 3, 7, 20:
        best = clustering.best_partition(joint, n_clusters)
        assert ib.partition(joint, n_clusters).relevance == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_clusters", [None, 2, 5])
def test_the_deterministic_bottleneck_of_two_columns_is_exact(n_clusters, seed):
    joint, betas = two_columns(60, seed), [3, 8, 30, 300]
    best = [-b * clustering.best_partition(joint, n_clusters or 60, 1 / b) for b in betas]
    options = {"alpha": 0, "n_clusters": n_clusters}
    assert_allclose([ib.solve(joint, b, **options).objective for b in betas], best, atol=1e-9)
    assert_allclose(ib.curve(joint, betas, **options).objective, best, atol=1e-9)


@pytest.mark.parametrize("n_columns", [2, 3], ids=["intervals", "moves alone"])
def test_the_deterministic_optimum_of_nine_rows(n_columns):
    counts = np.pad(NINE_ROWS, [(0, 0), (0, n_columns - 2)])
    found = [ib.solve(counts, 20, alpha=0, seed=seed).objective for seed in range(5)]
    assert found == pytest.approx([-3.638935] * 5, abs=1e-5)  # the best of all 21,147 partitions


@pytest.mark.parametrize("family", FAMILIES)
def test_small_tables_get_the_best_of_all_partitions(family):
    joint, labels = make_table(family, 8, 6, 1), clustering.all_labels(8)
    masses = np.eye(8)[labels].swapaxes(1, 2) @ joint
    relevance = clustering.scores(masses).sum(1) - clustering.scores(joint.sum(0))
    for n_clusters in range(1, 10):
        best = relevance[labels.max(1) < n_clusters].max()
        assert ib.partition(joint, n_clusters).relevance == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("n_x", "n_y", "n_clusters"), [(90, 3, 5), (70, 300, 4), (120, 21, 17), (3000, 5, 3)]
)
def test_no_single_move_gains(family, n_x, n_y, n_clusters):
    joint = make_table(family, n_x, n_y, 0)
    found = ib.partition(joint, n_clusters)
    assert (found.n_clusters, found.converged) == (n_clusters, True)
    assert clustering.best_move(joint, found.labels) < 1e-12
    assert found.relevance == pytest.approx(bottleneck.information(found.encoder.T @ joint))
    assert np.all(np.diff(found.marginal) <= 1e-15)
    assert_array_equal(ib.partition(sparse.csr_array(joint), n_clusters).labels, found.labels)


def test_differences_too_faint_for_float32_are_found():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=200)
    joint = 1 + 1e-4 * (rng.normal(size=(3, 12))[groups] + 0.05 * rng.normal(size=(200, 12)))
    assert np.count_nonzero(ib.joint_table(ib.partition(joint, 3).labels, groups)) == 3


def test_rows_of_any_weight_find_their_cluster():
    groups = np.arange(60) % 3
    scales = np.r_[np.ones(30), np.geomspace(1e-6, 1e-200, 30)]
    joint = (np.eye(3)[groups] + 0.2) * scales[:, None]
    assert np.count_nonzero(ib.joint_table(ib.partition(joint, 3).labels, groups)) == 3


def test_empty_rows_and_columns_keep_their_place():
    found = ib.partition([[0, 0, 0], [1, 0, 0], [0, 0, 5], [0, 0, 0], [0, 0, 4]], 5)
    assert found.labels[[0, 3]].tolist() == [0, 0]
    assert found.decoder.shape[1] == 3
    assert found.relevance == pytest.approx(bottleneck.information(np.diag([0.1, 0.9])))


@pytest.mark.parametrize("joint", [[[3.0]], [[1, 2, 3]], [[1], [2], [3]], np.ones((5, 3))])
def test_tables_without_information(joint):
    assert ib.partition(joint, 2).relevance == pytest.approx(0, abs=1e-15)


def test_threads_do_not_change_the_result():
    table = equal_rows(make_corpus(300, 400, 6, seed=0)[0])
    one, three = (ib.partition(table, 7, 20, threads=threads) for threads in (1, 3))
    assert_array_equal(one.labels, three.labels)
    one, three = (ib.solve(table, 50, n_clusters=7, threads=threads) for threads in (1, 3))
    assert_array_equal(one.encoder, three.encoder)


def test_every_topic_gets_a_cluster():
    counts, topics = make_corpus(600, 1500, 25, seed=1, own_share=0.7)
    table = equal_rows(counts)
    assert ib.partition(table, 25).relevance >= ib.evaluate(table, topics).relevance - 1e-12


def test_a_sparse_table_is_never_made_dense():
    n = 100_000  # 80 GB if it were
    joint = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 4)), shape=(n, n))
    assert ib.partition(joint, 4, n_init=1).relevance == pytest.approx(np.log(4))


def test_twenty_clusters_of_the_newsgroups(shared_data):
    table = equal_rows(load_newsgroups(shared_data)[0])
    ten_starts_of_sib = 0.4117
    assert ib.partition(table, 20).relevance > ten_starts_of_sib
    found = ib.solve(table, 100, n_clusters=20)
    assert found.objective < -38.5
    assert found.relevance > 0.99 * ten_starts_of_sib


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n_clusters", [None, 6])
def test_no_single_move_improves_a_deterministic_solution(family, n_clusters):
    joint = make_table(family, 80, 15, 2)
    beta = 10 * ib.onset(joint).beta
    options = {"alpha": 0, "n_clusters": n_clusters}
    for found in ib.solve(joint, beta, **options), ib.curve(joint, [beta, 2 * beta], **options)[0]:
        assert clustering.best_move(joint, found.labels, 1 / beta) < 1e-12


@pytest.mark.parametrize(
    ("joint", "options", "message"),
    [
        ([[1, 2], [3, -1]], {}, r"joint\[1, 1\] is -1"),
        (sparse.csr_array([[1, 0, np.nan]]), {}, r"joint\[0, 2\] is nan"),
        (np.zeros((2, 2)), {}, "joint is all zero"),
        (np.ones((2, 2, 2)), {}, r"must be a table \(X, Y\)\."),
        (NINE_ROWS, {"n_clusters": 0}, "n_clusters is 0"),
        (NINE_ROWS, {"n_init": 0}, "n_init is 0"),
        (sparse.eye_array(10**6), {"n_clusters": 10**6}, "Lower n_clusters"),
    ],
)
def test_bad_input(joint, options, message):
    with pytest.raises(ValueError, match=message):
        ib.partition(joint, **{"n_clusters": 2, **options})


def test_gpu_arrays_are_refused_with_the_way_out(gpu):
    for call in lambda joint: ib.partition(joint, 2), ib.agglomerate:
        with pytest.raises(ValueError, match="runs on the CPU; move it"):
            call(gpu.put(np.eye(3)))
