"""Hard clusters of documents against the sib-clustering package, and the hierarchy of rows."""

import numpy as np
import pytest
from scipy import sparse
from sib import SIB

import infobottle as ib
from reference import clustering
from support.corpora import equal_rows, load_newsgroups, make_corpus
from support.tables import make_table

SEED = 1000


def compare_with_sib(compare, work, counts, n_clusters, ours, **options):
    """The error is the share of sib's relevance that ours lacks. Both weigh documents equally."""
    table, matrix = equal_rows(counts), sparse.csr_matrix(counts)
    model = SIB(n_clusters, n_init=10, n_jobs=ib.build_info().threads, random_state=0)
    compare(
        work,
        lambda: ours(table),
        lambda: model.fit(matrix).labels_,
        error=lambda found, labels: max(
            1 - found.relevance / ib.evaluate(table, labels).relevance, 0
        ),
        rounds=3,
        slow_baseline=n_clusters > 4,
        **options,
    )


@pytest.mark.against("sib-clustering, ten starts")
@pytest.mark.parametrize(
    ("corpus", "n_clusters"), [("newsgroups", 4), ("newsgroups", 100), ("generated", 20)]
)
def test_partition(compare, request, corpus, n_clusters):
    if corpus == "newsgroups":
        counts, _ = load_newsgroups(request.getfixturevalue("shared_data"))
    else:
        counts, _ = make_corpus(3000, 5000, n_clusters, SEED)
    compare_with_sib(
        compare,
        f"partition, {corpus}, {n_clusters} clusters",
        counts,
        n_clusters,
        lambda table: ib.partition(table, n_clusters),
        tolerance=1e-12,
        target=4 if ib.build_info().instruction_set == "avx512" else 2,
    )


@pytest.mark.against("sib-clustering, ten starts")
def test_solve(compare, shared_data):
    compare_with_sib(
        compare,
        "solve at β = 100, newsgroups, 20 clusters",
        load_newsgroups(shared_data)[0],
        20,
        lambda table: ib.solve(table, 100, n_clusters=20),
        tolerance=0.01,
    )


@pytest.mark.against("NumPy, stored costs")
def test_agglomerate(compare):
    joint = make_table("random", 2000, 50, SEED)
    compare(
        "agglomerate, random 2000×50",
        lambda: ib.agglomerate(joint),
        lambda: clustering.agglomerate(joint),
        error=lambda ours, theirs: np.abs(ours[:, 2] - theirs[:, 2]).max(),
        tolerance=1e-10,
        rounds=3,
        slow_baseline=True,
    )
