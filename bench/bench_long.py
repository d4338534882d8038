"""The two largest jobs: the published colour curve, and a CSV panel of the paper's size."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import infobottle as ib
import paper_panel
from baselines.reading import polars_ranks
from baselines.solver import anneal_with_merges, objective_gap
from floors import Floor, solver_sweeps
from infobottle import pricing

pytestmark = pytest.mark.long
#: Only every so many rows come back from a process, to be compared.
STEP = 1000
MAX_GIGABYTES = 6


@pytest.mark.against("NumPy, annealed with merges")
def test_colour_curve(compare, shared_data, side):
    joint = np.load(shared_data("colour") / "joint.npy")
    published = np.loadtxt(shared_data("colour") / "curve_bits.csv", delimiter=",", skiprows=1)
    betas, complexity, relevance = published.T
    found = compare(
        "The colour curve, 330×330, 1,501 β",
        lambda: ib.curve(joint, betas),
        lambda: anneal_with_merges(joint, betas),
        error=lambda ours, theirs: objective_gap(ours.objective, theirs),
        tolerance=1e-5,
        target=20,
        floor=lambda ours: solver_sweeps(joint, ours),
        rounds=1,
        slow_baseline=True,
    )
    if side == "infobottle":
        assert (found.objective - (complexity - betas * relevance) * np.log(2)).max() < 1e-9


@pytest.fixture(scope="module")
def full_panel(tmp_path_factory):
    path = tmp_path_factory.mktemp("full") / "panel.csv"
    paper_panel.write_csv(path, paper_panel.monthly_frames())
    yield path
    path.unlink()


def in_new_process(function, path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, path).result()


def our_ranks(path):
    return pricing.read_panel(path, timing="lagged").characteristics[::STEP]


def their_ranks(path):
    return polars_ranks(pl.read_csv(path))[::STEP]


@pytest.mark.against("polars")
def test_full_panel(compare, full_panel):
    n_values = paper_panel.ROWS * paper_panel.CHARACTERISTICS
    compare(
        f"read_panel, CSV, {paper_panel.ROWS:,} × {paper_panel.CHARACTERISTICS}",
        lambda: in_new_process(our_ranks, full_panel),
        lambda: in_new_process(their_ranks, full_panel),
        tolerance=1e-6,
        target=5,
        floor=Floor(n_bytes=full_panel.stat().st_size + 4 * n_values),
        rounds=1,
        slow_baseline=True,
    )


def peak_gigabytes(path):
    """Over the longest training window of a study. Memory does not grow with the epochs."""
    train, validation, test = pricing.read_panel(path, timing="lagged").split("2007-12", "2019-12")
    for model in pricing.IPCA(6), pricing.Autoencoder(6, bottleneck=1e-4, n_seeds=2, max_epochs=1):
        model.fit(train, validation).score(test)
    # Unlike getrusage's peak, this one does not start from that of the parent process.
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / 1e9


def test_full_panel_memory(compare, benchmark, full_panel):
    work = "The same file read, then IPCA and CA1 fitted for an epoch and scored"
    peak = compare(work, lambda: in_new_process(peak_gigabytes, full_panel), rounds=1)
    benchmark.extra_info["note"] = f"peak memory {peak:.1f} GB"
    assert peak < MAX_GIGABYTES
