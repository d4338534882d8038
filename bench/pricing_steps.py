"""One epoch of the fused stack, and of an ordinary eager PyTorch loop on the same loss."""

import numpy as np
import torch

from infobottle.pricing.models.packing import pack
from infobottle.pricing.networks.fused_pass import Processor, Stack
from infobottle.pricing.networks.parameters import Architecture
from infobottle.pricing.networks.training import Trainer
from reference import pricing as reference
from support.panels import ragged_panel

BOTTLENECK, L1, RATE, SCALE = 1e-3, 1e-4, 0.01, 0.1


class Epochs:
    """Both sides start from the same weights, and each call carries on training."""

    def __init__(self, counts, width, n_models, hidden=(32,), k=6, mixes=True, device="cpu"):
        panel = ragged_panel(counts, width)
        self.shape = shape = Architecture(width, hidden, k, (width + 1) * mixes)
        self.processor = processor = Processor.open(device, 0)
        self.order, self.n_models = np.arange(len(counts)), n_models
        generator = np.random.default_rng(0)
        self.start = np.array([shape.initial(generator) for _ in range(n_models)])
        stack = Stack(shape, pack(panel, SCALE, chunks=True, portfolios=True), processor)
        self.trainer = Trainer(stack, self.start, np.tile([BOTTLENECK, L1], (n_models, 1)), RATE)
        self.months = [
            (processor.put(z), processor.put(r / SCALE), x)
            for (z, r), x in zip(reference.months_of(panel), stack.portfolios, strict=True)
        ]
        # The first layer needs no gradient of its input; every other layer has three products.
        sizes = np.multiply(shape.widths, (*hidden, 2 * k))
        self.flops = 2 * np.mean(counts) * (3 * sizes.sum() - sizes[0] + k * k * (not mixes))

    def ours(self):
        """An epoch of every model. Returns the first one's parameters."""
        with self.processor.working():
            self.trainer.epoch(self.order)
        return self.trainer.parameters[0]

    def eager(self, **options):
        """A function that runs an epoch of one model, and returns its parameters."""
        named = self.shape.split(self.start[:1].copy()).items()
        weights = {name: self.processor.put(part[0]).requires_grad_() for name, part in named}
        optimiser = torch.optim.Adam(weights.values(), RATE, **options)

        def epoch():
            for month in self.months:
                optimiser.zero_grad()
                reference.loss(weights, *month, BOTTLENECK, L1).backward()
                optimiser.step()
            return torch.cat([part.detach().ravel() for part in weights.values()])

        return epoch


def compare_steps(compare, work, epochs, target=None):
    """The time for one model's step. The error is the median gap in weights after one epoch."""
    gap = (epochs.ours() - epochs.eager()()).abs().median().item()
    share = epochs.n_models

    def scaled(epoch):
        return lambda: [epoch() for _ in range(share)]

    baselines = {
        "eager PyTorch": epochs.eager(),
        "eager PyTorch, fused Adam": epochs.eager(fused=True),
    }
    return compare(
        work,
        epochs.ours,
        {name: scaled(epoch) for name, epoch in baselines.items()},
        error=lambda *_: gap,
        target=target,
        per=share * len(epochs.order),
        flops=epochs.flops,
        dtype="f4",
    )
