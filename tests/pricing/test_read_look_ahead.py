"""Columns that tell of the future are refused or left out, and honest ones pass."""

import pickle

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from support.raw_frames import unpredictable

STOCKS = unpredictable()
HONEST = STOCKS.drop(columns="size_after")


def read(frame=HONEST, **options):
    return pricing.read_panel(frame, **{"timing": "lagged"} | options)


@pytest.mark.parametrize(("n_months", "n_stocks"), [(48, 200), (8, 200), (4, 500), (120, 30)])
def test_unlagged_size_shows_in_its_changes(n_months, n_stocks):
    stocks = unpredictable(n_months, n_stocks)
    with pytest.raises(ValueError, match=r"'size_after' reveals.*change in its rank averages \+0"):
        read(stocks)
    assert read(stocks, exclude="size_after").names == ("size",)
    assert read(stocks, timing="same-month").names == ("size", "size_after")


def test_unlagged_ratios_are_refused_among_gaps_and_under_any_timing():
    ratio = (1 / STOCKS["size_after"]).mask(np.random.default_rng(0).random(len(STOCKS)) < 0.3)
    rows = HONEST.assign(bm=ratio).sample(frac=0.8, random_state=0)
    for options in ({}, {"timing": "lead"}, {"returns_file": rows}):
        with pytest.raises(ValueError, match=r"'bm' reveals.* -0\.\d\d over"):
            read(rows, **options)


@pytest.mark.parametrize("options", [{"characteristics": "size"}, {"exclude": "size_after"}, {}])
def test_unlagged_value_weights_are_refused(options):
    with pytest.raises(ValueError, match=r"Market value 'size_after' reveals.*market_value="):
        read(STOCKS, market_value="SIZE_AFTER", **options)
    assert read(STOCKS, market_value="size_after", check_leaks=False, **options).market_values.all()


def test_a_leak_in_one_stretch_of_the_panel_is_refused():
    spliced = STOCKS["size"].where(STOCKS["date"] < "2003", STOCKS["size_after"])
    with pytest.raises(ValueError, match=r"'size' reveals.* from 2003-01 to 2003-12"):
        read(HONEST.assign(size=spliced))


@pytest.mark.parametrize(("n_months", "n_stocks"), [(1, 3), (1, 200), (2, 8), (5, 50), (100, 2)])
@pytest.mark.parametrize("unit", [1, 100])
def test_a_copy_of_the_return_is_refused_in_a_panel_of_any_size(n_months, n_stocks, unit):
    stocks = unpredictable(n_months, n_stocks).drop(columns="size_after")
    with pytest.raises(ValueError, match=r"'copy' reveals.*a copy"):
        read(stocks.assign(copy=np.float32(unit * stocks["ret"])))


@pytest.mark.parametrize("n_months", [1, 3])
def test_a_near_copy_is_refused_in_a_short_panel(n_months):
    stocks = unpredictable(n_months, 40).drop(columns="size_after")
    dividends = 0.01 * (stocks.index % 3 == 0)
    with pytest.raises(ValueError, match="'log_retx' reveals"):
        read(stocks.assign(log_retx=np.log1p(stocks["ret"] - dividends)))


@pytest.mark.parametrize(("n_months", "n_stocks"), [(2, 5), (6, 5), (30, 6), (3, 300), (60, 300)])
def test_predictors_reversal_and_chance_are_no_leaks(n_months, n_stocks):
    rng = np.random.default_rng(n_months)
    signal, returns = rng.normal(0, 0.1, (2, n_months + 1, n_stocks))
    returns += 0.12 * signal
    for t in range(n_months):
        returns[t + 1] -= 0.12 * returns[t]
    size = rng.normal(0, 2, n_stocks) + returns.cumsum(axis=0)
    columns = {"ret": returns[1:], "signal": signal[1:], "mom1m": returns[:-1], "size": size[:-1]}
    noise = pd.DataFrame(rng.normal(size=(n_months * n_stocks, 100))).add_prefix("c")
    frame = unpredictable(n_months, n_stocks)[["date", "permno"]].join(noise)
    assert len(read(frame.assign(**{k: v.ravel() for k, v in columns.items()})).names) == 103


CODES = """PERMCO LPERMNO gvkey iid NCUSIP cik SICCD HSICCD sic2 naics gsector ff49
EXCHCD shrcd exchg crsp_exchcd obs_main CFACPR cfacshr ajexdi adjex_f MthCumFacPr adjfct NAMEENDT
SecurityEndDt datadate YYYYMM DLSTCD DLPRC DISTCD index level_0 X Obs"""
NO_CHARACTERISTICS = CODES.split()


def test_codes_and_adjustment_factors_count_only_when_named():
    frame = HONEST.assign(**dict.fromkeys(NO_CHARACTERISTICS, HONEST.index))
    panel = read(frame)
    assert panel.names == ("size",)
    assert list(panel.report.dropped_columns) == NO_CHARACTERISTICS
    assert read(frame, characteristics=["siccd", "adjfct"]).names == ("SICCD", "adjfct")


def test_characteristics_with_similar_names_stay():
    names = ["X", "x", "sic2_10", "indmom", "divi", "dltt", "bidask", "prc", "shrout", "fx"]
    assert read(HONEST.assign(**dict.fromkeys(names, 0.5))).names == ("size", *names)


def test_the_report_names_what_was_used_and_what_came_late():
    late = HONEST["size"].where(HONEST["date"] >= "2001-03")
    report = read(HONEST.assign(late=late, empty=np.nan, **{"a\x1b": 1})).report
    assert report.first_seen == {"late": "2001-03", "empty": "never"}
    assert "Used: size, late, empty, a\\x1b.\nFirst seen late: late (2001-03), empty" in str(report)
    assert "Took the returns as excess" in str(report)
    del vars(report)["first_seen"]  # As in a pickle of 0.1.0.
    assert pickle.loads(pickle.dumps(report)).first_seen == {}
