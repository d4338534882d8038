"""`rate_distortion` and `capacity`, against closed forms and their own dual bounds."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

import infobottle as ib
from reference import bottleneck as reference
from reference.bottleneck import binary_entropy

HAMMING = 1 - np.eye(2)


@pytest.mark.parametrize("bias", [0.5, 0.3, 0.01])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e6, -3e6)])
def test_a_coin(bias, scale, shift):
    found = ib.rate_distortion([1 - bias, bias], scale * HAMMING + shift)
    errors = (found.distortion - shift) / scale
    assert_allclose(found.rate, binary_entropy(bias) - binary_entropy(errors), atol=1e-8)
    assert errors[0] == pytest.approx(bias)
    assert errors[-1] < 1e-4 * bias
    assert 0 < np.diff(found.rate).min() <= np.diff(found.rate).max() < 0.06 * found.rate[-1]


def test_a_gaussian_source():
    grid, betas = np.linspace(-6, 6, 121), np.array([8, 1, 2.0])
    found = ib.rate_distortion(np.exp(-(grid**2) / 2), (grid[:, None] - grid) ** 2, betas)
    assert_allclose(found.distortion, 1 / (2 * betas), atol=1e-4)
    assert_allclose(found.rate, -np.log(found.distortion) / 2, atol=2e-6)


def test_erasures_with_errors_forbidden():
    found = ib.rate_distortion([1, 1, 0], [[0, np.inf, 1], [np.inf, 0, 1], [np.inf] * 3])
    assert_allclose(found.rate, (1 - found.distortion) * np.log(2), atol=1e-8)
    assert found.rate[[0, -1]] == pytest.approx([0, np.log(2)], abs=1e-4)
    assert ib.rate_distortion([1, 1], [[0, np.inf], [np.inf, 0]]).rate == pytest.approx([np.log(2)])
    assert ib.rate_distortion([1, 1], [[0, 1], [0, 2]]).rate == pytest.approx([0])


@pytest.mark.parametrize(("n_x", "n_z"), [(1, 3), (3, 1), (5, 7), (33, 18), (600, 9), (40, 130)])
def test_random_sources_meet_the_lower_bound(n_x, n_z):
    rng = np.random.default_rng(n_x)
    px, costs = rng.dirichlet(np.full(n_x, 0.3)), rng.exponential(size=(n_x, n_z))
    betas = [0, 0.1, 1, 3, 10, 100, 1e9]
    found = ib.rate_distortion(px, costs, betas, tol=1e-9, threads=3)
    assert_array_equal(found.rate, ib.rate_distortion(px, costs, betas, tol=1e-9, threads=1).rate)
    assert found.distortion[-1] == pytest.approx(px @ costs.min(1))
    for i, beta in enumerate(betas[:-1]):
        kernel, marginal = np.exp(-beta * costs), found.marginal[i]
        assert ((px / (kernel @ marginal)) @ kernel).max() < 1 + 1e-7
        joint = px[:, None] * reference.normalised(kernel * marginal, 1)
        assert found.rate[i] == pytest.approx(reference.information(joint), abs=1e-7)
        assert found.distortion[i] == pytest.approx((joint * costs).sum(), abs=1e-7)


def test_torch_pickles_and_the_plot():
    found = ib.rate_distortion(torch.ones(2), torch.tensor(HAMMING).float(), [2, 1])
    assert found.rate.dtype == torch.float32
    ax = pickle.loads(pickle.dumps(found)).plot()
    assert_allclose(ax.lines[0].get_ydata(), found.rate.flip(0))
    plt.close(ax.figure)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, torch.tensor])
@pytest.mark.parametrize(
    ("channel", "capacity", "best_input"),
    [
        ([[1, 0], [0.5, 0.5]], np.log(1.25), [0.6, 0.4]),
        ([[9, 1], [10, 90]], np.log(2) - binary_entropy(0.1), [0.5, 0.5]),
        ([[3, 0, 1, 0], [0, 3, 1, 0]], 0.75 * np.log(2), [0.5, 0.5]),
        ([[1, 0], [1, 1], [0, 1]], np.log(2), [0.5, 0, 0.5]),
        ([[1, 2]], 0, [1]),
    ],
)
def test_known_capacities(form, channel, capacity, best_input):
    found = ib.capacity(form(np.array(channel, float)))
    assert found.capacity == pytest.approx(capacity, abs=1e-9)
    assert_allclose(found.input, best_input, atol=1e-6)


@pytest.mark.parametrize("spread", [0.01, 1, 10])
@pytest.mark.parametrize("shape", [(7, 5), (700, 6), (31, 90)])
def test_random_channels_meet_the_upper_bound(shape, spread):
    channel = softmax(spread * np.random.default_rng(0).normal(size=shape), axis=1)
    found = ib.capacity(channel)
    assert found.capacity == pytest.approx(reference.information(found.input[:, None] * channel))
    assert reference.kl_matrix(channel, [found.input @ channel]).max() < found.capacity + 1.1e-6


def test_too_few_sweeps_warn():
    with pytest.warns(ib.ConvergenceWarning, match="max_iter"):
        assert not ib.capacity([[1, 0], [0.5, 0.5]], max_iter=2).converged
    with pytest.warns(ib.ConvergenceWarning, match="max_iter"):
        assert not ib.rate_distortion([7, 3], HAMMING, [2], max_iter=2).converged.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ib.rate_distortion([1, 1, 1], HAMMING), r"must be \(X,\) and \(X, Z\)"),
        (lambda: ib.rate_distortion([1, -1], HAMMING), r"px\[1\] is -1"),
        (lambda: ib.rate_distortion([0, 0], HAMMING), "px is all zero"),
        (lambda: ib.rate_distortion([1], [[0, np.nan]]), r"distortion\[0, 1\] is nan"),
        (lambda: ib.rate_distortion([1], [[np.inf]]), "all infinite"),
        (lambda: ib.rate_distortion([1, 1], HAMMING, [-1]), r"betas\[0\] is -1"),
        (lambda: ib.capacity([[1, 0], [0, 0]]), r"channel\[1\] is all zero"),
        (lambda: ib.capacity([[1, -2]]), r"channel\[0, 1\] is -2"),
        (lambda: ib.capacity([1, 2]), "must be a table"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
