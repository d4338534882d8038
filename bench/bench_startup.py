"""The first call in a new process.

Each time is for a whole process: Python's start, the imports, reading the input and one call. Both
sides keep their bytecode and Numba its cache, as after an installation. The floor is a process that
only imports NumPy, so a call of under a millisecond shows the cost of importing infobottle.
"""

import inspect
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import harness
import information_baselines as trees
import pricing_baselines
from infobottle import pricing
from reference import matrix_form
from reference import pricing as reference
from support.tables import make_table


def sources(*parts):
    return "\n".join(map(inspect.getsource, parts))


TEXTBOOK, OURS = sources(matrix_form), "import infobottle as ib"
TREE = "from scipy.spatial import KDTree\nfrom scipy.special import digamma\n" + sources(
    trees.scipy_kth,
    trees.scipy_count,
    trees.sorted_count,
    trees.standardised,
    trees.margin_count,
    trees.tree_ksg,
).replace("ib.build_info().threads", "-1")
RANKS = """
import pandas as pd
raw = pd.read_csv("panel.csv")
months = raw.groupby("date")[list(raw.columns[3:])]
z = (2 * months.rank() / (months.transform("count") + 1) - 1).fillna(0).to_numpy("f4")
"""
IPCA = f"""
import types
{sources(reference.instruments, reference.months_of)}
{sources(pricing_baselines.moments, pricing_baselines.numpy_ipca)}
reference = types.SimpleNamespace(instruments=instruments, months_of=months_of)
def part(first, last):
    rows = slice(200 * first, 200 * last)
    offsets = 200 * np.arange(last - first + 1)
    returns = raw.ret.to_numpy()[rows]
    return types.SimpleNamespace(characteristics=z[rows], returns=returns, offsets=offsets)
gamma = numpy_ipca(part(0, 120), 3)
later = [(instruments(z) @ gamma, r) for z, r in months_of(part(120, 180))]
r2 = 1 - sum(np.linalg.lstsq(*month)[1][0] for month in later) / sum(r @ r for _, r in later)
"""
NUMBA = """
import numba
@numba.njit(cache=True)
def objective(joint, beta):
    px, py, q, before = joint.sum(1), joint.sum(0), np.eye(len(joint)), np.inf
    for _ in range(1000):
        mass = q.T @ joint
        weights = mass.sum(1)
        ratio = np.log(mass / np.outer(weights, py) + 1e-300)
        q = weights * np.exp(beta * (joint / px[:, None]) @ ratio.T)
        totals = q.sum(1)
        q, value = q / totals[:, None], -px @ np.log(totals)
        if abs(before - value) < 1e-8:
            break
        before = value
    return value
"""
READ = 'from infobottle import pricing\npanel = pricing.read_panel("panel.csv", timing="lagged")'
STUDY = """
import sys, tempfile
from infobottle.__main__ import main
folder = tempfile.mkdtemp(dir=".")
line = "infobottle study panel.csv --timing lagged --models IPCA --n-factors 3 --no-figures --out"
sys.argv = [*line.split(), folder]
try:
    main()
except SystemExit as stop:
    assert not stop.code
import pandas as pd
"""

#: The work; our setup and result; the baseline's name, setup and result.
CALLS = {
    "kl_matrix 200×200×50": (
        (OURS, "ib.kl_matrix(p, p)"),
        ("NumPy", "", "(p * np.log(p)).sum(1)[:, None] - p @ np.log(p).T"),
    ),
    "joint_table, 100,000 samples in 20 bins": (
        (OURS, "ib.joint_table(x, y, bins=20)"),
        (
            "NumPy",
            'a, b = (np.sort(v)[5000::5000].searchsorted(v, "right") for v in (x, y))',
            "np.bincount(20 * a + b).reshape(20, 20)",
        ),
    ),
    "solve, smooth 64×64": (
        (OURS, "ib.solve(joint, 5).objective"),
        ("NumPy", TEXTBOOK, "Textbook(joint).anneal([5])[0]"),
    ),
    "curve, smooth 64×64, 20 β": (
        (OURS, "ib.curve(joint, np.geomspace(2, 20, 20)).objective"),
        ("NumPy, annealed", TEXTBOOK, "Textbook(joint).anneal(np.geomspace(2, 20, 20))"),
    ),
    "onset, smooth 64×64": (
        (OURS, "ib.onset(joint).beta"),
        ("NumPy, all vertices", TEXTBOOK, "all_vertex_onset(joint)"),
    ),
    "gaussian_curve, 50 variables": (
        (OURS, "ib.gaussian_curve(np.cov(p.T[1:]), 20).critical_betas[0]"),
        (
            "SciPy",
            "from scipy import linalg\nc = np.cov(p.T[1:])\n"
            "explained = c[:20, 20:] @ linalg.solve(c[20:, 20:], c[20:, :20])",
            "1 / linalg.eigvalsh(explained, c[:20, :20])[-1]",
        ),
    ),
    "KSG, n = 100,000, d = 1 + 1": (
        (OURS, "ib.mutual_information(x, y)"),
        ("SciPy KDTree", TREE, "tree_ksg(x, y)"),
    ),
    "jit.solve, smooth 64×64": (
        ("from infobottle import jit", "jit.solve(joint, 5.0).objective"),
        ("a Numba loop", NUMBA, "objective(joint, 5.0)"),
    ),
    "read_panel, CSV, 36,000 × 20": (
        (READ, "panel.characteristics[:100]"),
        ("pandas", RANKS, "z[:100]"),
    ),
    "the same, then IPCA.fit and score": (
        (
            f"{READ}\ntrain, test = panel.split(120)",
            "pricing.IPCA(3).fit(train).score(test).total_r2",
        ),
        ("pandas and NumPy", RANKS + IPCA, "r2"),
    ),
    "the same by `infobottle study`": (
        (STUDY, 'pd.read_csv(f"{folder}/scores.csv").total_r2[0]'),
        ("pandas and NumPy, storing nothing", RANKS + IPCA, "r2"),
    ),
}


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    """Makes a function that runs a script, and returns the value of its last expression."""
    folder, rng = tmp_path_factory.mktemp("startup"), np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 100_000))
    arrays = {"x": x, "y": x + noise, "p": rng.dirichlet(np.ones(50), 200)}
    np.savez(folder / "inputs", joint=make_table("smooth", 64, 64, 1000), **arrays)
    panel = pricing.simulate("linear", n_characteristics=20)
    keys = {"date": panel.dates.strftime("%Y%m"), "permno": panel.asset_codes, "ret": panel.returns}
    columns = dict(zip(panel.names, panel.characteristics.T, strict=True))
    pd.DataFrame(keys | columns).to_csv(folder / "panel.csv", index=False)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    count = iter(range(1000))

    def make(setup, result):
        script = folder / f"script{next(count)}.py"
        script.write_text(
            f'import numpy as np\nglobals().update(np.load("inputs.npz"))\n{setup}\n'
            f'np.save("result", {result})\n'
        )
        command = [sys.executable, script.name]

        def run():
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            return np.load(folder / "result.npy")

        run()  # writes the bytecode
        return run

    return make


@pytest.fixture(scope="module")
def bare(process):
    return harness.best_time(process("", "0"))[0]


@pytest.mark.parametrize("work", CALLS)
def test_first_call(compare, process, bare, work):
    ours, (name, *theirs) = CALLS[work]
    row = compare(
        work,
        process(*ours),
        {name: process(*theirs)},
        error=lambda ours, theirs: np.abs(ours - theirs).max(),
    )
    row.floor = bare
