"""Curves, solutions and onsets at default settings, and the closed forms."""

from functools import partial

import numpy as np
import pytest
from scipy import linalg, sparse

import infobottle as ib
from baselines import solver as baselines
from floors import Floor, one_read, solver_sweeps
from reference.matrix_form import Textbook, all_vertex_onset, batched_objectives, greedy_objective
from support.tables import make_table, softmax_table

SEED = 1000


def compare_objectives(compare, work, joint, ours, *theirs, **options):
    """``ours`` gives a solution or a curve, and each baseline only its objective."""
    compare(
        work,
        ours,
        *theirs,
        error=lambda found, objective: baselines.objective_gap(found.objective, objective),
        # In float32 the objective's own rounding reaches 1e-5.
        tolerance=1e-4 if joint.dtype == np.float32 else 1e-5,
        floor=partial(solver_sweeps, joint),
        **options,
    )


def ten_starts(joint, beta, n_clusters):
    return Textbook(joint).best_of_random_starts(beta, 10, np.random.default_rng(0), n_clusters)


@pytest.mark.against("NumPy, annealed", "NumPy, annealed with merges")
@pytest.mark.parametrize(
    ("family", "n_x", "n_y", "form", "n_betas", "options"),
    [
        ("random", 16, 16, "float64", 20, {"target": 1}),
        ("random", 256, 256, "float64", 20, {"target": 1}),
        ("random", 1024, 1024, "float64", 8, {"target": 1, "rounds": 3}),
        ("smooth", 16, 16, "float64", 20, {"target": 1}),
        ("smooth", 256, 256, "float64", 20, {"target": 1, "slow_baseline": True}),
        ("random", 157, 131, "float32", 20, {}),
        ("sparse", 230, 900, "CSR", 20, {}),
    ],
)
def test_curve(compare, family, n_x, n_y, form, n_betas, options):
    joint = make_table(family, n_x, n_y, SEED)
    joint = sparse.csr_array(joint) if form == "CSR" else joint.astype(form)
    critical = ib.onset(joint).beta
    betas = np.geomspace(critical, 10 * critical, n_betas)
    compare_objectives(
        compare,
        f"curve, {family} {n_x}×{n_y}, {n_betas} β, {form}",
        joint,
        lambda: ib.curve(joint, betas),
        lambda: Textbook(joint).anneal(betas),
        lambda: baselines.anneal_with_merges(joint, betas),
        **options,
    )


@pytest.mark.against("NumPy, annealed", "NumPy, annealed with merges")
def test_automatic_grid(compare):
    joint = make_table("random", 59, 43, SEED)
    betas = ib.curve(joint).beta
    compare_objectives(
        compare,
        "curve, random 59×43, on its own grid",
        joint,
        lambda: ib.curve(joint),
        lambda: Textbook(joint).anneal(betas),
        lambda: baselines.anneal_with_merges(joint, betas),
    )


@pytest.mark.against("embo")
@pytest.mark.parametrize(
    ("setting", "options", "target"),
    [("its defaults", {}, None), ("rtol 1e-6", {"rtol": 1e-6, "iterations": 1000}, 100)],
)
def test_embo(compare, setting, options, target):
    """embo's defaults stop far short of our objective, so the target is for a tighter run."""
    embo = pytest.importorskip("embo")
    joint = make_table("smooth", 64, 64, SEED)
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

    compare_objectives(
        compare,
        f"curve, smooth 64×64, 30 β, embo at {setting}",
        joint,
        lambda: ib.curve(joint, betas),
        theirs,
        target=target,
        slow_baseline=True,
    )


@pytest.mark.against("NumPy, ten starts")
@pytest.mark.parametrize(
    ("family", "n_x", "n_y", "n_clusters", "rounds"),
    [("smooth", 5003, 50, 8, 3), ("random", 5, 700, 4, None)],
)
def test_few_clusters(compare, family, n_x, n_y, n_clusters, rounds):
    joint = make_table(family, n_x, n_y, SEED)
    beta = 5 * ib.onset(joint[:200]).beta
    compare_objectives(
        compare,
        f"solve, {family} {n_x}×{n_y}, {n_clusters} clusters",
        joint,
        lambda: ib.solve(joint, beta, n_clusters=n_clusters),
        lambda: ten_starts(joint, beta, n_clusters),
        rounds=rounds,
    )


@pytest.mark.against("one thread")
def test_solve_on_two_threads(compare):
    joint = softmax_table(1500, 400, SEED)
    compare(
        "solve, softmax 1500×400, two threads",
        lambda: ib.solve(joint, 5, threads=2).encoder,
        lambda: ib.solve(joint, 5, threads=1).encoder,
        tolerance=0,
        target=1.7,
        rounds=2,
    )


@pytest.mark.against("NumPy, one start")
def test_near_the_onset(compare):
    joint = make_table("random", 300, 300, SEED)
    beta = 1.1 * ib.onset(joint).beta
    compare_objectives(
        compare,
        "solve, random 300×300, 1.1 β_c",
        joint,
        lambda: ib.solve(joint, beta),
        lambda: Textbook(joint).anneal([beta]),
    )


@pytest.mark.against("NumPy, batched")
def test_stacked_solve(compare):
    stack = np.random.default_rng(0).random((2000, 7, 5)) ** 3
    compare_objectives(
        compare,
        "solve, 2,000 tables of 7×5",
        stack,
        lambda: ib.solve(stack, 8),
        lambda: batched_objectives(stack, 8),
    )


@pytest.mark.against("NumPy, greedy merges")
def test_deterministic(compare):
    joint = make_table("smooth", 120, 45, SEED)
    compare_objectives(
        compare,
        "solve, smooth 120×45, α = 0",
        joint,
        lambda: ib.solve(joint, 8, alpha=0),
        lambda: greedy_objective(joint, 8),
    )


@pytest.mark.against("SciPy, ten starts")
def test_newsgroups(compare, shared_data):
    arrays = np.load(shared_data("newsgroups") / "counts_csr.npz")
    counts = sparse.csr_array((arrays["data"].astype(float), arrays["indices"], arrays["indptr"]))
    compare_objectives(
        compare,
        "solve, newsgroups, 4 clusters",
        counts,
        lambda: ib.solve(counts, 20, n_clusters=4),
        lambda: ten_starts(counts, 20, 4),
        rounds=3,
    )


def plain_blahut_arimoto(px, costs, betas):
    """Rate + β · distortion at each β, stopped by the same bound of 1e-6 as ours.

    Starting from the last β's answer is slower, since weights that have died must grow back.
    """
    objectives = np.empty(len(betas))
    for i in range(len(betas)):
        kernel = np.exp(-betas[i] * costs)
        kernel[kernel < 1e-100] = 0  # subnormal numbers are slow
        marginal, score = np.full(costs.shape[1], 1 / costs.shape[1]), np.full(1, 2.0)
        while score.max() > 1 + 1e-6:
            partition = kernel @ marginal
            score = (px / partition) @ kernel
            marginal = np.maximum(marginal * score, 1e-100)
        objectives[i] = -px @ np.log(partition)
    return objectives


@pytest.mark.against("NumPy")
@pytest.mark.parametrize("source", ["Hamming", "random"])
def test_rate_distortion(compare, source):
    rng = np.random.default_rng(SEED)
    px = rng.random(200)
    costs = 1 - np.eye(200) if source == "Hamming" else rng.random((200, 200))
    px, betas = px / px.sum(), np.geomspace(1, 20, 8)
    compare(
        f"rate_distortion, {source} 200×200, 8 β",
        lambda: ib.rate_distortion(px, costs, betas),
        partial(plain_blahut_arimoto, px, costs, betas),
        error=lambda found, objectives: np.max(found.rate + betas * found.distortion - objectives),
        tolerance=1e-6,
        target=10,
        slow_baseline=True,
    )


def compare_onsets(compare, work, joint, *theirs, **options):
    """The error is the most by which our β_c exceeds the baseline's, as a share of it."""
    compare(
        f"onset, {work}",
        lambda: ib.onset(joint).beta,
        *(partial(onset, joint) for onset in theirs),
        error=lambda ours, theirs: np.max(ours / theirs - 1),
        tolerance=1e-8,
        floor=Floor(flops=4 * joint.size * joint.shape[-2]),
        **options,
    )


@pytest.mark.against("NumPy, dropping vertices", "NumPy, all vertices")
def test_colour_onset(compare, shared_data):
    joint = np.load(shared_data("colour") / "joint.npy")
    theirs = baselines.onset, all_vertex_onset
    compare_onsets(compare, "colour table", joint, *theirs, target=10, slow_baseline=True)


@pytest.mark.against("NumPy, dropping vertices")
def test_stacked_onsets(compare):
    stack = np.random.default_rng(0).random((10_000, 8, 8))
    work = "10,000 tables of 8×8"
    compare_onsets(compare, work, stack, baselines.onset, target=20, slow_baseline=True)


@pytest.mark.against("NumPy, dropping vertices", "NumPy, all vertices")
def test_large_onset(compare):
    joint = make_table("random", 1001, 777, SEED)
    compare_onsets(compare, "random 1001×777", joint, baselines.onset, all_vertex_onset)


@pytest.mark.against("SciPy")
def test_gaussian(compare):
    n_x, betas = 1000, np.geomspace(1.01, 100, 200)
    factors = np.random.default_rng(0).normal(size=(2 * n_x, 4 * n_x))
    cov = factors @ factors.T

    def theirs():
        xx, xy = cov[:n_x, :n_x], cov[:n_x, n_x:]
        # NumPy's product would bring in a second pool of threads, and take far longer.
        solved = linalg.solve(cov[n_x:, n_x:], xy.T, assume_a="pos")
        values = linalg.eigvalsh(xx - linalg.blas.dgemm(1, xy, solved), xx)
        return np.log(np.maximum(np.outer(betas - 1, 1 / values - 1), 1)).sum(1) / 2

    compare(
        "gaussian_curve, 2,000 variables",
        lambda: ib.gaussian_curve(cov, n_x, betas).complexity,
        theirs,
        tolerance=1e-9,
        # Two factorisations, two solves, a product and the eigenvalues.
        floor=Floor(flops=7 * n_x**3),
    )


@pytest.mark.against("NumPy, unchecked")
def test_series(compare):
    rng = np.random.default_rng(0)
    px = rng.dirichlet(np.ones(20_000))
    q1, q2 = rng.random((2, 20_000, 100))
    old = np.arange(100) % 2 == 0
    q0 = old / old.sum()

    def theirs():
        mean = px @ q1
        log_ratio = np.log(q1[:, ~old] / mean[~old])
        spread = px @ (q1[:, old] - mean[old]) ** 2 @ (0.5 / q0[old])
        first = px @ (q1[:, ~old] * log_ratio).sum(1)
        return first, spread + px @ (q2[:, ~old] * log_ratio).sum(1)

    compare(
        "information_series, 20,000×100",
        lambda: ib.information_series(px, q0, q1, q2),
        theirs,
        tolerance=1e-10,
        floor=one_read(q1, q2),
    )
