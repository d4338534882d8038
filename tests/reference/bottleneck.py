"""The IB iteration, its stats and the onset, straight from their definitions."""

import numpy as np
from scipy.special import entr, rel_entr, softmax


def normalised(values, axis=None):
    values = np.asarray(values, float)
    total = values.sum(axis, keepdims=True)
    return values / np.where(total > 0, total, 1)


def kl_matrix(p, q):
    p, q = normalised(p, -1), normalised(q, -1)
    return rel_entr(p[..., :, None, :], q[..., None, :, :]).sum(-1)


def information(joint):
    joint = normalised(joint)
    return entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()


def stats(joint, encoder, beta, alpha=1.0):
    """Complexity, relevance and objective."""
    joint, encoder = normalised(joint), normalised(encoder, 1)
    px = joint.sum(1)
    complexity, relevance = information(px[:, None] * encoder), information(encoder.T @ joint)
    conditional_entropy = px @ entr(encoder).sum(1)
    return complexity, relevance, complexity + (1 - alpha) * conditional_entropy - beta * relevance


def iterate(joint, encoder, beta, n, alpha=1.0):
    """The encoder after n textbook iterations."""
    joint, encoder = normalised(joint), normalised(encoder, 1)
    for _ in range(n):
        marginal, decoder = joint.sum(1) @ encoder, encoder.T @ joint
        with np.errstate(divide="ignore"):
            logits = np.log(marginal) - (beta * kl_matrix(joint, decoder) if beta else 0 * encoder)
        if alpha:
            encoder = softmax(logits / alpha, axis=1)
        else:
            encoder = np.eye(len(marginal))[logits.argmax(1)]
    return encoder


def max_correlation(joint):
    joint = normalised(joint)
    joint = joint[joint.any(1)][:, joint.any(0)]
    values = np.linalg.svd(joint / np.sqrt(np.outer(joint.sum(1), joint.sum(0))), compute_uv=False)
    return values[1] if len(values) > 1 else 0.0


def quotient(joint, r):
    """KL[r(x) ‖ p(x)] / KL[r(y) ‖ p(y)]."""
    joint = normalised(joint)
    output = r @ normalised(joint, 1)
    return rel_entr(r, joint.sum(1)).sum(-1) / rel_entr(output, joint.sum(0)).sum(-1)


def binary_entropy(p):
    return entr(p) + entr(1 - p)


def symmetric_channel(flip):
    return np.array([[1 - flip, flip], [flip, 1 - flip]])


def symmetric_optimum(flip, noise):
    """β, complexity and relevance where the best encoder flips X with chance ``noise``."""
    both = noise * (1 - flip) + (1 - noise) * flip
    beta = np.log((1 - noise) / noise) / ((1 - 2 * flip) * np.log((1 - both) / both))
    return beta, np.log(2) - binary_entropy(noise), np.log(2) - binary_entropy(both)


def sampled_groups(seed, n_samples=10_000, concentration=1.0):
    """Counts (100, 20) whose rows each follow one of four distributions, and each row's group."""
    rng, groups = np.random.default_rng(seed), np.arange(100) % 4
    truth = rng.dirichlet(np.full(20, concentration), 4)[groups] / 100
    return rng.multinomial(n_samples, truth.ravel()).reshape(truth.shape), groups
