"""The pricing models as a skilled user would write them in NumPy, pandas and torch."""

import itertools

import numpy as np
import pandas as pd
import torch

from reference import pricing as reference


def peer_ipca(panel, k):
    """Γ from the ipca package."""
    from ipca import InstrumentedPCA

    months = np.repeat(np.arange(len(panel.months)), np.diff(panel.offsets))
    index = np.column_stack([panel.asset_codes, months])
    z = reference.instruments(panel.characteristics)
    return InstrumentedPCA(k).fit(z, panel.returns, index, quiet=True).Gamma


def numpy_ipca(panel, k):
    """Γ by alternating least squares on monthly moments, until R² gains less than 1e-10."""
    months = [(reference.instruments(z), r) for z, r in reference.months_of(panel)]
    grams = np.array([z.T @ z for z, _ in months])
    projections = np.array([z.T @ r for z, r in months])
    gamma, last = np.linalg.svd(projections.T, full_matrices=False)[0][:, :k], 0
    n, tolerance = len(gamma), 1e-10 * panel.returns @ panel.returns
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
        vectors = np.linalg.eigh(filled.T @ filled)[1][:, -k:]
        previous, fitted = fitted, filled @ vectors @ vectors.T
        if np.sum((known * (fitted - previous)) ** 2) < tolerance:
            return filled @ vectors


def numpy_fama_french(panel, factors):
    returns, known = wide_returns(panel)
    f = factors.loc[panel.months].to_numpy()
    grams = np.tensordot(known.astype(float), f[:, :, None] * f[:, None, :], 1)
    return np.linalg.solve(grams + 1e-12 * np.eye(f.shape[1]), (returns @ f)[..., None])[..., 0]


class EagerNeuralIPCA:
    """A fitted model's weights, applied by eager torch in float32."""

    def __init__(self, model):
        weights, self.history = model._state.weights, model._state.history
        seeds = range(model.n_seeds)
        self.seeds = [{name: torch.tensor(w[s]) for name, w in weights.items()} for s in seeds]

    @staticmethod
    def months(panel):
        for start, stop in itertools.pairwise(panel.offsets):
            rows = slice(start, stop)
            yield torch.from_numpy(panel.characteristics[rows]), panel.returns[rows]

    def loadings(self, z):
        return torch.stack([reference.network(weights, z)[1] for weights in self.seeds])

    def layers(self, panel):
        passes = (reference.network(self.seeds[0], z) for z, _ in self.months(panel))
        columns = zip(*([*hidden, mean] for hidden, mean, _ in passes), strict=True)
        return [torch.cat(column).numpy() for column in columns]

    def explain(self, panel):
        """By month: the factors, then fitted values, held-out errors and forecasts."""
        total, count = self.history.sum(axis=0), len(self.history)
        for z, r in self.months(panel):
            means, returns = self.loadings(z), torch.tensor(r, dtype=torch.float32)
            gram = means.mT @ means
            ridge = 1e-5 * gram.diagonal(0, 1, 2).mean(1)[:, None, None] * torch.eye(gram.shape[1])
            solved = means @ torch.linalg.inv(gram + ridge)
            factors = returns @ solved
            pair = torch.stack([factors, torch.tensor(total / count, dtype=torch.float32)], 2)
            fitted, forecast = (means @ pair).unbind(2)
            held_out = (returns - fitted) / (1 - (solved * means).sum(2))
            yield factors.numpy(), *(part.mean(0).numpy() for part in (fitted, held_out, forecast))
            total, count = total + factors.numpy(), count + 1

    def predict(self, panel):
        _, fitted, _, forecast = map(np.concatenate, zip(*self.explain(panel), strict=True))
        columns = {"date": panel.dates, "asset": panel.assets[panel.asset_codes]}
        return pd.DataFrame({**columns, "fitted": fitted, "forecast": forecast})

    def score(self, panel):
        """Total, held-out and predictive R², and the tangency and long-short Sharpe ratios."""
        errors, later, spreads = np.zeros(3), [], []
        for (_, r), month in zip(self.months(panel), self.explain(panel), strict=True):
            factors, fitted, held_out, forecast = month
            errors += [np.sum(e**2) for e in (r - fitted, held_out, r - forecast)]
            size = len(r) // 10
            order = np.argpartition(forecast, [size, -size])
            spreads.append(r[order[-size:]].mean() - r[order[:size]].mean())
            later.append(factors)
        seeds = zip(self.history.swapaxes(0, 1), np.swapaxes(later, 0, 1), strict=True)
        tangency = np.mean([reference.tangency_returns(*seed) for seed in seeds], axis=0)
        ratios = [12**0.5 * np.mean(x) / np.std(x, ddof=1) for x in (tangency, spreads)]
        return *(1 - errors / np.sum(panel.returns**2)), *ratios

    def pricing_errors(self, panel):
        pairs = zip(self.months(panel), self.explain(panel), strict=True)
        errors = [reference.managed_portfolios(z.numpy(), r - fit[1]) for (z, r), fit in pairs]
        return pd.DataFrame(errors).agg(["mean", "sem"]).T

    def importance(self, panel):
        rises = np.zeros(len(panel.names))
        for (z, r), (factors, fitted, *_) in zip(
            self.months(panel), self.explain(panel), strict=True
        ):
            for j, mask in enumerate(1 - torch.eye(len(rises))):
                without = (self.loadings(z * mask) @ torch.tensor(factors)[..., None]).mean(0)
                rises[j] += np.sum((r - without.numpy()[:, 0]) ** 2) - np.sum((r - fitted) ** 2)
        return pd.Series(rises / np.sum(panel.returns**2), panel.names)
