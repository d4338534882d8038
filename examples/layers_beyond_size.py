"""What does each layer of a pricing model say about returns, beyond a stock's size?

python examples/layers_beyond_size.py                  # on a simulated panel
python examples/layers_beyond_size.py us_panel.parquet # on the file that make_us_panel.py writes
"""

import argparse

import pandas as pd

import infobottle as ib
from infobottle import pricing

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("panel", nargs="?", help="a panel of lagged characteristics and returns")
parser.add_argument("--size", default="size", help="the characteristic that holds size")
parser.add_argument("--n-permutations", type=int, default=99)
options = parser.parse_args()

if options.panel:
    panel = pricing.read_panel(options.panel, timing="lagged")
    size_column = panel.position_of(options.size)
else:
    # Three characteristics set the loadings here, and the first plays the part of size.
    panel, size_column = pricing.simulate("linear", 500, 72, n_characteristics=8), 0
train, validation, test = panel[:-24], panel[-24:-12], panel[-12:]
model = pricing.Autoencoder(n_factors=3, n_seeds=1).fit(train, validation)

size = test.characteristics[:, size_column]
names = "characteristics", "hidden", "loadings"
layers = dict(zip(names, model.layers(test), strict=True)) | {"size itself": size}

# Each month is a group, so returns are compared, and shuffled, only within a month.
alone = ib.layerwise_information(layers, test.returns, groups=test.dates)
beyond = ib.layerwise_information(
    layers, test.returns, given=size, groups=test.dates, n_permutations=options.n_permutations
)
table = pd.DataFrame(
    {"nats": alone.mean, "nats given size": beyond.mean, "p-value": beyond.p_values()},
    index=beyond.names,
)
print(table.round(4))
