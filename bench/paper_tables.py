"""Time Tables 1 and 2 on a generated panel of the paper's size: ten seeds, "auto", one split.

    python bench/paper_tables.py --device cuda

The target on an H100 is three minutes. On a processor, try --share 0.1 --n-seeds 2 first.
"""

import argparse
import time

import numpy as np
import pandas as pd

import paper_panel
from infobottle import pricing

PAPER_MODELS = ["FF", "PCA", "IPCA", "CA1", "IPCA+IB", "CA1+IB"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--share", type=float, default=1.0, help="of the paper's 3.8 million rows")
    parser.add_argument("--n-seeds", type=int, default=10)
    parser.add_argument("--models", nargs="+", default=PAPER_MODELS)
    parser.add_argument("--n-factors", type=int, nargs="+", default=[1, 3, 6, 12, 24])
    parser.add_argument("--n-jobs", type=int, help="fits at a time")
    parser.add_argument("--out", help="a folder that keeps the finished fits")
    options = vars(parser.parse_args())

    start = time.perf_counter()
    panel = pricing.read_panel(
        paper_panel.frame(round(options.pop("share") * paper_panel.ROWS)), timing="lagged"
    )
    # Observed factors cost the same whatever they are: the market, and 23 of noise.
    factors = pd.DataFrame(np.random.default_rng(0).normal(0, 0.03, (len(panel.months), 24)))
    factors[0] = np.add.reduceat(panel.returns, panel.offsets[:-1]) / np.diff(panel.offsets)
    print(f"Generated {panel!r} in {time.perf_counter() - start:.1f} s", flush=True)

    start = time.perf_counter()
    result = pricing.study(
        panel,
        "1974-12",
        "1986-12",
        factors=factors.set_axis(panel.months),
        figures=False,
        progress=lambda done, total: print(
            f"{done} of {total} fits at {time.perf_counter() - start:.1f} s", flush=True
        ),
        **options,
    )
    elapsed = time.perf_counter() - start
    print(result)
    seconds = {
        (cell["model"], cell["n_factors"]): sum(result.fits[key]["seconds"] for key in cell["fits"])
        for cell in result.settings["cells"]
    }
    print(f"Seconds a cell\n{pd.Series(seconds).unstack().round(1)}\n")
    print(f"Tables 1 and 2 took {elapsed:.1f} s on {options['device']}")


if __name__ == "__main__":
    main()
