"""The manual's recipes find no skill in files of their layouts whose returns are unpredictable."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from support.raw_frames import unpredictable

MANUAL = Path(__file__).parents[2] / "docs/input-files.md"
N_MONTHS, N_STOCKS, RATE = 96, 200, 0.003


def recipes():
    """The arguments in the manual's table of sources, by the name of each row's file."""
    rows = re.findall(r"\n\|[^|`]*`(\w+\.csv)`[^|]*\| `(.*=.*)` \|", MANUAL.read_text())
    return [(name, eval(f"dict({arguments})")) for name, arguments in rows]


def write_files(folder):
    """Each file has its layout's columns that look ahead, filled as its makers fill them."""
    stocks = unpredictable(N_MONTHS, N_STOCKS)
    permno, date, by_stock = stocks["permno"], stocks["date"], stocks.groupby("permno")
    total, day = stocks["ret"] + RATE, date.dt.strftime("%Y%m%d").astype(int)
    # A stock splits whenever its value has doubled again, and factors are 1 at the file's end.
    growth = stocks["size_after"] / by_stock["size"].transform("first")
    splits = 2 ** np.floor(np.log2(growth.groupby(permno).cummax()).clip(lower=0))
    factor = splits.groupby(permno).transform("last") / splits
    price = 30 * growth / splits
    shares = stocks["size_after"] / price
    # Losers leave sooner, so the last date of a name tells of later returns.
    last_day = 20080131 + 10_000 * (growth.groupby(permno).transform("last") > 0.6)
    gkx = {"permno": permno, "DATE": day, "mvel1": stocks["size"], "sic2": permno % 90}
    gkx |= {"mom1m": by_stock["ret"].shift()}
    legacy = {"PERMNO": permno, "date": date.dt.strftime("%m/%d/%Y"), "NAMEENDT": last_day}
    legacy |= {"SHRCD": 11, "EXCHCD": permno % 3 + 1, "SICCD": permno % 9000, "TICKER": "ABC"}
    legacy |= {"PERMCO": permno + 7, "CUSIP": permno.astype(str) + "A10", "DISTCD": 1232}
    legacy |= {"DIVAMT": 0.1, "DLSTCD": np.nan, "DLRET": np.nan, "PRC": price, "SHROUT": shares}
    legacy |= {"RET": total, "RETX": total.astype(object).mask(day == day[0], "C")}
    legacy |= {"CFACPR": factor, "CFACSHR": factor, "vwretd": total.groupby(day).transform("mean")}
    current = {"PERMNO": permno, "SecurityEndDt": last_day, "YYYYMM": day // 100, "MthCalDt": date}
    current |= {"MthPrc": price, "MthCap": stocks["size_after"], "MthPrevCap": stocks["size"]}
    current |= {"MthRet": total, "MthRetx": total, "MthCumFacPr": factor, "DisDivAmt": 0.1}
    jkp = {"id": permno, "date": day, "eom": day, "permno": permno, "gvkey": 3 * permno}
    jkp |= {"excntry": "USA", "obs_main": 1, "crsp_exchcd": 1, "sic": permno % 9000, "ff49": 3}
    jkp |= {"adjfct": factor, "shares": shares, "me": stocks["size_after"], "prc": price}
    jkp |= {"ret": total, "ret_exc": stocks["ret"], "ret_exc_lead1m": by_stock["ret"].shift(-1)}
    unlagged = {"RET": total, "prc": price, "SHROUT": shares, "mve0": stocks["size_after"]}
    frames = {"datashare": gkx, "GKX_20201231": gkx | unlagged, "usa": jkp}
    for name, columns in frames.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    for name, columns, amount in (("crsp", legacy, "DIVAMT"), ("crsp_v2", current, "DisDivAmt")):
        rows = pd.DataFrame(columns)
        second_dividends = rows[::50].assign(**{amount: 0.7})
        pd.concat([rows, second_dividends]).to_csv(folder / f"{name}.csv", index=False)
    months = pd.period_range("2000-01", periods=N_MONTHS, freq="M").strftime("%Y%m")
    french = pd.DataFrame({"Mkt-RF": 2.5, "RF": 100 * RATE}, months)
    french.to_csv(folder / "F-F_Research_Data_Factors.csv")
    return stocks


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    return folder, write_files(folder)


USED = {
    "datashare.csv": ("mvel1", "mom1m"),
    "GKX_20201231.csv": ("mvel1", "mom1m"),
    "crsp.csv": ("PRC", "SHROUT", "RETX"),
    "crsp_v2.csv": ("MthPrc", "MthCap", "MthPrevCap", "MthRetx"),
    "usa.csv": ("shares", "me", "prc", "ret", "ret_exc"),
}


def has_skill(panel):
    """Whether IPCA's portfolio earns three standard errors, with one factor a characteristic."""
    train, test = panel.split(N_MONTHS // 2)
    sharpe = pricing.IPCA(len(panel.names) + 1).fit(train).score(test).tangency_sharpe
    return sharpe > 3 / np.sqrt(len(test.months) / 12)


def test_every_layout_has_a_recipe():
    assert {name for name, _ in recipes()} == set(USED)


@pytest.mark.parametrize(("name", "arguments"), recipes(), ids=[name for name, _ in recipes()])
def test_a_recipe_finds_no_skill(files, monkeypatch, name, arguments):
    folder, stocks = files
    monkeypatch.chdir(folder)
    panel = pricing.read_panel(name, **arguments)
    assert panel.names == USED[name]
    known = panel.returns[~np.isnan(panel.returns)]
    assert len(known) >= len(stocks) - N_STOCKS
    np.testing.assert_allclose(known, stocks["ret"][-len(known) :], atol=1e-12)
    assert not has_skill(panel)


@pytest.mark.parametrize(("name", "column"), [("GKX_20201231.csv", "mve0"), ("usa.csv", "adjfct")])
def test_the_columns_left_out_would_show_skill(files, monkeypatch, name, column):
    monkeypatch.chdir(files[0])
    options = dict(recipes())[name] | {"characteristics": [*USED[name], column]}
    assert has_skill(pricing.read_panel(name, **options, check_leaks=False))
