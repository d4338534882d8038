"""The first call in a new process: Python's start, the imports, reading the input and one call.

Each side is a script that leaves its answer in ``result``.
"""

import inspect
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from baselines import pricing as baselines
from infobottle import pricing
from reference import matrix_form
from reference import pricing as reference
from support.tables import make_table

PANDAS_IPCA = f"""
import types
import pandas as pd
{inspect.getsource(reference.instruments)}
{inspect.getsource(reference.months_of)}
{inspect.getsource(baselines.moments)}
{inspect.getsource(baselines.numpy_ipca)}
reference = types.SimpleNamespace(instruments=instruments, months_of=months_of)
raw = pd.read_csv("panel.csv")
months = raw.groupby("date")[list(raw.columns[3:])]
z = (2 * months.rank() / (months.transform("count") + 1) - 1).fillna(0).to_numpy("f4")
def part(first, last):
    rows = slice(200 * first, 200 * last)
    offsets = 200 * np.arange(last - first + 1)
    returns = raw.ret.to_numpy()[rows]
    return types.SimpleNamespace(characteristics=z[rows], returns=returns, offsets=offsets)
gamma = numpy_ipca(part(0, 120), 3)
later = [(instruments(z) @ gamma, r) for z, r in months_of(part(120, 180))]
result = 1 - sum(np.linalg.lstsq(*month)[1][0] for month in later) / sum(r @ r for _, r in later)
"""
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
result = pd.read_csv(f"{folder}/scores.csv").total_r2[0]
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """Makes a function that runs some lines in a new process, and returns their ``result``."""
    folder = tmp_path_factory.mktemp("startup")
    rows = np.random.default_rng(0).dirichlet(np.ones(50), 200)
    np.savez(folder / "inputs", joint=make_table("smooth", 64, 64, 1000), p=rows)
    panel = pricing.simulate("linear", n_characteristics=20)
    keys = {"date": panel.dates.strftime("%Y%m"), "permno": panel.asset_codes, "ret": panel.returns}
    columns = dict(zip(panel.names, panel.characteristics.T, strict=True))
    pd.DataFrame(keys | columns).to_csv(folder / "panel.csv", index=False)
    # pytest-benchmark's first call, which is not timed, writes the bytecode as an installer would.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

    def make(*lines):
        opening = ["import numpy as np", 'globals().update(np.load("inputs.npz"))']
        code = "\n".join([*opening, *lines, 'np.save("result", result)'])

        def run():
            command = [sys.executable, "-c", code]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            return np.load(folder / "result.npy")

        return run

    return make


@pytest.mark.against("NumPy")
def test_first_kl_matrix(compare, script):
    compare(
        "A process for kl_matrix 200×200×50",
        script("import infobottle as ib", "result = ib.kl_matrix(p, p)"),
        script("result = (p * np.log(p)).sum(1)[:, None] - p @ np.log(p).T"),
        tolerance=1e-12,
    )


@pytest.mark.against("NumPy, annealed")
def test_first_curve(compare, script):
    betas = "np.geomspace(2, 20, 20)"
    compare(
        "A process for curve, smooth 64×64, 20 β",
        script("import infobottle as ib", f"result = ib.curve(joint, {betas}).objective"),
        script(inspect.getsource(matrix_form), f"result = Textbook(joint).anneal({betas})"),
        tolerance=1e-5,
    )


@pytest.mark.against("pandas and NumPy, storing nothing")
def test_first_study(compare, script):
    work = "`infobottle study` of IPCA on a CSV file, 36,000 × 20"
    compare(work, script(STUDY), script(PANDAS_IPCA), tolerance=1e-7)
