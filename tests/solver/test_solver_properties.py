"""Seeded property tests: odd shapes, strides, dtypes, subnormal and huge values.

Every result is checked against the definitions in tests/reference, on a float64 copy of the input
that is scaled to be harmless.
"""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib
from reference import bottleneck as reference
from support.arrays import SIZES, disguised, examples, hostile, hostile_table, pick, tame, tolerance

pytestmark = pytest.mark.kernel

BETAS = [0, 5e-324, 1, 1 + 1e-15, 1.5, 3, 10, 100, 1e4, 1e8, 1e12]


def assert_sound(joint, solution, alpha=1.0):
    """The arrays are distributions, and the stats are the encoder's."""
    slack = tolerance(solution.encoder)
    for array in (solution.encoder, solution.decoder, solution.marginal):
        assert (array >= 0).all()
        assert_allclose(array.sum(-1), 1, atol=slack)
    complexity, relevance, _ = reference.stats(tame(joint), solution.encoder, 0, alpha)
    assert_allclose([solution.complexity, solution.relevance], [complexity, relevance], atol=slack)
    assert np.isfinite(solution.objective)


@pytest.mark.filterwarnings("ignore::infobottle.ConvergenceWarning")
@pytest.mark.parametrize("accelerate", [True, False])
@examples(120)
def test_solve(accelerate, seed):
    rng = np.random.default_rng(seed)
    joint, beta = hostile_table(rng), pick(rng, BETAS)
    alpha = pick(rng, [1, 1, 1, 0.5, 1e-300, 0])
    options = pick(rng, [{}, {}, {"n_clusters": pick(rng, SIZES)}, None])
    if options is None:
        options = {"init": hostile(rng, (len(joint), pick(rng, SIZES)), axes=1)}
    options |= {"alpha": alpha, "accelerate": accelerate, "max_iter": pick(rng, [1, 7, 300])}
    if rng.random() < 0.25 and joint.dtype in (np.float32, np.float64, np.int64):
        table = pick(rng, [scipy.sparse.coo_array, scipy.sparse.csc_matrix])(joint.copy())
    else:
        table = joint
    try:
        solution = ib.solve(table, beta, seed=seed, **options)
    except ValueError as error:
        assert "init has entries whose sum overflows" in str(error)  # noqa: PT017
        return
    assert_sound(joint, solution, alpha)
    assert solution.n_clusters <= options.get("n_clusters", np.inf)
    assert not accelerate or solution.objective <= 0


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 4e307])
def test_the_scale_of_init_does_not_matter(place, scale):
    joint, init = place.put([[0.1, 0.4], [0.35, 0.15]]), np.array([[3.0, 1], [1, 2]])
    plain, *others = (
        place.get(ib.solve(joint, 5, init=place.put(init * s), accelerate=False).encoder)
        for s in (1, scale, [[scale], [1]])
    )
    assert_allclose(others, [plain, plain])


@pytest.mark.filterwarnings("ignore::infobottle.ConvergenceWarning")
@examples(40)
def test_a_stack_is_its_tables(seed):
    rng = np.random.default_rng(seed)
    stack = hostile(rng, (pick(rng, [1, 2, 5]), pick(rng, SIZES[:8]), pick(rng, SIZES[:8])))
    betas = rng.choice(BETAS, len(stack))
    options = {"accelerate": rng.random() < 0.5, "max_iter": 100}
    solutions, onsets = ib.solve(stack, betas, **options), ib.onset(stack)
    for index, joint in enumerate(stack):
        alone = ib.solve(joint, betas[index], **options)
        assert_array_equal(solutions.encoder[index, :, : alone.n_clusters], alone.encoder)
        assert_array_equal(onsets.r[index], ib.onset(joint).r)


@pytest.mark.filterwarnings("ignore::infobottle.ConvergenceWarning")
@examples(50)
def test_curve(seed):
    rng = np.random.default_rng(seed)
    joint, alpha = hostile_table(rng, most=17), pick(rng, [1, 1, 0.5, 0])
    betas = pick(rng, [None, disguised(rng, rng.choice(BETAS, pick(rng, [1, 2, 9])))])
    curve = ib.curve(joint, betas, alpha=alpha, n_clusters=pick(rng, [None, 1, 3]), max_iter=300)
    slack = tolerance(curve.relevance)
    assert (curve.relevance <= reference.information(tame(joint)) + slack).all()
    assert (np.diff(curve.objective[np.argsort(curve.beta)]) <= slack * curve.beta.max()).all()
    assert_sound(joint, curve[rng.integers(len(curve))], alpha)


@pytest.mark.filterwarnings("ignore::infobottle.ConvergenceWarning")
@examples(150)
def test_onset(seed):
    joint = hostile_table(np.random.default_rng(seed), most=33)
    found = ib.onset(joint, max_iter=1000)
    slack = tolerance(found.r)
    assert (found.r >= 0).all()
    assert_allclose(found.r.sum(), 1, atol=slack)
    assert 0 <= found.max_correlation <= 1 + slack
    assert found.beta >= 1 - slack
    assert not np.isnan(found.kappa)
    if found.kind != "never":
        assert found.beta * found.max_correlation**2 <= 1 + 1e-6
