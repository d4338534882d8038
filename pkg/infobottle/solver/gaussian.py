"""The Information Bottleneck for jointly Gaussian variables, in closed form.

From Chechik, Globerson, Tishby and Weiss, "Information Bottleneck for Gaussian Variables" (2005).
Each canonical correlation ρ between X and Y adds one dimension to Z at β = 1/ρ².
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle.common.arrays import Array, host_copy, like, to_floats
from infobottle.common.checks import real_number, real_numbers, whole_number
from infobottle.common.public import public
from infobottle.common.text import short_repr
from infobottle.solver.plotting import plot_plane

#: The default grid has so many β, and ends where this share of the relevance is left to gain.
_GRID_POINTS, _SATURATION = 200, 1e-3
#: Correlations may be this far from symmetric, and their eigenvalues this far below zero.
_ASYMMETRY, _NEGATIVITY = 1e-8, 1e-10


@public("infobottle")
@dataclass(frozen=True, repr=False, eq=False)
class GaussianCurve:
    """The curve in nats, in the order of ``betas``.

    Attributes
    ----------
    beta : array, (n,)
        The trade-off at each point.
    complexity : array, (n,)
        I(X;Z).
    relevance : array, (n,)
        I(Y;Z).
    objective : array, (n,)
        complexity − β · relevance.
    n_components : array of int, (n,)
        The dimension of Z.
    critical_betas : array
        The β at which each dimension appears, ascending. The first is the onset.
    information : float
        I(X;Y).
    """

    beta: Array
    complexity: Array
    relevance: Array
    objective: Array
    n_components: Array
    critical_betas: Array
    information: float
    #: X's standard deviations, its spanning variables, their Cholesky factor, and the correlations
    #: of whitened X with whitened Y.
    _whitening: tuple[NDArray[Any], ...] = field(kw_only=True)
    #: ρ² of each canonical correlation, largest first.
    _squares: NDArray[Any] = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.beta)

    def __repr__(self) -> str:
        return short_repr(self, "beta", "critical_betas", "information")

    def projection(self, beta: float) -> Array:
        """The matrix A of the optimal encoder Z = A X + N(0, I).

        Parameters
        ----------
        beta : float
            The trade-off. It need not be one of the curve's.

        Returns
        -------
        array, (dimensions, X)
        """
        excess = real_number("beta", beta) * self._squares - 1
        live = excess > 0
        gains = np.sqrt(excess[live] / (1 - self._squares[live]))
        scale, rows, _, _ = self._whitening
        matrix = np.zeros((len(gains), len(scale)))
        if len(gains):
            matrix[:, rows] = (self._directions[:, : len(gains)] * gains).T / scale[rows]
        return like(matrix.astype(to_floats("curve", self.complexity).dtype), self.beta)

    @cached_property
    def _directions(self) -> NDArray[Any]:
        """The canonical directions of X, as columns, in the order in which they appear."""
        from scipy import linalg

        _, _, root, cross = self._whitening
        vectors = linalg.eigh(_gram(cross), driver="evd")[1][:, ::-1][:, : len(self._squares)]
        if cross.shape[0] > cross.shape[1]:
            vectors = cross @ vectors / np.sqrt(self._squares)
        return linalg.solve_triangular(root, vectors, lower=True, trans="T")

    def plot(self, ax: Any = None) -> Any:
        """Draw the information plane, as `Curve.plot` does.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        columns = (host_copy("curve", c) for c in (self.beta, self.complexity, self.relevance))
        onset = 1 / self._squares[0] if len(self._squares) else np.inf
        return plot_plane(ax, *columns, onset=onset, bound=self.information)


def gaussian_curve(cov: Array, n_x: int, betas: Array | None = None) -> GaussianCurve:
    """The IB curve of a Gaussian whose first ``n_x`` variables are X and the rest Y.

    Parameters
    ----------
    cov : array, (d, d)
        The covariance. X or Y may hold constant or collinear variables, but no part of Y may be an
        exact function of X, since the information would be infinite.
    n_x : int
        The number of variables in X.
    betas : sequence of float, optional
        By default a grid from the onset to saturation that includes every critical value.

    Returns
    -------
    GaussianCurve

    Examples
    --------
    >>> result = gaussian_curve([[1, 0.5], [0.5, 1]], 1, [2, 13])
    >>> result.critical_betas, result.complexity.round(4)
    (array([4.]), array([0.    , 0.6931]))
    """
    from scipy import linalg

    given = to_floats("cov", cov)
    rounding = 8 * len(np.atleast_1d(given)) * float(np.finfo(given.dtype).eps)
    scale, correlation = _standardise(given, rounding)
    n_x = whole_number("n_x", n_x, maximum=len(given) - 1)
    x_rows, x_root = _root(correlation[:n_x, :n_x], rounding)
    y_rows, y_root = _root(correlation[n_x:, n_x:], rounding)
    # The correlations between whitened X and whitened Y, whose singular values are the ρ.
    cross = correlation[x_rows][:, n_x + y_rows]
    squares = np.empty(0)
    if cross.size:
        cross = linalg.solve_triangular(x_root, cross, lower=True, check_finite=False)
        cross = linalg.solve_triangular(y_root, cross.T, lower=True, check_finite=False).T
        if not np.isfinite(gram := _gram(cross)).all():
            raise ValueError("cov has entries too extreme to factorise; pass a covariance matrix.")
        squares = linalg.eigh(gram, eigvals_only=True, check_finite=False)[::-1]
    exact = len(squares) > 0 and squares[0] > 1 - rounding
    if exact or len(x_rows) + len(y_rows) < len(given):
        _require_semidefinite(correlation, rounding)
    if exact:
        raise ValueError(
            "cov makes a combination of Y an exact function of X, so I(X;Y) is infinite; add noise "
            "to Y's variances."
        )
    squares = squares[squares > rounding * max(rounding, squares[:1].sum())]
    critical = 1 / squares
    if betas is not None:
        beta = real_numbers("betas", host_copy("betas", betas))
    elif len(critical):
        # Each dimension lacks ½ ln[β / (β − 1)] of its relevance, about 1 / (2β).
        top = len(squares) / _SATURATION / -np.log1p(-squares).sum()
        grid = 1 + np.geomspace(critical[0] - 1, max(top, 2 * critical[0]), _GRID_POINTS)
        beta = np.union1d(grid[1:], critical[critical <= grid[-1]])
    else:
        beta = np.ones(1)

    # Each β sums over the dimensions that have appeared.
    count = np.searchsorted(critical, beta)
    log_squares = np.append(0, np.log(squares).cumsum())[count]
    log_residuals = np.append(0, np.log1p(-squares).cumsum())
    above = np.where(count, beta, 2)  # where count is 0, any β above 1 gives 0
    complexity = np.maximum(count * np.log(above - 1) + log_squares - log_residuals[count], 0) / 2
    relevance = np.maximum(count * np.log1p(-1 / above) - log_residuals[count], 0) / 2

    def deliver(values: NDArray[Any]) -> Array:
        return like(values.astype(given.dtype, copy=False), cov)

    return GaussianCurve(
        beta=like(beta, cov),
        complexity=deliver(complexity),
        relevance=deliver(relevance),
        objective=deliver(complexity - beta * relevance),
        n_components=like(count, cov),
        critical_betas=deliver(critical),
        information=float(abs(log_residuals[-1]) / 2),
        _whitening=(scale[:n_x], x_rows, x_root, cross),
        _squares=squares,
    )


def _gram(cross: NDArray[Any]) -> NDArray[Any]:
    """The lower triangle of the product of ``cross`` with itself, along its shorter side."""
    from scipy.linalg import blas  # NumPy's BLAS has its own threads, which would compete

    return blas.dsyrk(1.0, cross, trans=cross.shape[0] > cross.shape[1], lower=True)


def _standardise(cov: NDArray[Any], rounding: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Standard deviations (1 for a constant) and correlations, in float64."""
    if cov.ndim != 2 or cov.shape[0] != cov.shape[1] or len(cov) < 2:
        raise ValueError(f"cov has shape {cov.shape}; it must be square, and at least 2 by 2.")
    if not np.isfinite(cov).all():
        i, j = np.argwhere(~np.isfinite(cov))[0]
        raise ValueError(f"cov[{i}, {j}] is {cov[i, j]}; entries must be finite.")
    scale = np.sqrt(np.abs(cov.diagonal()), dtype=np.float64)
    scale[scale == 0] = 1
    correlation = cov / scale
    correlation /= scale[:, None]
    if (correlation - correlation.T).max() > max(rounding, _ASYMMETRY):
        raise ValueError("cov is not symmetric; pass a covariance matrix.")
    return scale, correlation


def _require_semidefinite(correlation: NDArray[Any], rounding: float) -> None:
    from scipy.linalg import lapack

    _, failed = lapack.dpotrf(correlation + max(rounding, _NEGATIVITY) * np.eye(len(correlation)))
    if failed:
        raise ValueError("cov has a negative eigenvalue; pass a covariance matrix.")


def _root(correlation: NDArray[Any], rounding: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Variables that span the rest, and the lower Cholesky factor of their correlations."""
    from scipy.linalg import lapack

    factor, pivots, rank, _ = lapack.dpstrf(correlation, tol=rounding, lower=True)
    return pivots[:rank] - 1, factor[:rank, :rank]
