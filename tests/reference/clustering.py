"""Hard clusterings by plain search: the best of two columns, single moves, and greedy merges."""

import numpy as np
from scipy.special import xlogy


def scores(masses, gamma=0.0):
    """Each cluster's part of I(Y;Z) − γ H(Z) − H(Y), from its masses along the last axis."""
    weights = masses.sum(-1)
    return xlogy(masses, masses).sum(-1) - (1 - gamma) * xlogy(weights, weights)


def best_partition(joint, n_clusters, gamma=0.0):
    """The highest I(Y;Z) − γ H(Z) of at most so many clusters, for a table with two columns."""
    joint = joint[joint.sum(1) > 0] / joint.sum()
    order = np.argsort(joint[:, 0] / joint.sum(1))
    total = np.vstack([[0, 0], joint[order].cumsum(0)])
    gain = scores(np.maximum(total[None] - total[:, None], 0), gamma)
    gain[np.tril_indices(len(total), -1)] = -np.inf
    best = gain[0]
    for _ in range(n_clusters - 1):
        best = (best[:, None] + gain).max(0)
    return best[-1] - scores(joint.sum(0))


def all_labels(n_rows):
    """Every partition of the rows, one in each row of the result."""
    found = [[0]]
    for _ in range(n_rows - 1):
        found = [[*start, label] for start in found for label in range(max(start) + 2)]
    return np.array(found)


def best_move(joint, labels, gamma=0.0):
    """The most that moving one row to another cluster adds to I(Y;Z) − γ H(Z)."""
    joint = joint / joint.sum()
    masses = np.eye(labels.max() + 1)[labels].T @ joint
    leaving = scores(np.maximum(masses[labels] - joint, 0), gamma) - scores(masses[labels], gamma)
    gains = leaving[:, None] + scores(masses + joint[:, None], gamma) - scores(masses, gamma)
    gains[np.arange(len(joint)), labels] = 0
    return gains.max()


def agglomerate(joint):
    """The linkage matrix of agglomerative IB, from a matrix of costs that each merge updates."""
    masses = joint / joint.sum()
    n = len(masses)
    own, names, sizes = scores(masses), np.arange(n), np.ones(n)
    costs = np.full((n, n), np.inf)
    for a in range(n - 1):
        costs[a, a + 1 :] = own[a] + own[a + 1 :] - scores(masses[a] + masses[a + 1 :])
    merges, height = [], 0.0
    for step in range(n - 1):
        a, b = divmod(costs.argmin(), n)
        height += costs[a, b]
        merges.append([*sorted(names[[a, b]]), height, sizes[a] + sizes[b]])
        masses[a] += masses[b]
        own[a], names[a], sizes[a], sizes[b] = scores(masses[a]), n + step, sizes[a] + sizes[b], 0
        fresh, left = np.full(n, np.inf), sizes > 0
        fresh[left] = own[a] + own[left] - scores(masses[a] + masses[left])
        costs[b] = costs[:, b] = np.inf
        costs[a, a + 1 :], costs[:a, a] = fresh[a + 1 :], fresh[:a]
    return np.reshape(merges, (-1, 4))
