"""Every example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import infobottle
from infobottle.__main__ import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(infobottle.__path__, "infobottle.")
    if not module.name.endswith("._cuda")
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks(page, capsys):
    namespace = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), namespace)
    printed = capsys.readouterr().out
    assert printed
    for shown in blocks(page, "text"):
        assert shown in printed


def commands(program):
    lines = (
        shlex.split(line, comments=True)
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", " ").splitlines()
    )
    return [line for line in lines if line[:1] == [program]]


@pytest.mark.parametrize("line", commands("make"), ids=" ".join)
def test_make_targets_exist(line):
    """A dry run, since the real one would run these tests again."""
    planned = subprocess.run([*line, "--dry-run"], cwd=ROOT, capture_output=True, text=True)
    assert (planned.returncode, bool(planned.stdout)) == (0, True), planned.stderr


def write_researchers_files():
    rng = np.random.default_rng(0)
    months = pd.period_range("1972-01", "2020-12", freq="M").strftime("%Y%m")
    rows = pd.MultiIndex.from_product([months, range(30)], names=["date", "permno"])
    pd.DataFrame(rng.random((len(rows), 3)), rows, ["size", "value", "sic2"]).to_csv(
        "datashare.csv"
    )
    pd.DataFrame({"ret": rng.normal(0, 0.1, len(rows))}, rows).to_csv("crsp.csv")
    both = pd.read_csv("datashare.csv").merge(pd.read_csv("crsp.csv"))
    both.to_parquet("us_panel.parquet")
    for name, columns in {
        "F-F_Research_Data_Factors.csv": ["RF"],
        "F-F_Research_Data_5_Factors_2x3.csv": ["Mkt-RF", "SMB", "HML", "RMW", "CMA"],
        "F-F_Momentum_Factor.CSV": ["Mom"],
    }.items():
        pd.DataFrame(rng.random((len(months), len(columns))), months, columns).to_csv(name)


@pytest.mark.parametrize("line", commands("infobottle"), ids=lambda line: " ".join(line[:2]))
def test_commands_run(line, monkeypatch):
    if line[1] == "study":
        write_researchers_files()
        line = [*line, *shlex.split("--device cpu --models FF,IPCA --n-factors 1 --no-figures")]
    monkeypatch.setattr(sys, "argv", line)
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code
    assert Path(line[line.index("--out") + 1], "table1.csv").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    assert doctest.testmod(importlib.import_module(name)).failed == 0
