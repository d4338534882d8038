"""The linear pricing models' fits, as a skilled user would write them in NumPy and SciPy."""

import numpy as np
from scipy.optimize import minimize

from reference import pricing as reference


def peer_ipca(panel, k):
    """Γ from the ipca package."""
    from ipca import InstrumentedPCA

    months = np.repeat(np.arange(len(panel.months)), np.diff(panel.offsets))
    index = np.column_stack([panel.asset_codes, months])
    z = reference.instruments(panel.characteristics)
    return InstrumentedPCA(k).fit(z, panel.returns, index, quiet=True).Gamma


def moments(panel):
    """Each month's Z'Z, Z'r and number of known returns."""
    months = [(reference.instruments(z), r) for z, r in reference.months_of(panel)]
    return tuple(map(np.array, zip(*((z.T @ z, z.T @ r, len(r)) for z, r in months), strict=True)))


def numpy_ipca(panel, k):
    """Γ by alternating least squares on monthly moments, until R² gains less than 1e-10."""
    grams, projections, _ = moments(panel)
    gamma, last = np.linalg.svd(projections.T, full_matrices=False)[0][:, :k], 0
    n, tolerance = len(gamma), 1e-10 * np.nansum(panel.returns**2)
    while True:
        f = np.linalg.solve(gamma.T @ grams @ gamma, (projections @ gamma)[..., None])[..., 0]
        explained = np.sum(projections @ gamma * f)
        if explained - last < tolerance:
            return gamma
        system = np.tensordot(grams, f[:, :, None] * f[:, None, :], (0, 0)).transpose(0, 2, 1, 3)
        gamma = np.linalg.solve(system.reshape(n * k, -1), (projections.T @ f).ravel())
        gamma, last = np.linalg.qr(gamma.reshape(n, k))[0], explained


def wide_returns(panel):
    """Stocks by months, with zeros in the gaps, and where the returns are known."""
    table = np.full((len(panel.assets), len(panel.months)), np.nan)
    months = np.repeat(np.arange(len(panel.months)), np.diff(panel.offsets))
    table[panel.asset_codes, months] = panel.returns
    return np.nan_to_num(table), ~np.isnan(table)


def numpy_pca(panel, k):
    """Loadings by EM that fills the gaps with fitted values (Stock and Watson, 2002)."""
    returns, known = wide_returns(panel)
    fitted, tolerance = np.zeros_like(returns), 1e-7 * np.vdot(returns, returns)
    while True:
        filled = np.where(known, returns, fitted)
        if len(filled) < filled.shape[1]:
            vectors = np.linalg.qr(filled.T @ np.linalg.eigh(filled @ filled.T)[1][:, -k:])[0]
        else:
            vectors = np.linalg.eigh(filled.T @ filled)[1][:, -k:]
        previous, fitted = fitted, filled @ vectors @ vectors.T
        if np.sum((known * (fitted - previous)) ** 2) < tolerance:
            return filled @ vectors


def numpy_fama_french(panel, factors):
    returns, known = wide_returns(panel)
    f = factors.loc[panel.months].to_numpy()
    grams = np.tensordot(known.astype(float), f[:, :, None] * f[:, None, :], 1)
    return np.linalg.solve(grams + 1e-12 * np.eye(f.shape[1]), (returns @ f)[..., None])[..., 0]


def scipy_tuned_ipca(train, validation, k):
    """Γ with the bottleneck: L-BFGS for each λ, the best on validation, and a last fit on both."""
    early, late, scale = moments(train), moments(validation), np.nanstd(train.returns)
    both = [np.concatenate(pair) for pair in zip(early, late, strict=True)]

    def fit(grams, projections, counts, shares):
        root = np.linalg.inv(np.linalg.cholesky(grams.sum(axis=0) / counts.sum()))
        grams, projections, n = root @ grams @ root.T, projections @ root.T / scale, counts.sum()
        start, values, _ = np.linalg.svd(projections.T / np.sqrt(counts * n), full_matrices=False)

        def loss(point, penalty):
            m = point.reshape(-1, k)
            images, spread = grams @ m, np.eye(k) + m.T @ m
            left = m.T @ images + (penalty > 0) * counts[:, None, None] * np.eye(k)
            f = np.linalg.solve(left, (projections @ m)[..., None])
            gradient = -(projections - (images @ f)[..., 0]).T @ f[..., 0] / n
            gradient += penalty * np.linalg.solve(spread, m.T).T
            value = penalty * np.linalg.slogdet(spread)[1] - np.vdot(projections @ m, f) / n
            return value, 2 * gradient.ravel()

        for penalty in values[0] ** 2 * np.asarray(shares):
            lengths = np.sqrt(np.maximum(values[:k] ** 2 / penalty - 1, 0.01)) if penalty else 1
            point, options = (start[:, :k] * lengths).ravel(), {"ftol": 1e-10, "gtol": 0}
            found = minimize(loss, point, (penalty,), "L-BFGS-B", True, options=options)
            yield root.T @ found.x.reshape(-1, k)

    def held_out_error(gamma, variance):
        total = 0
        for z, r in reference.months_of(validation):
            loadings = z @ gamma[:-1] + gamma[-1]
            solved = loadings @ np.linalg.inv(loadings.T @ loadings + len(r) * variance * np.eye(k))
            errors = (r - loadings @ (r @ solved)) / (1 - np.einsum("ik,ik->i", solved, loadings))
            total += errors @ errors
        return total

    shares = [0, *2.0 ** np.arange(-9, -1)]
    errors = list(map(held_out_error, fit(*early, shares), np.sign(shares)))
    return next(fit(*both, [shares[np.argmin(errors)]]))
