"""The fused network kernels against plain torch in float64, on the CPU and on GPUs."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from infobottle import _native
from infobottle.pricing.data.panel import month_rows
from infobottle.pricing.models.packing import pack, pack_returns
from infobottle.pricing.networks.device import ComputeDevice
from infobottle.pricing.networks.fused_pass import FusedPass, MonthLoss
from infobottle.pricing.networks.parameters import Architecture
from infobottle.pricing.networks.trainer import Trainer
from reference import pricing as reference
from support.devices import GPUS, take
from support.panels import ragged_panel

PENALTIES = np.array([[0.0, 1e-3, 0.02], [0.02, 1e-4, 3e-3]], np.float32)
SCALE = 0.1


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.kernel), *GPUS[::2]])
def device(request):
    device = ComputeDevice(take(request.param).device)
    with device.working():
        yield device


class Case:
    """Two models, with and without a bottleneck, on months of the given sizes."""

    def __init__(self, device, counts, width, hidden, k, mixes, unknown=0.1):
        self.panel = ragged_panel(counts, width, unknown=unknown)
        self.shape = Architecture(width, hidden, k, (width + 1) * mixes)
        packed = pack(self.panel, SCALE, chunks=True, leave_out=mixes)
        self.months = FusedPass(self.shape, packed, device)
        generator = np.random.default_rng(1)
        start = np.array([self.shape.initial(generator) for _ in PENALTIES])
        self.start = (start + generator.normal(0, 0.05, start.shape)).astype(np.float32)
        self.models = device.put(self.start.copy()), device.put(PENALTIES)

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
def test_loss_and_gradient_match_autograd(device, counts, width, hidden, k, mixes):
    case = Case(device, counts, width, hidden, k, mixes)
    parameters, penalties = case.models
    parameters.requires_grad_()
    upstream = [0.5, 2.0]
    for t, month in enumerate(case.months.positions):
        loss = MonthLoss.apply(parameters, case.months, penalties, month)
        (gradient,) = torch.autograd.grad(loss @ device.put(np.array(upstream)), parameters)
        for model in range(2):
            weights = case.weights(model)
            expected = case.loss(weights, model, t)
            (upstream[model] * expected).backward()
            expected_gradient = case.flat((name, part.grad) for name, part in weights.items())
            assert loss[model].item() == pytest.approx(expected.item(), rel=2e-5)
            tolerance = 3e-4 * abs(expected_gradient).max()
            np.testing.assert_allclose(
                gradient[model].cpu(), expected_gradient, rtol=0, atol=tolerance
            )


def test_many_chunks_to_a_slice(device):
    case = Case(device, [2100, 700], 4, (8, 4), 2, False)
    gradient = torch.empty_like(case.models[0])
    for t, month in enumerate(case.months.positions):
        case.months.run(*case.models, month, loss=device.empty(2), gradient=gradient)
        weights = case.weights(1)
        case.loss(weights, 1, t).backward()
        expected_gradient = case.flat((name, part.grad) for name, part in weights.items())
        np.testing.assert_allclose(gradient[1].cpu(), expected_gradient, atol=1e-5)


@pytest.mark.parametrize("mixes", [True, False])
@pytest.mark.parametrize(
    ("count", "hidden"), [pytest.param(150, (9, 5), marks=pytest.mark.sanitize), (7, ())]
)
def test_held_out_values_equal_refits_without_each_stock(device, count, hidden, mixes):
    case = Case(device, [count], 11, hidden, 3, mixes)
    premia = np.array([[0.1, -0.2, 0.3]] * 2)
    factors, rows = case.months.explain(*case.models, 0, device.put(premia), 1)
    summaries = case.months.summaries(*case.models)
    errors = case.months.held_out_errors(*case.models)
    z, r, known = case.month(0)
    for model, (bottleneck, *_) in enumerate(PENALTIES):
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
        found = [summaries[name][0, model] for name in ("mean_squares", "variances")]
        np.testing.assert_allclose(found, sums, rtol=1e-4)
        for months in (
            case.months,
            FusedPass(case.shape, pack_returns(case.panel, SCALE), device),
        ):
            activations = np.hstack(months.activations(case.models[0][model : model + 1]))
            np.testing.assert_allclose(activations, np.hstack([*units, mean]), atol=1e-5)


@pytest.mark.parametrize("hidden", [pytest.param((9, 5), marks=pytest.mark.sanitize), ()])
def test_each_characteristic_is_taken_out_in_turn(device, hidden, monkeypatch):
    monkeypatch.setattr("infobottle.pricing.networks.fused_pass._VARIANT_ROWS", 1500)
    case = Case(device, [20, 150], 4, hidden, 2, True)
    factors = np.array([[0.1, -0.2], [0.3, 0.1]])
    found = np.concatenate(list(case.months.without_each(case.models[0], 1, factors)))
    for fitted, mask in zip(found, 1 - np.eye(5, 4), strict=True):
        z = torch.tensor(case.month(1)[0] * mask)
        means = [reference.network(case.weights(m), z)[1].numpy(force=True) for m in range(2)]
        np.testing.assert_allclose(fitted, np.einsum("sik,sk->i", means, factors) / 2, atol=1e-5)


@pytest.mark.parametrize("mixes", [True, False])
def test_steps_match_torch_adam_through_uneven_months_and_dropped_models(device, mixes):
    case = Case(device, [40, 300, 129], 5, (8,), 2, mixes)
    trainer = Trainer(case.months, case.start, PENALTIES, 0.01, averaging=0.25)
    trainer.epoch(np.array([2, 0, 1, 0]))
    trainer.keep(np.array([1]))
    trainer.epoch(np.array([0, 1, 2]))
    weights = case.weights(1)
    optimiser = torch.optim.Adam(weights.values(), 0.01)
    average = 0
    for n_earlier, t in enumerate([2, 0, 1, 0, 0, 1, 2]):
        optimiser.zero_grad()
        case.loss(weights, 1, t).backward()
        optimiser.step()
        kept = min(0.25, n_earlier / (n_earlier + 10))
        average = kept * average + (1 - kept) * case.flat(weights.items())
    result = trainer.parameters.numpy(force=True)
    np.testing.assert_allclose(result, [case.flat(weights.items())], atol=1e-4)
    np.testing.assert_allclose(trainer.average.numpy(force=True), [average], atol=1e-4)
    assert abs(average - result).max() > 1e-3


def test_without_averaging_the_average_is_the_last_step(device):
    case = Case(device, [40], 5, (8,), 2, False)
    trainer = Trainer(case.months, case.start, PENALTIES, 0.01, averaging=0)
    trainer.epoch(np.zeros(3, int))
    assert torch.equal(trainer.average, trainer.parameters)


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_a_characteristic_whose_weights_are_zero_feels_no_group_penalty(device, hidden):
    case = Case(
        device, [40], 300, hidden, 2, False
    )  # more characteristics than a GPU block's threads
    first = case.shape.split(case.start)["hidden0.weight" if hidden else "head.weight"]
    first[:, 1] = 0
    parameters, month = device.put(case.start), case.months.positions[0]
    gradient = torch.empty_like(parameters)
    case.months.run(parameters, case.models[1], month, loss=device.empty(2), gradient=gradient)
    weights = case.weights(0)
    case.loss(weights, 0, 0).backward()
    expected = case.flat((name, part.grad) for name, part in weights.items())
    np.testing.assert_allclose(gradient[0].cpu(), expected, atol=1e-4)


@pytest.mark.parametrize("mixes", [True, False])
def test_joined_months_give_the_gradients_that_they_give_apart(device, mixes):
    case = Case(device, [40, 300, 129], 5, (8,), 2, mixes)
    early = pack(case.panel[:1], SCALE, chunks=True, portfolios=mixes)
    late = pack(case.panel[1:], SCALE, chunks=True, portfolios=mixes)
    joined = FusedPass(case.shape, early, device).followed_by(FusedPass(case.shape, late, device))
    for month in case.months.positions:
        found, expected = (torch.empty_like(case.models[0]) for _ in range(2))
        joined.run(*case.models, month, loss=device.empty(2), gradient=found)
        case.months.run(*case.models, month, loss=device.empty(2), gradient=expected)
        assert torch.equal(found, expected)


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


def job_tensors(case, device):
    """The tensors of a job with a gradient, on the first month."""
    parameters, penalties = case.models
    return {
        "months": device.put(case.months.table.view(np.int64), np.int64),
        "data": case.months.chunks,
        "portfolios": case.months.portfolios,
        "month": case.months.positions[0],
        "parameters": parameters,
        "penalties": penalties,
        "loss": device.empty(2),
        "gradient": torch.empty_like(parameters),
    }


def test_a_job_checks_every_tensor(device):
    case = Case(device, [20, 30], 3, (4,), 2, True)
    tensors = job_tensors(case, device)
    faults = [(name, tensor.bfloat16(), "has dtype") for name, tensor in tensors.items()]
    for name in "months", "data", "portfolios", "parameters", "loss", "gradient":
        faults.append((name, tensors[name][:1], "has .* values; it must have"))
        faults.append((name, torch.stack([tensors[name]] * 2, -1)[..., 0], "is not contiguous"))
    faults.append(("loss", tensors["loss"].to("meta"), "is on meta"))
    for name, tensor, message in faults:
        with pytest.raises(ValueError, match=f"^{name} {message}"):
            _native.NetworkJob(case.shape.shape, case.months.table, **tensors | {name: tensor})
    job = _native.NetworkJob(case.shape.shape, case.months.table, **tensors)
    job.set_workspace(device.empty(device.call("network_workspace", job) - 1))
    with pytest.raises(ValueError, match="workspace is too small"):
        device.call("run_network", job)


def test_a_job_keeps_its_tensors_alive(device):
    case = Case(device, [20], 3, (4,), 2, True)
    tensors = job_tensors(case, device)
    job = _native.NetworkJob(case.shape.shape, case.months.table, **tensors)
    gradient = weakref.ref(tensors.pop("gradient"))
    gc.collect()
    assert gradient() is not None
    del job
    assert gradient() is None


def test_the_gpu_refuses_a_job_of_another_layout(torch_gpu):
    device = ComputeDevice(torch_gpu.device)
    values = device.put(np.zeros((5, 3)))
    adam = _native.AdamJob(0.01, 0.99, device.put(np.ones(1), np.int64), *values)
    device.call("run_adam", adam)
    for job in adam, SimpleNamespace(capsule=values.__dlpack__()), 0:
        with pytest.raises(TypeError, match="layout is not this CUDA extension's"):
            device.call("run_network", job)
