"""Principal components of an unbalanced panel of returns, by the EM of probabilistic PCA."""

import warnings

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Floats
from infobottle.common.exceptions import ConvergenceWarning, UnavailableError
from infobottle.common.public import public
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.evaluation.portfolios import RunningMean
from infobottle.pricing.models.fixed_loadings import FixedLoadingsModel, ReturnTable, outer_rows
from infobottle.pricing.models.identification import spanned_directions
from infobottle.pricing.models.packing import return_scale
from infobottle.pricing.models.regression import RIDGE, solve, training_factors
from infobottle.pricing.models.state import FittedValues, ModelState, Progress

_MAX_ITERATIONS = 1000
#: EM stops once a step moves the fitted values by this share of the returns' sum of squares.
_TOLERANCE = 1e-7
#: The least noise variance, as a share of the mean squared return.
_MIN_NOISE = 1e-9
#: A component is rounding error if its singular value is below this share of the largest.
_RANK_TOLERANCE = 1e-6


@public("infobottle.pricing")
class PCA(FixedLoadingsModel):
    """Uncentred principal components of returns, by EM for stocks that come and go.

    The EM is that of probabilistic PCA, so a stock with a short history gets small loadings and
    not wild ones. A stock never seen in training gets the mean loadings.

    Parameters
    ----------
    n_factors : int
        At most the number of training months, and of stocks.
    threads : int, optional
        The most to use. By default, all.

    Examples
    --------
    >>> from infobottle.pricing import simulate
    >>> train, test = simulate("linear").split(120)
    >>> PCA(n_factors=3).fit(train).factors(test).shape
    (60, 3)
    """

    def __init__(self, n_factors: int = 6, *, threads: int | None = None) -> None:
        super().__init__(n_factors, threads)

    def _estimate(self, train: Panel, validation: Panel | None, progress: Progress) -> ModelState:
        return_scale(train)  # refuses returns that are all equal
        table = ReturnTable(train, validation)
        for count, what in zip(table.returns.shape, ("stocks", "months"), strict=True):
            if self.n_factors > count:
                raise UnavailableError(
                    f"n_factors={self.n_factors} exceeds the {count} training {what}."
                )
        patterns = _MonthPatterns(table.known)
        try:
            with np.errstate(over="raise", invalid="raise"):
                loadings = _principal_loadings(table, patterns, self.n_factors)
        except (FloatingPointError, np.linalg.LinAlgError):
            raise UnavailableError(
                f"The returns overlap too little to give PCA {self.n_factors} finite factors; "
                "lower n_factors."
            ) from None
        no_noise = np.zeros((self.n_factors, self.n_factors))
        matrices, counts = patterns.second_moments(loadings, no_noise)[0], table.known.sum(axis=0)
        factors, floor = training_factors(matrices, table.returns.T @ loadings, counts)
        signs = np.where(factors.sum(axis=0) < 0, -1.0, 1.0)
        return ModelState(
            {
                "loadings": np.vstack([loadings, loadings.mean(axis=0)]) * signs,
                "reference": floor.reference * np.outer(signs, signs),
            },
            (factors * signs)[:, None],
            np.ones((1, self.n_factors), bool),
            {"assets": table.assets, **floor.values},
        )

    def _fitted_values(
        self, panel: Panel, premia: RunningMean | None, held_out: bool
    ) -> FittedValues:
        loadings = self._loadings(panel)
        factors, left_out = loadings.regress(panel, held_out=held_out, floor=self._floor(RIDGE))
        return loadings.fitted_values(panel, factors, left_out, premia)

    def _factors(self, panel: Panel, seed: int) -> Floats:
        return self._loadings(panel).regress(panel, floor=self._floor(RIDGE))[0]

    def _directions(self) -> Floats:
        loadings = self._state.weights["loadings"]
        return spanned_directions(loadings.T @ loadings, self._state.active, _RANK_TOLERANCE**2)


class _MonthPatterns:
    """Sums over each stock's known months, and over each month's known stocks.

    Stocks with the same pattern of known months share their normal equations. A pattern is a few
    runs of months, so a sum over it is a few differences of cumulative sums.
    """

    def __init__(self, known: NDArray[np.bool_]) -> None:
        from scipy.sparse import csr_array

        packed = np.ascontiguousarray(np.packbits(known, axis=1))
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]  # each row as one value, to sort quickly
        _, first, self.of_stock = np.unique(keys, return_index=True, return_inverse=True)
        self.sizes = np.bincount(self.of_stock)
        self._members = csr_array((np.ones(len(keys)), (self.of_stock, np.arange(len(keys)))))
        # Patterns by months: 1 where a run starts, and −1 just after it ends.
        edges = np.diff(np.pad(known[first], [(0,), (1,)]).view(np.int8))
        rows, columns = np.divmod(np.flatnonzero(edges != 0), edges.shape[1])
        self._edges = csr_array((edges[rows, columns].astype(float), (rows, columns)), edges.shape)

    def grams(self, factors: Floats) -> Floats:
        """Σ f f' over each pattern's months, (patterns, K, K)."""
        k = factors.shape[1]
        sums_before = np.vstack([np.zeros(k * k), outer_rows(factors).cumsum(axis=0)])
        return (self._edges @ -sums_before).reshape(-1, k, k)

    def second_moments(self, loadings: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """Σ (l l' + its pattern's covariance) over each month's stocks, and over all stocks."""
        k = loadings.shape[1]
        sums = self._members @ outer_rows(loadings)
        sums += self.sizes[:, None] * covariances.reshape(-1, k * k)
        monthly = (self._edges.T @ sums).cumsum(axis=0)[:-1]
        return monthly.reshape(-1, k, k), sums.sum(axis=0).reshape(k, k)


def _components(returns: Floats, k: int) -> tuple[Floats, Floats, float]:
    """The top eigenvalues and eigenvectors of R'R, by way of the smaller side; and its trace."""
    few_stocks = len(returns) < returns.shape[1]
    scatter = returns @ returns.T if few_stocks else returns.T @ returns
    values, vectors = (part[..., ::-1][..., :k] for part in np.linalg.eigh(scatter))
    if few_stocks:
        vectors = np.linalg.qr(returns.T @ vectors)[0]
    return values, vectors, np.trace(scatter)


def _principal_loadings(table: ReturnTable, patterns: _MonthPatterns, k: int) -> Floats:
    """EM for r = l·f + noise with standard normal loadings l (Tipping and Bishop, 1999)."""
    returns, n = table.returns, np.count_nonzero(table.known)
    values, vectors, squares = _components(returns, k)
    floor = _MIN_NOISE * squares / n
    # Start from the exact answer for a table without gaps, rescaled for the share that is known.
    months, density = returns.shape[1], n / returns.size
    noise = max((squares - values.sum()) / n * months / max(months - k, 1), floor)
    variances = (values / len(returns) - noise * density) / density**2
    factors = vectors * np.sqrt(np.maximum(variances, 0.01 * noise))
    fitted, last, streak = np.zeros_like(returns.T), factors, 0
    identities = np.tile(np.eye(k), (len(patterns.sizes), 1, 1))
    for _ in range(_MAX_ITERATIONS):
        start = factors
        inverses = solve(patterns.grams(factors) + noise * identities, identities)
        loadings = np.einsum("ijk,ik->ij", inverses.take(patterns.of_stock, 0), returns @ factors)
        monthly, overall = patterns.second_moments(loadings, noise * inverses)
        projections = returns.T @ loadings
        factors = solve(monthly, projections)
        noise = max((squares - np.sum(factors * projections)) / n, floor)
        previous, fitted = fitted, factors @ loadings.T
        previous -= fitted
        previous *= table.known.T
        if n == returns.size or np.vdot(previous, previous) <= _TOLERANCE * squares:
            break
        # Moving the loadings' second moment into the factors saves most of EM's steps.
        factors = factors @ np.linalg.cholesky(overall / len(returns))
        # So does Nesterov's momentum, which restarts whenever EM's step opposes it.
        streak = streak + 1 if np.vdot(factors - start, factors - last) > 0 else 1
        last, factors = factors, factors + (streak - 1) / (streak + 2) * (factors - last)
    else:
        warnings.warn(
            f"PCA did not converge in {_MAX_ITERATIONS} iterations; lower n_factors.",
            ConvergenceWarning,
            stacklevel=5,
        )
    # Uncorrelated loadings of unit mean square, in descending order of the variance explained.
    directions, lengths, rotation = np.linalg.svd(loadings, full_matrices=False)
    scaled = factors @ rotation.T * lengths
    directions = directions * (lengths > _RANK_TOLERANCE * lengths[0])
    return directions @ np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1] * np.sqrt(len(returns))
