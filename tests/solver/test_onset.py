"""`onset`: known onsets, their kinds, and predictions above them."""

import numpy as np
import pytest
from scipy import linalg, sparse

import infobottle as ib
from reference import bottleneck as reference
from reference.matrix_form import all_vertex_onset
from support.tables import FAMILIES, make_table

pytestmark = pytest.mark.kernel
Z_CHANNEL = [[0.5, 0], [0.25, 0.25]]
SYMMETRIC = [[0.45, 0.05], [0.05, 0.45]]
TERNARY = (0.5 * np.eye(3) + 1 / 6) / 3
ERASURE = [[0.7, 0.3, 0], [0, 0.3, 0.7]]


@pytest.mark.parametrize(
    ("joint", "beta", "kind"),
    [
        (Z_CHANNEL, 2.4094208, "continuous"),
        ([[0.1, 0.4], [0.35, 0.15]], 3.950948, "continuous"),
        (SYMMETRIC, 1.5625, "spectral"),
        (TERNARY, 3.8987346, "jump"),
        (ERASURE, 1 / 0.7, "jump"),
        (np.diag([1, 2, 3]), 1, "jump"),
        (linalg.block_diag([[1, 2], [3, 1]], [[2, 1, 1], [1, 5, 1]]), 1, "jump"),
        (np.outer([1, 2, 7], [3, 1]), np.inf, "never"),
        (np.outer([0.1, 0.2, 0.7], [0.3, 0.7]).astype(np.float32), np.inf, "never"),
        ([[1, 2, 3]], np.inf, "never"),
        ([[1], [2]], np.inf, "never"),
    ],
)
def test_known_onsets(joint, beta, kind):
    for form in (np.asarray(joint), np.pad(joint, 1), sparse.csr_array(joint)):
        found = ib.onset(form)
        assert (found.kind, found.converged) == (kind, True)
        assert found.beta == pytest.approx(beta, rel=5e-8)


def test_known_details():
    z_channel = ib.onset(Z_CHANNEL)
    np.testing.assert_allclose(z_channel.r, [1, 0], atol=1e-12)
    assert z_channel.max_correlation**-2 == pytest.approx(3)
    assert ib.onset(ERASURE).kappa == 0


def test_colour(shared_data):
    found = ib.onset(np.load(shared_data("colour") / "joint.npy"))
    assert found.kind == "continuous"
    assert found.beta == pytest.approx(1.00727915, abs=5e-9)
    assert found.max_correlation**-2 == pytest.approx(1.008423, abs=5e-7)
    assert found.kappa == pytest.approx(0.007591, abs=5e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(3, 3), (8, 8), (25, 7), (60, 70)])
def test_no_vertex_does_better(family, shape):
    stack = np.stack(
        [make_table(family, *shape, seed) + 1e-9 for seed in range(600 // shape[0] ** 2 + 1)]
    )
    found = ib.onset(stack)
    assert (found.beta <= all_vertex_onset(stack, max_iter=200) * (1 + 1e-7)).all()
    for joint, beta, r, correlation, kind in zip(
        stack, found.beta, found.r, found.max_correlation, found.kind, strict=True
    ):
        assert correlation == pytest.approx(reference.max_correlation(joint), abs=1e-9)
        attained = correlation**-2 if kind == "spectral" else reference.quotient(joint, r)
        # The reference loses digits to cancellation as the dependence weakens.
        assert beta == pytest.approx(attained, rel=1e-7 + 1e-13 * beta)


def test_an_optimum_near_the_marginal_beats_one_near_a_vertex():
    joint = np.random.default_rng(0).random((330, 8, 8))[-1]
    assert ib.onset(joint).beta <= all_vertex_onset(joint) * (1 + 1e-9)


def test_optima_beside_a_face_of_the_simplex():
    # A start that stays at its vertex, where r has zeros, misses these.
    for seed in (39, 64):
        joint = make_table("sparse", 4 + seed % 7, 6, seed)
        found = ib.onset(joint)
        vertex = np.eye(len(joint))[found.r.argmax()]
        assert found.beta == pytest.approx(reference.quotient(joint, found.r), rel=1e-12)
        assert found.beta < reference.quotient(joint, vertex) * (1 - 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_predict_agrees_with_a_tight_solve(family):
    checked = 0
    for seed in range(40):
        joint = make_table(family, 4 + seed % 7, 6, seed)
        found = ib.onset(joint)
        if found.kind != "continuous":
            continue
        beta = 1.001 * found.beta
        solution = ib.solve(joint, beta, tol=0, max_iter=200_000)
        if solution.n_clusters == 2 and solution.marginal[1] < 0.01:
            expected = solution.complexity, solution.relevance
            np.testing.assert_allclose(found.predict(beta), expected, rtol=0.002)
            checked += 1
    assert checked >= 1


def test_each_order_of_predict_gains_a_power_of_the_distance():
    joint = np.array([[0.5, 0.05, 0.1], [0.02, 0.1, 0.03], [0.05, 0.05, 0.1]])
    found = ib.onset(joint)
    for excess in (3e-3, 1e-2):
        solution = ib.solve(joint, found.beta + excess, tol=0, max_iter=10**6)
        truth = np.array([solution.complexity, solution.relevance])
        first, second = (found.predict(found.beta + excess, order=n) / truth - 1 for n in (1, 2))
        assert np.abs(second).max() < 0.02 * np.abs(first).min()
    output, py = found.r @ (joint / joint.sum(1)[:, None]), joint.sum(0)
    slope = (output @ np.log(output / py)) ** 2 / found.kappa
    assert found.predict(found.beta + 1, order=1) == pytest.approx((found.beta * slope, slope))
    assert (np.diff(found.predict(np.geomspace(4, 1e6, 50))) > 0).all()


def test_the_second_order_does_no_harm_on_nearly_symmetric_counts():
    rng = np.random.default_rng(0)
    for size in np.geomspace(300, 1e6, 60):
        joint = rng.poisson(size * np.array([[0.8, 0.2], [0.2, 0.8]]))
        if (found := ib.onset(joint)).kind == "continuous" and found.kappa > 0:
            beta = 1.01 * found.beta
            truth = ib.solve(joint, beta).relevance
            first, second = (abs(found.predict(beta, order=n)[1] / truth - 1) for n in (1, 2))
            assert second <= first + 0.005


def test_predict_on_the_binary_symmetric_channel():
    complexity, relevance = ib.onset(SYMMETRIC).predict([1, 1.5635])
    np.testing.assert_allclose(complexity, [0, 3 * 0.001 * 0.64 / (2 * 0.36)])
    assert relevance[1] == pytest.approx(ib.solve(SYMMETRIC, 1.5635).relevance, rel=0.01)


@pytest.mark.parametrize(
    ("joint", "reason"),
    [
        (TERNARY, "is a jump"),
        (ERASURE, "is a jump"),
        ([[1, 0, 0], [0, 1, 0], [5, 5, 30]], "tied optima"),
        ([[6, 3, 1], [1, 3, 6]], "spectral"),
        ([SYMMETRIC, np.eye(2)], "of table 1 is a jump"),
    ],
)
def test_predict_says_where_no_expansion_exists(joint, reason):
    found = ib.onset(joint)
    assert not np.any(found.predict(0.5))
    with pytest.raises(ValueError, match=reason):
        found.predict(50)


def test_a_weak_dependence_is_still_found():
    joint = 0.25 + 1e-6 * np.array([[1, -1], [-1, 1]])
    assert ib.onset(joint).beta == pytest.approx(4e-6**-2, rel=1e-6)


def test_a_warning_names_what_to_change():
    with pytest.warns(ib.ConvergenceWarning, match="max_iter"):
        assert not ib.onset(make_table("smooth", 20, 20, 0), max_iter=2).converged


ONSETS = [
    ([[0.5, 0], [0.25, 0.25]], 2.4094208, "continuous"),
    ([[0.1, 0.4], [0.35, 0.15]], 3.950948, "continuous"),
    ([[0.45, 0.05], [0.05, 0.45]], 1.5625, "spectral"),
    ([[0.5, 0], [0, 0.5]], 1, "jump"),
    ([[0.25, 0.25], [0.25, 0.25]], np.inf, "never"),
]


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_known_onsets_on_every_device(place, dtype):
    tables, betas, kinds = zip(*ONSETS, strict=True)
    result = ib.onset(place.put(np.array(tables, dtype)))
    np.testing.assert_allclose(place.get(result.beta), betas, rtol=1e-6)
    assert list(result.kind) == list(kinds)
    assert place.get(result.r).dtype == dtype


@pytest.mark.parametrize("scale", [1e-310, 1e307])
def test_the_scale_of_the_counts_is_nothing(place, scale):
    joint = np.array([[2.0, 8], [7, 3]])
    assert ib.onset(place.put(joint * scale)).beta == pytest.approx(3.950948)
