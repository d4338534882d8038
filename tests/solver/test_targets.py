"""`solve` at a complexity or a relevance, and `Curve.fit`, which searches in the same way."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse

import infobottle as ib
from reference import bottleneck as reference
from reference.bottleneck import symmetric_channel, symmetric_optimum
from support.tables import FAMILIES, make_table


@pytest.mark.parametrize("quantity", ["complexity", "relevance"])
@pytest.mark.parametrize("value", [0, 1e-3, 0.7, 1.2, np.log(4)])
def test_a_target_inside_a_jump_mixes_its_ends(quantity, value):
    found = ib.solve(np.eye(4), **{quantity: value})
    assert (found.complexity, found.relevance) == pytest.approx((value, value), abs=1e-9)
    assert reference.stats(np.eye(4), found.encoder, 1)[:2] == pytest.approx(
        (value, value), abs=1e-9
    )


def test_a_jump_above_the_first_and_on_the_erasure_channel():
    erasure = np.array([[0.3, 0, 0.2], [0, 0.3, 0.2]])
    found = ib.solve(erasure, complexity=0.4)
    assert (found.beta, found.relevance) == pytest.approx((1 / 0.6, 0.24), abs=1e-6)
    assert_allclose(found.encode(erasure), found.encoder, atol=1e-4)
    found = ib.solve(np.kron(np.eye(2), erasure), complexity=np.log(2) + 0.4)
    assert found.relevance == pytest.approx(np.log(2) + 0.24, abs=1e-6)


@pytest.mark.parametrize("flip", [0.3, 0.1, 1e-3, 1e-5])
@pytest.mark.parametrize("noise", [0.01, 0.15, 0.4])
def test_the_binary_symmetric_channel(flip, noise):
    beta, complexity, relevance = symmetric_optimum(flip, noise)
    for target in ({"complexity": complexity}, {"relevance": relevance}):
        found = ib.solve(symmetric_channel(flip), **target)
        assert (found.complexity, found.relevance) == pytest.approx(
            (complexity, relevance), abs=1e-8
        )
        assert found.beta - 1 == pytest.approx(beta - 1, rel=1e-3)
        assert found.n_clusters == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_a_target_gives_the_solution_of_its_beta(family):
    joint = make_table(family, 20, 12, 3)
    direct = ib.solve(joint, 2.5 * ib.onset(joint).beta)
    found = ib.solve(sparse.csr_array(joint), complexity=direct.complexity)
    assert found.complexity == pytest.approx(direct.complexity, abs=1e-10)
    assert found.relevance == pytest.approx(direct.relevance, abs=1e-6)
    assert found.beta == pytest.approx(direct.beta, rel=0.01)
    assert found.n_clusters <= direct.n_clusters + 1


def test_limits_on_the_clusters_and_the_ends_of_the_curve():
    joint = make_table("smooth", 12, 9, 0)
    information = reference.information(joint)
    assert ib.solve(joint, complexity=50).relevance == pytest.approx(information)
    assert ib.solve(joint, relevance=information).relevance == pytest.approx(information)
    assert ib.solve(np.ones((3, 3)), complexity=1).n_clusters == 1
    found = ib.solve(np.eye(4), complexity=0.5, n_clusters=2)
    assert (found.n_clusters, found.complexity, found.relevance) == pytest.approx((2, 0.5, 0.5))
    found = ib.solve(joint, complexity=1, alpha=0)
    assert 0 < found.entropy <= 1
    assert set(found.encoder.flat) == {0, 1}
    assert ib.solve(joint, relevance=information / 2, alpha=0).relevance >= information / 2


def test_a_stack_of_targets():
    tables = torch.tensor(np.stack([make_table("smooth", 7, 7, 0), np.eye(7)])).float()
    found = ib.solve(tables, complexity=[0.3, 0.9])
    assert found.encoder.dtype == torch.float32
    assert_allclose(ib.evaluate(tables, found.encoder).complexity, [0.3, 0.9], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of"),
        ({"beta": 2, "complexity": 1}, "got beta and complexity"),
        ({"complexity": -1}, "complexity is -1"),
        ({"relevance": 2}, r"I\(X;Y\) is 1.386"),
        ({"relevance": 1, "n_clusters": 2}, "with 2 clusters is 0.693"),
        ({"relevance": 1, "accelerate": False}, "accelerate=False"),
    ],
)
def test_bad_targets(options, message):
    with pytest.raises(ValueError, match=message):
        ib.solve(np.eye(4), **options)


def test_an_optimal_encoder_fits_its_own_beta_on_any_grid():
    joint = make_table("smooth", 15, 10, 1)
    beta = 3.3 * ib.onset(joint).beta
    encoder = ib.solve(joint, beta).encoder[:, ::-1]
    for betas in (None, [1.0], [1e4]):
        fit = ib.curve(joint, betas).fit(encoder)
        assert fit.beta == pytest.approx(beta, rel=2e-3)
        assert (fit.epsilon, fit.gnid) == pytest.approx((0, 0), abs=1e-4)


@pytest.mark.parametrize("alpha", [1, 0])
def test_a_fit_agrees_with_a_search_of_a_fine_grid(alpha):
    joint, labels = make_table("smooth", 12, 9, 2), np.arange(12) // 5
    fit = ib.curve(joint, alpha=alpha).fit(labels)
    fine = ib.curve(joint, np.geomspace(fit.beta / 2, fit.beta * 2, 401), alpha=alpha)
    own = ib.evaluate(joint, labels)
    excess = own.complexity - fine.beta * own.relevance - fine.objective
    assert fit.beta == pytest.approx(fine.beta[excess.argmin()], rel=0.005)
    assert fit.epsilon == pytest.approx(excess.min() / fit.beta, abs=1e-5)

    def shared(one, other):
        return reference.information(np.einsum("x,xw,xv->wv", joint.sum(1), one, other))

    w, v = own.encoder, fit.solution.encoder
    assert fit.gnid == pytest.approx(1 - shared(w, v) / max(shared(w, w), shared(v, v)))


def test_the_trivial_and_the_identity_encoder_fit_the_ends():
    joint = make_table("random", 6, 5, 0)
    found = ib.curve(joint)
    trivial, identity = found.fit([0] * 6), found.fit(np.arange(6))
    assert (trivial.beta, trivial.epsilon, trivial.gnid) == (found.beta[0], 0, 0)
    assert (identity.epsilon, identity.gnid) == pytest.approx((0, 0), abs=1e-6)
