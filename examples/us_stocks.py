"""Price real US stocks with CA1, with and without the bottleneck, and plot what its layers know.

pip install --no-deps anomalylab==0.7.0
python examples/make_us_panel.py us_panel.parquet
python examples/us_stocks.py us_panel.parquet --out out/us_stocks
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import infobottle as ib
from infobottle import pricing

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("panel", type=Path, help="the file that make_us_panel.py writes")
parser.add_argument("--out", type=Path, default=Path("out/us_stocks"))
parser.add_argument("--n-seeds", type=int, default=3)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
options.out.mkdir(parents=True, exist_ok=True)

panel = pricing.read_panel(options.panel, timing="lagged")
train, validation, test = panel.split("2015-12", "2016-12")
print(panel.report)

# How much of a stock's past volatility must be kept to know what it says about its return?
volatility = train.characteristics[:, train.position_of("idiovol")]
joint = ib.joint_table(volatility, train.returns, bins=32)
print(f"Volatility says something about returns from β = {ib.onset(joint).beta:.2f}")
ib.curve(joint).plot()
plt.savefig(options.out / "information_plane.png", dpi=200)

for name, bottleneck in (("CA1", None), ("CA1+IB", 1e-4)):
    print(f"Fitting {name}", flush=True)
    model = pricing.Autoencoder(
        n_factors=6, bottleneck=bottleneck, n_seeds=options.n_seeds, device=options.device
    ).fit(train, validation)
    scores = model.score(test)
    print(
        f"  total R² {scores.total_r2:.2%}, held-out R² {scores.held_out_r2:.2%}, "
        f"predictive R² {scores.predictive_r2:.2%}, tangency Sharpe {scores.tangency_sharpe:.2f}"
    )

layers = dict(zip(("characteristics", "hidden", "loadings"), model.layers(test), strict=True))
ib.layerwise_information(layers, test.returns, groups=test.dates, n_permutations=3).plot()
plt.savefig(options.out / "layerwise.png", dpi=200)
print(f"Wrote information_plane.png and layerwise.png to {options.out}")
