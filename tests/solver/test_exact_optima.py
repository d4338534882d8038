"""The solver and the onset against exact answers, nearly noiseless tables among them."""

import numpy as np
import pytest

import infobottle as ib
from reference import exact_optima
from reference.bottleneck import symmetric_channel, symmetric_optimum


def random_table(n_x, n_y, seed):
    return np.random.default_rng(seed).dirichlet(np.full(n_x * n_y, 0.6)).reshape(n_x, n_y)


def nearly_blocks(n_blocks, size, leak, seed):
    rng, n = np.random.default_rng(seed), n_blocks * size
    blocks = np.kron(np.diag(rng.uniform(0.5, 1, n_blocks)), np.ones((size, size)))
    return blocks * rng.uniform(0.2, 1, (n, n)) + leak * rng.random((n, n)) / n_blocks


@pytest.mark.parametrize("seed", range(4))
def test_few_rows_agree_with_the_linear_programme(seed):
    joint = random_table(2 + seed % 2, 5, seed)
    beta = (1.1 + seed) * ib.onset(joint).beta
    assert ib.solve(joint, beta).objective == pytest.approx(
        exact_optima.lp_objective(joint, beta), abs=2e-6
    )


@pytest.mark.parametrize("seed", range(4))
def test_few_columns_lie_in_the_bracket(seed):
    joint = random_table(12, 2 + seed % 2, seed)
    onset = ib.onset(joint).beta
    assert onset == pytest.approx(exact_optima.onset_beta(joint), rel=1e-6)
    beta = (1.1 + seed) * onset
    lower, upper, _ = exact_optima.bracket(joint, beta, gap=1e-7)
    assert upper - lower < 1e-6
    assert lower - 1e-9 <= ib.solve(joint, beta).objective <= upper + 2e-6


@pytest.mark.parametrize("seed", range(4))
def test_hard_clusters_of_two_columns_agree_with_the_dynamic_programme(seed):
    joint = random_table(8, 2, seed)
    best = exact_optima.best_partition(joint, 3, inverse_beta=1 / 30)
    assert ib.solve(joint, 30, alpha=0, n_clusters=3).objective == pytest.approx(
        -30 * best, abs=1e-6
    )


@pytest.mark.parametrize("flip", [1e-3, 1e-4, 1e-6])
@pytest.mark.parametrize("block", [[[1]], [[3, 1, 2], [6, 2, 4], [9, 3, 6]]])
def test_a_nearly_noiseless_symmetric_channel(flip, block):
    joint = np.kron(symmetric_channel(flip), block)
    assert ib.onset(joint).kind == "spectral"
    for noise in (0.02, 0.3, 0.45):
        beta, complexity, _ = symmetric_optimum(flip, noise)
        assert ib.solve(joint, beta).complexity == pytest.approx(complexity, abs=1e-3)


@pytest.mark.parametrize(
    "joint",
    [
        symmetric_channel(1e-3),
        symmetric_channel(1e-6),
        nearly_blocks(3, 2, 1e-4, 0),
        [[0.4999, 0.0001, 0.5], [0.0001, 0.4999, 0.5]],
    ],
)
def test_the_automatic_grid_leaves_no_false_jump(joint):
    complexity = ib.curve(joint).complexity
    assert np.diff(complexity).max() < 0.1 * complexity.max()


@pytest.mark.parametrize("leak", [1e-3, 1e-5])
@pytest.mark.parametrize("n", [2, 3])
def test_a_nearly_diagonal_table(n, leak):
    joint = nearly_blocks(n, 1, leak, seed=n)
    onset = ib.onset(joint)
    assert onset.kind == "continuous"
    assert onset.beta - 1 == pytest.approx(exact_optima.onset_beta(joint) - 1, rel=1e-3)
    beta = 1 + 1.3 * (onset.beta - 1)
    assert ib.solve(joint, beta).objective <= 0.999 * exact_optima.lp_objective(joint, beta)


@pytest.mark.parametrize("leak", [1e-3, 1e-4])
def test_many_nearly_separate_blocks_solve_alike_from_any_start(leak):
    joint = nearly_blocks(6, 4, leak, 1)
    found = ib.curve(joint)
    assert np.diff(found.complexity).max() < 0.1 * found.complexity.max()
    for point in found[2::5]:
        assert ib.solve(joint, point.beta).complexity == pytest.approx(point.complexity, abs=0.01)


def test_a_nearly_noiseless_channel_on_a_gpu(gpu):
    joint = gpu.put(symmetric_channel(1e-4))
    beta, complexity, _ = symmetric_optimum(1e-4, 0.3)
    assert ib.onset(joint).kind == "spectral"
    assert ib.solve(joint, beta).complexity == pytest.approx(complexity, abs=1e-3)
    along = gpu.get(ib.curve(gpu.put(symmetric_channel(1e-3))).complexity)
    assert np.diff(along).max() < 0.1 * along.max()
