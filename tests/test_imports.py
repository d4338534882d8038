"""What a new process imports for each use of the package."""

import subprocess
import sys
from pathlib import Path

import pytest

from infobottle import pricing

DATA = Path(__file__).parent / "data"


def printed(script, *arguments):
    command = [sys.executable, "-c", f"import sys\n{script}", *arguments]
    return subprocess.check_output(command, text=True, timeout=120)


def test_linear_models_and_stored_results_need_no_torch(tmp_path):
    script = """
from infobottle import pricing
print(*sys.modules)
panel = pricing.simulate("linear", 20, 24, 3)
table = dict(date=panel.dates, permno=panel.asset_codes, ret=panel.returns)
frame = sys.modules["pandas"].DataFrame(table | dict(size=panel.characteristics[:, 0]))
pricing.read_panel(frame, timing="lagged")
for model in pricing.IPCA(2), pricing.PCA(2), pricing.FamaFrench(panel.true_factors, 2):
    model.fit(panel[:12]).save(sys.argv[1])
    pricing.load(sys.argv[1]).score(panel[12:])
pricing.study(panel, models=["PCA", "IPCA+IB"], n_factors=1, figures=False)
pricing.load_study(sys.argv[2]).table("total_r2")
print(*sys.modules)
"""
    output = printed(script, tmp_path / "model", DATA / "study_version_1")
    at_first, at_last = (set(line.split()) for line in output.splitlines())
    assert not {"torch", "scipy", "numba", "joblib"} & at_first
    assert not {"torch", "matplotlib"} & at_last


def test_a_network_without_torch_gets_the_install_command():
    script = """
sys.modules["torch"] = None
from infobottle.pricing import *
try:
    Autoencoder()
except ModuleNotFoundError as error:
    print(error)
"""
    assert 'pip install ".[pricing]"' in printed(script)


def test_every_public_name_is_listed_and_no_other_is_invented():
    assert set(pricing.__all__) <= set(dir(pricing))
    assert not hasattr(pricing, "Ipca")


def test_the_import_is_light():
    modules = printed("import infobottle; print(*sys.modules)").split()
    assert not {"torch", "numba", "pandas", "matplotlib", "scipy", "sklearn"} & set(modules)


@pytest.mark.parametrize(
    ("missing", "statement", "extra"),
    [
        ("matplotlib", "ib.curve([[1, 2], [3, 1]], [5]).plot()", "plot"),
        ("pandas", "from infobottle import pricing", "pricing"),
    ],
)
def test_a_missing_extra_gets_the_install_command(missing, statement, extra):
    script = f"""
import sys, infobottle as ib
sys.modules["{missing}"] = None
try:
    {statement}
except ModuleNotFoundError as error:
    print(error)
"""
    assert f'pip install ".[{extra}]"' in printed(script)
