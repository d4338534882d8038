"""From the US panel to a paper's tables: comparisons, costs, the largest stocks and the alpha test.

python examples/make_us_panel.py us_panel.parquet
python examples/us_paper_tables.py us_panel.parquet --out out/us_paper
"""

import argparse
from pathlib import Path

import pandas as pd

from infobottle import pricing

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("panel", type=Path, help="the file that make_us_panel.py writes")
parser.add_argument("--out", type=Path, default=Path("out/us_paper"))
parser.add_argument("--n-factors", type=int, default=6)
parser.add_argument("--n-seeds", type=int, default=2)
parser.add_argument("--max-epochs", type=int, default=100)
parser.add_argument("--largest", type=int, default=500, help="stocks in the second study")
parser.add_argument("--n-draws", type=int, default=1000, help="of the alpha test")
options = parser.parse_args()

panel = pricing.read_panel(options.panel, timing="lagged")
cuts, k = ("2015-12", "2016-12"), options.n_factors
train, validation, test = panel.split(*cuts)
models = ["PCA", "IPCA", "IPCA+IB", "NeuralIPCA"]
settings = {"models": models, "n_factors": k, "figures": False}
settings |= {"n_seeds": options.n_seeds, "max_epochs": options.max_epochs}


def show(title: str, name: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.to_string(float_format='{:.4f}'.format)}\n")
    table.to_csv(options.out / f"{name}.csv")


# Does any model beat IPCA? Each study's folder also has these tables in LaTeX.
study = pricing.study(panel, *cuts, out=options.out / "all", keep_models=True, **settings)
print(study.to_text("held_out_r2"), study.to_text("predictive_r2"), sep="\n")
show("NeuralIPCA less IPCA", "comparison", study.compare("IPCA").loc[("NeuralIPCA", k)])

# What is left after trading costs?
costs = {}
for name in models:
    model = study.model(name, k)
    scores = {bps: model.score(test, cost_bps=bps) for bps in (0, 10, 25)}
    costs[name] = {f"{bps} bp": score.tangency_sharpe for bps, score in scores.items()}
    costs[name]["turnover"] = scores[0].turnover
show("Tangency Sharpe ratio, net of costs", "costs", pd.DataFrame(costs).T)

# Is it all small stocks? Size is known before each month, so this screen does not look ahead.
sizes = pd.Series(panel.characteristics[:, panel.position_of("size")])
large = panel.where(sizes.groupby(panel.dates).rank("first", ascending=False) <= options.largest)
print(f"The largest {options.largest} stocks")
print(pricing.study(large, *cuts, out=options.out / "largest", **settings).to_text("held_out_r2"))

# Do the characteristics earn returns that the factors do not explain?
alphas = {}
for n_factors in range(1, k + 1):
    result = pricing.IPCA(n_factors, intercept=True).fit(panel).test_alpha(panel, options.n_draws)
    alphas[f"K={n_factors}"] = {"p_value": result.p_value}
show("The test of IPCA's intercept, on all months", "alpha_test", pd.DataFrame(alphas))
print(f"Wrote the tables to {options.out}")
