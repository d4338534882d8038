"""The scikit-learn estimator."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_clusterer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import infobottle as ib
from infobottle.cluster import IBClustering
from support.corpora import equal_rows, make_corpus


@parametrize_with_checks([IBClustering(3), IBClustering(3, beta=100, weights="counts")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_follows_count_vectorizer():
    texts = ["cats chase mice", "mice fear cats", "cats nap", "", "bonds fell", "bonds and shares"]
    pipeline = make_pipeline(CountVectorizer(), IBClustering(2))
    assert is_clusterer(pipeline)
    assert pipeline.fit_predict(texts).tolist() == [0, 0, 0, 0, 1, 1]
    copy = pickle.loads(pickle.dumps(pipeline))
    assert copy.predict(["shares fell, cats fell", "mice nap", "zebra"]).tolist() == [1, 0, 0]


def test_documents_weigh_the_same_unless_asked():
    counts, _ = make_corpus(200, 300, 4, seed=0)
    equal, by_length = (IBClustering(4, weights=way).fit(counts) for way in ("equal", "counts"))
    assert_array_equal(equal.labels_, ib.partition(equal_rows(counts), 4).labels)
    assert_array_equal(by_length.labels_, ib.partition(counts, 4).labels)
    assert_allclose(equal.solution_.marginal, np.bincount(equal.labels_) / 200)


def test_new_documents_get_their_topics_cluster():
    counts, topics = make_corpus(500, 3000, 5, seed=0, own_share=0.7)
    model = IBClustering(5).fit(counts[:300])
    assert_array_equal(model.predict(counts[:300]), model.labels_)
    assert adjusted_rand_score(topics[300:], model.predict(counts[300:])) > 0.95


def test_soft_clusters_give_their_encoder():
    counts = np.random.default_rng(0).integers(1, 9, (30, 4))
    model = IBClustering(3, beta=30).set_output(transform="pandas")
    frame = model.fit_transform(counts)
    assert frame.columns[0] == "ibclustering0"
    # Encoding the rows again is one more sweep, so they agree only as far as the solver converged.
    assert_allclose(frame, model.solution_.encoder, atol=1e-4)
    assert_array_equal(model.predict(counts), model.labels_)


@pytest.mark.parametrize(
    ("options", "counts", "message"),
    [
        ({"weights": "length"}, [[1, 2]], "weights is 'length'"),
        ({"n_clusters": 0}, [[1, 2]], "n_clusters is 0"),
        ({}, [[1, -2]], "Negative values"),
        ({}, [[0, 0]], "X is all zero"),
    ],
)
def test_bad_input(options, counts, message):
    with pytest.raises(ValueError, match=message):
        IBClustering(**options).fit(counts)
