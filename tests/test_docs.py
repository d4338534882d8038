"""Every example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import infobottle
from infobottle.__main__ import main
from support import manual_inputs
from support.cython_build import build_module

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


def test_every_block_is_of_a_kind_that_is_run():
    for page in PAGES:
        fences = re.findall(r"^ *```(.*)", page.read_text(), re.MULTILINE)
        assert set(fences[::2]) <= {"python", "cython", "sh", "text"}, page.name
        assert blocks(page, "python") or not blocks(page, "text")


def test_the_cython_block(tmp_path):
    (code,) = (block for page in PAGES for block in blocks(page, "cython"))
    (source := tmp_path / "manual.pyx").write_text(code)
    (folder := tmp_path / "build").mkdir()
    joint = np.array([[0.1, 0.4], [0.35, 0.15]])
    expected = infobottle.solve(joint, 5).relevance
    assert build_module(source, folder).relevance(joint, 5) == pytest.approx(expected)


def run_make(line, monkeypatch):
    """The target's own recipe, in this environment. Of the tests it runs one, not these again."""
    monkeypatch.setenv(
        "PYTEST_ADDOPTS", f"{ROOT / 'tests/divergence/test_kl_matrix.py'} -k threads"
    )
    built = [f"--assume-old={name}" for name in ("build-pricing", "build-test", "emulation")]
    options = [f"--file={ROOT / 'Makefile'}", f"BIN={Path(sys.executable).parent}", *built]
    printed = subprocess.run(
        [*line, *options], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert Path("out/demo/table1.csv").exists() if line[1] == "demo" else "1 passed" in printed


def run_pip(line, monkeypatch):
    """Offline, and into a folder."""
    options = ["--no-index", "--find-links", ".", "--target", "site"]
    subprocess.run([sys.executable, "-m", *line, *options], check=True)
    monkeypatch.syspath_prepend("site")


def run_python(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", line[1:])
    runpy.run_path(ROOT / line[1], run_name="__main__")


def run_infobottle(line, monkeypatch):
    """A study is cut down to its quickest models."""
    quick = shlex.split("--device cpu --models FF,IPCA --n-factors 1 --no-figures")
    monkeypatch.setattr(sys, "argv", [*line, *(quick if line[1] == "study" else ())])
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code
    assert Path(line[line.index("--out") + 1], "table1.csv").exists()


RUNNERS = {"make": run_make, "pip": run_pip, "python": run_python, "infobottle": run_infobottle}


@pytest.mark.parametrize(
    "block",
    [block for page in PAGES for block in blocks(page, "sh")],
    ids=lambda block: "-".join(block.split()[:2]),
)
def test_shell_blocks(block, monkeypatch):
    manual_inputs.write_researchers_files()
    manual_inputs.write_anomalylab_wheel()
    for text in block.replace("\\\n", " ").splitlines():
        line = shlex.split(text, comments=True)
        RUNNERS[line[0]](line, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    module = importlib.import_module(name)
    # What is marked public names its package as its module, so doctest would pass over it.
    source = Path(module.__file__).read_text(errors="ignore")
    renamed = [
        getattr(module, found)
        for found in re.findall(r"^@public.*?^(?:class|def) (\w+)", source, re.S | re.M)
    ]
    finder, runner = doctest.DocTestFinder(), doctest.DocTestRunner()
    tests = finder.find(module)
    for thing in renamed:
        tests += finder.find(thing, module=False, globs=vars(module))
    assert [test.name for test in tests if runner.run(test).failed] == []
