"""The information plane of a network, by bins and by noise, and the cost of recording it."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import entropy

import infobottle as ib
from floors import Floor, one_read

N_CLASSES, BINS, BLOCK_ROWS = 10, 30, 256


def make_layers(n, widths):
    """Tanh layers around the centres of the classes, whose rows are sorted by class."""
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(N_CLASSES, size=n))
    layers = [3 * rng.normal(size=(N_CLASSES, d))[y] + rng.normal(size=(n, d)) for d in widths]
    return [np.tanh(layer).astype(np.float32) for layer in layers], y


def plane(layers, y, **options):
    found = ib.information_plane(layers, y, **options)
    return np.c_[found.complexity, found.relevance]


def binned(layer, y, number_rows):
    low, high = float(layer.min()), float(layer.max())
    codes = np.minimum((layer - low) * (BINS / (high - low)), BINS - 1).astype(np.uint8)
    cells = number_rows(codes.view(f"V{layer.shape[1]}")[:, 0])
    pairs = cells * N_CLASSES + y
    h_t, h_y, h_ty = (entropy(np.unique_counts(one).counts) for one in (cells, y, pairs))
    return h_t, h_t + h_y - h_ty


@pytest.mark.against("NumPy", "pandas")
def test_plane_by_bins(compare):
    layers, y = make_layers(10_000, [256, 64, 16, 4])

    def by_sorting(rows):
        return np.unique_inverse(rows).inverse_indices

    def by_hashing(rows):
        return pd.factorize(rows.astype(object))[0]

    compare(
        "information_plane, 4 layers of 10,000 rows, 30 bins",
        lambda: plane(layers, y, bins=BINS),
        lambda: [binned(layer, y, by_sorting) for layer in layers],
        lambda: [binned(layer, y, by_hashing) for layer in layers],
        tolerance=1e-3,
        floor=one_read(*layers),
    )


def with_noise(xp, layer, y, noise):
    """The upper bounds alone, from float32 products in blocks. ``xp`` is NumPy or torch."""
    points = xp.asarray((layer - layer.mean(0)) / noise)
    half_norms = (points * points).sum(1) / 2
    bounds = np.searchsorted(y, np.arange(N_CLASSES + 1))
    total = in_class = 0.0
    for first, last in pairwise(bounds):
        for start in range(first, last, BLOCK_ROWS):
            rows = slice(start, min(start + BLOCK_ROWS, last))
            weights = points[rows] @ points.T
            weights -= half_norms
            weights -= half_norms[rows, None]
            # The floor keeps exp away from subnormal results, which are slow.
            xp.exp(xp.clip(weights, -80, 0, out=weights), out=weights)
            total -= float(xp.log(weights.mean(1)).sum())
            in_class -= float(xp.log(weights[:, first:last].mean(1)).sum())
    return total / len(y), (total - in_class) / len(y)


@pytest.mark.against("NumPy", "torch")
def test_plane_by_noise(compare):
    n, widths, noise = 5000, [256, 64, 16, 4], 0.5
    layers, y = make_layers(n, widths)
    compare(
        "information_plane, 4 layers of 5,000 rows, noise",
        lambda: plane(layers, y, noise=noise),
        lambda: [with_noise(np, layer, y, noise) for layer in layers],
        lambda: [with_noise(torch, layer, y, noise) for layer in layers],
        tolerance=1e-3,
        floor=Floor(flops=n * n * sum(widths), dtype="float32"),
        rounds=3,
    )


@pytest.mark.against("torch hooks")
def test_recording(compare):
    torch.manual_seed(0)
    block = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model = torch.nn.TransformerEncoder(block, 4, enable_nested_tensor=False).eval()
    x, padding = torch.randn(64, 32, 128), torch.arange(32) >= torch.randint(8, 33, (64, 1))

    @torch.no_grad()
    def ours():
        with ib.record_layers(model, "layers.*", reduce="mean", include_input=False) as layers:
            model(x, src_key_padding_mask=padding)
        return torch.stack(list(layers.values()))

    @torch.no_grad()
    def theirs():
        means, real = [], ~padding[..., None]

        def keep(module, args, output):
            means.append((output * real).sum(1) / real.sum(1))

        hooks = [layer.register_forward_hook(keep) for layer in model.layers]
        model(x, src_key_padding_mask=padding)
        for hook in hooks:
            hook.remove()
        return torch.stack(means)

    compare("record_layers, 64 padded sentences through 4 blocks", ours, theirs, tolerance=1e-5)
