"""What a skilled user would write for mutual information, with SciPy, scikit-learn and NumPy."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import digamma, ndtri
from scipy.stats import rankdata
from sklearn import neighbors

import infobottle as ib

THREADS = ib.build_info().threads
#: The rows whose distances are held at once, which should stay in cache.
BLOCK_ROWS = 64
#: Taken from a radius, so that only the points strictly inside it count.
MARGIN = 1e-12


def scipy_kth(points, k):
    tree = KDTree(points, balanced_tree=False)
    return tree.query(points, [k + 1], p=np.inf, workers=THREADS)[0][:, 0]


def scipy_count(points, radius):
    return KDTree(points, balanced_tree=False).query_ball_point(
        points, radius, p=np.inf, return_length=True, workers=THREADS
    )


def sklearn_kth(points, k):
    search = neighbors.NearestNeighbors(
        n_neighbors=k, metric="chebyshev", algorithm="kd_tree", n_jobs=THREADS
    )
    return search.fit(points).kneighbors()[0][:, -1]


def sklearn_count(points, radius):
    tree = neighbors.KDTree(points, metric="chebyshev")
    parts = np.array_split(points, THREADS), np.array_split(radius, THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return np.concatenate(list(pool.map(partial(tree.query_radius, count_only=True), *parts)))


def sorted_count(column, radius):
    order = np.argsort(column)
    values, radius = column[order], radius[order]
    return np.searchsorted(values, values + radius, "right") - values.searchsorted(values - radius)


def standardised(values):
    values = np.asarray(values, np.float64).reshape(len(values), -1)
    values = values[:, np.ptp(values, 0) > 0]
    return values / values.std(0)


def margin_count(points, radius, count=scipy_count):
    """A margin of one column is sorted, which beats any tree."""
    return sorted_count(points[:, 0], radius) if points.shape[1] == 1 else count(points, radius)


def tree_ksg(x, y, k=3, ties=False, kth=scipy_kth, count=scipy_count):
    """Algorithm 1. Without ties it can spare the joint count."""
    x, y = standardised(x), standardised(y)
    joint = np.hstack([x, y])
    radius = np.maximum(kth(joint, k) - MARGIN, MARGIN)
    margins = sum(digamma(margin_count(v, radius, count)).mean() for v in (x, y))
    return digamma(len(x)) + np.mean(digamma(count(joint, radius) if ties else k)) - margins


def sklearn_ksg(x, y, k=3, ties=False):
    return tree_ksg(x, y, k, ties, sklearn_kth, sklearn_count)


def scipy_distances(x):
    """A function that gives the Chebyshev distances from some rows of x to all."""
    x = np.ascontiguousarray(x, np.float64)
    return lambda rows: cdist(x[rows], x, "chebyshev")


def numpy_distances(x):
    """The same by a running maximum over the columns, which can stay in float32."""
    columns = np.ascontiguousarray(x.T)

    def distances(rows):
        largest = np.abs(columns[0, rows, None] - columns[0])
        gaps = np.empty_like(largest)
        for column in columns[1:]:
            np.subtract(column[rows, None], column, out=gaps)
            np.maximum(largest, np.abs(gaps, out=gaps), out=largest)
        return largest

    return distances


def brute_force_ksg(x, y, make_distances, k=3):
    """Algorithm 1 on tie-free data, with one column of y, from all distances in blocks of rows."""
    x, y = x / x.std(0), y.ravel() / y.std()
    distances = make_distances(x)

    def search(first):
        rows = slice(first, first + BLOCK_ROWS)
        in_x, in_y = distances(rows), np.abs(y[rows, None] - y)
        joint = np.maximum(in_x, in_y)
        joint.partition(k, axis=1)
        return [np.count_nonzero(margin < joint[:, k, None], axis=1) for margin in (in_x, in_y)]

    with ThreadPoolExecutor(THREADS) as pool:
        counts = np.hstack(list(pool.map(search, range(0, len(x), BLOCK_ROWS))))
    return digamma(len(x)) + digamma(k) - digamma(counts).mean(1).sum()


def table_ksg(tables):
    """KSG on discrete data, from tables of counts in which no occupied cell has k rows or fewer."""

    def total(counts):
        return (counts * digamma(np.maximum(counts, 1))).sum(-1)

    n = tables.sum((-2, -1))
    return digamma(n) + (total(tables).sum(-1) - total(tables.sum(-1)) - total(tables.sum(-2))) / n


def counted_ksg(x, y):
    (x, rows), (y, columns) = pd.factorize(x), pd.factorize(y)
    counts = np.bincount(x * len(columns) + y, minlength=len(rows) * len(columns))
    return table_ksg(counts.reshape(len(rows), -1))


def one_hot_scores(x, y):
    """For a sparse x of zeros and ones, and classes 0, 1, ..."""
    sizes = np.bincount(y)
    ones = x.T @ np.eye(len(sizes))[y]
    return table_ksg(np.stack([ones, sizes - ones], 1))


def whitener(covariance):
    """The directions that a pivoted Cholesky factorisation keeps, and their whitening matrix."""
    scale = 1 / np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    factor, pivots, rank, _ = lapack.dpstrf(covariance * scale * scale[:, None], tol=1e-10)
    kept = pivots[:rank] - 1
    return kept, np.triu(lapack.dtrtri(factor[:rank, :rank])[0]) * scale[kept, None]


def whitened(features):
    features = features - features.mean(0)
    kept, matrix = whitener(features.T @ features)
    return features[:, kept] @ matrix


def from_cross(cross, n, d):
    """The estimate from whitened cross-covariances, (..., d, J)."""
    j = np.arange(1, cross.shape[-1] + 1)
    bias = (digamma((n - j) / 2) - digamma((n - d - j) / 2)).sum()
    return -0.5 * (np.linalg.slogdet(np.eye(len(j)) - cross.mT @ cross)[1] + bias)


def linear_estimate(x, target):
    """One product in x's own precision, and small factorisations."""
    n = len(x)
    x = x - np.full(n, 1 / n, x.dtype) @ x
    kept, matrix = whitener((x.T @ x).astype(np.float64))
    cross = matrix.T @ (x.T @ target.astype(x.dtype, copy=False))[kept]
    return from_cross(cross, n, len(kept))


def rank_target(y):
    u = rankdata(y) * (2 / (len(y) + 1)) - 1
    return whitened(np.column_stack([u, u * u]))


def linear(layers, y, bounds):
    """Layers by groups. y is ranked once a group."""
    values = []
    for first, last in pairwise(bounds):
        target = rank_target(y[first:last])
        values.append([linear_estimate(layer[first:last], target) for layer in layers])
    return np.transpose(values)


def shuffled(x, y, n_permutations):
    """The estimate, then its null. x is factorised once, and meets all the shuffles at once."""
    rng, target, x = np.random.default_rng(0), rank_target(y), x - x.mean(0)
    kept, matrix = whitener(x.T @ x)
    targets = np.hstack(
        [target, *(target.take(rng.permutation(len(y)), 0) for _ in range(n_permutations))]
    )
    cross = (matrix.T @ (x.T @ targets)[kept]).reshape(len(kept), -1, 2)
    return from_cross(cross.transpose(1, 0, 2), len(y), len(kept))


def copula(x, y):
    x, y = (ndtri(rankdata(v.reshape(len(v), -1), axis=0) / (len(v) + 1)) for v in (x, y))
    return linear_estimate(x, whitened(y))


def binned(x, y, bins):
    """With the first-order (Miller-Madow) correction, which is cheaper than the exact one."""
    n = len(x)
    x, y = (((rankdata(v) - 0.5) * (bins / n)).astype(int) for v in (x, y))
    table = np.bincount(x * bins + y, minlength=bins**2).reshape(bins, bins) / n
    ratio = table / (table.sum(0) * table.sum(1)[:, None])
    return table[table > 0] @ np.log(ratio[table > 0]) - (bins - 1) ** 2 / (2 * n)


def tigramite_test(x, y, z, k, n_permutations, transform="ranks"):
    """The value and the p-value of tigramite's conditional test."""
    from tigramite.independence_tests.cmiknn import CMIknn  # it takes seconds to import

    test = CMIknn(knn=k, sig_samples=n_permutations, transform=transform, workers=THREADS, seed=0)
    array = np.column_stack((x, y, z)).T.copy()
    roles = np.minimum(np.arange(len(array)), 2)
    value = test.get_dependence_measure(array, roles)
    return value, test.get_shuffle_significance(array, roles, value)


def copula_matrix_by_ranks(X):
    n = len(X)
    return _copula_of(np.corrcoef(ndtri(rankdata(X, axis=0) / (n + 1)).T), n)


def _copula_of(correlations, n):
    unexplained = np.maximum(1 - correlations**2, 1e-10)
    return -0.5 * (np.log(unexplained) + digamma((n - 1) / 2) - digamma((n - 2) / 2))


def copula_matrix(X):
    """One sort of the columns, which must have no ties, and one product."""
    n = len(X)
    columns = np.ascontiguousarray(X.T)
    scores = np.empty_like(columns)
    quantiles = ndtri(np.arange(1, n + 1) / (n + 1))
    np.put_along_axis(scores, columns.argsort(1), quantiles / np.linalg.norm(quantiles), 1)
    return _copula_of(scores @ scores.T, n)
