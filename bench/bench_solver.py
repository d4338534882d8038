"""Curves, solutions and onsets at default settings.

For curves and solutions the error is the most by which our objective is worse than the baseline's
or, if that is below 10⁻⁶, by which it is better: a negative error means that the baseline stopped
short or in a local optimum, so that the ratio is not at equal quality. The floor counts the sweeps
that we took, with only the clusters that were kept; for an onset, one step from every vertex.
"""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse

import infobottle as ib
from objectives import objective_gap, sweep_flops
from reference.matrix_form import Textbook, all_vertex_onset, batched_objectives, greedy_objective
from support.tables import make_table


def grid(joint, count=20):
    critical = ib.onset(joint).beta
    return np.geomspace(critical, 10 * critical, count)


def compare_solver(compare, work, joint, call, baselines, target=None):
    compare(
        work,
        lambda: np.asarray(call().objective),
        baselines,
        error=objective_gap,
        target=target,
        flops=sweep_flops(joint, call()),
    )


def name(family, shape):
    return f"{family} {shape[0]}×{shape[1]}"


@pytest.mark.parametrize("size", [16, 64, 256, 1024])
@pytest.mark.parametrize("family", ["random", "smooth"])
def test_curve(compare, family, size):
    if (family, size) == ("smooth", 1024):
        size = 512  # the baseline would take many minutes
    joint = make_table(family, size, size, 1000)
    betas = grid(joint, 20 if size <= 256 else 8 if family == "random" else 4)
    work = f"curve, {name(family, joint.shape)}, {len(betas)} β"
    annealed = {"NumPy, annealed": lambda: Textbook(joint).anneal(betas)}
    compare_solver(compare, work, joint, partial(ib.curve, joint, betas), annealed, 1)


@pytest.mark.parametrize(
    ("family", "shape", "form"),
    [
        ("block", (97, 61), "float64"),
        ("sparse", (83, 120), "float64"),
        ("smooth", (401, 7), "float64"),
        ("random", (13, 5003), "float64"),
        ("smooth", (71, 53), "float32"),
        ("random", (157, 131), "float32"),
        ("block", (45, 170), "torch float32"),
        ("sparse", (230, 900), "CSR"),
    ],
)
def test_odd_curve(compare, family, shape, form):
    joint = make_table(family, *shape, 1000).astype("f4" if "32" in form else "f8")
    joint = sparse.csr_array(joint) if form == "CSR" else joint
    given, betas = torch.from_numpy(joint) if "torch" in form else joint, grid(joint)
    work = f"curve, {name(family, shape)}, 20 β, {form}"
    annealed = {"NumPy, annealed": lambda: Textbook(joint).anneal(betas)}
    compare_solver(compare, work, joint, partial(ib.curve, given, betas), annealed)


@pytest.mark.parametrize(
    ("family", "shape", "n_clusters"), [("random", (59, 43), None), ("smooth", (200, 30), 6)]
)
def test_automatic_grid(compare, family, shape, n_clusters):
    joint = make_table(family, *shape, 1000)
    ours = partial(ib.curve, joint, n_clusters=n_clusters)
    betas = ours().beta
    if n_clusters:
        theirs = {"NumPy, ten starts": lambda: [ten_starts(joint, b, n_clusters) for b in betas]}
    else:
        theirs = {"NumPy, annealed": lambda: Textbook(joint).anneal(betas)}
    work = f"curve, {name(family, shape)}{limit(n_clusters)}, its own {len(betas)} β"
    compare_solver(compare, work, joint, ours, theirs)


def test_curve_point(compare):
    joint = make_table("smooth", 300, 200, 1000)
    found = ib.curve(joint, [50])
    encoder = found[0].encoder
    compare(
        f"curve[i], smooth 300×200, {encoder.shape[1]} clusters",
        lambda: found[0].encoder,
        {"one NumPy sweep": lambda: Textbook(joint).run(encoder, 50, 1)[0]},
        error=lambda ours, theirs: np.abs(ours - theirs).max(),
        flops=4 * joint.size * encoder.shape[1],
    )


@pytest.mark.parametrize(
    ("peer", "options", "target"),
    [
        ("embo, its defaults", {}, None),
        ("embo, rtol 1e-6", {"rtol": 1e-6, "iterations": 1000}, 100),
    ],
)
def test_embo(compare, peer, options, target):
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

    ours = partial(ib.curve, joint, betas)
    compare_solver(compare, "curve, smooth 64×64, 30 β", joint, ours, {peer: theirs}, target)


@pytest.mark.parametrize(
    ("family", "shape", "n_clusters"),
    [
        ("random", (3, 4), None),
        ("smooth", (100, 40), None),
        ("block", (100, 40), 4),
        ("smooth", (5003, 50), 8),
        ("random", (210, 170), 4),
        ("random", (5, 700), 4),
    ],
)
def test_solve(compare, family, shape, n_clusters):
    joint = make_table(family, *shape, 1000)
    beta = 5 * ib.onset(joint[:200]).beta
    work = f"solve, {name(family, shape)}{limit(n_clusters)}"
    theirs = {"NumPy, ten starts": lambda: ten_starts(joint, beta, n_clusters)}
    ours = partial(ib.solve, joint, beta, n_clusters=n_clusters)
    compare_solver(compare, work, joint, ours, theirs)


@pytest.mark.parametrize(
    ("family", "shape", "factor"),
    [
        ("block", (333, 222), 5),
        ("block", (2100, 40), 3),
        ("random", (300, 300), 1.1),
        ("random", (300, 300), 5),
        ("random", (5, 700), 5),
    ],
)
def test_solve_from_the_rows(compare, family, shape, factor):
    joint = make_table(family, *shape, 1000)
    beta = factor * ib.onset(joint).beta
    theirs = {"NumPy, one start": lambda: Textbook(joint).anneal([beta])}
    work = f"solve, {name(family, shape)}, {factor} β_c"
    compare_solver(compare, work, joint, partial(ib.solve, joint, beta), theirs)


def test_stacked_solve(compare):
    stack = np.random.default_rng(0).random((2000, 7, 5)) ** 3
    theirs = {"NumPy, batched": lambda: batched_objectives(stack, 8)}
    compare_solver(
        compare, "solve, 2,000 tables of 7×5", stack, partial(ib.solve, stack, 8), theirs
    )


def test_deterministic(compare):
    joint = make_table("smooth", 120, 45, 1000)
    theirs = {"NumPy, greedy merges": lambda: greedy_objective(joint, 8)}
    ours = partial(ib.solve, joint, 8, alpha=0)
    compare_solver(compare, "solve, smooth 120×45, α = 0", joint, ours, theirs)


def limit(n_clusters):
    return f", {n_clusters} clusters" if n_clusters else ""


def ten_starts(joint, beta, n_clusters):
    return Textbook(joint).best_of_random_starts(beta, 10, np.random.default_rng(0), n_clusters)


@pytest.mark.parametrize("n_clusters", [4, 64])
def test_newsgroups(compare, shared_data, n_clusters):
    arrays = np.load(shared_data / "newsgroups" / "counts_csr.npz")
    counts = sparse.csr_array((arrays["data"].astype(float), arrays["indices"], arrays["indptr"]))
    theirs = {"SciPy, ten starts": lambda: ten_starts(counts, 20, n_clusters)}
    ours = partial(ib.solve, counts, 20, n_clusters=n_clusters)
    compare_solver(compare, f"solve, newsgroups{limit(n_clusters)}", counts, ours, theirs)


def compare_onset(compare, work, joint, target=None):
    compare(
        f"onset, {work}",
        lambda: ib.onset(joint).beta,
        {"NumPy, all vertices": lambda: all_vertex_onset(joint)},
        error=lambda ours, theirs: np.max(ours / theirs - 1),
        target=target,
        flops=4 * joint.size * joint.shape[-2],
    )


def test_colour_onset(compare, shared_data):
    compare_onset(compare, "colour table", np.load(shared_data / "colour" / "joint.npy"), 10)


def test_predict(compare):
    found, betas = ib.onset([[0.5, 0], [0.25, 0.25]]), np.linspace(2.41, 2.42, 100)
    slope = found.predict(found.beta + 1, order=1)[1]
    compare(
        "Onset.predict, 100 β",
        lambda: found.predict(betas)[1],
        {"NumPy, the leading term alone": lambda: np.maximum(betas - found.beta, 0) * slope},
        error=lambda ours, theirs: np.abs(ours - theirs).max(),
        n_bytes=3 * betas.nbytes,
    )


def test_stacked_onsets(compare):
    compare_onset(
        compare, "10,000 tables of 8×8", np.random.default_rng(0).random((10_000, 8, 8)), 20
    )


@pytest.mark.parametrize(
    ("family", "shape", "dtype"),
    [
        ("random", (2, 3), "float64"),
        ("random", (1001, 777), "float64"),
        ("smooth", (601, 13), "float64"),
        ("sparse", (9, 4001), "float64"),
        ("random", (211, 190), "float32"),
    ],
)
def test_onset(compare, family, shape, dtype):
    joint = make_table(family, *shape, 1000).astype(dtype)
    compare_onset(compare, f"{name(family, shape)}, {dtype}", joint[:, joint.any(0)])
