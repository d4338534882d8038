"""Mutual information on the GPU."""

import pytest

import infobottle as ib
from floors import Floor

torch = pytest.importorskip("torch")
digamma = torch.special.digamma


def sample(n_groups, n, widths, dtype):
    generator = torch.Generator("cuda").manual_seed(0)

    def normal(width):
        return torch.randn(n_groups * n, width, generator=generator, device="cuda", dtype=dtype)

    layers = [normal(width) for width in widths]
    return layers, layers[0][:, :1] + normal(1), torch.arange(n_groups * n, device="cuda") // n


def distances(a, b):
    """Broadcasting is faster than cdist, and in few dimensions a running maximum is faster yet."""
    if a.shape[1] > 8:
        return torch.linalg.vector_norm(a[:, None] - b, torch.inf, 2)
    found = (a[:, :1] - b[:, 0]).abs_()
    for column in range(1, a.shape[1]):
        torch.maximum(found, (a[:, column, None] - b[:, column]).abs_(), out=found)
    return found


def torch_ksg(x, y, k=3):
    n, x, y = len(x), x / x.std(0), y / y.std(0)
    total = 0
    step = max(1, 2**30 // (n * x.shape[1]))
    for first in range(0, n, step):
        in_x, in_y = (distances(v[first : first + step], v) for v in (x, y))
        radius = torch.maximum(in_x, in_y).topk(k + 1, largest=False).values[:, -1:]
        total += sum(digamma((d < radius).sum(1).double()).sum() for d in (in_x, in_y))
    return digamma(torch.tensor([n, k], dtype=torch.float64)).sum().item() - total / n


@pytest.mark.against("PyTorch")
@pytest.mark.parametrize(
    ("n_groups", "n", "d", "dtype", "target"),
    [
        (400, 5000, 32, "float32", 100),
        (20, 5000, 32, "float64", 1),
        (1, 100_000, 1, "float32", 1),
        (1, 2000, 128, "float32", 1),
        (1, 500, 2, "float64", 1),
    ],
)
def test_ksg(compare, n_groups, n, d, dtype, target):
    (x,), y, groups = sample(n_groups, n, [d], getattr(torch, dtype))

    def loop():
        return torch.stack([torch_ksg(*pair) for pair in zip(x.split(n), y.split(n), strict=True)])

    compare(
        f"KSG, {n_groups} × n = {n:,}, d = {d}, {dtype}",
        lambda: ib.mutual_information(x, y, groups=groups, method="ksg"),
        loop,
        tolerance=1e-3 if dtype == "float32" else 1e-12,
        target=target,
        slow_baseline=n_groups > 100,
    )


def torch_linear(layers, y, n_groups):
    """Batched over groups, which needs them equal in size, free of ties and of full rank."""

    def whitener(centred):
        return torch.linalg.cholesky_ex((centred.mT @ centred).double()).L

    y = y.view(n_groups, -1)
    n = y.shape[1]
    ladder = torch.linspace(-1, 1, n, device="cuda", dtype=y.dtype).expand_as(y)
    ranks = torch.empty_like(y).scatter_(1, y.argsort(1), ladder)
    target = torch.stack([ranks, ranks * ranks], 2)
    target = target - target.mean(1, keepdim=True)
    target = target / target.norm(dim=1, keepdim=True)
    j = torch.tensor([1.0, 2.0], dtype=torch.float64)
    values = []
    for x in layers:
        x = x.view(n_groups, n, -1)
        x = x - x.mean(1, keepdim=True)
        cross = torch.linalg.solve_triangular(whitener(x), (x.mT @ target).double(), upper=False)
        left = torch.eye(2, device="cuda") - cross.mT @ cross
        bias = (digamma((n - j) / 2) - digamma((n - x.shape[2] - j) / 2)).sum().item()
        values.append(-0.5 * ((left[:, 0, 0] * left[:, 1, 1] - left[:, 0, 1] ** 2).log() + bias))
    return torch.stack(values)


@pytest.mark.against("PyTorch, batched")
@pytest.mark.parametrize(
    ("n_groups", "n", "widths", "dtype"),
    [
        (400, 3000, [32] * 10, "float32"),
        (60, 200, [50, 32, 16, 6], "float32"),
        (1, 1_000_000, [32], "float32"),
        (1, 20_000, [512], "float32"),
    ],
)
def test_linear(compare, n_groups, n, widths, dtype):
    layers, y, groups = sample(n_groups, n, widths, getattr(torch, dtype))
    groups = groups if n_groups > 1 else None
    compare(
        f"linear, {n_groups} × n = {n:,}, d = {max(widths)}, layers = {len(widths)}, {dtype}",
        lambda: ib.layerwise_information(layers, y, groups=groups, method="linear").values,
        lambda: torch_linear(layers, y, n_groups),
        tolerance=1e-4,
        target=1,
        floor=Floor(n_bytes=sum(layer.nbytes for layer in layers)),
    )


@pytest.mark.against("infobottle, every CPU core")
def test_auto(compare):
    """No other library has this estimator, so the rival is to copy the layers to the host."""
    layers, y, groups = sample(400, 3000, [32] * 10, torch.float32)

    def on_cpu():
        found = ib.layerwise_information([x.cpu() for x in layers], y.cpu(), groups=groups.cpu())
        return found.values.cuda()

    compare(
        "auto, 400 × n = 3,000, d = 32, layers = 10, float32",
        lambda: ib.layerwise_information(layers, y, groups=groups).values,
        on_cpu,
        tolerance=1e-2,
        target=1,
        rounds=3,
    )
