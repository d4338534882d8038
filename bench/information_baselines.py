"""What a skilled user would write for mutual information, with SciPy, scikit-learn and NumPy."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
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
    radius = np.maximum(kth(joint, k) - 1e-12, 1e-12)
    margins = sum(digamma(margin_count(v, radius, count)).mean() for v in (x, y))
    return digamma(len(x)) + np.mean(digamma(count(joint, radius) if ties else k)) - margins


def trees(x, y, k=3, ties=False):
    return {
        "SciPy KDTree": lambda: tree_ksg(x, y, k, ties),
        "scikit-learn KDTree": lambda: tree_ksg(x, y, k, ties, sklearn_kth, sklearn_count),
    }


def tree_ksg2(x, y, k=3):
    """Algorithm 2 on tie-free data."""
    x, y = standardised(x), standardised(y)
    joint = np.hstack([x, y])
    tree = KDTree(joint, balanced_tree=False)
    near = tree.query(joint, k + 1, p=np.inf, workers=ib.build_info().threads)[1]
    counts = [margin_count(v, abs(v[near] - v[:, None]).max((1, 2)) + 1e-12) - 1 for v in (x, y)]
    return digamma(len(x)) + digamma(k) - 1 / k - sum(digamma(c).mean() for c in counts)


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


def read_out(x, target):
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
        values.append([read_out(layer[first:last], target) for layer in layers])
    return np.transpose(values)


def equal_groups(x, y, groups):
    """Groups of one size and of full rank, all in one batch."""
    order = groups.astype(np.int16).argsort(kind="stable").reshape(groups.max() + 1, -1)
    n = order.shape[1]
    u = rankdata(y[order], axis=1) * (2 / (n + 1)) - 1
    both = np.concatenate([x[order], u[..., None], (u * u)[..., None]], -1)
    both -= both.mean(1, keepdims=True)
    covariance = both.mT @ both
    left = np.linalg.cholesky(covariance)[:, -2:, -2:]
    ratio = (left[:, 0, 0] * left[:, 1, 1]) ** 2 / np.linalg.det(covariance[:, -2:, -2:])
    return from_cross(np.zeros((1, 2)), n, x.shape[1]) - 0.5 * np.log(ratio)


def shuffled(x, y, n_permutations):
    """The estimate, then its null. x is factorised once, and meets all the shuffles at once."""
    rng, target, x = np.random.default_rng(0), rank_target(y), x - x.mean(0)
    kept, matrix = whitener(x.T @ x)
    targets = np.hstack(
        [target, *(target.take(rng.permutation(len(y)), 0) for _ in range(n_permutations))]
    )
    cross = (matrix.T @ (x.T @ targets)[kept]).reshape(len(kept), -1, 2)
    return from_cross(cross.transpose(1, 0, 2), len(y), len(kept))


def linear_scores(x, y):
    """x is not centred, which spares a copy and is exact enough for columns of mean near zero."""
    n, target = len(y), rank_target(y)
    products = np.vstack([np.ones(n), target.T]) @ x
    variance = np.einsum("ij,ij->j", x, x) - products[0] ** 2 / n
    explained = (products[1:] ** 2).sum(0) / variance
    return from_cross(np.zeros((1, 2)), n, 1) - 0.5 * np.log1p(-explained)


def hooked(model, batches):
    """The input and each layer's outputs, copied by forward hooks."""
    kept = [[] for _ in model]
    hooks = [
        layer.register_forward_hook(lambda _, __, output, own=own: own.append(output.clone()))
        for layer, own in zip(model, kept, strict=True)
    ]
    for batch in batches:
        model(batch)
    for hook in hooks:
        hook.remove()
    return [torch.cat(parts) for parts in (batches, *kept)]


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
