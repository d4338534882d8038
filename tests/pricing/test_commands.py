"""The commands, run as a user would run them."""

import dataclasses
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from infobottle.__main__ import main
from support.raw_frames import raw_frame

FRAME = raw_frame(n_months=36)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """The command's exit code or message, and what it printed."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("panel.csv", index=False)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["infobottle", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, capsys.readouterr()

    return call


STUDY = "study panel.csv --out out --timing lagged --no-figures --models IPCA --n-factors 1"


def test_study_equals_the_library_and_continues(run):
    FRAME.drop(columns="ret").to_parquet("characteristics.parquet")
    returns = pd.DataFrame({"day": FRAME.date, "PERMNO": FRAME.permno, "RET": 100 * FRAME.ret})
    returns.to_csv("returns.csv.gz", sep=";", index=False)
    months = pd.period_range("1957-01", "1960-12", freq="M").strftime("%Y%m")
    pd.DataFrame({"Mkt-RF": [1.5, -2, 0.7] * 16, "RF": 0.25}, months).to_csv("french.csv")
    line = (
        "study characteristics.parquet --out out --timing same-month --returns-file returns.csv.gz "
        "--returns-date day --percent --risk-free french.csv --factors french.csv --refit "
        "--exclude dividend --market-value size --train-end 195712 --validation-end 1958 "
        "--models ff,ca0+ib --models PCA --n-factors 1,2 --bottleneck 1e-4 --n-seeds 1 "
        "--max-epochs 2 --no-figures"
    )
    code, printed = run(line)
    options = {"risk_free": "french.csv", "exclude": ["dividend"], "market_value": "size"}
    expected = pricing.study(
        pricing.read_panel(FRAME, timing="same-month", **options),
        "1957-12",
        "1958-12",
        models=["FF", "CA0+IB", "PCA"],
        n_factors=[1, 2],
        factors="french.csv",
        refit=True,
        bottleneck=1e-4,
        n_seeds=1,
        max_epochs=2,
        figures=False,
    )
    assert (code, printed.out) == (0, f"{expected}\n")
    assert "Kept 432 of 432 rows" in printed.err
    assert "Fits: 0 of 10" in printed.err
    code, again = run(line)
    assert (code, again.out) == (0, printed.out)
    assert "Fits: 0 of" not in again.err
    assert "other settings: seed" in run(line + " --seed 1")[0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--asset id", "no column 'id'; set --asset to match"),
        ("--returns size", "pass --percent;"),
        ("--n-factors six", "--n-factors has 'six'"),
        ("--bottleneck high", "--bottleneck has 'high'"),
        ("--train-end 1950-01 --validation-end 1958-01", "would leave a part empty"),
        ("--factors panel.csv", "repeats 1957-03"),
        ("--out panel.csv/results", "Not a directory"),
        ("--models CA1 --device gpu", "device is 'gpu'"),
        ("--device cuda:99 --asset id", "no such GPU"),
        ("--train-end 01/12/1957 --validation-end 1958", 'write it as "1974-12"'),
    ],
)
def test_mistakes_get_a_message(run, more, message):
    code, _ = run(f"{STUDY} {more}")
    assert code.startswith("Error: ")
    assert message in code


def test_options_reach_factor_files_and_cuts(run):
    months = pd.period_range("1957-01", "1960-12", freq="M").strftime("01/%m/%Y")
    table = pd.DataFrame({"Marché": [0.015, -0.02, 0.007] * 16, "RF": 0.004}, months)
    table.to_csv("own.csv", sep=";", decimal=",", encoding="cp1252")
    line = (
        f"{STUDY} --models FF --factors own.csv --risk-free own.csv --encoding cp1252 --day-first "
        "--train-end 01/12/1957 --validation-end 01/12/1958 --threads 1"
    )
    assert "Pass --factors-in-decimals" in run(line)[0]
    line += " --factors-in-decimals"
    assert '--risk-free-units "decimal"' in run(line)[0]
    code, printed = run(f"{line} --risk-free-units decimal")
    assert code == 0
    assert "averages 4.80% a year" in printed.err
    assert pricing.load_study("out").settings["arguments"]["train_end"] == "1957-12"


def test_options_for_periods_rates_and_delistings_reach_the_reader(run):
    quarters = FRAME[FRAME["date"].dt.month % 3 == 0]
    quarters.assign(dlret=np.where(quarters.index == 5, -0.3, np.nan)).to_stata("panel.dta")
    months = pd.period_range("1957-01", "1960-12", freq="M")
    pd.DataFrame({"t30ret": 0.001, "t90ret": 0.002}, months).to_csv("bills.csv")
    line = STUDY.replace(".csv", ".dta") + " --risk-free bills.csv --risk-free-units decimal"
    assert "set --risk-free-column to" in run(line)[0]
    line += " --risk-free-column t90ret"
    assert "--no-check-monthly. If these" in run(line)[0]
    assert "--months-per-period 1." in run(line)[0]
    code, printed = run(f"{line} --months-per-period 3")
    assert code == 0
    for fact in ("cover 3 months", "1 delisting", "2.40% a year"):
        assert fact in printed.err
    assert "1 delisting" not in run(f"{line} --no-check-monthly --no-delisting --out other")[1].err


def test_running_out_of_memory_gets_a_message(run):
    with mock.patch.object(pricing.IPCA, "fit", side_effect=MemoryError):
        assert "out of memory" in run(STUDY)[0]


def test_an_internal_error_keeps_its_traceback(run):
    def faulty(*_):
        return np.ones(2) + np.ones(3)

    with mock.patch.object(pricing.IPCA, "fit", faulty), pytest.raises(ValueError, match="broadc"):
        run(STUDY)


def test_a_refusal_in_a_worker_gets_a_message(run):
    flat = pricing.simulate("linear", 20, 12, 3)
    flat = dataclasses.replace(flat, returns=np.zeros(240))
    with mock.patch.object(pricing, "read_panel", return_value=flat):
        assert run(f"{STUDY} --n-jobs 2")[0].startswith("Error: Every training return is 0")


class Fatal:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_dead_worker_gets_a_message(run):
    panel = dataclasses.replace(pricing.simulate("linear", 20, 12, 3), report=Fatal())
    with mock.patch.object(pricing, "read_panel", return_value=panel):
        assert "Error: A worker died" in run(f"{STUDY} --n-jobs 2")[0]


def test_demo_leaves_another_study_alone(run, tmp_path):
    run(STUDY)
    before = sorted(tmp_path.glob("out/*"))
    assert "Nothing was changed" in run("demo --out out")[0]
    assert sorted(tmp_path.glob("out/*")) == before


def test_timing_has_no_default(run):
    code, printed = run("study panel.csv --out out")
    assert code == 2
    assert "--timing" in printed.err


@pytest.mark.parametrize("module", ["typer", "torch"])
def test_a_missing_extra_gets_the_install_command(module, tmp_path):
    script = (
        f"import sys; sys.modules['{module}'] = None; import infobottle.__main__ as m; m.main()"
    )
    command = [sys.executable, "-c", script, "demo", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"Error: {module} is not installed")
    assert 'pip install ".[pricing]"' in done.stderr


def test_demo(run, tmp_path, monkeypatch):
    full = pricing.study
    monkeypatch.setattr(
        pricing, "study", lambda panel, **options: full(panel[:24], **options | {"max_epochs": 1})
    )
    code, printed = run("demo --out shown")
    assert code == 0
    # The blurred Gaussian has ρ² = 0.8, so its onset is near 1/ρ².
    assert float(printed.out.split("β = ")[1].split()[0]) == pytest.approx(1.25, abs=0.03)
    assert "CA1+IB" in printed.out
    for name in ("information_plane", "figure1", "figure2"):
        assert (tmp_path / "shown" / f"{name}.png").stat().st_size > 10_000
