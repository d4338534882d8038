"""Train your own torch network with a bottleneck layer, and compare it with infobottle's models.

python examples/custom_network.py
python examples/custom_network.py --panel us_panel.parquet --n-factors 6 --penalty 1e-4
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch

from infobottle import pricing
from infobottle.nn import Bottleneck

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--panel", type=Path, help="from make_us_panel.py; by default a simulation")
parser.add_argument("--n-factors", type=int, default=3)
parser.add_argument("--penalty", type=float, default=3e-3, help="λ, the price of a nat")
parser.add_argument("--epochs", type=int, default=30)
options = parser.parse_args()


class Network(torch.nn.Module):
    """From characteristics to loadings, which pass through a noisy code while it trains."""

    def __init__(self, n_characteristics, n_factors):
        super().__init__()
        self.hidden = torch.nn.Sequential(torch.nn.Linear(n_characteristics, 32), torch.nn.SiLU())
        self.code = Bottleneck(32, n_factors)

    def forward(self, characteristics):
        return self.code(self.hidden(characteristics))[0]

    def loss(self, characteristics, returns):
        """A month's squared error after its regression on the loadings, and their mean rate."""
        loadings, rate = self.code(self.hidden(characteristics))
        factors = torch.linalg.lstsq(loadings.detach(), returns[:, None]).solution[:, 0]
        return (returns - loadings @ factors).square().mean(), rate.mean()


def months_of(panel, scale):
    """Each month's characteristics and scaled returns, for the stocks whose return is known."""
    months = []
    for t in range(len(panel.months)):
        month = panel[t : t + 1]
        if (known := ~np.isnan(month.returns)).any():
            returns = torch.tensor(month.returns[known] / scale, dtype=torch.float32)
            months.append((torch.tensor(month.characteristics[known]), returns))
    return months


def fit(train, validation):
    """The network of the epoch that did best on the validation months."""
    torch.manual_seed(0)
    scale = np.nanstd(train.returns)
    training, checking = months_of(train, scale), months_of(validation, scale)
    network = Network(len(train.names), options.n_factors)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    best, least_error = network, np.inf
    for _ in range(options.epochs):
        network.train()
        for t in torch.randperm(len(training)):
            error, rate = network.loss(*training[t])
            optimizer.zero_grad()
            (error / 2 + options.penalty * rate).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            error = sum(network.loss(*month)[0] for month in checking)
        if error < least_error:
            best, least_error = copy.deepcopy(network), error
    return best


if options.panel:
    panel = pricing.read_panel(options.panel, timing="lagged")
    train, validation, test = panel.split("2015-12", "2016-12")
else:
    train, validation, test = pricing.simulate("nonlinear", n_characteristics=10).split(90, 120)

mine = pricing.CustomLoadings(fit, options.n_factors).fit(train, validation)
print(f"{mine}: held-out R² {mine.score(test).held_out_r2:.2%}")
for rival in pricing.IPCA(options.n_factors), pricing.NeuralIPCA(options.n_factors, n_seeds=3):
    rival.fit(train, validation)
    print(f"\nLess {rival}, whose held-out R² is {rival.score(test).held_out_r2:.2%}:")
    print(pricing.compare(mine, rival, test).dropna().round(4))
