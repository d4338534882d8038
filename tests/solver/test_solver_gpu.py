"""The solver's contract on the CPU and on every kind of GPU array, and each way a GPU runs it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib
from infobottle.solver import gpu as _gpu_joint
from infobottle.solver import gpu_matmul as _gpu_sweeps
from reference import bottleneck as reference
from support.tables import FAMILIES, make_table

#: The tolerances that docs/gpu.md states.
TOLERANCE = {"f8": 1e-11, "f4": 1e-4}
SEARCH_TOLERANCE = 1e-5
#: A warp, a block, and several blocks.
TEAMS = [(32, 1), (128, 1), (64, 3)]


@pytest.fixture(params=TEAMS, ids=str)
def team(request, monkeypatch):
    monkeypatch.setattr(_gpu_joint, "TEAM", request.param)


@pytest.fixture
def broad(monkeypatch):
    """Every textbook run takes the framework's matrix products."""
    monkeypatch.setattr(_gpu_sweeps, "beats_teams", lambda *_: True)


def problem(shape, n_clusters, dtype="f8"):
    """Counts with zeros, an empty row and an empty column among them, and an encoder."""
    rng = np.random.default_rng([*shape, n_clusters])
    joint = rng.gamma(0.5, size=shape) * (rng.random(shape) < 0.9)
    joint[..., 0, 0] += 1
    joint[..., 2:3, :] = joint[..., 3:4] = 0
    return joint.astype(dtype), rng.dirichlet(np.ones(n_clusters), shape[:-1]).astype(dtype)


def check_textbook(place, shape, n_clusters, dtype="f8", alpha=1.0, beta=6.0, sweeps=3):
    joint, init = problem(shape, n_clusters, dtype)
    options = {"alpha": alpha, "accelerate": False, "tol": 0, "max_iter": sweeps}
    result = ib.solve(place.put(joint), beta, init=place.put(init), **options)
    encoder, decoder, marginal = map(place.get, (result.encoder, result.decoder, result.marginal))
    assert encoder.dtype == decoder.dtype == marginal.dtype == dtype
    figures = [result.complexity, result.relevance, result.objective]
    figures = np.stack([place.get(f) for f in figures] if len(shape) == 3 else figures, -1)
    close = {"atol": TOLERANCE[dtype], "rtol": 0}
    for i in np.ndindex(shape[:-2]):
        table = reference.normalised(joint[i])
        expected = reference.iterate(table, init[i], beta, sweeps, alpha)
        assert_allclose(encoder[i][table.any(1)], expected[table.any(1)], **close)
        assert_allclose(marginal[i], table.sum(1) @ expected, **close)
        assert_allclose(marginal[i][:, None] * decoder[i], expected.T @ table, **close)
        assert_allclose(decoder[i].sum(1), 1, **close)
        assert_allclose(figures[i], reference.figures(table, expected, beta, alpha), **close)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    ("shape", "n_clusters"), [((1, 1), 1), ((7, 17), 7), ((257, 7), 17), ((5, 17, 9), 4)]
)
def test_textbook_iterations_match_the_reference(place, shape, n_clusters, dtype):
    check_textbook(place, shape, n_clusters, dtype)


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
    ids=["resident 64", "resident 32", "resident stack", "square", "tall", "wide"],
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


@pytest.mark.parametrize("alpha", [0.0, 0.4])
@pytest.mark.parametrize("n_clusters", [5, 66])
def test_alpha_sharpens_the_encoder(place, alpha, n_clusters):
    check_textbook(place, (12, 6), n_clusters, alpha=alpha, beta=30.0, sweeps=2)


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
def test_sweeps_on_the_frameworks_products(gpu, broad, shape, n_clusters, dtype, alpha):
    check_textbook(gpu, shape, n_clusters, dtype, alpha, sweeps=2)


@pytest.mark.parametrize("way", ["teams", "products"])
def test_each_beta_of_a_textbook_curve_stops_by_itself(gpu, way, request, monkeypatch):
    if way == "products":
        request.getfixturevalue("broad")
        monkeypatch.setattr(_gpu_sweeps, "BATCH_ENTRIES", 64)
    joint, _ = problem((7, 6), 3)
    options = {"betas": [20, 0.5, 8, 50], "n_clusters": 3, "accelerate": False, "tol": 1e-4}
    expected, result = ib.curve(joint, **options), ib.curve(gpu.put(joint), **options)
    assert len(set(expected.n_iter)) > 1
    assert_array_equal(gpu.get(result.n_iter), expected.n_iter)
    assert_allclose(gpu.get(result.objective), expected.objective, atol=TOLERANCE["f8"])
    for ours, theirs in zip(result, expected, strict=True):
        assert_allclose(gpu.get(ours.encoder), theirs.encoder, atol=TOLERANCE["f8"])


def test_a_stack_shares_one_init_and_ignores_autocast(torch_gpu, broad):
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


def test_resident_sweeps_ignore_what_follows_the_table(torch_gpu):
    """That is 1 / p(y), which overflows here when multiplied by β."""
    joint = (np.random.default_rng(0).random((6, 6)) + 0.1).astype("f4")
    joint[:, 5] *= 1e-33
    options = {"n_clusters": 17, "accelerate": False, "tol": 0, "max_iter": 3}
    result, expected = (ib.solve(table, 1e6, **options) for table in (torch_gpu.put(joint), joint))
    assert result.relevance == pytest.approx(expected.relevance, abs=TOLERANCE["f4"])


@pytest.mark.parametrize(
    ("n_betas", "n_clusters", "expected"), [(100, 33, True), (100, 32, False), (1, 33, False)]
)
def test_products_are_for_much_work_that_cannot_reside(torch_gpu, n_betas, n_clusters, expected):
    tables = _gpu_sweeps.Tables.empty(torch_gpu.device, (1000, 64), "f4")
    assert _gpu_sweeps.beats_teams(torch_gpu.device, tables, n_betas, n_clusters) == expected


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


def test_tf32_never_rounds_the_products(torch_gpu, broad):
    torch = torch_gpu.device.xp
    torch.set_float32_matmul_precision("high")
    try:
        assert not torch_gpu.device.multiplies_exactly("f4")
        check_textbook(torch_gpu, (64, 64), 8, "f4", beta=30.0)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_known_solution(place, dtype):
    result = ib.solve(place.put(np.array([[0.1, 0.4], [0.35, 0.15]], dtype)), 5)
    assert result.converged
    bits = np.array([result.complexity, result.relevance]) / np.log(2)
    assert_allclose(bits, [0.496886, 0.113493], atol=1e-4)
    assert place.get(result.encoder).dtype == dtype


def check_search(place, joint, beta, **options):
    result = ib.solve(place.put(joint), beta, **options)
    assert result.converged
    assert result.objective <= ib.solve(joint, beta, **options).objective + SEARCH_TOLERANCE
    figures = reference.figures(joint, place.get(result.encoder), beta, options.get("alpha", 1))
    assert_allclose([result.complexity, result.relevance, result.objective], figures, atol=1e-9)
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


@pytest.mark.parametrize("options", [{"n_clusters": 2}, {"alpha": 0.0}, {"alpha": 0.5}], ids=str)
def test_the_search_with_limits(torch_gpu, options):
    result = check_search(torch_gpu, make_table("smooth", 8, 6, 2), 12.0, **options)
    assert result.n_clusters <= options.get("n_clusters", 8)


def test_a_stack_is_solved_like_its_tables_and_padded(place):
    stack = np.stack([make_table("smooth", 6, 5, seed) for seed in range(3)])
    betas = np.array([0.5, 4.0, 30.0])
    result = ib.solve(place.put(stack), place.put(betas))
    sizes, marginal = place.get(result.n_clusters), place.get(result.marginal)
    assert sizes[0] == 1 < sizes[2] == marginal.shape[1]
    assert_array_equal(marginal[0, 1:], 0)
    assert_allclose(place.get(result.decoder)[0] - stack[0].sum(0), 0, atol=1e-12)
    expected = [ib.solve(*pair).objective for pair in zip(stack, betas, strict=True)]
    assert_allclose(place.get(result.objective), expected, atol=SEARCH_TOLERANCE)


def test_a_curve_matches_the_cpu_and_outlives_its_table(gpu):
    joint, betas = make_table("smooth", 7, 6, 3), [3, 0.5, 9, 2, 5, 3]
    given, counts = gpu.put(joint), []
    result = ib.curve(given, betas, progress=lambda done, total: counts.append((done, total)))
    given[...] = 1
    assert (5, 5) in counts
    expected = ib.curve(joint, betas)
    assert_allclose(gpu.get(result.objective), expected.objective, atol=SEARCH_TOLERANCE)
    point = pickle.loads(pickle.dumps(result))[2]
    objective = reference.figures(joint, gpu.get(point.encoder), 9)[2]
    assert objective == pytest.approx(point.objective, abs=1e-9)


def test_the_automatic_grid_reaches_saturation(torch_gpu):
    joint = np.array([[0.1, 0.4], [0.35, 0.15]])
    result = ib.curve(torch_gpu.put(joint))
    relevance = torch_gpu.get(result.relevance)
    assert relevance[0] == pytest.approx(0, abs=1e-9)
    assert relevance[-1] == pytest.approx(reference.information(joint), rel=1e-3)


ONSETS = [
    ([[0.5, 0], [0.25, 0.25]], 2.4094208, "continuous"),
    ([[0.1, 0.4], [0.35, 0.15]], 3.950948, "continuous"),
    ([[0.45, 0.05], [0.05, 0.45]], 1.5625, "spectral"),
    ([[0.5, 0], [0, 0.5]], 1, "jump"),
    ([[0.25, 0.25], [0.25, 0.25]], np.inf, "never"),
]


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_known_onsets(place, dtype):
    tables, betas, kinds = zip(*ONSETS, strict=True)
    result = ib.onset(place.put(np.array(tables, dtype)))
    assert_allclose(place.get(result.beta), betas, rtol=1e-6)
    assert list(result.kind) == list(kinds)
    assert place.get(result.r).dtype == dtype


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


@pytest.mark.parametrize("scale", [1e-310, 1e307])
def test_the_scale_of_the_counts_is_nothing(place, scale):
    joint = np.array([[2.0, 8], [7, 3]])
    assert ib.onset(place.put(joint * scale)).beta == pytest.approx(3.950948)


@pytest.mark.parametrize("entry", [-1, np.nan, np.inf])
def test_bad_entries_are_named(place, entry):
    stack = np.ones((4, 3, 5))
    stack[3, 2, 1] = entry
    with pytest.raises(ValueError, match=rf"joint\[3, 2, 1\] is {entry}"):
        ib.solve(place.put(stack), 2)
    with pytest.raises(ValueError, match=rf"init\[2, 1\] is {entry}"):
        ib.solve(place.put(stack[0]), 2, init=place.put(stack[3]))
    with pytest.raises(ValueError, match="joint is all zero"):
        ib.onset(place.put(np.zeros((2, 2))))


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
