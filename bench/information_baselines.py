"""What a skilled user would write for mutual information, with SciPy, scikit-learn and NumPy."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree
from scipy.special import digamma, ndtri
from scipy.stats import rankdata
from sklearn import neighbors

import infobottle as ib


def scipy_kth(points, k):
    tree = KDTree(points, balanced_tree=False)
    return tree.query(points, [k + 1], p=np.inf, workers=ib.build_info().threads)[0][:, 0]


def scipy_count(points, radius):
    return KDTree(points, balanced_tree=False).query_ball_point(
        points, radius, p=np.inf, return_length=True, workers=ib.build_info().threads
    )


def sklearn_kth(points, k):
    search = neighbors.NearestNeighbors(
        n_neighbors=k, metric="chebyshev", algorithm="kd_tree", n_jobs=ib.build_info().threads
    )
    return search.fit(points).kneighbors()[0][:, -1]


def sklearn_count(points, radius):
    tree = neighbors.KDTree(points, metric="chebyshev")
    threads = ib.build_info().threads
    parts = np.array_split(points, threads), np.array_split(radius, threads)
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(partial(tree.query_radius, count_only=True), *parts)))


def sorted_count(column, radius):
    order = np.argsort(column)
    values, radius = column[order], radius[order]
    return np.searchsorted(values, values + radius, "right") - values.searchsorted(values - radius)


def tree_ksg(x, y, k=3, kth=scipy_kth, count=scipy_count):
    """Algorithm 1 on tie-free data. A margin of one column is sorted, which beats any tree."""
    x, y = (np.asarray(v, np.float64).reshape(len(v), -1) for v in (x, y))
    x = x[:, np.ptp(x, 0) > 0]
    x, y = x / x.std(0), y / y.std(0)
    radius = kth(np.hstack([x, y]), k) - 1e-12
    counts = [
        sorted_count(v[:, 0], radius) if v.shape[1] == 1 else count(v, radius) for v in (x, y)
    ]
    return digamma(len(x)) + digamma(k) - sum(digamma(c).mean() for c in counts)


def trees(x, y):
    return {
        "SciPy KDTree": lambda: tree_ksg(x, y),
        "scikit-learn KDTree": lambda: tree_ksg(x, y, 3, sklearn_kth, sklearn_count),
    }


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


def read_out(x, target):
    """One product in x's own precision, and small factorisations."""
    n, j = len(x), np.arange(1, target.shape[1] + 1)
    x = x - np.full(n, 1 / n, x.dtype) @ x
    kept, matrix = whitener((x.T @ x).astype(np.float64))
    cross = matrix.T @ (x.T @ target.astype(x.dtype, copy=False))[kept]
    bias = (digamma((n - j) / 2) - digamma((n - len(kept) - j) / 2)).sum()
    return -0.5 * (np.linalg.slogdet(np.eye(len(j)) - cross.T @ cross)[1] + bias)


def rank_target(y):
    u = rankdata(y) * (2 / (len(y) + 1)) - 1
    return whitened(np.column_stack([u, u * u]))


def linear(layers, y, bounds):
    """Layers by groups. y is ranked once a group."""
    values = []
    for first, last in pairwise(bounds):
        target = rank_target(y[first:last])
        values.append([read_out(layer[first:last], target) for layer in layers])
    return np.transpose(values)


def copula(x, y):
    x, y = (ndtri(rankdata(v.reshape(len(v), -1), axis=0) / (len(v) + 1)) for v in (x, y))
    return read_out(x, whitened(y))


def binned(x, y, bins):
    """With the first-order (Miller-Madow) correction, which is cheaper than the exact one."""
    n = len(x)
    x, y = (((rankdata(v) - 0.5) * (bins / n)).astype(int) for v in (x, y))
    table = np.bincount(x * bins + y, minlength=bins**2).reshape(bins, bins) / n
    ratio = table / (table.sum(0) * table.sum(1)[:, None])
    return table[table > 0] @ np.log(ratio[table > 0]) - (bins - 1) ** 2 / (2 * n)
