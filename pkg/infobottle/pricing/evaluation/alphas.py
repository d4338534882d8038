"""Time-series tests of a factor model on test assets: their alphas, and whether all are zero.

Each asset's excess return is regressed on a constant and the factors. The joint test is that of
Gibbons, Ross and Shanken (1989), which is exact for independent normal errors.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from infobottle.common.arrays import Floats
from infobottle.common.public import public

#: Series of unit length repeat each other if a singular value is below this.
_RANK_TOLERANCE = 1e-7


@public("infobottle.pricing")
@dataclass(frozen=True, eq=False, repr=False)
class Alphas:
    """What a model's factors leave of the mean returns of test assets. See `Model.price`.

    Attributes
    ----------
    alphas, standard_errors, t : Series
        By asset: the intercept in decimals a period, its least-squares error, and their ratio.
    grs, p_value : float or None
        The F statistic of the hypothesis that every alpha is zero, and its p-value. None if there
        are not more months than assets and factors together, or if the factors and other assets
        replicate an asset.
    n_months : int
        The months of the regressions.
    """

    alphas: pd.Series
    standard_errors: pd.Series
    t: pd.Series
    grs: float | None
    p_value: float | None
    n_months: int

    def __repr__(self) -> str:
        test = "no GRS test"
        if self.grs is not None:
            test = f"grs={self.grs:.4g}, p_value={self.p_value:.3g}"
        return f"Alphas({len(self.alphas)} assets, {self.n_months} months, {test})"


def time_series_alphas(returns: Floats, factors: Floats, assets: pd.Index) -> Alphas:
    """The test of ``returns`` (T, N) on ``factors`` (T, K). Factors may repeat each other."""
    from scipy.special import fdtrc

    n_months, n_assets = returns.shape
    axes, lengths, _ = np.linalg.svd(_unit_columns(factors), full_matrices=False)
    basis = axes[:, lengths > _RANK_TOLERANCE]
    n_factors = basis.shape[1]
    if n_months < n_factors + 2:
        raise ValueError(
            f"returns and panel share {n_months} months, which is too few for alphas on "
            f"{factors.shape[1]} factors; pass more months."
        )
    design = np.column_stack([np.ones(n_months), basis])
    solver = np.linalg.pinv(design)
    coefficients = solver @ returns
    alphas, residuals = coefficients[0], returns - design @ coefficients
    # An alpha's variance for each unit of residual variance: (1 + the factors' Sharpe ratio²) / T.
    multiplier = solver[0] @ solver[0]
    errors = np.sqrt(multiplier * np.square(residuals).sum(axis=0) / (n_months - n_factors - 1))
    sizes = np.linalg.norm(returns, axis=0)
    replicated = np.linalg.norm(residuals, axis=0) <= _RANK_TOLERANCE * sizes
    t = np.divide(alphas, errors, out=np.full(n_assets, np.nan), where=~replicated)

    grs = p_value = None
    degrees = n_months - n_assets - n_factors
    if degrees > 0 and not replicated.any():
        _, lengths, axes = np.linalg.svd(residuals / sizes, full_matrices=False)
        if lengths[-1] > _RANK_TOLERANCE:
            whitened = axes @ (alphas / sizes) / lengths
            grs = float(degrees / n_assets * (whitened @ whitened) / multiplier)
            p_value = float(fdtrc(n_assets, degrees, grs))
    return Alphas(
        alphas=pd.Series(alphas, assets, name="alpha"),
        standard_errors=pd.Series(errors, assets, name="standard_error"),
        t=pd.Series(t, assets, name="t"),
        grs=grs,
        p_value=p_value,
        n_months=n_months,
    )


def mean_errors(errors: Floats, portfolios: pd.Index) -> pd.DataFrame:
    """Each column's mean over the months, its standard error, and their ratio."""
    alpha, spread = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
    t = np.divide(alpha, spread, out=np.zeros_like(alpha), where=spread > 0)
    return pd.DataFrame({"alpha": alpha, "standard_error": spread, "t": t}, portfolios)


def _unit_columns(series: Floats) -> Floats:
    lengths = np.linalg.norm(series, axis=0)
    return series / np.where(lengths > 0, lengths, 1)
