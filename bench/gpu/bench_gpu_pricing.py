"""Training the pricing networks on the GPU, per model and step."""

import pytest

from pricing_steps import Epochs, compare_steps

EVEN, UNEVEN = [5000] * 8, [900, 8600, 2500, 7400, 5100, 1300, 6700, 7500]


@pytest.mark.parametrize(
    ("name", "counts", "width", "n_models", "k", "target"),
    [
        ("Autoencoder", EVEN, 94, 50, 6, 150),
        ("NeuralIPCA", UNEVEN, 94, 50, 24, None),
        ("Autoencoder", [200] * 8, 50, 50, 6, 150),
    ],
)
def test_step(compare, name, counts, width, n_models, k, target):
    epochs = Epochs(counts, width, n_models, k=k, mixes=name == "Autoencoder", device="cuda")
    size = f"{counts[0]:,}" if len(set(counts)) == 1 else f"{min(counts):,} to {max(counts):,}"
    compare_steps(
        compare, f"{name} step, {size} × {width}, K = {k}, {n_models} models", epochs, target
    )
