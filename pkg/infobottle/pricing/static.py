"""The baselines whose loadings belong to a stock and never change: PCA and Fama-French."""

import re
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from infobottle._checks import ConvergenceWarning
from infobottle.pricing.bottleneck import UnavailableError
from infobottle.pricing.fitted import Explainer, Fitted, MonthFit, Progress
from infobottle.pricing.model import Model
from infobottle.pricing.months import Floats, Singles, known_counts, month_rows, return_scale
from infobottle.pricing.panel import Panel
from infobottle.pricing.regression import regress, regularised

_MAX_ITERATIONS = 1000
#: EM stops once a step moves the fitted values by this share of the returns' sum of squares.
_TOLERANCE = 1e-7


class _Histories:
    """The known returns as a table of stocks by months, with zeros in its gaps."""

    def __init__(self, train: Panel, validation: Panel | None) -> None:
        panels = [train] if validation is None else [train, validation]
        labels = [panel.assets.astype(str) for panel in panels]
        assets = labels[0].append(labels[1:]).unique()
        counts = np.concatenate([known_counts(panel) for panel in panels])
        known = [~np.isnan(panel.returns) for panel in panels]
        parts = list(zip(panels, labels, known, strict=True))
        codes = np.concatenate([assets.get_indexer(a)[p.asset_codes[k]] for p, a, k in parts])
        seen = np.bincount(codes, minlength=len(assets)) > 0
        self.assets = assets[seen].tolist()
        self.months = panels[0].months.append([p.months for p in panels[1:]])[counts > 0]
        columns = np.repeat(np.arange(len(self.months)), counts[counts > 0])
        cells = (np.cumsum(seen) - 1)[codes], columns
        self.returns = np.zeros((len(self.assets), len(self.months)))
        self.returns[cells] = np.concatenate([p.returns[k] for p, _, k in parts])
        self.known = np.zeros(self.returns.shape, bool)
        self.known[cells] = True

        # Stocks listed in the same months share their normal equations. A listing is a few runs
        # of months, so a sum over it is a few differences of cumulative sums.
        packed = np.packbits(self.known, axis=1)
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, first, self.listing = np.unique(keys, return_index=True, return_inverse=True)
        edges = np.diff(np.pad(self.known[first], [(0, 0), (1, 1)]).view(np.int8), axis=1)
        self._edges = sparse.csr_array(edges).astype(float)
        stocks = np.arange(len(keys))
        self._members = sparse.csr_array((np.ones(len(keys)), (self.listing, stocks)))

    def grams(self, factors: Floats) -> Floats:
        """Σ f f' over each listing's months, (listings, K, K)."""
        sums = np.cumsum(_outer(np.pad(factors, [(1, 0), (0, 0)])), axis=0)
        return (self._edges @ -sums).reshape(-1, factors.shape[1], factors.shape[1])

    def second_moments(self, loadings: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """Σ (l l' + its listing's covariance) over each month's stocks, and over all stocks."""
        k = loadings.shape[1]
        sizes = np.bincount(self.listing)[:, None]
        listed = self._members @ _outer(loadings) + sizes * covariances.reshape(-1, k * k)
        monthly = np.cumsum(self._edges.T @ listed, axis=0)[:-1]
        return monthly.reshape(-1, k, k), listed.sum(axis=0).reshape(k, k)

    def loadings(self, inverses: Floats, factors: Floats) -> Floats:
        """Each stock's regression on the factors, given each listing's inverted equations."""
        return (inverses[self.listing] @ (self.returns @ factors)[..., None])[..., 0]


def _outer(rows: Floats) -> Floats:
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)


class _Static(Model):
    """The weights' ``loadings`` have a row for each training stock, then one for any other."""

    uses_characteristics = False

    def _stock_rows(self, panel: Panel) -> Any:
        known = pd.Index(self._state.values["assets"])
        return known.get_indexer(panel.assets.astype(str))[panel.asset_codes]

    def _layers(self, panel: Panel, seed: int) -> list[Singles]:
        return [self._state.weights["loadings"].astype(np.float32)[self._stock_rows(panel)]]


class PCA(_Static):
    """Uncentred principal components of returns, by EM for stocks that come and go.

    The EM is that of probabilistic PCA, so a stock with a short history gets small loadings and
    not wild ones. A stock never seen in training gets the mean loadings.

    Parameters
    ----------
    n_factors : int
        At most the number of training months, and of stocks.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> train, test = simulate("linear").split(120)
    >>> PCA(n_factors=3).fit(train).factors(test).shape
    (60, 3)
    """

    def __init__(self, n_factors: int = 6) -> None:
        super().__init__(n_factors)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> Fitted:
        return_scale(train)
        table = _Histories(train, validation)
        for count, what in zip(table.returns.shape, ("stocks", "months"), strict=True):
            if self.n_factors > count:
                raise UnavailableError(
                    f"n_factors={self.n_factors} exceeds the {count} training {what}."
                )
        loadings = _principal_loadings(table, self.n_factors)
        no_noise = np.zeros((table.listing.max() + 1, self.n_factors, self.n_factors))
        grams = regularised(table.second_moments(loadings, no_noise)[0], 0.0)
        factors = np.linalg.solve(grams, (table.returns.T @ loadings)[..., None])[..., 0]
        signs = np.where(factors.sum(axis=0) < 0, -1.0, 1.0)
        return Fitted(
            {"loadings": np.vstack([loadings, loadings.mean(axis=0)]) * signs},
            (factors * signs)[:, None],
            np.ones((1, self.n_factors), bool),
            {"assets": table.assets},
        )

    def _explainer(self, panel: Panel) -> Explainer:
        loadings, stocks = self._state.weights["loadings"], self._stock_rows(panel)

        def explain(month: int, premia: Floats) -> MonthFit:
            rows = month_rows(panel, month)
            return regress(loadings[stocks[rows]], panel.returns[rows], premia)

        return explain


def _principal_loadings(table: _Histories, k: int) -> Floats:
    """EM for r = l·f + noise with standard normal loadings l (Tipping and Bishop, 1999)."""
    returns, n = table.returns, np.count_nonzero(table.known)
    scatter = returns.T @ returns
    squares = np.trace(scatter)
    values, vectors = (part[..., ::-1][..., :k] for part in np.linalg.eigh(scatter))
    floor = 1e-9 * squares / n
    noise = max((squares - values.sum()) / n, floor)
    factors = vectors * np.sqrt(np.maximum(values / len(returns), floor))
    fitted = np.zeros_like(returns)
    for _ in range(_MAX_ITERATIONS):
        inverses = np.linalg.inv(table.grams(factors) + noise * np.eye(k))
        loadings = table.loadings(inverses, factors)
        monthly, overall = table.second_moments(loadings, noise * inverses)
        projections = returns.T @ loadings
        factors = np.linalg.solve(regularised(monthly, 0.0), projections[..., None])[..., 0]
        noise = max((squares - np.sum(factors * projections)) / n, floor)
        previous, fitted = fitted, loadings @ factors.T
        previous -= fitted
        previous *= table.known
        if np.vdot(previous, previous) <= _TOLERANCE * squares:
            break
        # Moving the loadings' second moment into the factors saves most of EM's steps.
        factors = factors @ np.linalg.cholesky(overall / len(returns))
    else:
        warnings.warn(
            f"PCA did not converge in {_MAX_ITERATIONS} iterations; lower n_factors.",
            ConvergenceWarning,
            stacklevel=4,
        )
    # Uncorrelated loadings of unit mean square, in descending order of the variance explained.
    directions, lengths, rotation = np.linalg.svd(loadings, full_matrices=False)
    scaled = factors @ rotation.T * lengths
    directions = directions * (lengths > 1e-6 * lengths[0])
    return directions @ np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1] * np.sqrt(len(returns))


class FamaFrench(_Static):
    """Observed factors, with each stock's loadings from a time-series regression on them.

    A stock with fewer than 12 training months, or than twice the number of factors, gets the
    loadings of the pooled regression.

    Parameters
    ----------
    factors : DataFrame
        Excess returns in decimals, indexed by month, as from ``read_factors``. It must cover the
        training and test months. A column ``RF`` is ignored.
    n_factors : int
        With French's column names: the market, SMB, HML and momentum in turn; the five-factor
        model for 5; that and momentum for 6; then any other columns. Otherwise the first columns.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> panel = simulate("linear")
    >>> train, test = panel.split(120)
    >>> scores = FamaFrench(panel.true_factors, n_factors=3).fit(train).score(test)
    >>> scores.held_out_r2 == scores.total_r2
    True
    """

    def __init__(self, factors: pd.DataFrame, n_factors: int = 6) -> None:
        super().__init__(n_factors)
        self._table = _select_factors(factors, self.n_factors)

    @property
    def settings(self) -> dict[str, Any]:
        return {"factors": self._factor_names(), "n_factors": self.n_factors}

    @classmethod
    def _restore(cls, settings: dict[str, Any], fitted: Fitted) -> Self:
        months = pd.PeriodIndex.from_ordinals(fitted.weights["months"], freq="M")
        table = pd.DataFrame(fitted.weights["factors"], months, settings["factors"])
        return super()._restore({**settings, "factors": table}, fitted)

    def _factor_names(self) -> list[str]:
        return self._table.columns.tolist()

    def _observed(self, months: pd.PeriodIndex, needed: Any = True) -> Floats:
        values = self._table.reindex(months).to_numpy()
        for month, column in np.argwhere(~np.isfinite(values) & np.reshape(needed, (-1, 1)))[:1]:
            raise ValueError(
                f"factors has no value of {self._table.columns[column]!r} for {months[month]}; "
                "supply it, or leave that month out of the panel."
            )
        return np.nan_to_num(values)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> Fitted:
        table = _Histories(train, validation)
        factors = self._observed(table.months)
        grams = table.grams(factors)
        loadings = table.loadings(np.linalg.inv(regularised(grams, 0.0)), factors)
        pooled_gram = (factors.T * table.known.sum(axis=0)) @ factors
        pooled = np.linalg.solve(regularised(pooled_gram, 0.0), table.returns.sum(axis=0) @ factors)
        loadings[table.known.sum(axis=1) < max(12, 2 * self.n_factors)] = pooled
        weights = {
            "loadings": np.vstack([loadings, pooled]),
            "factors": self._table.to_numpy(),
            "months": self._table.index.asi8,
        }
        active = np.ones((1, self.n_factors), bool)
        return Fitted(weights, factors[:, None], active, {"assets": table.assets})

    def _explainer(self, panel: Panel) -> Explainer:
        loadings, stocks = self._state.weights["loadings"], self._stock_rows(panel)
        factors = self._observed(panel.months, known_counts(panel) > 0)

        def explain(month: int, premia: Floats) -> MonthFit:
            own = loadings[stocks[month_rows(panel, month)]]
            fitted, forecast = (np.einsum("ik,k->i", own, f) for f in (factors[month], premia[0]))
            return MonthFit(factors[month, None], fitted, fitted, forecast)

        return explain


_ALIASES = {"mktrf": "market", "mkt": "market", "mom": "momentum", "umd": "momentum"}
_FOUR_FACTORS = ["market", "smb", "hml", "momentum"]
_SIX_FACTORS = ["market", "smb", "hml", "rmw", "cma", "momentum"]


def _select_factors(factors: pd.DataFrame, k: int) -> pd.DataFrame:
    """The first ``k`` factors in the conventional order, as floats indexed by month."""
    if not isinstance(factors, pd.DataFrame) or not isinstance(
        factors.index, pd.PeriodIndex | pd.DatetimeIndex
    ):
        raise ValueError("factors must be a DataFrame indexed by month, as read_factors gives.")
    months = pd.PeriodIndex(factors.index.strftime("%Y-%m"), freq="M")
    if not months.is_unique:
        raise ValueError(
            f"factors has several rows for {months[months.duplicated()][0]}; it must be monthly."
        )
    labels = [re.sub(r"[\s_-]", "", str(name).lower()) for name in factors.columns]
    labels = [_ALIASES.get(label, label) for label in labels]
    wanted = [label for label in labels if label != "rf"]
    if repeated := [label for label in wanted if wanted.count(label) > 1]:
        raise ValueError(f"factors has more than one column for {repeated[0]!r}; keep one.")
    if k > len(wanted):
        raise UnavailableError(f"n_factors={k} exceeds the {len(wanted)} supplied factors.")
    if {"market", "smb"} <= set(wanted):
        standard = _FOUR_FACTORS if k <= 4 else _SIX_FACTORS
        wanted = standard + [label for label in wanted if label not in standard]
    for label in set(wanted[:k]) - set(labels):
        raise UnavailableError(f"n_factors={k} needs the {label} factor, which was not supplied.")
    chosen = factors.iloc[:, [labels.index(label) for label in wanted[:k]]]
    try:
        values = chosen.to_numpy(float, copy=True, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"factors must hold numbers: {error}") from None
    sizes = np.abs(values[np.isfinite(values)])
    if sizes.size and np.median(sizes) > 0.5:
        raise ValueError(
            f"factors are in percent (their median size is {np.median(sizes):.3g}); divide by 100."
        )
    return pd.DataFrame(values, months, [str(name) for name in chosen.columns])
