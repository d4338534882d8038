"""Seeded property tests: odd shapes, strides, dtypes, subnormal and huge values.

Every result is checked against the definitions in tests/reference, on a float64 copy of the input
that is scaled to be harmless.
"""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import infobottle as ib
from reference import bottleneck as reference

pytestmark = pytest.mark.kernel

DTYPES = ["f8", "f8", "f8", "f4", "f4", "f2", ">f8", "g", "i8", "u8", "i1", "?"]
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 65]
BETAS = [0, 5e-324, 1, 1 + 1e-15, 1.5, 3, 10, 100, 1e4, 1e8, 1e12]


def examples(count):
    """Give the test this many seeds. A smaller seed is no simpler, so nothing shrinks."""
    options = settings(max_examples=count, phases=[Phase.generate])
    return lambda test: options(given(st.integers(0, 2**32))(test))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def entries(rng, shape, dtype, axes):
    """Counts of this dtype, with some mass in each block of the last ``axes`` axes."""
    values = rng.gamma(pick(rng, [0.05, 1, 50]), size=shape) + 1e-3
    values *= rng.random(shape) < pick(rng, [1, 1, 0.6, 0.1])
    if rng.random() < 0.2:
        values = values[..., rng.integers(min(shape[-2], 2), size=shape[-2]), :]  # repeated rows
    values = np.ascontiguousarray(values)
    blocks = values.reshape(-1, np.prod(shape[-axes:]))
    blocks[~blocks.any(1), rng.integers(blocks.shape[1])] = 1
    blocks /= blocks.max(1, keepdims=True)
    if dtype.kind != "f":
        top = 1 if dtype.kind == "b" else pick(rng, [3, np.iinfo(dtype).max // 2])
        return np.ceil(values * top).astype(dtype)
    limits = np.finfo(dtype if dtype.itemsize <= 8 else np.float64)
    tiny, huge = float(limits.smallest_subnormal), float(limits.max)
    if rng.random() < 0.3:  # every magnitude at once
        values *= np.where(values < 1, tiny ** rng.random(shape), 1)
    return (values * pick(rng, [1, 1, 4 * tiny, float(limits.tiny), huge / 1e4, huge])).astype(
        dtype
    )


def disguised(rng, array):
    """The same values, read-only, in an odd layout."""
    layout = rng.integers(5)
    if layout == 1:
        array = np.asfortranarray(array)
    elif layout == 2:
        array = np.flip(np.flip(array).copy())
    elif layout == 3:
        array = np.repeat(array, 3, -1)[..., 1::3]
    elif layout == 4:
        misaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)
        array = misaligned.reshape(array.shape)
    array.flags.writeable = False
    return array


def hostile(rng, shape, axes=2):
    return disguised(rng, entries(rng, shape, np.dtype(pick(rng, DTYPES)), axes))


def hostile_table(rng, most=65):
    sizes = [size for size in SIZES if size <= most]
    return hostile(rng, (pick(rng, sizes), pick(rng, sizes)))


def tame(array, axis=None):
    array = array.astype(np.float64)
    return array / array.max(axis, keepdims=True)


def tolerance(result):
    return 2e-5 if result.dtype == np.float32 else 1e-9


def assert_sound(joint, solution, alpha=1.0):
    """The arrays are distributions, and the figures are the encoder's."""
    slack = tolerance(solution.encoder)
    for array in (solution.encoder, solution.decoder, solution.marginal):
        assert (array >= 0).all()
        assert_allclose(array.sum(-1), 1, atol=slack)
    complexity, relevance, _ = reference.figures(tame(joint), solution.encoder, 0, alpha)
    assert_allclose([solution.complexity, solution.relevance], [complexity, relevance], atol=slack)
    assert np.isfinite(solution.objective)


@examples(250)
def test_kl_matrix(seed):
    rng = np.random.default_rng(seed)
    k, batches = pick(rng, SIZES), pick(rng, [((), ()), ((), ()), ((3,), ()), ((2, 1), (3,))])
    p, q = (hostile(rng, (*batch, pick(rng, SIZES), k), axes=1) for batch in batches)
    try:
        found = ib.kl_matrix(p, q)
    except ValueError as error:
        assert "overflows" in str(error)  # noqa: PT017
        assert max(float(p.max()), float(q.max())) > 1e36
        return
    # Extended precision keeps a ratio that would underflow in float64.
    left, right = (side.astype(np.longdouble) for side in (p, q))
    left, right = left[..., :, None, :], right[..., None, :, :]
    with np.errstate(all="ignore"):
        left, right = (side / side.sum(-1, keepdims=True) for side in (left, right))
        expected = np.where(left > 0, left * np.log(left / right), 0).sum(-1).astype(float)
    assert_allclose(found, expected, rtol=tolerance(found), atol=tolerance(found))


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


@examples(40)
def test_joint_table(seed):
    rng = np.random.default_rng(seed)
    n = pick(rng, [1, 2, 17, 300])
    x, y = hostile(rng, (n, pick(rng, [1, 1, 2]))), rng.integers(3, size=n)
    x = -x if x.dtype.kind in "if" else x
    table = ib.joint_table(x, y, bins=(pick(rng, [None, 1, 2, 7, 1000]), None))
    assert_array_equal(table.sum(0), np.unique(y, return_counts=True)[1])
    # A table against each row's own rank shows its bin: ties share one, and bins keep the order.
    ranks = np.unique(x[:, 0], return_inverse=True)[1]
    by_rank = ib.joint_table(x[:, 0], ranks, bins=(7, None))
    assert ((by_rank > 0).sum(0) == 1).all()
    assert (np.diff(by_rank.argmax(0)) >= 0).all()
