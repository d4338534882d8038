"""What the solver's results pickle as, and the memory check that comes before them."""

import io
import pickle
import re

import numpy as np
import pytest
import torch
from scipy import sparse

import infobottle as ib
from infobottle import _native
from infobottle.solver.cpu import CpuJoint
from support.tables import make_table

JOINT = make_table("smooth", 6, 5, 0)


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("infobottle."), f"{module}.{name} is private"
        return super().find_class(module, name)


def reopened(result):
    return PublicOnly(io.BytesIO(pickle.dumps(result))).load()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, torch.tensor])
@pytest.mark.parametrize("accelerate", [True, False])
def test_a_curve_pickles_as_plain_data(form, accelerate):
    curve = ib.curve(form(JOINT), [2, 9], accelerate=accelerate)
    encoder = reopened(curve)[1].encoder
    assert type(encoder) is type(curve[1].encoder)
    np.testing.assert_array_equal(encoder, curve[1].encoder)


def test_a_gpu_curve_pickles_as_plain_data(gpu):
    curve = ib.curve(gpu.put(JOINT), [9])
    np.testing.assert_array_equal(gpu.get(reopened(curve)[0].encoder), gpu.get(curve[0].encoder))


def test_the_other_results_pickle_as_plain_data():
    solution, onset = ib.solve(JOINT, 9), ib.onset([[0.5, 0], [0.25, 0.25]])
    gaussian = ib.gaussian_curve([[1, 0.5], [0.5, 1]], 1)
    np.testing.assert_array_equal(reopened(solution).encoder, solution.encoder)
    assert reopened(onset).predict(2.5) == onset.predict(2.5)
    assert reopened(gaussian).projection(9) == gaussian.projection(9)


def test_the_number_of_clusters_that_a_refusal_advises_fits(monkeypatch):
    monkeypatch.setattr(CpuJoint, "memory", lambda _: 2**21)
    joint = make_table("smooth", 400, 300, 0)
    options = {"accelerate": False, "tol": 0, "max_iter": 1}
    with pytest.raises(ValueError, match="With up to 400 clusters") as refusal:
        ib.solve(joint, 3, **options)
    advised = int(re.search(r"at most (\d+)", str(refusal.value))[1])
    assert ib.solve(joint, 3, n_clusters=advised, **options).n_clusters == advised > 1


def test_the_textbook_workspace_is_an_encoder_and_three_decoders():
    options = ib.curve(JOINT, [2], accelerate=False)._options._replace(max_clusters=100)
    size = _native.solver_workspace_bytes(n_x=1000, n_y=500, itemsize=4, options=options, n_start=0)
    assert 1 <= size / (4 * 100 * (1000 + 3 * 500)) < 1.05
