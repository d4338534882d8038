"""``infobottle.nn`` against torch's distributions, finite differences and the Gaussian curve."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.distributions import Normal, kl_divergence

import infobottle as ib
from infobottle.nn import Bottleneck, kl_matrix


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_sample_and_the_rate():
    layer, h = Bottleneck(4, 3), torch.randn(2, 4).expand(20_000, 2, 4)
    mean, std = (part.detach()[0] for part in layer.encode(h))
    z, rate = (part.detach() for part in layer(h))
    assert_allclose(z.mean(0), mean, atol=0.03)
    assert_allclose(z.std(0), std, rtol=0.03)
    assert_allclose(rate[0], kl_divergence(Normal(mean, std), Normal(0, 1)).sum(-1), rtol=1e-5)
    assert_allclose(layer.eval()(h)[0].detach()[0], mean)
    with pytest.raises(ValueError, match="last axis must be 4"):
        layer(torch.ones(5, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_large_inputs_give_a_finite_rate(dtype):
    layer = Bottleneck(4, 3, dtype=dtype)
    rate = layer(1000 * torch.randn(50, 4, dtype=dtype))[1]
    assert rate.isfinite().all()


@pytest.mark.parametrize("beta", [1.2, 3, 8])
def test_training_on_gaussian_data_reaches_the_gaussian_curve(beta):
    correlations = torch.tensor([0.8, 0.5])
    x, noise = torch.randn(2, 4000, 2)
    y = correlations * x + (1 - correlations**2).sqrt() * noise
    layer, decoder = Bottleneck(2, 2), torch.nn.Linear(2, 2)
    log_std = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.Adam([*layer.parameters(), *decoder.parameters(), log_std], lr=0.05)
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 300)
        z, rate = layer(x)
        loss = -Normal(decoder(z), log_std.exp()).log_prob(y).sum(1).mean()
        optimizer.zero_grad()
        (rate.mean() + beta * loss).backward()
        optimizer.step()
    covariance = np.cov(torch.cat([x, y], 1).T)
    entropy = 0.5 * np.linalg.slogdet(2 * np.pi * np.e * covariance[2:, 2:])[1]
    exact = ib.gaussian_curve(covariance, 2, [beta])
    assert rate.mean().item() == pytest.approx(exact.complexity[0], abs=0.04)
    assert entropy - loss.item() == pytest.approx(exact.relevance[0], abs=0.03)


def test_kl_matrix_matches_the_native_one_with_zeros_and_stacks():
    p, q = (torch.rand(*shape, dtype=torch.float64) for shape in [(2, 1, 9, 6), (3, 7, 6)])
    p, q = p * (p > 0.3), q * (q > 0.1)
    expected = ib.kl_matrix(p, q)
    assert 0 < expected.isinf().sum() < expected.numel()
    assert_allclose(kl_matrix(p, q), expected, atol=1e-14)
    assert (kl_matrix(p.float(), p.float()) >= 0).all()
    with torch.autocast("cpu"):
        assert_allclose(kl_matrix(p.float(), q.float()), expected, atol=1e-5)


def test_kl_matrix_has_first_and_second_derivatives():
    rows = [(torch.rand(n, 4, dtype=torch.float64) + 0.1).requires_grad_() for n in (3, 2)]
    assert torch.autograd.gradcheck(kl_matrix, rows)
    assert torch.autograd.gradgradcheck(kl_matrix, rows)


def test_gradients_at_zeros_are_the_limits_of_those_nearby():
    def gradients(far):
        p_logits = torch.tensor([[0.0, 1, far], [2, far, far]], requires_grad=True)
        q_logits = torch.tensor([[1.0, 0, far], [0, 1, 2]], requires_grad=True)
        total = kl_matrix(p_logits.softmax(1), q_logits.softmax(1)).sum()
        return torch.cat(torch.autograd.grad(total, [p_logits, q_logits]))

    assert_allclose(gradients(-torch.inf), gradients(-30), atol=1e-6)


def test_an_infinite_divergence_spoils_no_other_gradient():
    p = torch.tensor([[0.5, 0.5]], requires_grad=True)
    q = torch.tensor([[1.0, 0.0], [0.2, 0.8]], requires_grad=True)
    # A soft assignment gives the infinitely distant row no weight.
    (-kl_matrix(p, q)).logsumexp(1).backward()
    assert_allclose(q.grad, [[0, 0], [1.5, -0.375]], atol=1e-6)
    assert_allclose(p.grad, [[-np.log(2), np.log(2)]], atol=1e-6)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([[1.0, -1.0]], r"p\[0, 1\] is -1"),
        ([[0, 0]], "all zero"),
        ([[1, 2, 3]], "equally long"),
        ([1, 2], "in rows"),
        ([[[1, 2]]] * 2, "must broadcast"),
    ],
)
def test_kl_matrix_names_bad_input(p, message):
    with pytest.raises(ValueError, match=message):
        kl_matrix(torch.tensor(p), torch.ones(3, 4, 2))
