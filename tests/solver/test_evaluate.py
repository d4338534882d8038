"""`evaluate`, and a solution's labels, entropy and `encode`."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import infobottle as ib
from reference import bottleneck as reference
from support.tables import FAMILIES, make_table

FORMS = [np.array, sparse.csr_array, sparse.coo_matrix, torch.tensor]


@pytest.mark.parametrize("form", FORMS)
def test_an_encoder_has_the_information_of_its_definition(form):
    rng = np.random.default_rng(0)
    joint, counts = rng.poisson(0.7, (14, 9)).astype(float), rng.integers(1, 9, (14, 4))
    joint[3] = counts[3] = counts[:, 2] = 0
    found = ib.evaluate(form(joint), counts, beta=3)
    expected = reference.stats(joint, counts, 3)
    assert_allclose([found.complexity, found.relevance, found.objective], expected, atol=1e-13)
    assert_allclose(found.marginal @ found.decoder, joint.sum(0) / joint.sum())
    assert found.n_clusters == 3
    assert isinstance(found.encoder, torch.Tensor) == (form is torch.tensor)


@pytest.mark.parametrize("names", [np.arange(12), np.arange(12) * 1000 - 1, list("abcdefghijkl")])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_labels_are_a_hard_encoder(names, form):
    joint, codes = make_table("sparse", 30, 8, 0), np.arange(30) % 12
    found = ib.evaluate(form(joint), np.array(names)[codes])
    assert_array_equal(found.labels, codes)
    assert found.relevance == pytest.approx(reference.stats(joint, np.eye(12)[codes], 0)[1])
    assert found.entropy == pytest.approx(stats.entropy(np.bincount(codes, joint.sum(1))))
    assert found.complexity == pytest.approx(found.entropy)
    assert np.isnan([found.beta, found.objective]).all()


def test_stacks_of_tables_or_encoders():
    tables = np.stack([make_table("smooth", 7, 5, seed) for seed in range(3)])
    solved = ib.solve(tables, [9, 20, 40])
    found = ib.evaluate(tables, solved.encoder, solved.beta)
    assert_allclose(found.objective, solved.objective, atol=1e-12)
    assert_array_equal(found.n_clusters, solved.n_clusters)
    assert_allclose(
        ib.evaluate(tables, solved.labels).entropy[1],
        ib.evaluate(tables[1], solved.labels[1]).entropy,
    )
    assert ib.evaluate(tables[2], solved.encoder).relevance[2] == found.relevance[2]
    assert_allclose(solved.encode(tables[1])[1], solved.encoder[1], atol=1e-4)


def test_a_sparse_table_is_never_made_dense():
    joint = sparse.eye_array(20_000, format="csr")
    tracemalloc.start()
    found = ib.evaluate(joint, np.arange(20_000) % 4)
    labels = found.encode(joint).argmax(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7
    assert found.relevance == pytest.approx(np.log(4))
    assert_array_equal(labels, found.labels)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [1, 0.5, 0])
def test_the_rows_of_the_table_encode_as_they_were_solved(family, alpha):
    joint = make_table(family, 16, 11, 2)
    found = ib.curve(joint, [3 * ib.onset(joint).beta], alpha=alpha)[0]
    for form in FORMS:
        assert_allclose(found.encode(form(7 * joint)), found.encoder, atol=1e-3)
    assert_allclose(found.encode(joint[4]), found.encoder[4], atol=1e-3)


def test_words_that_no_cluster_has_seen():
    joint = [[5, 4, 1, 0, 0, 0], [4, 5, 0, 0, 0, 0], [0, 0, 0, 9, 1, 0], [0, 0, 0, 8, 2, 0]]
    rows = [[6, 6, 0, 0, 1, 0], [0, 0, 1, 7, 0, 0], [0, 0, 0, 1, 0, 30]]
    for found in (ib.evaluate(joint, [0, 0, 1, 1]), ib.solve(joint, 3, n_clusters=2)):
        assert_array_equal(found.encode(rows).argmax(1), found.labels[[0, 2, 2]])
        assert_allclose(found.encode(rows).sum(1), 1)
    assert_allclose(found.encode([0] * 6), found.marginal)


def test_held_out_documents_find_their_group(shared_data):
    stored = np.load(shared_data("newsgroups") / "counts_csr.npz")
    counts = sparse.csr_array((stored["data"], stored["indices"], stored["indptr"]))
    groups = np.load(shared_data("newsgroups") / "labels.npz")["labels"]
    found = ib.evaluate(counts[::2], groups[::2]).encode(counts[1::2])
    assert np.mean(found.argmax(1) == groups[1::2]) > 0.6


def test_a_gpu_solution_has_labels_and_encodes_rows_on_the_cpu(gpu):
    tables = np.stack([make_table("smooth", 7, 5, seed) for seed in range(2)])
    found, expected = ib.solve(gpu.put(tables), 9), ib.solve(tables, 9)
    assert_array_equal(gpu.get(found.labels), gpu.get(found.encoder).argmax(-1))
    assert_allclose(gpu.get(found.entropy), expected.entropy, atol=1e-3)
    assert_allclose(found.encode(tables[0])[0], gpu.get(found.encoder)[0], atol=1e-4)
    table = gpu.put(np.eye(2))
    for call in (
        lambda: found.encode(gpu.put(tables[0])),
        lambda: ib.evaluate(table, [0, 1]),
        lambda: ib.solve(table, complexity=0.1),
        lambda: ib.curve(table, validation=0.2),
        lambda: ib.curve(table, [2]).fit([0, 1]),
        lambda: ib.rate_distortion([1, 1], table),
        lambda: ib.capacity(table),
    ):
        with pytest.raises(ValueError, match=r"runs on the CPU.*\.cpu\(\)"):
            call()


@pytest.mark.parametrize(
    ("joint", "encoder", "message"),
    [
        (np.eye(3), np.ones((2, 3)), r"must be q\(z\|x\) \(3, Z\)"),
        (np.eye(2), [[1, -1], [0, 1]], r"encoder\[0, 1\] is -1"),
        (np.eye(2), [[1, 0], [0, 0]], r"encoder\[1\] is all zero"),
        (np.eye(2), [0, np.nan], "no label for row 1"),
        (np.eye(2), ["a", None], "missing or of mixed types"),
        (sparse.csr_array([[1, 0], [-1, 2]]), [0, 1], r"joint\[1, 0\] is -1"),
        ([np.eye(2), np.zeros((2, 2))], [0, 1], r"joint\[1\] is all zero"),
        (sparse.eye_array(10**6), np.arange(10**6), "1,000,000 distinct labels"),
    ],
)
def test_bad_input(joint, encoder, message):
    with pytest.raises(ValueError, match=message):
        ib.evaluate(joint, encoder)


@pytest.mark.parametrize(
    ("rows", "message"), [([1, 2, 3], r"must be \(n, 2\)"), ([[1, np.nan]], r"rows\[0, 1\] is nan")]
)
def test_bad_rows(rows, message):
    with pytest.raises(ValueError, match=message):
        ib.solve(np.eye(2), 2).encode(rows)


@pytest.mark.parametrize("labels", [[1, 1, 2], [0.0, 0.0, 5.0], ["a", "a", "b"]])
def test_a_column_of_labels_or_a_solution_is_the_same_encoder(labels):
    joint = np.array([[4, 0], [3, 1], [0, 8]])
    expected = ib.evaluate(joint, labels)
    assert expected.n_clusters == 2
    for encoder in (np.array(labels)[:, None], expected):
        assert ib.evaluate(joint, encoder).relevance == expected.relevance


def test_strings_label_a_stack():
    joint = np.array([[4, 0], [3, 1], [0, 8]])
    found = ib.evaluate([joint, joint], [list("aab"), list("abb")])
    assert found.labels.tolist() == [[0, 0, 1], [0, 1, 1]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["a", "b", np.nan], "no label for row 2"), ([1, "1", 2], "mixed types")],
)
def test_a_list_of_labels_is_not_turned_into_strings(labels, message):
    with pytest.raises(ValueError, match=message):
        ib.evaluate(np.eye(3), labels)


def test_fit_refuses_more_clusters_than_the_curve_allows():
    with pytest.raises(ValueError, match="3 clusters, but the curve allows only 2"):
        ib.curve(np.eye(3), n_clusters=2).fit([0, 1, 2])


def test_everything_on_the_cpu_alone_says_how_to_leave_a_gpu(gpu):
    from infobottle.cluster import IBClustering

    host = np.array([[4.0, 1], [1, 8]])
    table, found = gpu.put(host), ib.solve(host, 9)
    for call in (
        lambda: ib.evaluate(host, ib.solve(table, 9)),
        lambda: ib.curve(host).fit(table),
        lambda: ib.curve(host, validation=table),
        lambda: ib.information_series([1, 1], [0.5, 0.5], table, host),
        lambda: ib.rate_distortion([1, 1], table),
        lambda: ib.capacity(table),
        lambda: ib.partition(table, 2),
        lambda: ib.agglomerate(table),
        lambda: found.encode(table),
        lambda: IBClustering(2).fit(table),
        lambda: IBClustering(2).fit(host).predict(table),
    ):
        with pytest.raises(ValueError, match=r"\.cpu\(\) or \.get\(\)"):
            call()
