"""The pricing models as one would first write them: eager torch, and loops over months."""

import numpy as np
import scipy.linalg
import torch
from torch.nn import functional


def instruments(z):
    return np.column_stack([z, np.ones(len(z))]).astype(np.float64)


def managed_portfolios(z, r, n_known=None):
    z = instruments(z)
    ridge = 0.01 * (n_known or len(z)) * np.eye(z.shape[1])
    return np.linalg.solve(z.T @ z + ridge, z.T @ r)


def network(weights, z):
    """The hidden activations, the loadings' means and their log variances."""
    hidden = [z]
    while f"hidden{len(hidden) - 1}.weight" in weights:
        name = f"hidden{len(hidden) - 1}."
        linear = hidden[-1] @ weights[name + "weight"]
        scale, bias = weights[name + "scale"], weights[name + "bias"]
        hidden.append(torch.batch_norm(linear, scale, bias, None, None, True, 0, 1e-5, True).relu())
    head = functional.linear(hidden[-1], weights["head.weight"].T, weights["head.bias"])
    return hidden[1:], *head.chunk(2, dim=1)


def normal_equations(mean, variance):
    gram = mean.T @ mean
    return gram + torch.diag(variance.sum(0) + 1e-5 * gram.diagonal().mean())


def loss(weights, z, r, portfolios, bottleneck, l1, group_penalty=0.0, known=None):
    """Equation 17 for one month, with returns already scaled."""
    _, mean, log_variance = network(weights, z)
    if known is not None:
        mean, log_variance, r = mean[known], log_variance[known], r[known]
    variance = log_variance.exp() if bottleneck else torch.zeros_like(mean)
    first = weights.get("hidden0.weight", weights["head.weight"][:, : mean.shape[1]])
    penalty = first.abs().sum()
    if "mixing" in weights:
        factors = weights["mixing"] @ portfolios
        penalty = penalty + weights["mixing"].abs().sum()
    else:
        with torch.no_grad():
            factors = torch.linalg.solve(normal_equations(mean, variance), mean.T @ r)
    each = (r - mean @ factors) ** 2
    if bottleneck:
        divergence = (mean**2 + variance - log_variance - 1).sum(1)
        each = each + variance @ factors**2 + bottleneck * divergence
    return each.mean() / 2 + l1 * penalty + group_penalty * first.norm(dim=1).sum()


def months_of(panel):
    """Each month's characteristics and returns, where the return is known."""
    for start, stop in zip(panel.offsets[:-1], panel.offsets[1:], strict=True):
        known = start + np.flatnonzero(~np.isnan(panel.returns[start:stop]))
        yield panel.characteristics[known], panel.returns[known]


def ipca(panel, k, bottleneck=0.0, iterations=300):
    """Γ and the loadings' variances, by alternating least squares on Equation 17."""
    scale = np.nanstd(panel.returns)
    months = [(instruments(z), r / scale) for z, r in months_of(panel)]
    grams = np.array([z.T @ z for z, _ in months])
    projections = np.array([z.T @ r for z, r in months])
    counts = np.array([len(r) for _, r in months])
    gamma = np.linalg.svd(projections.T / counts)[0][:, :k]
    variances = np.full(k, 0.05 if bottleneck else 0.0)
    for _ in range(iterations):
        left = gamma.T @ grams @ gamma + counts[:, None, None] * np.diag(variances)
        f = np.linalg.solve(left, (projections @ gamma)[..., None])[..., 0]
        weights = f[:, :, None] * f[:, None, :] + bottleneck * np.eye(k)
        system = np.einsum("tij,tkl->ikjl", grams, weights).reshape(gamma.size, -1)
        gamma = np.linalg.solve(system, (projections.T @ f).ravel()).reshape(gamma.shape)
        if bottleneck:
            variances = bottleneck / (bottleneck + counts @ f**2 / counts.sum())
    return gamma, variances


def floored_inverse(gram, typical, floor):
    """The inverse, once its eigenvalues relative to a typical stock's matrix are at least floor."""
    values, vectors = scipy.linalg.eigh(gram, typical)
    return vectors / np.maximum(values, floor) @ vectors.T


def tangency_returns(history, later):
    returns = []
    for t, factors in enumerate(later):
        past = np.vstack([history, later[:t]])
        covariance = np.atleast_2d(np.cov(past.T))
        weights = np.linalg.solve(covariance, past.mean(axis=0))
        returns.append(0.01 * weights @ factors / np.sqrt(weights @ covariance @ weights))
    return np.array(returns)
