"""``gaussian_curve``."""

import numpy as np
import pytest

import infobottle as ib


def covariance(size, seed=0):
    factors = np.random.default_rng(seed).normal(size=(size, 2 * size))
    return factors @ factors.T


@pytest.mark.parametrize("size", [7, 11])
def test_critical_betas_come_from_the_conditional_covariance(size):
    cov = covariance(size)
    xx, xy, yy = cov[:4, :4], cov[:4, 4:], cov[4:, 4:]
    residual = xx - xy @ np.linalg.solve(yy, xy.T)
    eigenvalues = np.sort(np.linalg.eigvals(residual @ np.linalg.inv(xx)).real)[: size - 4]
    found = ib.gaussian_curve(cov, 4)
    np.testing.assert_allclose(found.critical_betas, 1 / (1 - eigenvalues))
    assert found.information == pytest.approx(-np.log(eigenvalues).sum() / 2)
    assert found.complexity[0] == 0
    assert found.relevance[-1] > 0.998 * found.information

    for beta in (1.2, 2.5, 9, 300):
        point = ib.gaussian_curve(cov, 4, [beta])
        matrix = point.projection(beta)
        noise = np.eye(point.n_components[0])
        total, given_y = (
            np.linalg.slogdet(matrix @ c @ matrix.T + noise)[1] for c in (xx, residual)
        )
        assert point.complexity[0] == pytest.approx(total / 2)
        assert point.relevance[0] == pytest.approx((total - given_y) / 2)


def test_the_solver_agrees_on_a_discretised_gaussian():
    grid = np.linspace(-6, 6, 61)
    joint = np.exp(-(grid[:, None] ** 2 - 1.6 * np.outer(grid, grid) + grid**2) / (2 * 0.36))
    betas = [1.5, 2, 5]
    exact = ib.gaussian_curve([[1, 0.8], [0.8, 1]], 1, betas)
    np.testing.assert_allclose(ib.curve(joint, betas).objective, exact.objective, atol=1e-5)


def test_scale_copies_and_constants_change_nothing():
    cov = covariance(4)
    mixing = np.eye(4)[[0, 0, 1, 1, 2, 3]] * np.array([1e6, 1, 0, 1e-6, 1, 3])[:, None]
    found, expected = ib.gaussian_curve(mixing @ cov @ mixing.T, 4), ib.gaussian_curve(cov, 2)
    np.testing.assert_allclose(found.critical_betas, expected.critical_betas)


def test_independent_gaussians():
    found = ib.gaussian_curve(np.eye(3), 1)
    assert (found.information, len(found.critical_betas), found.relevance.max()) == (0, 0, 0)


@pytest.mark.parametrize(
    ("cov", "n_x", "message"),
    [
        (np.ones((2, 3)), 1, "must be square"),
        (np.eye(2), 2, "n_x is 2"),
        ([[1, 0.5], [0.2, 1]], 1, "not symmetric"),
        ([[1, 2], [2, 1]], 1, "negative eigenvalue"),
        ([[1, np.nan], [0, 1]], 1, r"cov\[0, 1\] is nan"),
        (np.ones((2, 2)), 1, "infinite"),
    ],
)
def test_bad_covariances(cov, n_x, message):
    with pytest.raises(ValueError, match=message):
        ib.gaussian_curve(cov, n_x)
