"""Estimators of mutual information, written straight from their definitions."""

import numpy as np
from scipy.special import digamma, eval_legendre, ndtri, xlogy
from scipy.stats import hypergeom, rankdata


def live_columns(values):
    values = np.asarray(values)
    values = values.reshape(len(values), -1)
    return values[:, values.max(0) > values.min(0)]


def _distances(values):
    """All distances in the maximum norm after standardising, and the margin of a tie."""
    epsilon = np.finfo(values.dtype).eps
    values = values.astype(np.float64)
    deviation = values.std(0)
    distances = np.zeros((len(values), len(values)))
    for column in ((values - values.mean(0)) / deviation).T:
        distances = np.maximum(distances, abs(column[:, None] - column))
    return distances, min(4 * epsilon * (abs(values).max(0) / deviation).max(), 2.0**-10)


def ksg(x, y, k=3, algorithm=1):
    x, y = live_columns(x), live_columns(y)
    if not x.size or not y.size:
        return 0.0
    (in_x, x_margin), (in_y, y_margin) = _distances(x), _distances(y)
    margin, joint = max(x_margin, y_margin), np.maximum(in_x, in_y)
    terms = []
    for dx, dy, both in zip(in_x, in_y, joint, strict=True):
        order = np.argsort(both)
        before, kth, after = np.append(both[order], np.inf)[k - 1 : k + 2]
        shares = (dx <= margin).sum() > 1 or (dy <= margin).sum() > 1
        if algorithm == 2 and not shares and min(kth - before, after - kth) > margin:
            n_x, n_y = ((d <= d[order[: k + 1]].max() + margin).sum() - 1 for d in (dx, dy))
            terms.append(digamma(k) - 1 / k - digamma(n_x) - digamma(n_y))
        else:
            m, n_x, n_y = ((d <= max(kth - margin, margin)).sum() for d in (both, dx, dy))
            terms.append(digamma(m) - digamma(n_x) - digamma(n_y))
    return digamma(len(x)) + np.mean(terms)


def _basis(values):
    """Orthonormal columns that span the centred ones."""
    values = live_columns(values).astype(np.float64)
    if not values.size:
        return values
    left, singular, _ = np.linalg.svd((values - values.mean(0)) / values.std(0), False)
    return left[:, singular > 1e-6 * singular[0]]


def _gaussian(x, y):
    x, y = _basis(x), _basis(y)
    (n, d), j = x.shape, np.arange(1, y.shape[1] + 1)
    cross = x.T @ y
    bias = np.sum(digamma((n - j) / 2) - digamma((n - d - j) / 2))
    return -0.5 * np.linalg.slogdet(np.eye(len(j)) - cross.T @ cross)[1] - 0.5 * bias


def _ranks(values):
    return rankdata(live_columns(values).astype(np.float64), axis=0)


def linear(x, y):
    ranks = (2 * _ranks(y) - len(y) - 1) / len(y)
    return _gaussian(x, np.hstack([eval_legendre(1, ranks), eval_legendre(2, abs(ranks))]))


def copula(x, y):
    return _gaussian(*(ndtri(_ranks(v) / (len(v) + 1)) for v in (x, y)))


def _cells(values, bins):
    columns = [
        column if len(set(column)) <= bins else (rankdata(column) - 0.5) * bins // len(column)
        for column in live_columns(values).T
    ]
    return np.unique(np.transpose(columns), axis=0, return_inverse=True)[1].ravel()


def binned(x, y, bins):
    """The table's information less its mean over all pairings."""
    n, x, y = len(x), _cells(x, bins), _cells(y, bins)
    table = np.zeros((x.max() + 1, y.max() + 1), int)
    np.add.at(table, (x, y), 1)
    total = 0.0
    for (i, j), count in np.ndenumerate(table):
        a, b = table[i].sum(), table[:, j].sum()
        overlap = np.arange(min(a, b) + 1)
        total += xlogy(count, count * n / (a * b))
        total -= hypergeom.pmf(overlap, n, a, b) @ xlogy(overlap, overlap * n / (a * b))
    return total / n


def conditional_ksg(x, y, z, k=3):
    """Frenzel and Pompe's estimate, with the rule for ties of ``ksg``."""
    distances, margins = zip(*(_distances(live_columns(v)) for v in (x, y, z)), strict=True)
    (in_x, in_y, in_z), margin = distances, max(margins)
    in_xz, in_yz = np.maximum(in_x, in_z), np.maximum(in_y, in_z)
    joint = np.maximum(in_xz, in_yz)
    radius = np.maximum(np.sort(joint)[:, [k]] - margin, margin)
    m, n_xz, n_yz, n_z = (digamma((d <= radius).sum(1)) for d in (joint, in_xz, in_yz, in_z))
    return np.mean(m + n_z - n_xz - n_yz)


def _partial(x, y, z):
    """The Gaussian information between the residuals of x and of y on z."""
    z = _basis(z)
    x, y = (_basis(_basis(v) - z @ (z.T @ _basis(v))) for v in (x, y))
    n, j, cross = len(z) - z.shape[1], np.arange(1, y.shape[1] + 1), x.T @ y
    bias = np.sum(digamma((n - j) / 2) - digamma((n - x.shape[1] - j) / 2))
    return -0.5 * np.linalg.slogdet(np.eye(len(j)) - cross.T @ cross)[1] - 0.5 * bias


def conditional_linear(x, y, z):
    ranks = (2 * _ranks(y) - len(y) - 1) / len(y)
    return _partial(x, np.hstack([ranks, ranks**2]), z)


def conditional_copula(x, y, z):
    return _partial(*(ndtri(_ranks(v) / (len(v) + 1)) for v in (x, y, z)))
