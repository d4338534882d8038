"""Read, rank and fit a CSV file of the paper's size, and one of a tenth: time and peak memory.

    python bench/full_panel.py [--folder DIR] [--shares 0.1 1]

The full file takes 3.6 GB of disk for some minutes, and pandas needs some 12 GB of memory for it.
Each measurement runs in a process of its own. The targets are 5× pandas, and under 6 GB.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

import paper_panel


def measured(function):
    """Seconds, processor seconds and the process's peak gigabytes so far; and the result."""
    wall, processor = time.perf_counter(), time.process_time()
    result = function()
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return (time.perf_counter() - wall, time.process_time() - processor, peak), result


def ours(path):
    from infobottle import pricing

    pricing.simulate(n_assets=2, n_months=2)  # Loads the compiled ranks.
    reading, panel = measured(lambda: pricing.read_panel(path, timing="lagged"))
    # The longest training window of a study. Memory does not grow with the epochs.
    train, validation, test = panel.split("2007-12", "2019-12")
    models = [pricing.IPCA(6), pricing.Autoencoder(6, bottleneck=1e-4, n_seeds=2, max_epochs=1)]
    fitting, _ = measured(lambda: [model.fit(train, validation).score(test) for model in models])
    return {"read_panel": reading, "then IPCA and an epoch of CA1": fitting}


def theirs(path):
    return {"pandas": measured(lambda: paper_panel.pandas_ranks(pd.read_csv(path)))[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="where to write the files")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 1.0])
    options = parser.parse_args()
    print("| Rows | Work | Seconds | Processor seconds | Peak GB | pandas over ours |")
    print("| ---: | --- | ---: | ---: | ---: | ---: |")
    for share in options.shares:
        n_rows, rows = round(share * paper_panel.ROWS), {}
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, "panel.csv")
            paper_panel.write_csv(path, paper_panel.monthly_frames(n_rows))
            for side in (theirs, ours):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    rows |= process.submit(side, path).result()
        for work, (wall, processor, peak) in rows.items():
            ratio = f"{rows['pandas'][0] / wall:.1f}×" if work == "read_panel" else ""
            cells = f"{n_rows:,} | {work} | {wall:.1f} | {processor:.1f} | {peak:.2f} | {ratio}"
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
