"""Train a small network, and plot what each of its layers holds about the target."""

import torch
from torch import nn

import infobottle as ib

torch.manual_seed(0)
x = torch.randn(24_000, 6)
y = x[:, 0] * x[:, 1] + torch.randn(len(x))
model = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 8), nn.ReLU(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for rows in torch.randint(12_000, (300, 256)):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x[rows])[:, 0], y[rows]).backward()
    optimizer.step()

# Held-out rows, in six folds so that the plot has an error to show.
with torch.no_grad(), ib.record_layers(model.eval(), ["1", "3", "4"]) as layers:
    for batch in x[12_000:].split(1000):
        model(batch)
folds = torch.arange(12_000) % 6
result = ib.layerwise_information(layers, y[12_000:], groups=folds, n_permutations=20)
print(result)
result.plot(names=["input", "hidden 1", "hidden 2", "output"]).figure.savefig("layers.png", dpi=150)
