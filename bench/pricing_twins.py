"""A fitted model's methods, as a skilled user would write them in NumPy, pandas and torch.

Each does only the work that its result needs, and batches months or seeds where it can.
"""

import itertools

import numpy as np
import pandas as pd
import torch

from infobottle import pricing


def month_rows(panel):
    return [slice(*pair) for pair in itertools.pairwise(panel.offsets.tolist())]


def known_rows(panel):
    """Each month's rows that have a return: as a slice, if all have."""
    known = ~np.isnan(panel.returns)
    if known.all():
        return month_rows(panel)
    return [rows.start + np.flatnonzero(known[rows]) for rows in month_rows(panel)]


def designs(panel):
    """Each month's (Z'Z + 0.01 N), and its Z with the constant."""
    z = np.ones((len(panel.returns), len(panel.names) + 1), np.float32)
    z[:, :-1] = panel.characteristics
    months = [z[rows] for rows in known_rows(panel)]
    ridge = 0.01 * np.eye(z.shape[1], dtype=np.float32)
    return np.array([z.T @ z + len(z) * ridge for z in months]), months


def managed_portfolios(panel, values, design=None):
    grams, months = design or designs(panel)
    values = values.astype(np.float32)
    right = np.array([values[rows] @ z for z, rows in zip(months, known_rows(panel), strict=True)])
    return np.linalg.solve(grams, right[..., None])[..., 0]


class Twin:
    """A subclass's ``explain`` gives factors (T, seeds, K), fitted values, errors and forecasts."""

    def __init__(self, model):
        self.weights, self.history = model._state.weights, model._state.history
        self.names = pd.Index(model._factor_names())

    def predict(self, panel):
        _, fitted, _, forecast = self.explain(panel, forecasts=True)
        columns = {"date": panel.dates, "asset": panel.assets.take(panel.asset_codes)}
        return pd.DataFrame({**columns, "fitted": fitted, "forecast": forecast}, copy=False)

    def tangency(self, history, later):
        past, n = np.concatenate([history, later[:-1]]), len(history)
        counts = np.arange(n, len(past) + 1)[:, None, None]
        means = past.cumsum(axis=0)[n - 1 :] / counts
        second = (past[..., None] * past[..., None, :]).cumsum(axis=0)[n - 1 :]
        scatter = second - (counts * means)[..., None] * means[..., None, :]
        weights = np.linalg.solve(scatter, means[..., None])[..., 0]
        return 0.01 * weights / np.sqrt((weights * means).sum(2, keepdims=True) / (counts - 1))

    def tangency_weights(self, panel):
        weights = self.tangency(self.history[:, :1], self.first_factors(panel)[:, None])
        return pd.DataFrame(weights[:, 0], panel.months, self.names)

    def factors(self, panel):
        return pd.DataFrame(self.first_factors(panel), panel.months, self.names)

    def loadings(self, panel):
        months = np.repeat(np.arange(len(panel.months)), np.diff(panel.offsets))
        index = pd.MultiIndex([panel.months, panel.assets], [months, panel.asset_codes])
        return pd.DataFrame(self.layers(panel)[-1], index, self.names, copy=False)

    def monthly(self, panel):
        factors, fitted, held_out, forecast = self.explain(panel, forecasts=True, held_out=True)
        r, known = panel.returns, ~np.isnan(panel.returns)
        errors = {"squared_returns": r, "total_error": r - fitted, "held_out_error": held_out}
        columns = {
            name: np.add.reduceat(np.where(known, e * e, 0), panel.offsets[:-1])
            for name, e in (errors | {"predictive_error": r - forecast}).items()
        }
        r, spreads = np.where(known, r, 0), []
        for rows in month_rows(panel):
            size = max((rows.stop - rows.start) // 10, 1)
            order = np.argpartition(forecast[rows], [size - 1, -size])
            top, bottom = rows.start + order[-size:], rows.start + order[:size]
            spreads.append(r[top].sum() / known[top].sum() - r[bottom].sum() / known[bottom].sum())
        tangency = (self.tangency(self.history, factors) * factors).sum(2).mean(1)
        return columns | {"tangency": tangency, "long_short": np.array(spreads)}

    def evaluate(self, panel):
        return pd.DataFrame(self.monthly(panel), panel.months)

    def score(self, panel):
        """Total, held-out and predictive R², and the tangency and long-short Sharpe ratios."""
        squares, *errors, tangency, spreads = self.monthly(panel).values()
        ratios = [12**0.5 * x.mean() / x.std(ddof=1) for x in (tangency, spreads)]
        return *(1 - error.sum() / squares.sum() for error in errors), *ratios

    def pricing_errors(self, panel):
        design = designs(panel)
        errors = managed_portfolios(panel, panel.returns - self.explain(panel, design)[1], design)
        alpha, spread = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
        columns = {"alpha": alpha, "standard_error": spread, "t": alpha / spread}
        return pd.DataFrame(columns, [*panel.names, "constant"])

    def importance(self, panel):
        factors, fitted, *_ = self.explain(panel)
        rises = self.rises(panel, factors, panel.returns - fitted)
        falls = pd.Series(rises / np.nansum(panel.returns**2), panel.names)
        return falls.sort_values(ascending=False)


class LinearTwin(Twin):
    """IPCA without a bottleneck, PCA or Fama-French."""

    def __init__(self, model):
        super().__init__(model)
        self.observed = model._table if isinstance(model, pricing.FamaFrench) else None
        if "assets" in model._state.values:
            self.assets = pd.Index(model._state.values["assets"]).astype(int)

    def each_row(self, panel, dtype=float):
        if "gamma" in self.weights:
            gamma = self.weights["gamma"].astype(np.float32)
            loadings = panel.characteristics @ gamma[:-1]
            loadings += gamma[-1]
            return loadings.astype(dtype, copy=False)
        table = self.weights["loadings"][self.assets.get_indexer(panel.assets)]
        return table.astype(dtype).take(panel.asset_codes, axis=0)

    def layers(self, panel):
        return [self.each_row(panel, np.float32)]

    def regress(self, panel, loadings):
        months = [(loadings[rows], panel.returns[rows]) for rows in known_rows(panel)]
        inverses = np.linalg.inv([x.T @ x for x, _ in months])
        return np.einsum("tij,tj->ti", inverses, [r @ x for x, r in months]), inverses

    def first_factors(self, panel):
        if self.observed is not None:
            return self.observed.loc[panel.months].to_numpy()
        return self.regress(panel, self.each_row(panel))[0]

    def explain(self, panel, design=None, forecasts=False, held_out=False):
        loadings, months = self.each_row(panel), month_rows(panel)
        if self.observed is None:
            factors, inverses = self.regress(panel, loadings)
        else:
            factors = self.first_factors(panel)

        def times(f):
            return np.concatenate([loadings[rows] @ f[t] for t, rows in enumerate(months)])

        fitted, errors, forecast = times(factors), None, None
        if forecasts:
            n, past = len(self.history), np.vstack([self.history[:, 0], factors[:-1]])
            forecast = times(past.cumsum(axis=0)[n - 1 :] / np.arange(n, len(past) + 1)[:, None])
        if held_out:
            errors = panel.returns - fitted
            if self.observed is None:
                solved = [loadings[rows] @ inverses[t] for t, rows in enumerate(months)]
                errors /= 1 - np.einsum("ik,ik->i", np.concatenate(solved), loadings)
        return factors[:, None], fitted, errors, forecast

    def rises(self, panel, factors, errors):
        slopes, errors = factors[:, 0] @ self.weights["gamma"][:-1].T, errors.astype(np.float32)
        months = ((panel.characteristics[rows], errors[rows]) for rows in known_rows(panel))
        sums = np.array([(e @ z, np.einsum("ip,ip->p", z, z)) for z, e in months])
        return (slopes * (2 * sums[:, 0] + slopes * sums[:, 1])).sum(axis=0)


class NetworkTwin(Twin):
    """One hidden layer and no bottleneck, in float32, with all seeds in each product."""

    def __init__(self, model):
        super().__init__(model)
        k = model.n_factors
        own = {name: torch.tensor(part) for name, part in self.weights.items()}
        self.first, self.mixing = own["hidden0.weight"].mT.contiguous(), own.get("mixing")
        self.scale, self.bias = own["hidden0.scale"], own["hidden0.bias"]
        self.head = own["head.weight"][..., :k].mT.contiguous()
        self.constant = own["head.bias"][:, :k, None].contiguous()

    def products(self, panel, rows, seeds=slice(None)):
        return self.first[seeds].flatten(0, 1) @ torch.from_numpy(panel.characteristics[rows]).T

    def finish(self, products, seeds=slice(None)):
        """Hidden units (seeds, width, stocks) and loadings (seeds, K, stocks)."""
        norms = self.scale[seeds].ravel(), self.bias[seeds].ravel(), None, None
        units = torch.batch_norm(products[None], *norms, True, 0, 1e-5, True).relu_()
        units = units.view(-1, self.first.shape[1], products.shape[1])
        return units, torch.baddbmm(self.constant[seeds], self.head[seeds], units)

    def layers(self, panel):
        z, norms = torch.from_numpy(panel.characteristics), (self.scale[0], self.bias[0])
        units = z @ self.first[0].T
        for rows in month_rows(panel):
            units[rows] = torch.batch_norm(units[rows], *norms, None, None, True, 0, 1e-5, True)
        loadings = torch.addmm(self.constant[0].T, units.relu_(), self.head[0].T)
        return [units.numpy(), loadings.numpy()]

    @staticmethod
    def regress(means, r):
        known = ~r.isnan()
        masked = means if known.all() else means * known
        gram = masked @ masked.mT
        gram.diagonal(0, 1, 2).add_(1e-5 * gram.diagonal(0, 1, 2).mean(1, keepdim=True))
        inverse = torch.linalg.inv(gram)
        return (inverse @ (masked @ r.nan_to_num())[..., None])[..., 0], inverse

    def first_factors(self, panel):
        if self.mixing is not None:
            return managed_portfolios(panel, panel.returns) @ self.mixing[0].numpy().T
        r, one = torch.tensor(panel.returns, dtype=torch.float32), slice(1)
        months = ((self.products(panel, rows, one), r[rows]) for rows in month_rows(panel))
        factors = [self.regress(self.finish(x, one)[1], r)[0] for x, r in months]
        return torch.cat(factors).numpy()

    def explain(self, panel, design=None, forecasts=False, held_out=False):
        returns, results = torch.tensor(panel.returns, dtype=torch.float32), []
        total, count = torch.tensor(self.history.sum(axis=0)).float(), len(self.history)
        if self.mixing is not None:
            design = design or designs(panel)
            portfolios = torch.tensor(managed_portfolios(panel, panel.returns, design))
        for t, rows in enumerate(month_rows(panel)):
            means, r = self.finish(self.products(panel, rows))[1], returns[rows]
            if self.mixing is None:
                factors, inverse = self.regress(means, r)
            else:
                factors = self.mixing @ portfolios[t]
            fitted, forecast = (torch.stack([factors, total / count], 1) @ means).unbind(1)
            errors = r - fitted
            if held_out and self.mixing is None:
                errors /= 1 - (inverse @ means * means).sum(1)
            elif held_out:
                z, known = torch.from_numpy(design[1][t]).T, ~r.isnan()
                solved = torch.linalg.inv(torch.from_numpy(design[0][t])) @ z
                weights = (r[known] - portfolios[t] @ z) / (1 - (solved * z).sum(0))
                errors[:, known] += (self.mixing @ solved * means[..., known]).sum(1) * weights
            results.append((factors[None], *(part.mean(0) for part in (fitted, errors, forecast))))
            total, count = total + factors, count + 1
        return [torch.cat(part).double().numpy() for part in zip(*results, strict=True)]

    def rises(self, panel, factors, errors):
        """Taking out a characteristic is a change of rank one to the first layer's products."""
        rises, factors = torch.zeros(len(panel.names)), torch.tensor(factors).float()
        for rows, own in zip(month_rows(panel), factors, strict=True):
            products, r = self.products(panel, rows), torch.tensor(panel.returns[rows]).float()
            for j, column in enumerate(torch.from_numpy(panel.characteristics[rows]).T):
                without = torch.addr(products, self.first[..., j].ravel(), column, alpha=-1)
                fitted = (own[:, None] @ self.finish(without)[1]).mean(0)
                rises[j] += (r - fitted).square().nansum()
        return rises.double().numpy() - np.nansum(errors**2)


def twin(model):
    is_network = isinstance(model, pricing.Autoencoder | pricing.NeuralIPCA)
    return NetworkTwin(model) if is_network else LinearTwin(model)
