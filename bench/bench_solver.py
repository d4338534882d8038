"""Curves, solutions and onsets at default settings.

For curves and solutions the error is the most by which our objective exceeds the baseline's, so a
negative one means that ours is better everywhere.
"""

import numpy as np
import pytest
from scipy import sparse

import infobottle as ib
from reference.matrix_form import Textbook, all_vertex_onset
from reference.tables import make_table


def excess(ours, theirs):
    return np.max(ours - theirs)


def grid(joint, count=20):
    critical = ib.onset(joint).beta
    return np.geomspace(critical, 10 * critical, count)


@pytest.mark.parametrize("size", [16, 64, 256, 1024])
@pytest.mark.parametrize("family", ["random", "smooth"])
def test_curve(compare, family, size):
    if (family, size) == ("smooth", 1024):
        size = 512  # the baseline would take many minutes
    joint = make_table(family, size, size, 1000)
    betas = grid(joint, 20 if size <= 256 else 8 if family == "random" else 4)
    compare(
        f"curve, {family} {size}×{size}, {len(betas)} β",
        lambda: ib.curve(joint, betas).objective,
        {"NumPy, annealed": lambda: Textbook(joint).anneal(betas)},
        error=excess,
        target=1,
    )


@pytest.mark.parametrize(
    ("family", "shape"),
    [("block", (97, 61)), ("sparse", (83, 120)), ("smooth", (401, 7)), ("random", (13, 5003))],
)
def test_odd_curve(compare, family, shape):
    joint = make_table(family, *shape, 1000)
    betas = grid(joint)
    compare(
        f"curve, {family} {shape[0]}×{shape[1]}, 20 β",
        lambda: ib.curve(joint, betas).objective,
        {"NumPy, annealed": lambda: Textbook(joint).anneal(betas)},
        error=excess,
    )


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("embo, its defaults", {}, None),
        ("embo, rtol 1e-6", {"rtol": 1e-6, "iterations": 1000}, 100),
    ],
)
def test_embo(compare, name, options, target):
    """embo's defaults stop far short of our objective, so the target is for a tighter run."""
    embo = pytest.importorskip("embo")
    joint = make_table("smooth", 64, 64, 1000)
    betas = np.linspace(2, 20, 30)

    def theirs():
        # embo works in bits and solves at β / ln 2.
        low, high = betas[[0, -1]] * np.log(2)
        problem = embo.InformationBottleneck(
            pxy=joint,
            minbeta=low,
            maxbeta=high,
            numbeta=len(betas),
            ensure_monotonic_bound=False,
            **options,
        )
        complexity, relevance, *_ = problem.get_bottleneck()
        return (complexity - betas * relevance) * np.log(2)

    compare(
        "curve, smooth 64×64, 30 β",
        lambda: ib.curve(joint, betas).objective,
        {name: theirs},
        error=excess,
        target=target,
    )


@pytest.mark.parametrize(
    ("family", "shape", "n_clusters"),
    [
        ("random", (3, 4), None),
        ("smooth", (100, 40), None),
        ("block", (100, 40), 4),
        ("smooth", (5003, 50), 8),
    ],
)
def test_solve(compare, family, shape, n_clusters):
    joint = make_table(family, *shape, 1000)
    beta = 5 * ib.onset(joint[:200]).beta
    limit = f", {n_clusters} clusters" if n_clusters else ""
    compare(
        f"solve, {family} {shape[0]}×{shape[1]}{limit}",
        lambda: ib.solve(joint, beta, n_clusters=n_clusters).objective,
        {"NumPy, ten starts": lambda: ten_starts(joint, beta, n_clusters)},
        error=excess,
    )


def ten_starts(joint, beta, n_clusters):
    return Textbook(joint).best_of_random_starts(beta, 10, np.random.default_rng(0), n_clusters)


@pytest.mark.parametrize("n_clusters", [4, 64])
def test_newsgroups(compare, shared_data, n_clusters):
    arrays = np.load(shared_data / "newsgroups" / "counts_csr.npz")
    counts = sparse.csr_array((arrays["data"].astype(float), arrays["indices"], arrays["indptr"]))
    compare(
        f"solve, newsgroups, {n_clusters} clusters",
        lambda: ib.solve(counts, 20, n_clusters=n_clusters).objective,
        {"SciPy, ten starts": lambda: ten_starts(counts, 20, n_clusters)},
        error=excess,
    )


def compare_onset(compare, work, joint, target=None):
    compare(
        f"onset, {work}",
        lambda: ib.onset(joint).beta,
        {"NumPy, all vertices": lambda: all_vertex_onset(joint)},
        error=lambda ours, theirs: np.max(ours / theirs - 1),
        target=target,
    )


def test_colour_onset(compare, shared_data):
    compare_onset(compare, "colour table", np.load(shared_data / "colour" / "joint.npy"), 10)


def test_stacked_onsets(compare):
    compare_onset(
        compare, "10,000 tables of 8×8", np.random.default_rng(0).random((10_000, 8, 8)), 20
    )


@pytest.mark.parametrize(
    ("family", "shape"), [("random", (2, 3)), ("random", (1001, 777)), ("smooth", (601, 13))]
)
def test_onset(compare, family, shape):
    compare_onset(compare, f"{family} {shape[0]}×{shape[1]}", make_table(family, *shape, 1000))
