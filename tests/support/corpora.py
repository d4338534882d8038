"""Word counts of documents, with their true classes."""

import numpy as np
from scipy import sparse


def make_corpus(n_documents, n_words, n_topics, seed, length=80, own_share=0.3):
    """Each document mixes its topic's words with common ones, whose frequencies follow Zipf."""
    rng = np.random.default_rng(seed)
    common = 1 / np.arange(10, n_words + 10)
    topics = common * rng.gamma(0.1, size=(n_topics, n_words))
    topics = own_share * topics / topics.sum(1, keepdims=True)
    topics += (1 - own_share) * common / common.sum()
    classes = rng.integers(n_topics, size=n_documents)
    lengths = 5 + rng.geometric(1 / length, n_documents)
    rows = np.repeat(np.arange(n_documents), lengths)
    words = np.empty_like(rows)
    for topic, shares in enumerate(topics):
        its_own = classes[rows] == topic
        words[its_own] = rng.choice(n_words, its_own.sum(), p=shares)
    places = rows.astype(np.int32), words.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), places), (n_documents, n_words)), classes


def load_newsgroups(shared_data):
    folder = shared_data("newsgroups")
    arrays = np.load(folder / "counts_csr.npz")
    (classes,) = np.load(folder / "labels.npz").values()
    parts = arrays["data"].astype(float), arrays["indices"], arrays["indptr"]
    return sparse.csr_array(parts), classes


def equal_rows(counts):
    """The table in which every document has the same weight."""
    return sparse.csr_array(counts / counts.sum(1)[:, None])
