"""The bootstrap tests of Kelly, Pruitt and Su (2019): are some of IPCA's coefficients zero?

The statistic is their sum of squares. Each draw rebuilds the managed portfolios Z'r with those
coefficients at zero, adds the fit's residuals times a random number for each month (a wild
bootstrap), and estimates the model again. Keeping each residual in its own month allows for
changing volatility and numbers of stocks.

A column of coefficients gives a sum of many squares, whose spread any multiplier but a sign would
overstate. A row gives a sum of few, and its latent loadings rest on the residuals' second moments,
which signs would leave unchanged. So rows have normal multipliers, and the larger correction for
leverage (HC3 of MacKinnon and White, 1985, in place of HC2).
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infobottle.common.arrays import Floats
from infobottle.common.build_info import build_info
from infobottle.common.checks import whole_number
from infobottle.common.exceptions import ConvergenceWarning
from infobottle.common.public import public
from infobottle.common.thread_limit import blas_limit, thread_limit
from infobottle.common.threads import thread_map
from infobottle.pricing.evaluation.ipca_draws import Design, estimate

MAX_DRAWS = 1_000_000
#: A thread takes this many draws at a time, or fewer if their portfolios exceed so many values.
_BATCH_DRAWS, _BATCH_VALUES = 100, 2**21
#: A draw's search stops within this share of the loss that one coefficient's sampling error costs.
_PRECISION = 1e-3
#: A month that its own factors fit exactly has no residual to restore.
_MAX_LEVERAGE = 0.99
#: A factor stands clear of noise if its variance is so many standard errors above that of noise.
_CLEAR_OF_NOISE = 4
#: Factors are dependent where a singular value is below this share of the largest.
_RANK_TOLERANCE = 1e-8


@public("infobottle.pricing")
@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTest:
    """The result of `IPCA.test_alpha` or `IPCA.test_observed`.

    Attributes
    ----------
    statistic : float
        The sum of squares of the coefficients under test.
    p_value : float
        The share of the draws, and the sample itself, whose statistic is at least as large.
    draws : float64, (n_draws,)
        The statistic of each draw, in which the null holds.
    """

    statistic: float
    p_value: float
    draws: Floats

    def __repr__(self) -> str:
        return f"BootstrapTest(statistic={self.statistic:.4g}, p_value={self.p_value:.3g})"


class Sample(NamedTuple):
    """A fit to L whitened instruments. It has K latent factors, and then M given ones."""

    design: Design
    portfolios: Floats  # (T, L): Z'r
    basis: Floats  # (instruments, L): from whitened coefficients to the instruments' own
    given_basis: Floats  # (M, columns of design.given): the same for the given factors
    coefficients: Floats  # (instruments, K + M), identified
    factors: Floats  # (T, K + M)


def identified(latent: Floats, given: Floats) -> tuple[Floats, Floats]:
    """Orthonormal loadings with the span of ``latent``, and the part of ``given`` outside it.

    The latent factors can take up the rest of ``given``, so no return tells it from zero.
    """
    orthonormal = np.linalg.qr(latent).Q
    return orthonormal, given - orthonormal @ (orthonormal.mT @ given)


def column_test(sample: Sample, columns: ArrayLike, n_draws: int, seed: int) -> BootstrapTest:
    """The test that no instrument loads on these given factors, counted from the first of them."""
    tested = np.zeros(sample.coefficients.shape, bool)
    tested[:, sample.design.n_latent :][:, np.asarray(columns)] = True
    return _bootstrap(sample, tested, n_draws, seed, is_row=False)


def row_test(sample: Sample, row: int, n_columns: int, n_draws: int, seed: int) -> BootstrapTest:
    """The test that this instrument loads on none of the first ``n_columns`` factors."""
    tested = np.zeros(sample.coefficients.shape, bool)
    tested[row, :n_columns] = True
    return _bootstrap(sample, tested, n_draws, seed, is_row=True)


def _bootstrap(
    sample: Sample, tested: NDArray[np.bool_], n_draws: int, seed: int, is_row: bool
) -> BootstrapTest:
    n_draws = whole_number("n_draws", n_draws, maximum=MAX_DRAWS)
    seed = whole_number("seed", seed, minimum=0)
    design, k = sample.design, sample.design.n_latent
    size = min(_BATCH_DRAWS, max(_BATCH_VALUES // sample.portfolios.size, 1))

    def run(first: int) -> tuple[Floats, int]:
        shape = (min(size, n_draws - first), len(residuals), 1)
        normal = np.random.default_rng([seed, first]).standard_normal(shape)
        multipliers = normal if is_row else np.sign(normal)
        estimates, n_left = estimate(design, under_null + multipliers * residuals, tolerance)
        estimates = sample.basis @ estimates
        parts = identified(estimates[..., :k], estimates[..., k:] @ sample.given_basis.T)
        return np.square(np.concatenate(parts, axis=-1)[:, tested]).sum(axis=-1), n_left

    # Each batch has a thread of its own, which BLAS must not divide further.
    with blas_limit.at_most(1):
        if is_row and k:
            sample = sample._replace(factors=_clear_factors(sample))
        under_null = _fitted_portfolios(sample, sample.coefficients * ~tested)
        residuals = _residuals(sample) / (1 - _leverages(sample)) ** (1 if is_row else 0.5)
        tolerance = _PRECISION * np.square(residuals).sum() / residuals.shape[1]
        threads = thread_limit() or build_info().threads
        batches, n_left = zip(*thread_map(run, range(0, n_draws, size), threads), strict=True)
    if any(n_left):
        message = f"{sum(n_left)} draws did not converge; lower n_factors."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    draws = np.concatenate(batches)
    draws.flags.writeable = False
    statistic = float(np.square(sample.coefficients[tested]).sum())
    p_value = (1 + int(np.count_nonzero(draws >= statistic))) / (1 + n_draws)
    return BootstrapTest(statistic, p_value, draws)


def _fitted_portfolios(sample: Sample, coefficients: Floats) -> Floats:
    whitened = np.linalg.lstsq(sample.basis, coefficients)[0]
    return np.einsum("tij,tj->ti", sample.design.grams, sample.factors @ whitened.T)


def _residuals(sample: Sample) -> Floats:
    return sample.portfolios - _fitted_portfolios(sample, sample.coefficients)


def _leverages(sample: Sample) -> Floats:
    """Each month's share in its own fitted value, (T, 1). The fit shrinks its residual by that."""
    weighted = sample.factors * np.sqrt(sample.design.sizes)[:, None]
    leverages = np.vecdot(weighted, np.linalg.pinv(weighted, rtol=_RANK_TOLERANCE).T)
    return np.minimum(leverages, _MAX_LEVERAGE)[:, None]


def _clear_factors(sample: Sample) -> Floats:
    """The factors, without the latent directions that do not stand clear of the residuals.

    A surplus factor is noise, and its loadings are large for some instruments by chance. Draws that
    took it for a real one would never show such loadings, so it must join the residuals.
    """
    k, roots = sample.design.n_latent, np.sqrt(sample.design.sizes)[:, None]
    whitened = np.linalg.lstsq(sample.basis, sample.coefficients[:, :k])[0]
    to_white = np.linalg.qr(whitened).R.T
    latent, given = roots * sample.factors[:, :k] @ to_white, roots * sample.design.given
    latent -= given @ (given.T @ latent)
    variances, axes = np.linalg.eigh(latent.T @ latent)
    weak = axes[:, variances < _noise_limit(_residuals(sample) / roots, k)]
    factors = sample.factors.copy()
    factors[:, :k] -= latent @ weak @ weak.T @ np.linalg.inv(to_white) / roots
    return factors


def _noise_limit(residuals: Floats, n_latent: int) -> float:
    """The most variance that a principal component of noise like these residuals may have."""
    n_months, width = residuals.shape
    variances = np.linalg.svdvals(residuals) ** 2
    # Surplus factors have taken the largest components, so the edge of Marchenko and Pastur counts.
    edge = variances.sum() / (width - n_latent) * (1 + np.sqrt(width / n_months)) ** 2
    return float(max(variances[0], edge) * (1 + _CLEAR_OF_NOISE * np.sqrt(2 / n_months)))
