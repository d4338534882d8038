"""Training the pricing networks on the GPU. The time of a whole fit is shared among its steps."""

import pytest

from baselines.training import R2_TOLERANCE, Fit
from floors import Floor
from support.panels import ragged_panel

N_MODELS, N_EPOCHS = 50, 50
UNEVEN = [900, 8600, 2500, 7400, 5100, 1300, 6700, 7500] * 3


@pytest.mark.against("PyTorch, batched, as a CUDA graph", "PyTorch, batched")
@pytest.mark.parametrize(
    ("name", "stocks", "counts", "width", "k", "target"),
    [
        ("Autoencoder", "5,000", [5000] * 24, 94, 6, 150),
        ("NeuralIPCA", "900 to 8,600", UNEVEN, 94, 24, None),
        ("Autoencoder", "200", [200] * 24, 50, 6, 150),
    ],
)
def test_step(compare, name, stocks, counts, width, k, target):
    fit = Fit(name, ragged_panel(counts, width), k, N_MODELS, N_EPOCHS, device="cuda")
    compare(
        f"{name} step, {stocks} × {width}, K = {k}, {N_MODELS} models",
        fit.ours,
        lambda: fit.pytorch(batch=N_MODELS, graph=True),
        lambda: fit.pytorch(batch=N_MODELS),
        error=fit.r2_shortfall,
        tolerance=R2_TOLERANCE,
        target=target,
        floor=Floor(flops=fit.step_flops() * fit.n_steps, dtype="float32"),
        per=fit.n_steps,
        rounds=3,
    )
