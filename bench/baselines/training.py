"""Training the pricing networks in PyTorch, with many models in each product.

The loss is that of tests/reference/pricing.py, for one hidden layer and a bottleneck. Each step
also updates a moving average of the weights, which is what the validation months see. Every tensor
has the models on its first axis and the stocks on its last. On a GPU an epoch can be recorded once
and then replayed as a CUDA graph.
"""

import numpy as np
import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from infobottle import pricing
from reference import pricing as reference

HIDDEN, BOTTLENECK, L1, LEARNING_RATE = 32, 1e-3, 1e-4, 0.01
GROUP_PENALTY = 1e-4
#: Below the default, so that the average needs no warm-up to follow these short runs.
AVERAGING = 0.8
INITIAL_LOG_VARIANCE = -3.0
NORM_EPSILON = RIDGE = 1e-5
#: The two sides start from different weights, so their R² agree only roughly.
R2_TOLERANCE = 0.01


class Networks:
    """Autoencoders or, without ``mixes_portfolios``, NeuralIPCA models, and their optimiser."""

    def __init__(self, n_models, n_characteristics, n_factors, mixes_portfolios, device):
        def uniform(*shape):
            bound = shape[-1] ** -0.5
            return torch.empty(n_models, *shape, device=device).uniform_(-bound, bound)

        self.first = uniform(HIDDEN, n_characteristics)
        self.scale = torch.ones(n_models * HIDDEN, device=device)
        self.bias = torch.zeros_like(self.scale)
        self.head = uniform(2 * n_factors, HIDDEN)
        self.head_bias = uniform(2 * n_factors, 1) / HIDDEN**0.5
        self.head[:, n_factors:] = 0
        self.head_bias[:, n_factors:] = INITIAL_LOG_VARIANCE
        self.mixing = uniform(n_factors, n_characteristics + 1) if mixes_portfolios else None
        weights = [self.first, self.scale, self.bias, self.head, self.head_bias, self.mixing]
        weights = [part.requires_grad_() for part in weights if part is not None]
        self.weights, self.average = weights, [part.detach().clone() for part in weights]
        self.optimiser = torch.optim.Adam(
            weights, LEARNING_RATE, fused=True, capturable=device == "cuda"
        )
        self.update_average = get_ema_multi_avg_fn(AVERAGING)

    def forward(self, weights, z, r, portfolios):
        """The loadings' means, log variances and summed variances, and the factors (M, 1, K)."""
        first, scale, bias, head, head_bias, *mixing = weights
        linear = first.flatten(0, 1) @ z
        hidden = torch.nn.functional.batch_norm(
            linear[None], None, None, scale, bias, training=True, eps=NORM_EPSILON
        )
        hidden = hidden.relu_().view(len(self.first), HIDDEN, -1)
        mean, log_variance = torch.baddbmm(head_bias, head, hidden).chunk(2, dim=1)
        variance = log_variance.exp().sum(2)
        if mixing:
            return mean, log_variance, variance, (mixing[0] @ portfolios)[:, None]
        with torch.no_grad():
            gram = mean @ mean.mT
            diagonal = gram.diagonal(dim1=1, dim2=2)
            diagonal += variance + RIDGE * diagonal.mean(1, keepdim=True)
            # Unlike linalg.solve, these do not wait for the GPU, so a graph can record them.
            lower = torch.linalg.cholesky_ex(gram).L
            half = torch.linalg.solve_triangular(lower, mean @ r[:, None], upper=False)
            factors = torch.linalg.solve_triangular(lower.mT, half, upper=True)
        return mean, log_variance, variance, factors.mT

    def loss(self, z, r, portfolios):
        """The sum of the models' losses, less a constant."""
        mean, log_variance, variance, factors = self.forward(self.weights, z, r, portfolios)
        errors = (r - factors @ mean).square().sum() + (variance * factors[:, 0] ** 2).sum()
        divergence = mean.square().sum() + variance.sum() - log_variance.sum()
        penalty = self.first.abs().sum()
        if self.mixing is not None:
            penalty = penalty + self.mixing.abs().sum()
        penalty = L1 * penalty + GROUP_PENALTY * torch.linalg.vector_norm(self.first, dim=1).sum()
        return (errors + BOTTLENECK * divergence) / (2 * len(r)) + penalty

    def epoch(self, training, validation):
        """Takes a step on each training month. Returns each model's fitted validation returns."""
        for month in training:
            self.optimiser.zero_grad(set_to_none=True)
            self.loss(*month).backward()
            self.optimiser.step()
            self.update_average(self.average, self.weights, None)
        fitted = []
        with torch.no_grad():
            for month in validation:
                mean, _, _, factors = self.forward(self.average, *month)
                fitted.append((factors @ mean)[:, 0])
        return torch.cat(fitted, dim=1)

    def run(self, training, validation, n_epochs):
        for _ in range(n_epochs):
            fitted = self.epoch(training, validation)
        return fitted

    def run_as_graph(self, training, validation, n_epochs):
        """As ``run``. The first epoch is the warm-up that torch asks for, on a side stream."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self.epoch(training, validation)
        torch.cuda.current_stream().wait_stream(stream)
        self.optimiser.zero_grad(set_to_none=True)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            fitted = self.epoch(training, validation)
        for _ in range(n_epochs - 1):
            graph.replay()
        return fitted.clone()


class Fit:
    """One training job, for infobottle and for PyTorch.

    The two sides draw their own starting weights. PyTorch is spared some of our work: its months
    are on the device beforehand, it keeps their order, and it does not track each best epoch.
    """

    def __init__(self, name, panel, n_factors, n_models, n_epochs, device="cpu"):
        self.name, self.device = name, device
        self.n_factors, self.n_models, self.n_epochs = n_factors, n_models, n_epochs
        self.training, self.validation = panel[:-2], panel[-2:]
        self.n_characteristics = len(panel.names)
        self.n_steps = n_models * n_epochs * len(self.training.months)
        self.months = self.tensors(self.training), self.tensors(self.validation)

    def tensors(self, panel):
        """Each month's transposed characteristics, scaled returns and managed portfolios."""
        scale, months = self.training.returns.std(), []
        for z, r in reference.months_of(panel):
            arrays = z.T.copy(), r / scale, reference.managed_portfolios(z, r / scale)
            months.append(
                [torch.tensor(v, dtype=torch.float32, device=self.device) for v in arrays]
            )
        return months

    def step_flops(self):
        """Of one model's step. The first layer needs two products, and the head three."""
        stocks = np.diff(self.training.offsets).mean()
        return 2 * stocks * HIDDEN * (2 * self.n_characteristics + 3 * 2 * self.n_factors)

    def ours(self):
        model = getattr(pricing, self.name)(
            self.n_factors,
            hidden=(HIDDEN,),
            bottleneck=BOTTLENECK,
            n_seeds=self.n_models,
            device=self.device,
            l1=L1,
            group_penalty=GROUP_PENALTY,
            learning_rate=LEARNING_RATE,
            max_epochs=self.n_epochs,
            patience=self.n_epochs,
            averaging=AVERAGING,
            final_epochs=0,  # They are more of the same steps.
        )
        return model.fit(self.training, self.validation)

    def pytorch(self, batch, graph=False):
        """The ensemble's fitted validation returns, from training ``batch`` models at a time."""
        torch.manual_seed(0)
        mixes_portfolios, fitted = self.name == "Autoencoder", []
        for _ in range(self.n_models // batch):
            networks = Networks(
                batch, self.n_characteristics, self.n_factors, mixes_portfolios, self.device
            )
            run = networks.run_as_graph if graph else networks.run
            fitted.append(run(*self.months, self.n_epochs))
        return torch.cat(fitted).mean(0)

    def r2_shortfall(self, model, fitted):
        """By how much our total R² on the validation months is below PyTorch's."""
        returns = torch.cat([r for _, r, _ in self.months[1]])
        theirs = 1 - (returns - fitted).square().sum() / returns.square().sum()
        return theirs.item() - model.score(self.validation, in_sample=True).total_r2
