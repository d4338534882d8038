"""The iterations as a skilled NumPy user writes them: the benchmarks' baselines."""

import numpy as np


class Textbook:
    """Two matrix products and a softmax a sweep, in the table's dtype, with reused buffers."""

    def __init__(self, joint):
        self.joint = joint / joint.sum()
        self.tiny = np.finfo(self.joint.dtype).tiny
        self.px, self.py = self.joint.sum(1), self.joint.sum(0)
        self.conditional = self.joint * (1 / np.maximum(self.px, self.tiny))[:, None]
        if hasattr(joint, "tocsr"):
            self.conditional = self.conditional.tocsr()
        self.log_py = np.log(np.maximum(self.py, self.tiny))

    def run(self, encoder, beta, max_iter, tol=0.0):
        """The encoder and, if tol > 0, a bound on its objective that is tight at convergence."""
        before = objective = np.inf
        logits = np.empty_like(encoder)
        for _ in range(max_iter):
            decoder = encoder.T @ self.joint
            marginal = np.maximum(decoder.sum(1), self.tiny)
            decoder /= marginal[:, None]
            np.log(np.maximum(decoder, self.tiny, out=decoder), out=decoder)
            decoder *= beta
            if isinstance(self.conditional, np.ndarray):
                np.matmul(self.conditional, decoder.T, out=logits)
            else:
                logits = self.conditional @ decoder.T
            logits += np.log(marginal)
            top = logits.max(1, keepdims=True)
            logits -= top
            encoder = np.exp(logits, out=logits)
            total = encoder.sum(1, keepdims=True)
            encoder /= total
            if tol:
                objective = beta * (self.py @ self.log_py) - self.px @ (top + np.log(total))[:, 0]
                if abs(before - objective) < tol:
                    break
                before = objective
        return encoder, objective

    def anneal(self, betas, tol=1e-8, max_iter=1000):
        """The objective at each β, annealed downward from the identity encoder."""
        encoder, objectives = np.eye(len(self.px), dtype=self.px.dtype), np.empty(len(betas))
        for i in np.argsort(betas)[::-1]:
            encoder, objectives[i] = self.run(encoder, float(betas[i]), max_iter, tol)
        return objectives

    def best_of_random_starts(self, beta, starts, rng, n_clusters=None):
        ones = np.ones(n_clusters or len(self.px))
        runs = (
            self.run(rng.dirichlet(ones, len(self.px)), beta, 1000, 1e-8) for _ in range(starts)
        )
        return min(objective for _, objective in runs)


def all_vertex_onset(joint, tol=1e-10, max_iter=1000):
    """β_c of a table or a stack without empty rows: every vertex iterated at once, and 1/ρ²."""
    joint = joint / joint.sum((-2, -1), keepdims=True)
    px, py = joint.sum(-1)[..., None, :], joint.sum(-2)[..., None, :]
    conditional = joint / px.mT
    spectral = np.linalg.svd(joint / np.sqrt(px.mT * py), compute_uv=False)[..., 1] ** -2
    output, complexity = conditional, -np.log(px.mT)
    best = spectral
    before = np.inf
    for _ in range(max_iter):
        log_ratio = np.log(np.maximum(output, 1e-300) / py)
        relevance = (output * log_ratio).sum(-1, keepdims=True)
        # A start that has fallen into p(x) gives 0/0; it stays there at the spectral value.
        beta = np.where(
            relevance > 1e-7, complexity / np.maximum(relevance, 1e-7), spectral[..., None, None]
        )
        best = np.minimum(best, beta.min((-2, -1)))
        if np.abs(beta / before - 1).max() < tol:
            break
        before = beta
        logits = (beta * log_ratio) @ conditional.mT
        logits -= logits.max(-1, keepdims=True)
        r = np.exp(logits)
        r *= px
        total = r.sum(-1, keepdims=True)
        r /= total
        complexity = (r * logits).sum(-1, keepdims=True) - np.log(total)
        output = r @ conditional
    return best


def batched_objectives(stack, beta, tol=1e-8, max_iter=1000):
    """Each table from the identity encoder. Those that have converged leave the batch."""
    joint = stack / stack.sum((1, 2), keepdims=True)
    objectives, live, mass = np.full(len(joint), np.inf), np.arange(len(joint)), joint
    for _ in range(max_iter):
        px, py, weights = joint.sum(2)[..., None], joint.sum(1)[:, None], mass.sum(2)[..., None]
        log_ratio = np.log(np.maximum(mass, 1e-300) / (np.maximum(weights, 1e-300) * py))
        encoder = np.exp(beta * (joint / px) @ log_ratio.mT) * weights.mT
        totals = encoder.sum(2)[..., None]
        found = -(px * np.log(totals)).sum((1, 2))
        moving = np.abs(objectives[live] - found) >= tol
        objectives[live] = found
        live, joint, mass = live[moving], joint[moving], ((encoder / totals).mT @ joint)[moving]
        if not len(live):
            break
    return objectives


def greedy_objective(joint, beta):
    """H(Z) − β I(Y;Z) after merging the best pair of clusters for as long as that helps."""
    mass = joint / joint.sum()
    py = mass.sum(0)

    def cost(rows):
        weight, logs = rows.sum(-1), np.log(rows / py + 1e-300)
        return (beta - 1) * weight * np.log(weight) - beta * (rows * logs).sum(-1)

    costs, live = cost(mass), np.ones(len(mass), bool)
    changes = cost(mass[:, None] + mass) - costs[:, None] - costs
    np.fill_diagonal(changes, np.inf)
    while changes.min() < 0:
        a, b = np.unravel_index(changes.argmin(), changes.shape)
        mass[a] += mass[b]
        costs[a], live[b] = cost(mass[a]), False
        changes[a] = changes[:, a] = np.where(live, cost(mass[a] + mass) - costs[a] - costs, np.inf)
        changes[a, a] = changes[b] = changes[:, b] = np.inf
    return costs[live].sum()
