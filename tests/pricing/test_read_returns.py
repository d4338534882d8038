"""Delisting returns, repeated rows, codes for missing values, periods and rates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from infobottle import pricing
from infobottle.pricing.data.column_names import is_risk_free
from support.raw_frames import assert_same_panel, raw_frame, save_as

FRAME = raw_frame()
MONTHS = pd.period_range("1950-01", "1969-12", freq="M")


def read(frame=FRAME, **options):
    return pricing.read_panel(frame, **{"timing": "lagged"} | options)


def with_delistings(returns, delistings):
    """The last rows get these cells."""
    kept = len(FRAME) - len(returns)
    return FRAME.assign(ret=[*FRAME["ret"][:kept], *returns], DLRET=[None] * kept + delistings)


@pytest.mark.parametrize("chosen", [None, ["size"]])
@pytest.mark.parametrize("in_second_file", [False, True])
def test_delisting_returns_are_compounded_in(tmp_path, chosen, in_second_file):
    frame = with_delistings([0.1, None, "B", 0.2, 0.3, -66], [-0.5, -0.9, -1, "S", -55, "T"])
    frame.to_csv(path := tmp_path / "crsp.csv", index=False)
    options = {"frame": FRAME, "returns_file": path} if in_second_file else {"frame": path}
    panel = read(**options, characteristics=chosen)
    assert_allclose(panel.returns[-6:], [-0.45, -0.9, -1, 0.2, 0.3, np.nan])
    assert "DLRET" not in panel.names
    assert panel.report.unknown_returns == {"CRSP's code for a missing one": 1}
    assert "Compounded in 3 delisting returns" in str(panel.report)
    assert_allclose(read(**options, delisting=False).returns[-6:-4], [0.1, np.nan])


def test_delisting_returns_in_percent():
    frame = with_delistings([0.1], [-50]).assign(ret=lambda rows: 100 * rows["ret"])
    assert read(frame, percent=True).returns[-1] == pytest.approx(-0.45)


def test_delisting_returns_never_count_twice():
    compounded = with_delistings([-0.45, -0.9], [-0.5, -0.9])
    assert_allclose(read(compounded).returns[-2:], [-0.45, -0.9])
    current = with_delistings([-0.45], [-0.5]).rename(columns={"ret": "MthRet"})
    assert read(current, returns="MthRet").returns[-1] == -0.45


def test_rows_repeated_for_a_distribution_count_once():
    frame = pd.concat([FRAME, FRAME[5:7], FRAME[5:6]], ignore_index=True)
    frame = frame.assign(DIVAMT=frame.index / 100, dlret=np.where(frame.index == 98, 0.0, np.nan))
    for panel in (read(frame), read(returns_file=frame.assign(size=frame.index))):
        assert_same_panel(panel, read())
        assert list(panel.report.dropped.values()) == [3]
        assert panel.report.delisting_returns == 1


@pytest.mark.parametrize("column", ["ret", "size", "dlret"])
def test_repeated_rows_must_agree_in_what_is_used(column):
    frame = pd.concat([FRAME, FRAME[5:6]], ignore_index=True).assign(dlret=0.0)
    frame.loc[96, column] = 0.5
    with pytest.raises(ValueError, match=f"at row 5 and row 96 .* differ in '{column}'"):
        read(frame)


@pytest.mark.parametrize("codes", [[-999], [-9999, -999, -99.99], [np.float32(-99.99)]])
@pytest.mark.parametrize(("column", "percent"), [("size", False), ("ret", False), ("ret", True)])
def test_codes_below_all_other_values_are_missing(codes, column, percent):
    coded = FRAME.assign(ret=FRAME["ret"] * (100 if percent else 1))
    empty, rows = coded.copy(), range(len(codes))
    coded.loc[rows, column], empty.loc[rows, column] = np.array(codes, float), np.nan
    panel, expected = (read(f, percent=percent, market_value="size") for f in (coded, empty))
    assert_same_panel(panel, expected)
    assert_array_equal(panel.market_values, expected.market_values)
    assert panel.report.missing_codes == {column: len(codes)}
    assert f"Took {len(codes)} in '{column}' as missing" in str(panel.report)


def test_a_code_among_lower_values_is_a_value():
    earnings = FRAME.assign(earnings=[-9999, -2500, -999, *range(93)])
    panel = read(earnings)
    assert_allclose(panel.characteristics[:3, -1], [0, -10 / 12, -8 / 12], atol=1e-7)
    assert panel.report.missing_codes == {"earnings": 1}


def spaced(first, length):
    dates = pd.period_range(first, periods=8 * length, freq="M")[::length]
    return FRAME.assign(date=dates.repeat(12))


RATES = pd.Series(np.arange(len(MONTHS)) / 1e5, MONTHS)


@pytest.mark.parametrize(
    ("date", "length", "covered"),
    [
        ("1957-03", 3, ("1957-01", "1957-03")),
        ("1957-01", 3, ("1957-01", "1957-03")),
        ("1957-12", 12, ("1957-01", "1957-12")),
        ("1957-06", 12, ("1956-07", "1957-06")),
    ],
)
def test_the_rate_is_that_of_the_return_s_own_period(date, length, covered):
    frame, rates = spaced(date, length), RATES[slice(*covered)]
    for options in ({"check_monthly": False}, {"months_per_period": length}):
        panel = read(frame, risk_free=RATES, risk_free_units="decimal", **options)
        assert panel.months_per_period == panel.report.months_per_period == length
        assert_allclose((frame["ret"] - panel.returns)[:12], (1 + rates).prod() - 1)
    annual = pd.Series(4.8, MONTHS)
    for source in (annual, annual[::length]):
        panel = read(frame, risk_free=source, risk_free_units="annual-percent", **options)
        assert_allclose(frame["ret"] - panel.returns, 0.004 * length)
        assert panel.report.risk_free == pytest.approx(0.048)


def test_a_quarterly_rate_is_subtracted_as_it_is():
    frame, rates = spaced("1957-03", 3), pd.Series(1.2, MONTHS[2::3])
    panel = read(frame, risk_free=rates, risk_free_units="percent", check_monthly=False)
    assert_allclose(frame["ret"] - panel.returns, 0.012)
    with pytest.raises(ValueError, match="no rate for 5 of"):
        read(risk_free=rates, risk_free_units="percent")


def test_characteristics_are_lagged_by_the_period():
    frame = spaced("1957-03", 3)
    panel = read(frame, timing="same-month", check_monthly=False)
    assert str(panel.months[0]) == "1957-06"
    assert_array_equal(panel.returns[:-12], frame["ret"][12:])
    assert read(frame, timing="lead", check_monthly=False).months.equals(panel.months)


def test_the_period_is_that_of_each_asset_s_returns():
    fiscal_years = FRAME.assign(date=spaced("1957-01", 12)["date"] + FRAME.index % 12)
    assert read(fiscal_years, check_monthly=False).months_per_period == 12
    assert (
        read(spaced("1957-03", 3)[:24].drop(columns="ret"), returns_file=FRAME).months_per_period
        == 1
    )
    assert read(spaced("1957-03", 3), months_per_period=1).months_per_period == 1
    with pytest.raises(ValueError, match="overlap"):
        read(months_per_period=12)


@pytest.mark.parametrize("suffix", [None, "csv", "dta", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"TB3MS": 4.8}, {"risk_free_units": "annual-percent"}),
        ({"IR3TIB01GBM156N": 4.8}, {"risk_free_units": "annual-percent"}),
        ({"t30ret": 0.004, "cpiret": 0.001}, {"risk_free_units": "decimal"}),
        (
            {"t30ret": 0.004, "t90ret": 0.1},
            {"risk_free_units": "decimal", "risk_free_column": "T30RET"},
        ),
        ({"R_F": 0.4, "R_MKT": 3.1}, {}),
        ({"risk_free": 0.004, "mkt_excess": 0.031}, {}),
    ],
)
def test_rates_under_other_names(tmp_path, suffix, columns, options):
    source = pd.DataFrame({"observation_date": MONTHS[84:96].to_timestamp()} | columns)
    if suffix:
        source = save_as(source, tmp_path / f"rates.{suffix}")
    assert_allclose(FRAME["ret"] - read(risk_free=source, **options).returns, 0.004)
    for keyword in options:
        with pytest.raises(ValueError, match=f"{keyword}="):
            read(risk_free=source, **{key: options[key] for key in options.keys() - {keyword}})


def test_the_rate_of_read_factors_needs_no_units_until_it_is_rescaled(tmp_path):
    pd.DataFrame({"Mkt-RF": 3.1, "RF": 0.04}, MONTHS).to_csv(tmp_path / "french.csv")
    rates = pricing.read_factors(tmp_path / "french.csv")["RF"]
    for source in (rates, rates["1957":], rates.to_frame(), rates.to_timestamp()):
        assert_allclose(FRAME["ret"] - read(risk_free=source).returns, 0.0004)
    with pytest.raises(ValueError, match="State its units"):
        read(risk_free=12 * rates)


def test_the_usual_names_of_the_rate():
    rates = "RF,R_F,rf_rate,Risk-Free Rate,riskfree,Rfree,T-Bill,tbl,t30ret,TB3MS,DGS1MO,RF (%)"
    assert all(map(is_risk_free, rates.split(",")))
    assert not any(map(is_risk_free, ["Mkt-RF", "mktrf", "RMRF", "RMW", "R_MKT", "perf", "TERM"]))
