"""Factors by regression of one month's returns on given loadings."""

import numpy as np
from numpy.typing import NDArray

from infobottle.pricing.fitted import MonthFit
from infobottle.pricing.months import Floats

#: Of the mean diagonal: enough for a month with fewer stocks than factors, too little to bias.
_RIDGE = 1e-9


def regularised(gram: Floats, variances: Floats | float) -> Floats:
    """Add summed loading variances (..., K) and a ridge to normal equations, in place."""
    ridge = _RIDGE / gram.shape[-1] * np.einsum("...kk", gram)[..., None] + 1e-30
    np.einsum("...kk->...k", gram)[...] += variances + ridge
    return gram


def regress(
    loadings: NDArray[np.floating],
    returns: Floats,
    premia: Floats,
    variances: Floats | float = 0.0,
) -> MonthFit:
    """Leaving out a stock's return divides its residual by 1 − leverage (Sherman and Morrison)."""
    loadings = loadings.astype(np.float64, copy=False)
    known = ~np.isnan(returns)
    design, targets = (loadings, returns) if known.all() else (loadings[known], returns[known])
    gram = regularised(design.T @ design, len(design) * variances)
    whitening = np.linalg.inv(np.linalg.cholesky(gram))
    white = design @ whitening.T
    factors = targets @ white @ whitening
    fitted = loadings @ factors
    rest = np.maximum(1 - np.einsum("ik,ik->i", white, white), 1e-13)
    held_out = fitted.copy()
    held_out[known] = targets - (targets - fitted[known]) / rest
    # A BLAS product may round equal rows differently, which would break ties among forecasts.
    return MonthFit(factors[None], fitted, held_out, np.einsum("ik,k->i", loadings, premia[0]))
