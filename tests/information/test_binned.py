"""The "binned" estimator against its reference."""

import pytest

import infobottle as ib
from reference import information as reference
from support.samples import sample

pytestmark = pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")


@pytest.mark.parametrize("kind", ["normal", "rounded", "relu", "discrete"])
@pytest.mark.parametrize(("n", "dx", "dy", "bins"), [(17, 1, 1, 2), (257, 1, 1, 7), (600, 2, 1, 4)])
def test_binned_matches_the_reference(n, dx, dy, bins, kind):
    x, y = sample(n, dx, dy, kind)
    found = ib.mutual_information(x, y, method="binned", bins=bins)
    assert found == pytest.approx(reference.binned(x, y, bins), abs=1e-10)
