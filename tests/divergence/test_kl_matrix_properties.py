"""Seeded property tests of ``kl_matrix`` on awkward arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infobottle as ib
from support.arrays import SIZES, examples, hostile, pick, tolerance

pytestmark = pytest.mark.kernel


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
