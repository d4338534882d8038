"""Run every kernel of an installed infobottle against known values, with no extra installed."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import infobottle as ib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--numba", action="store_true", help="also run what Numba compiles")
parser.add_argument("--only", help="the one instruction set that the processor should run")
arguments = parser.parse_args()

package = Path(ib.__file__).parent
assert "site-packages" in package.parts, package
assert not any(map(find_spec, ["torch", "pandas", "matplotlib", "Cython"]))
assert all((package / name).exists() for name in ["py.typed", "_native.pyi", "capi.pxd"])
assert not arguments.only or ib.build_info().instruction_sets == (arguments.only,)

rng = np.random.default_rng(0)
x, noise = rng.normal(size=(2, 3000))
y = 0.6 * x + 0.8 * noise
for dtype in (np.float32, np.float64):
    joint = np.array([[0.1, 0.4], [0.35, 0.15]], dtype)
    p = rng.dirichlet(np.ones(37), 50).astype(dtype)
    assert_allclose(ib.kl_matrix(p, p), (p[:, None] * np.log(p[:, None] / p)).sum(-1), atol=1e-5)
    assert_allclose(ib.curve(joint, [2, 5, 50]).relevance, [0, 0.0787, 0.1325], atol=1e-4)
    assert_allclose(ib.solve(joint, 5, accelerate=False, tol=1e-7).relevance, 0.0787, atol=1e-3)
    found = ib.solve(p, 8)
    assert_allclose(ib.solve(p, 8, init=found.encoder).objective, found.objective, atol=1e-4)
    assert_allclose(ib.onset(np.array([[0.45, 0.05], [0.05, 0.45]], dtype)).beta, 1 / 0.64, 1e-5)
    for method in ("ksg", "ksg2", "linear", "copula", "binned"):
        value = ib.mutual_information(x.astype(dtype), y.astype(dtype), method=method)
        assert_allclose(value, -np.log(0.8), atol=0.06)

if arguments.numba:
    from infobottle import jit

    assert jit.solve(joint, 5.0).relevance == ib.solve(joint, 5.0).relevance
    assert ib.joint_table([0, 1, 1], [5, 5, 7]).tolist() == [[1, 0], [1, 1]]
print("The kernels passed:", ib.build_info())
