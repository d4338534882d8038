"""The fused network kernels against plain torch in float64, on the CPU and on GPUs."""

import numpy as np
import pytest
import torch

from infobottle.pricing.data.panel import month_rows
from infobottle.pricing.models.packing import pack, pack_returns
from infobottle.pricing.networks.fused_pass import MonthLoss, Processor, Stack
from infobottle.pricing.networks.parameters import Architecture
from infobottle.pricing.networks.training import Trainer
from reference import pricing as reference
from support.devices import GPUS, take
from support.panels import ragged_panel

PENALTIES = np.array([[0.0, 1e-3], [0.02, 1e-4]], np.float32)
SCALE = 0.1


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.kernel), *GPUS[::2]])
def processor(request):
    processor = Processor(take(request.param).device)
    with processor.working():
        yield processor


class Case:
    """Two models, with and without a bottleneck, on months of the given sizes."""

    def __init__(self, processor, counts, width, hidden, k, mixes, unknown=0.1):
        self.panel = ragged_panel(counts, width, unknown=unknown)
        self.shape = Architecture(width, hidden, k, (width + 1) * mixes)
        packed = pack(self.panel, SCALE, chunks=True, leave_out=mixes)
        self.stack = Stack(self.shape, packed, processor)
        generator = np.random.default_rng(1)
        start = np.array([self.shape.initial(generator) for _ in PENALTIES])
        self.start = (start + generator.normal(0, 0.05, start.shape)).astype(np.float32)
        self.models = processor.put(self.start.copy()), processor.put(PENALTIES)

    def weights(self, model):
        named = self.shape.split(self.start.astype(np.float64))
        return {name: torch.tensor(part[model], requires_grad=True) for name, part in named.items()}

    def month(self, t):
        rows = month_rows(self.panel, t)
        z, r = self.panel.characteristics[rows].astype(float), self.panel.returns[rows] / SCALE
        return z, r, ~np.isnan(r)

    def loss(self, weights, model, t):
        z, r, known = self.month(t)
        arrays = map(torch.tensor, (z, r, reference.managed_portfolios(z[known], r[known])))
        return reference.loss(weights, *arrays, *PENALTIES[model].tolist(), known)

    def flat(self, named):
        return self.shape.join({name: part.numpy(force=True)[None] for name, part in named})[0]


SHAPES = [
    pytest.param([17, 257], 7, (17,), 3, marks=pytest.mark.sanitize),
    ([130, 40], 1, (), 1),
    ([129], 9, (), 7),
    ([128, 30], 17, (32, 16, 8), 6),
    ([300], 94, (32,), 24),
    ([60], 5, (7,) * 10, 2),
    ([140], 3, (150, 130), 2),  # too wide for a GPU's shared memory
]


@pytest.mark.parametrize("mixes", [True, False])
@pytest.mark.parametrize(("counts", "width", "hidden", "k"), SHAPES)
def test_loss_and_gradient_match_autograd(processor, counts, width, hidden, k, mixes):
    case = Case(processor, counts, width, hidden, k, mixes)
    parameters, penalties = case.models
    parameters.requires_grad_()
    upstream = [0.5, 2.0]
    for t, month in enumerate(case.stack.positions):
        loss = MonthLoss.apply(parameters, case.stack, penalties, month)
        (gradient,) = torch.autograd.grad(loss @ processor.put(np.array(upstream)), parameters)
        for model in range(2):
            weights = case.weights(model)
            expected = case.loss(weights, model, t)
            (upstream[model] * expected).backward()
            slopes = case.flat((name, part.grad) for name, part in weights.items())
            assert loss[model].item() == pytest.approx(expected.item(), rel=2e-5)
            tolerance = 3e-4 * abs(slopes).max()
            np.testing.assert_allclose(gradient[model].cpu(), slopes, rtol=0, atol=tolerance)


def test_many_chunks_to_a_slice(processor):
    case = Case(processor, [2100, 700], 4, (8, 4), 2, False)
    gradient = torch.empty_like(case.models[0])
    for t, month in enumerate(case.stack.positions):
        case.stack.run(*case.models, month, loss=processor.empty(2), gradient=gradient)
        weights = case.weights(1)
        case.loss(weights, 1, t).backward()
        slopes = case.flat((name, part.grad) for name, part in weights.items())
        np.testing.assert_allclose(gradient[1].cpu(), slopes, atol=1e-5)


@pytest.mark.parametrize("mixes", [True, False])
@pytest.mark.parametrize(
    ("count", "hidden"), [pytest.param(150, (9, 5), marks=pytest.mark.sanitize), (7, ())]
)
def test_held_out_values_equal_refits_without_each_stock(processor, count, hidden, mixes):
    case = Case(processor, [count], 11, hidden, 3, mixes)
    premia = np.array([[0.1, -0.2, 0.3]] * 2)
    factors, rows = case.stack.explain(*case.models, 0, processor.put(premia), 1)
    summary = case.stack.summaries(*case.models)[0]
    errors = case.stack.held_out_errors(*case.models)
    z, r, known = case.month(0)
    for model, (bottleneck, _) in enumerate(PENALTIES):
        weights = {name: part.detach() for name, part in case.weights(model).items()}
        units, mean, log_variance = reference.network(weights, torch.tensor(z))
        variance = log_variance.exp()[known] * float(bottleneck > 0)
        gram = reference.normal_equations(mean[known], variance).numpy()
        mean = mean.numpy()

        def factors_from(kept, weights=weights, mean=mean, gram=gram):
            if mixes:
                x = reference.managed_portfolios(z[kept], r[kept], known.sum())
                return weights["mixing"].numpy() @ x
            left = mean[known & ~kept]
            return np.linalg.solve(gram - left.T @ left, mean[kept].T @ r[kept])

        full = factors_from(known)
        held_out = [mean[i] @ factors_from(known & (np.arange(count) != i)) for i in range(count)]
        expected = np.array([mean @ full, held_out, mean @ premia[model]])
        np.testing.assert_allclose(factors[model], full, atol=2e-4)
        np.testing.assert_allclose(rows[model][:, known], expected[:, known], atol=1e-3)
        np.testing.assert_allclose(rows[model, ::2], expected[::2], atol=1e-4)
        assert errors[model] == pytest.approx(np.nansum((r - held_out) ** 2), rel=1e-3)
        sums = [(mean[known] ** 2).sum(axis=0), variance.sum(0)]
        np.testing.assert_allclose(summary[model, 1:], sums, rtol=1e-4)
        for stack in case.stack, Stack(case.shape, pack_returns(case.panel, SCALE, 0), processor):
            activations = np.hstack(stack.activations(case.models[0][model : model + 1]))
            np.testing.assert_allclose(activations, np.hstack([*units, mean]), atol=1e-5)


@pytest.mark.parametrize("hidden", [pytest.param((9, 5), marks=pytest.mark.sanitize), ()])
def test_each_characteristic_is_taken_out_in_turn(processor, hidden, monkeypatch):
    monkeypatch.setattr("infobottle.pricing.networks.fused_pass._VARIANT_ROWS", 1500)
    case = Case(processor, [20, 150], 4, hidden, 2, True)
    factors = np.array([[0.1, -0.2], [0.3, 0.1]])
    found = np.concatenate(list(case.stack.without_each(case.models[0], 1, factors)))
    for fitted, mask in zip(found, 1 - np.eye(5, 4), strict=True):
        z = torch.tensor(case.month(1)[0] * mask)
        means = [reference.network(case.weights(m), z)[1].numpy(force=True) for m in range(2)]
        np.testing.assert_allclose(fitted, np.einsum("sik,sk->i", means, factors) / 2, atol=1e-5)


@pytest.mark.parametrize("mixes", [True, False])
def test_steps_match_torch_adam_through_uneven_months_and_dropped_models(processor, mixes):
    case = Case(processor, [40, 300, 129], 5, (8,), 2, mixes)
    trainer = Trainer(case.stack, case.start, PENALTIES, 0.01)
    trainer.epoch(np.array([2, 0, 1, 0]))
    trainer.keep(np.array([1]))
    trainer.epoch(np.array([0, 1, 2]))
    weights = case.weights(1)
    optimiser = torch.optim.Adam(weights.values(), 0.01)
    for t in [2, 0, 1, 0, 0, 1, 2]:
        optimiser.zero_grad()
        case.loss(weights, 1, t).backward()
        optimiser.step()
    result = trainer.parameters.numpy(force=True)
    np.testing.assert_allclose(result, [case.flat(weights.items())], atol=1e-4)


@pytest.mark.kernel
@pytest.mark.parametrize("width", [0, 1, 7, 17, 94])
def test_moments_and_portfolios(width):
    panel = ragged_panel([1, 7, 257, 128], width, unknown=0.1)
    packed = pack(panel, 2.0, moments=True, portfolios=True)
    for t, (z, r) in enumerate(reference.months_of(panel)):
        design = reference.instruments(z)
        expected = design.T @ np.column_stack([design, r / 2])
        np.testing.assert_allclose(packed.moments[t], expected, atol=1e-6 * len(z))
        expected = reference.managed_portfolios(z, r / 2)
        np.testing.assert_allclose(packed.portfolios[t], expected, atol=1e-6)
