"""Long runs.

These take about ten minutes, so `make bench` leaves them out unless given `ARGS="-m long"`. The
panel takes 3.6 GB of disk, and pandas needs some 12 GB of memory for it; each side reads it in a
new process. The colour curve's error and floor are as in the section on curves.
"""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest

import infobottle as ib
import paper_panel
from infobottle import pricing
from objectives import objective_gap, sweep_flops
from reference.matrix_form import Textbook

pytestmark = pytest.mark.long
#: Only every so many rows come back from a process, to be compared.
STEP = 1000


def test_colour_curve(compare, shared_data):
    joint = np.load(shared_data / "colour" / "joint.npy")
    published = np.loadtxt(shared_data / "colour" / "curve_bits.csv", delimiter=",", skiprows=1)
    betas, complexity, relevance = published.T
    found = ib.curve(joint, betas)
    assert (found.objective - (complexity - betas * relevance) * np.log(2)).max() < 1e-9
    compare(
        "The colour curve, 330×330, 1,501 β",
        lambda: ib.curve(joint, betas).objective,
        {"NumPy, annealed": lambda: Textbook(joint).anneal(betas)},
        error=objective_gap,
        target=20,
        flops=sweep_flops(joint, found),
    )


def apart(function, path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, path).result()


def our_ranks(path):
    return pricing.read_panel(path, timing="lagged").characteristics[::STEP]


def pandas_ranks(path):
    return paper_panel.pandas_ranks(pd.read_csv(path))[::STEP]


def peak_gigabytes(path):
    """Over the longest training window of a study. Memory does not grow with the epochs."""
    train, validation, test = pricing.read_panel(path, timing="lagged").split("2007-12", "2019-12")
    for model in pricing.IPCA(6), pricing.Autoencoder(6, bottleneck=1e-4, n_seeds=2, max_epochs=1):
        model.fit(train, validation).score(test)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def test_full_panel(compare, tmp_path):
    path, shape = tmp_path / "panel.csv", (paper_panel.ROWS, paper_panel.CHARACTERISTICS)
    paper_panel.write_csv(path, paper_panel.monthly_frames())
    peak = apart(peak_gigabytes, path)
    compare(
        f"read_panel, CSV, {shape[0]:,} × {shape[1]} ({peak:.1f} GB with IPCA and CA1 fits)",
        lambda: apart(our_ranks, path),
        {"pandas groupby().rank()": lambda: apart(pandas_ranks, path)},
        error=lambda ours, theirs: np.abs(ours - theirs).max(),
        target=5,
        n_bytes=path.stat().st_size + 4 * np.prod(shape),
    )
    path.unlink()
    assert peak < 6
