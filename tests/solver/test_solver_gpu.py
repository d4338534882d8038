"""Each way in which a GPU runs the solver, against the CPU and the reference."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib
from infobottle.solver import gpu_matmul
from infobottle.solver.gpu_tables import Tables
from reference import bottleneck as reference
from support.solver_checks import SEARCH_TOLERANCE, TOLERANCE, check_textbook, problem
from support.tables import FAMILIES, make_table

#: A warp, a block, and several blocks.
TEAMS = [(32, 1), (128, 1), (64, 3)]


@pytest.fixture(params=TEAMS, ids=str)
def team(request, monkeypatch):
    monkeypatch.setattr("infobottle.solver.gpu.TEAM", request.param)


@pytest.fixture
def matmul(monkeypatch):
    """Every textbook run takes the framework's matrix products."""
    monkeypatch.setattr(gpu_matmul, "beats_teams", lambda *_: True)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("shape", "n_clusters"),
    [
        ((75, 30), 33),
        ((70, 41), 20),
        ((4, 40, 3), 2),
        ((41, 70), 67),
        ((300, 3), 65),
        ((9, 530), 3),
    ],
    ids=["registers 64", "registers 32", "registers stack", "square", "tall", "wide"],
)
def test_every_team_sweeps_alike(torch_gpu, team, shape, n_clusters):
    check_textbook(torch_gpu, shape, n_clusters, sweeps=2)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    ("shape", "n_clusters"),
    [((5000, 20), 64), ((1001, 130), 65), ((330, 330), 100), ((300, 33, 31), 32), ((50, 3000), 9)],
)
def test_large_textbook_iterations_match_the_reference(torch_gpu, shape, n_clusters, dtype):
    if torch_gpu.emulated:
        pytest.skip("too slow on host threads")
    check_textbook(torch_gpu, shape, n_clusters, dtype, sweeps=2)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("shape", "n_clusters", "dtype", "alpha"),
    [
        ((19, 9), 37, "f8", 1),
        ((3, 9, 17), 5, "f4", 1),
        ((9, 5), 6, "f8", 0),
        ((5, 3), 1030, "f8", 1),
    ],
)
def test_sweeps_on_the_frameworks_products(gpu, matmul, shape, n_clusters, dtype, alpha):
    check_textbook(gpu, shape, n_clusters, dtype, alpha, sweeps=2)


@pytest.mark.parametrize("way", ["teams", "products"])
def test_each_beta_of_a_textbook_curve_stops_by_itself(gpu, way, request, monkeypatch):
    if way == "products":
        request.getfixturevalue("matmul")
        monkeypatch.setattr(gpu_matmul, "BATCH_ENTRIES", 64)
    joint, _ = problem((7, 6), 3)
    options = {"betas": [20, 0.5, 8, 50], "n_clusters": 3, "accelerate": False, "tol": 1e-4}
    expected, result = ib.curve(joint, **options), ib.curve(gpu.put(joint), **options)
    assert len(set(expected.n_iter)) > 1
    assert_array_equal(gpu.get(result.n_iter), expected.n_iter)
    assert_allclose(gpu.get(result.objective), expected.objective, atol=TOLERANCE["f8"])
    for ours, theirs in zip(result, expected, strict=True):
        assert_allclose(gpu.get(ours.encoder), theirs.encoder, atol=TOLERANCE["f8"])


def test_a_stack_shares_one_init_and_ignores_autocast(torch_gpu, matmul):
    (stack, init), options = problem((2, 9, 7), 4, "f4"), {"accelerate": False, "tol": 0}
    with torch_gpu.device.xp.autocast(torch_gpu.device.place.type):
        result = ib.solve(
            torch_gpu.put(stack), 6, init=torch_gpu.put(init[0]), max_iter=2, **options
        )
    expected = ib.solve(stack, 6, init=init[0], max_iter=2, **options)
    assert_allclose(torch_gpu.get(result.decoder), expected.decoder, atol=1e-5)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("beta", "alpha"), [(0, 1), (1e12, 1), (1e12, 1e-300)])
def test_extreme_settings_give_distributions(torch_gpu, beta, alpha, dtype):
    joint, init = map(torch_gpu.put, problem((9, 7), 5, dtype))
    result = ib.solve(joint, beta, alpha=alpha, init=init, accelerate=False, tol=0, max_iter=3)
    assert_allclose(torch_gpu.get(result.encoder).sum(1), 1, atol=1e-6)
    assert np.isfinite(result.objective)


def test_register_sweeps_ignore_what_follows_the_table(torch_gpu):
    """That is 1 / p(y), which overflows here when multiplied by β."""
    joint = (np.random.default_rng(0).random((6, 6)) + 0.1).astype("f4")
    joint[:, 5] *= 1e-33
    options = {"n_clusters": 17, "accelerate": False, "tol": 0, "max_iter": 3}
    result, expected = (ib.solve(table, 1e6, **options) for table in (torch_gpu.put(joint), joint))
    assert result.relevance == pytest.approx(expected.relevance, abs=TOLERANCE["f4"])


@pytest.mark.parametrize(
    ("n_betas", "n_clusters", "expected"), [(100, 33, True), (100, 32, False), (1, 33, False)]
)
def test_products_are_for_much_work_beyond_the_registers(torch_gpu, n_betas, n_clusters, expected):
    tables = Tables.empty(torch_gpu.device, (1000, 64), "f4")
    assert gpu_matmul.beats_teams(torch_gpu.device, tables, n_betas, n_clusters) == expected


def test_a_curve_pickles_alike_after_use(gpu):
    result = ib.curve(gpu.put(problem((8, 8), 2)[0]), [3.0], accelerate=False, tol=0, max_iter=3)
    fresh, expected = len(pickle.dumps(result)), gpu.get(result[0].encoder)
    used = pickle.dumps(result)
    assert len(used) == fresh
    assert_array_equal(gpu.get(pickle.loads(used)[0].encoder), expected)


def test_a_pickled_curve_holds_each_state_once(torch_gpu):
    joint, options = torch_gpu.put(problem((8, 60), 8)[0]), {"accelerate": False, "tol": 0}
    result = ib.curve(joint, np.arange(20), max_iter=1, **options)
    assert len(pickle.dumps(result)) < 2 * (20 * 8 * 61 * 8)


def test_tf32_never_rounds_the_products(torch_gpu, matmul):
    torch = torch_gpu.device.xp
    torch.set_float32_matmul_precision("high")
    try:
        assert not torch_gpu.device.multiplies_exactly("f4")
        check_textbook(torch_gpu, (64, 64), 8, "f4", beta=30.0)
    finally:
        torch.set_float32_matmul_precision("highest")


def check_search(place, joint, beta, **options):
    result = ib.solve(place.put(joint), beta, **options)
    assert result.converged
    assert result.objective <= ib.solve(joint, beta, **options).objective + SEARCH_TOLERANCE
    stats = reference.stats(joint, place.get(result.encoder), beta, options.get("alpha", 1))
    assert_allclose([result.complexity, result.relevance, result.objective], stats, atol=1e-9)
    assert np.all(np.diff(place.get(result.marginal)) <= 1e-12)
    return result


@pytest.mark.sanitize
def test_every_team_searches_alike(torch_gpu, team):
    check_search(torch_gpu, make_table("smooth", 13, 9, 0), 3.0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_search_does_as_well_as_the_cpu(torch_gpu, family):
    for n_x, n_y in [(11, 7)] if torch_gpu.emulated else [(11, 7), (70, 50), (300, 20), (200, 300)]:
        joint = make_table(family, n_x, n_y, 1)
        check_search(torch_gpu, joint, 1.5 * ib.onset(joint).beta)


def test_the_shortcuts_of_a_large_table_do_as_well_as_the_cpu(torch_gpu):
    check_search(torch_gpu, make_table("smooth", 80, 50, 3), 12.0)


@pytest.mark.parametrize("options", [{"n_clusters": 2}, {"alpha": 0.0}, {"alpha": 0.5}], ids=str)
def test_the_search_with_limits(torch_gpu, options):
    result = check_search(torch_gpu, make_table("smooth", 8, 6, 2), 12.0, **options)
    assert result.n_clusters <= options.get("n_clusters", 8)


@pytest.mark.sanitize
def test_every_team_moves_rows_alike(torch_gpu, team):
    check_search(torch_gpu, make_table("sparse", 9, 6, 0), 30.0, n_clusters=3, alpha=0.0)


@pytest.mark.parametrize("options", [{"n_clusters": 4}, {"alpha": 0.0}], ids=str)
@pytest.mark.parametrize("family", ["random", "sparse"])
def test_rows_move_as_on_the_cpu(torch_gpu, family, options):
    """These tables have many local optima, so only the same moves give the same objective."""
    for shape in [(24, 9), (17, 2)] if torch_gpu.emulated else [(24, 9), (300, 2), (200, 150)]:
        joint = make_table(family, *shape, 5)
        result = check_search(torch_gpu, joint, 40.0, **options)
        assert result.objective >= ib.solve(joint, 40.0, **options).objective - SEARCH_TOLERANCE


def test_a_curve_matches_the_cpu_and_outlives_its_table(gpu):
    joint, betas = make_table("smooth", 7, 6, 3), [3, 0.5, 9, 2, 5, 3]
    given, counts = gpu.put(joint), []
    result = ib.curve(given, betas, progress=lambda done, total: counts.append((done, total)))
    given[...] = 1
    assert (5, 5) in counts
    expected = ib.curve(joint, betas)
    assert_allclose(gpu.get(result.objective), expected.objective, atol=SEARCH_TOLERANCE)
    point = pickle.loads(pickle.dumps(result))[2]
    objective = reference.stats(joint, gpu.get(point.encoder), 9)[2]
    assert objective == pytest.approx(point.objective, abs=1e-9)


def test_the_automatic_grid_reaches_saturation(torch_gpu):
    joint = np.array([[0.1, 0.4], [0.35, 0.15]])
    result = ib.curve(torch_gpu.put(joint))
    relevance = torch_gpu.get(result.relevance)
    assert relevance[0] == pytest.approx(0, abs=1e-9)
    assert relevance[-1] == pytest.approx(reference.information(joint), rel=1e-3)


@pytest.mark.sanitize
def test_every_team_finds_the_same_onset(torch_gpu, team):
    joint = make_table("sparse", 19, 10, 4)
    result, expected = ib.onset(torch_gpu.put(joint)), ib.onset(joint)
    assert (result.kind, result.converged) == (expected.kind, True)
    assert result.beta == pytest.approx(expected.beta, rel=1e-9)
    assert result.max_correlation == pytest.approx(reference.max_correlation(joint), rel=1e-9)
    assert reference.quotient(joint, torch_gpu.get(result.r)) == pytest.approx(result.beta)


@pytest.mark.parametrize(("count", "size"), [(3000, 8), (20, 100), (1, 700)])
def test_many_onsets_match_the_cpu(torch_gpu, count, size):
    if torch_gpu.emulated:
        pytest.skip("too slow on host threads")
    stack = np.stack([make_table(FAMILIES[i % 4], size, size, i) for i in range(count)])
    gaps = np.abs(torch_gpu.get(ib.onset(torch_gpu.put(stack)).beta) / ib.onset(stack).beta - 1)
    # An optimum right beside p(x) is so flat that rounding decides where the descent stops: on
    # these tables a change in the last bit of the entries moves the CPU's own β by up to 2.3e-6.
    assert gaps.max() < 1e-5
    assert np.quantile(gaps, 0.99) < 1e-9


def test_an_init_on_another_device_is_refused(gpu):
    with pytest.raises(ValueError, match=r"joint is on cuda:0 .* but init is on the CPU"):
        ib.solve(gpu.put(np.eye(2)), 2, init=np.eye(2))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_transposed_tensors_that_require_grad(torch_gpu, dtype):
    counts = np.array([[2.0, 7], [8, 3]])
    joint = torch_gpu.put(counts).to(getattr(torch_gpu.device.xp, dtype)).requires_grad_().T
    result = ib.solve(joint, 5)
    assert result.objective == pytest.approx(ib.solve(counts.T, 5).objective, abs=1e-6)
    assert torch_gpu.get(result.encoder).dtype == np.float32
    assert not result.encoder.requires_grad
