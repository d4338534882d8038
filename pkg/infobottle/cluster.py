"""Information Bottleneck clustering of counts, as a scikit-learn estimator.

`IBClustering` weighs the rows and hands them to `partition`, or to `solve` for soft clusters. New
rows go through `Solution.encode`.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np

from infobottle.common.arrays import Array, Floats
from infobottle.common.checks import whole_number
from infobottle.common.extras import needing
from infobottle.solver.host import conditionals, host_counts, refuse_gpu
from infobottle.solver.partition import partition
from infobottle.solver.solve import solve

with needing("sklearn"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

__all__ = ["IBClustering"]


# ClusterMixin is left out: scikit-learn's checks give its subclasses negative data, whatever their
# tags say, and counts are never negative.
class IBClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Cluster rows of counts so as to keep the most information about the columns.

    Parameters
    ----------
    n_clusters : int
        The most clusters. Fewer are found only if more would not help.
    weights : {"equal", "counts"}
        Whether every document counts the same, or in proportion to its length.
    beta : float, optional
        Find soft clusters with `infobottle.solve` at this β. By default they are hard, from
        `infobottle.partition`.
    n_init : int
        Random starts, for hard clusters.
    random_state : int, RandomState or None
        Varies the random starts. None draws from NumPy's global generator.
    threads : int, optional
        The default is every processor that the process may use. The result does not depend on it.

    Attributes
    ----------
    labels_ : array, (n_samples,)
        Each row's cluster, numbered from the heaviest. An empty row gets 0.
    cluster_centers_ : array, (clusters, n_features)
        Each cluster's distribution over the columns.
    relevance_ : float
        I(Y;Z), in nats.
    solution_ : Solution
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = IBClustering(2).fit([[9, 1, 0], [0, 2, 7], [8, 2, 1]])
    >>> model.labels_, model.predict([[0, 0, 3]])
    (array([0, 1, 0]), array([1]))
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        weights: str = "equal",
        beta: float | None = None,
        n_init: int = 10,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.weights = weights
        self.beta = beta
        self.n_init = n_init
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Array, y: Any = None) -> Self:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : array, (n_samples, n_features)
            Counts, dense or sparse.
        y : None
            Ignored.

        Returns
        -------
        IBClustering
            This estimator.
        """
        if self.weights not in ("equal", "counts"):
            raise ValueError(f"weights is {self.weights!r}; it must be 'equal' or 'counts'.")
        counts = self._counts(X, reset=True)
        if counts.max() == 0:
            raise ValueError("X is all zero; it needs a positive entry.")
        table = conditionals(counts) if self.weights == "equal" else counts
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(np.iinfo(np.int32).max)
        seed = whole_number("random_state", seed, 0, 2**64 - 1)
        options: dict[str, Any] = {"seed": seed, "threads": self.threads}
        if self.beta is None:
            self.solution_ = partition(table, self.n_clusters, self.n_init, **options)
        else:
            self.solution_ = solve(table, self.beta, n_clusters=self.n_clusters, **options)
        self.labels_ = self.solution_.labels
        self.cluster_centers_ = self.solution_.decoder
        self.relevance_ = self.solution_.relevance
        self._n_features_out = self.solution_.n_clusters
        return self

    def fit_predict(self, X: Array, y: Any = None) -> Array:
        """Cluster the rows of ``X``, and return ``labels_``.

        Parameters
        ----------
        X : array, (n_samples, n_features)
            Counts, dense or sparse.
        y : None
            Ignored.

        Returns
        -------
        array of int, (n_samples,)
        """
        return self.fit(X).labels_

    def predict(self, X: Array) -> Array:
        """The likeliest cluster of each row of ``X``, even if it has words that none has seen.

        Parameters
        ----------
        X : array, (n_samples, n_features)
            Counts, dense or sparse.

        Returns
        -------
        array of int, (n_samples,)
        """
        return self._encode(X).argmax(axis=1)

    def transform(self, X: Array) -> Floats:
        """q(z | row) for each row of ``X``. Hard clusters give 0 or 1.

        Parameters
        ----------
        X : array, (n_samples, n_features)
            Counts, dense or sparse.

        Returns
        -------
        array, (n_samples, clusters)
        """
        return self._encode(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags

    def _encode(self, X: Array) -> Floats:
        """Apart from `transform`, whose result `set_output` may turn into a frame."""
        check_is_fitted(self)
        return self.solution_.encode(self._counts(X, reset=False))

    def _counts(self, X: Array, reset: bool) -> Any:
        refuse_gpu(type(self).__name__, X=X)
        counts = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=reset)
        check_non_negative(counts, type(self).__name__)
        return host_counts("X", counts)
