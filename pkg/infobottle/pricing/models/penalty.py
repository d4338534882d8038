"""The weight λ of the bottleneck penalty: its check, its upper limit, and its choice.

Above λ_max no linear factor survives. "auto" tries shares of λ_max on the validation months.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from infobottle.common.arrays import Floats
from infobottle.common.checks import real_number
from infobottle.common.exceptions import UnavailableError
from infobottle.pricing.data.panel import Panel
from infobottle.pricing.evaluation.ipca_draws import balanced_solution
from infobottle.pricing.evaluation.scores import squared_errors
from infobottle.pricing.models.moments import Moments

Bottleneck = float | Literal["auto"] | None

#: The values of λ that "auto" tries besides none, as shares of λ_max.
GRID = 2.0 ** np.arange(-9, -1)
#: Moments are summed in float32, so instruments below this share of the largest are collinear.
_RANK_TOLERANCE = 1e-6


def check_bottleneck(value: Bottleneck) -> Bottleneck:
    if value is None or (isinstance(value, str) and value == "auto"):
        return value
    if isinstance(value, str | bool):
        raise ValueError(f'bottleneck is {value!r}; it must be None, a number or "auto".')
    return real_number("bottleneck", value, maximum=1e6) or None


@dataclass(frozen=True)
class Spectrum:
    """The linear factors of a panel, if every month's instruments had the same covariance."""

    basis: Floats  # (instruments, rank): whitens the pooled instruments
    shares: Floats  # (rank,), descending: of return variance that each factor explains
    directions: Floats  # (rank, rank): each factor's loadings in that basis, by column
    slopes: Floats  # (rank, M): the loadings on the given factors, in that basis

    @property
    def lambda_max(self) -> float:
        return float(self.shares.max(initial=0.0))


def spectrum(moments: Moments, *, given: Floats | None = None) -> Spectrum:
    """The eigenvalues of (Σ Z'Z)⁺ Σ (Z'r)(Z'r)' / N, where N counts a month's stocks.

    What the ``given`` factors (T, M) explain is left out. They are white over stock-months.
    """
    counts = moments.counts
    if given is None:
        given = np.empty((len(counts), 0))
    values, vectors = np.linalg.eigh(moments.pooled() / counts.sum())
    kept = values > _RANK_TOLERANCE * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    lengths = np.sqrt(np.maximum(counts, 1) * counts.sum())
    portfolios = moments.projections @ basis / lengths[:, None]
    weighted = given * np.sqrt(counts / counts.sum())[:, None]
    return Spectrum(basis, *balanced_solution(portfolios, weighted))


def candidates(bottleneck: Bottleneck, lambda_max: float) -> list[float]:
    """The values of λ to train, where 0 is no bottleneck."""
    if bottleneck == "auto":
        return [0.0, *(lambda_max * GRID).tolist()]
    return [bottleneck or 0.0]


def switched_off(bottleneck: float, lambda_max: float) -> UnavailableError:
    return UnavailableError(
        f"bottleneck={bottleneck:g} switches every factor off: λ_max (lambda_max) is "
        f'{lambda_max:.3g} for these months, so use at most a quarter of that, or "auto".'
    )


def choose(lambdas: Sequence[float], errors: Floats, n_active: Floats, lambda_max: float) -> int:
    """The candidate with the largest λ whose errors are within noise of the best candidate's.

    ``errors`` is (candidates, months). Noise is one standard error of the monthly differences, so
    a month with one wild return widens it as much as it moves the mean.
    """
    usable = np.flatnonzero(n_active > 0)
    if not usable.size:
        raise switched_off(min(lambdas), lambda_max)
    totals = errors.sum(axis=1)
    gaps = errors[usable] - errors[usable[np.argmin(totals[usable])]]
    months = gaps.shape[1]
    noise = gaps.std(axis=1, ddof=1) / math.sqrt(months) if months > 1 else 0.0
    close = usable[gaps.mean(axis=1) <= noise]
    return int(max(close, key=lambda index: (lambdas[index], -totals[index])))


def describe(errors: Floats, validation: Panel, **columns: list[float]) -> dict[str, list[float]]:
    """The candidates' table: ``columns``, and each one's held-out R² on the validation months."""
    squares = max(squared_errors(validation).sum(), 1e-30)
    return {**columns, "held_out_r2": (1 - errors.sum(axis=1) / squares).tolist()}
