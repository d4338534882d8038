"""Seeded property tests of ``joint_table`` on awkward arrays."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infobottle as ib
from support.arrays import examples, hostile, pick

pytestmark = pytest.mark.kernel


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
