"""Principal components of an unbalanced panel of returns."""

import warnings

import numpy as np
from numpy.typing import NDArray

from infobottle._checks import ConvergenceWarning
from infobottle.pricing.bottleneck import UnavailableError
from infobottle.pricing.fitted import Explainer, Fitted, MonthFit, Progress
from infobottle.pricing.months import Floats, month_rows, return_scale
from infobottle.pricing.panel import Panel
from infobottle.pricing.regression import regress, regularised
from infobottle.pricing.static.common import ReturnTable, StaticModel, outer_rows

_MAX_ITERATIONS = 1000
#: EM stops once a step moves the fitted values by this share of the returns' sum of squares.
_TOLERANCE = 1e-7


class PCA(StaticModel):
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
        table = ReturnTable(train, validation)
        for count, what in zip(table.returns.shape, ("stocks", "months"), strict=True):
            if self.n_factors > count:
                raise UnavailableError(
                    f"n_factors={self.n_factors} exceeds the {count} training {what}."
                )
        listings = _Listings(table.known)
        loadings = _principal_loadings(table, listings, self.n_factors)
        no_noise = np.zeros((self.n_factors, self.n_factors))
        grams = regularised(listings.second_moments(loadings, no_noise)[0], 0.0)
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


class _Listings:
    """Sums over the stocks that a table lists in each month, or the months of each stock.

    Stocks listed in the same months share their normal equations. A listing is a few runs of
    months, so a sum over it is a few differences of cumulative sums.
    """

    def __init__(self, known: NDArray[np.bool_]) -> None:
        from scipy import sparse

        packed = np.ascontiguousarray(np.packbits(known, axis=1))
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, first, self.of_stock = np.unique(keys, return_index=True, return_inverse=True)
        edges = np.diff(np.pad(known[first], [(0, 0), (1, 1)]).view(np.int8), axis=1)
        self._edges = sparse.csr_array(edges).astype(float)
        self._members = sparse.csr_array((np.ones(len(keys)), (self.of_stock, range(len(keys)))))

    def grams(self, factors: Floats) -> Floats:
        """Σ f f' over each listing's months, (listings, K, K)."""
        sums = np.cumsum(outer_rows(np.pad(factors, [(1, 0), (0, 0)])), axis=0)
        return (self._edges @ -sums).reshape(-1, factors.shape[1], factors.shape[1])

    def second_moments(self, loadings: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """Σ (l l' + its listing's covariance) over each month's stocks, and over all stocks."""
        k = loadings.shape[1]
        sizes = np.bincount(self.of_stock)[:, None]
        listed = self._members @ outer_rows(loadings) + sizes * covariances.reshape(-1, k * k)
        monthly = np.cumsum(self._edges.T @ listed, axis=0)[:-1]
        return monthly.reshape(-1, k, k), listed.sum(axis=0).reshape(k, k)


def _principal_loadings(table: ReturnTable, listings: _Listings, k: int) -> Floats:
    """EM for r = l·f + noise with standard normal loadings l (Tipping and Bishop, 1999)."""
    returns, n = table.returns, np.count_nonzero(table.known)
    scatter = returns.T @ returns
    squares = np.trace(scatter)
    values, vectors = (part[..., ::-1][..., :k] for part in np.linalg.eigh(scatter))
    floor = 1e-9 * squares / n
    noise = max((squares - values.sum()) / n, floor)
    factors = vectors * np.sqrt(np.maximum(values / len(returns), floor))
    fitted = np.zeros_like(returns.T)
    for _ in range(_MAX_ITERATIONS):
        inverses = np.linalg.inv(listings.grams(factors) + noise * np.eye(k))
        loadings = np.einsum("ijk,ik->ij", inverses[listings.of_stock], returns @ factors)
        monthly, overall = listings.second_moments(loadings, noise * inverses)
        projections = returns.T @ loadings
        factors = np.linalg.solve(regularised(monthly, 0.0), projections[..., None])[..., 0]
        noise = max((squares - np.sum(factors * projections)) / n, floor)
        previous, fitted = fitted, factors @ loadings.T
        previous -= fitted
        previous *= table.known.T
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
