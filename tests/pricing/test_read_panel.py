"""Timing, joins, guards and the report; and the layouts that researchers bring."""

import csv

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from reference.panels import ranks
from support.raw_frames import assert_same_panel, by_row, raw_frame

FRAME = raw_frame()


def read(frame=FRAME, **options):
    return pricing.read_panel(frame, **{"timing": "lagged"} | options)


def test_timing_must_be_declared():
    with pytest.raises(TypeError, match="timing"):
        pricing.read_panel(FRAME)
    with pytest.raises(ValueError, match=r"timing is 'lag'.*same-month"):
        read(timing="lag")


def test_lead_rows_are_dated_by_their_return():
    early = FRAME.assign(date=FRAME["date"] - pd.offsets.MonthEnd())
    assert_same_panel(read(early, timing="lead"), read())


def test_lagging_stays_within_an_asset_and_never_crosses_a_gap():
    frame = pd.DataFrame(
        [
            ("a", 195711, 0.01, 1.0),
            ("a", 195712, 0.02, 9.0),
            ("a", 195802, 0.03, 5.0),
            ("b", 195712, 0.04, 2.0),
            ("b", 195801, 0.05, 3.0),
            ("c", 195802, 0.06, 7.0),
        ],
        columns=["permno", "date", "ret", "size"],
    )
    panel = read(frame, timing="same-month", market_value="size")
    rows = by_row(panel)
    assert rows["earned"].dropna().to_dict() == {("1957-12", "a"): 0.02, ("1958-01", "b"): 0.05}
    assert rows.index[rows["earned"].isna()].tolist() == [
        ("1958-01", "a"),
        ("1958-02", "b"),
        ("1958-03", "a"),
        ("1958-03", "c"),
    ]
    np.testing.assert_allclose(rows["size"], np.array([0, 1, -1, 0, -1, 1]) / 3, atol=1e-7)
    np.testing.assert_array_equal(panel.market_values, [1, 9, 2, 3, 5, 7])
    assert list(panel.report.dropped.values()) == [4]
    assert list(panel.report.unknown_returns.values()) == [4]


def test_ranks_do_not_depend_on_which_returns_are_known():
    some = FRAME.assign(ret=FRAME["ret"].where(FRAME["ret"] > 0))
    np.testing.assert_array_equal(read(some).characteristics, read().characteristics)


@pytest.mark.parametrize("timing", ["lagged", "lead", "same-month"])
def test_a_second_file_is_dated_by_its_returns(timing):
    characteristics = FRAME.drop(columns="ret")
    if timing != "lagged":
        characteristics["date"] -= pd.offsets.MonthEnd()
    returns = pd.DataFrame(
        {
            "YYYYMM": FRAME["date"].dt.strftime("%Y%m"),
            "gvkey": FRAME["permno"].map("{:06d}".format),
            "RET": FRAME["ret"],
        }
    )
    returns.loc[len(returns)] = "195703", "stranger", 0.3
    options = {"returns_date": "yyyymm", "returns_asset": "gvkey", "timing": timing}
    panel = read(characteristics, returns_file=returns[::-1], **options)
    assert_same_panel(panel, read())
    assert list(panel.report.dropped.values()) == [1]


def test_a_join_that_matches_nothing_is_refused():
    with pytest.raises(ValueError, match=r"No row has a return.*10001.*10002.*same identifiers"):
        read(returns_file=FRAME.assign(permno=FRAME["permno"] + 1))


def test_risk_free_rate():
    rates = pd.Series(np.arange(12) / 1e4, pd.period_range("1957-01", periods=12, freq="M"))
    expected = FRAME["ret"] - np.repeat(np.arange(2, 10) / 1e4, 12)
    units = {"risk_free_units": "decimal"}
    for source in (rates, rates.to_frame("RF"), rates.to_timestamp()[::-1]):
        np.testing.assert_allclose(read(risk_free=source, **units).returns, expected, atol=1e-15)
    lead = read(risk_free=rates, timing="lead", **units)
    np.testing.assert_allclose(lead.returns, expected - 1e-4)
    with pytest.raises(ValueError, match="no rate for 2 of the panel's months, from 1957-09"):
        read(risk_free=rates[:8], **units)


YEAR = pd.period_range("1957-01", periods=12, freq="M")


@pytest.mark.parametrize(
    ("rate", "units", "as_file", "monthly"),
    [
        (0.004, "decimal", True, 0.004),
        (0.4, "percent", True, 0.004),
        ("0.4%", "decimal", True, 0.004),
        ("0.4%", "percent", True, 0.004),
        (0.05, "annual-decimal", False, 0.05 / 12),
        (4.8, "annual-percent", False, 0.004),
        (0.004, "decimal", False, 0.004),
        (0.004, "annual-decimal", False, 0.004 / 12),  # A low annual rate looks like a monthly one.
        (0.01, "percent", False, 0.0001),  # French's rates of 2010.
        (0.35, "decimal", False, 0.35),  # Brazil's of 1993.
    ],
)
def test_risk_free_units_in_doubt_must_be_stated(tmp_path, rate, units, as_file, monthly):
    source = pd.Series(rate, YEAR, name="RF")
    if as_file:
        source.to_csv(source := tmp_path / "rates.csv")
    with pytest.raises(ValueError, match="State its units: risk_free_units="):
        read(risk_free=source)
    panel = read(risk_free=source, risk_free_units=units)
    np.testing.assert_allclose(FRAME["ret"] - panel.returns, monthly)
    assert f"averages {12 * monthly:.2%} a year" in str(panel.report)


@pytest.mark.parametrize("scale", [1, 100])
def test_the_market_shows_the_units_of_the_rate(tmp_path, scale):
    table = scale * pd.DataFrame({"mktrf": -0.03, "rf": 0.0001}, YEAR)
    table.to_csv(tmp_path / "factors.csv")
    for source in (table, tmp_path / "factors.csv"):
        np.testing.assert_allclose(FRAME["ret"] - read(risk_free=source).returns, 0.0001)


def test_a_market_in_other_units_does_not_rescale_the_rate():
    rates = pd.DataFrame({"Mkt": np.linspace(1, 2, len(YEAR)), "RF": 0.0063}, YEAR)
    with pytest.raises(ValueError, match="State its units"):
        read(FRAME, risk_free=rates)
    with pytest.raises(ValueError, match="as if in decimals, but Mkt-RF is in percent"):
        read(FRAME, risk_free=rates.rename(columns={"Mkt": "Mkt-RF"}))


def test_hashed_identifiers_keep_every_digit():
    codes, labels = pd.factorize(FRAME["permno"])
    hashes = np.random.default_rng(0).integers(2**64, size=len(labels), dtype=np.uint64)
    assert read(FRAME.assign(permno=hashes[codes])).assets.tolist() == sorted(hashes.tolist())


def test_text_options_reach_the_risk_free_file(tmp_path):
    own, french, path = tmp_path / "own.csv", tmp_path / "french.csv", tmp_path / "panel.csv"
    rows = "".join(YEAR.strftime("01/%m/%Y;1,500;1,250\n"))
    own.write_text("Données\n;Mkt-RF;RF\n" + rows, "utf-16")
    french.write_text(",Mkt-RF,RF\n" + "".join(YEAR.strftime("%m/28/%Y,1.50,1.25\n")))
    FRAME.to_csv(path, sep=";", decimal=",", date_format="01/%m/%Y", encoding="utf-16")
    options = {"encoding": "utf-16", "decimal": ",", "day_first": True}
    with pytest.raises(ValueError, match="risk_free_encoding="):
        read(path, risk_free=french, **options)
    for rates in ({"risk_free": own}, {"risk_free": french, "risk_free_encoding": "utf-8"}):
        np.testing.assert_allclose(FRAME["ret"] - read(path, **rates, **options).returns, 0.0125)


@pytest.mark.parametrize(
    "dates",
    [
        [f"{year}1231" for year in range(1980, 1988)],
        pd.date_range("1980-03-31", periods=8, freq="QE"),
        [f"20{month:02}01" for month in range(1, 9)],
    ],
    ids=["annual", "quarterly", "yymmdd"],
)
def test_returns_must_be_monthly(dates):
    frame = FRAME.assign(date=np.repeat(dates, 12))
    with pytest.raises(ValueError, match=r"two months running.*check_monthly=False"):
        read(frame)
    assert len(read(frame, check_monthly=False).months) == 8


def test_fiscal_years_are_not_months_but_characteristics_may_be_sparse():
    ends = pd.Period("1980-01") + 12 * (FRAME.index // 12) + FRAME.index % 12
    with pytest.raises(ValueError, match="two months running"):
        read(FRAME.assign(date=ends))
    sparse = FRAME[FRAME["date"].dt.month % 2 == 0].drop(columns="ret")
    assert len(read(sparse, returns_file=FRAME).months) == 4


def test_daily_data_is_refused():
    daily = pd.concat([FRAME, FRAME.assign(date=FRAME["date"] - pd.Timedelta(days=1))])
    with pytest.raises(ValueError, match=r"repeats permno 10001 in 1957-03, at row 0 .*daily"):
        read(daily)


def test_percent_must_be_declared():
    in_percent = FRAME.assign(ret=100 * FRAME["ret"])
    with pytest.raises(ValueError, match=r"'ret'.*percent=True"):
        read(in_percent)
    assert_same_panel(read(in_percent, percent=True), read())


def test_decimals_are_not_taken_for_percent():
    with pytest.raises(ValueError, match="seems to be in decimals: leave out percent=True"):
        read(percent=True)
    stale_bonds = FRAME.assign(ret=10 * FRAME["ret"] * (FRAME.index % 3 == 0))
    np.testing.assert_allclose(read(stale_bonds, percent=True).returns, stale_bonds["ret"] / 100)


@pytest.mark.parametrize("percent", [False, True])
def test_a_percent_sign_states_the_unit(percent):
    signed = FRAME.assign(ret=FRAME["ret"].map("{:.3%}".format))
    assert_same_panel(read(signed, percent=percent), read())


@pytest.mark.parametrize(
    ("code", "percent"), [(-9, False), (-9.99, False), (9999, False), (-900, True), (-998, False)]
)
def test_nines_are_not_taken_for_returns(code, percent):
    returns = (FRAME["ret"] * (100 if percent else 1)).mask(FRAME.index.isin([5, 6]), code)
    with pytest.raises(ValueError, match=f"row 5, has {code}, which is no return"):
        read(FRAME.assign(ret=returns), percent=percent)


def test_repeated_losses_of_99_99_percent_are_refused_above_a_total_loss():
    returns = 100 * FRAME["ret"]
    returns[[4, 5, 6]] = -100, -99.99, -99.99
    with pytest.raises(ValueError, match=r"row 5, has -99\.99, which is no return"):
        read(FRAME.assign(ret=returns), percent=True)


def test_a_return_below_minus_one_is_no_code():
    values = [-1.2, -1.0, "-66", -77, -88.0, "-99.0", "B", "c", None, *FRAME["ret"][9:]]
    panel = read(FRAME.assign(ret=values))
    np.testing.assert_array_equal(panel.returns[:9], [-1.2, -1.0] + [np.nan] * 7)
    assert list(panel.report.unknown_returns.values()) == [6, 1]
    assert "Kept 2 with a return of -99% or less" in str(panel.report)


@pytest.mark.parametrize(
    ("n_months", "noise", "missing"), [(30, 0.3, 0), (30, 0.2, 0.9), (6, 0.05, 0)]
)
def test_a_characteristic_that_reveals_the_return_is_refused(n_months, noise, missing):
    frame, rng = raw_frame(n_months, 300), np.random.default_rng(5)
    leak = -frame["ret"] + rng.normal(0, noise, len(frame))
    frame["mom"] = leak.where(rng.random(len(frame)) >= missing)
    with pytest.raises(ValueError, match=r"'mom' reveals.* -0\.\d\d over .*same-month.*exclude="):
        read(frame)
    assert "mom" in read(frame, check_leaks=False).names
    assert "mom" in read(frame, timing="same-month").names
    assert read(frame, exclude=["MOM"]).report.dropped_columns == {"mom": "excluded"}


@pytest.mark.parametrize("seed", range(3))
def test_strong_factor_exposures_are_no_leak(seed):
    panel = pricing.simulate("linear", n_months=24, seed=seed)
    frame = pd.DataFrame(panel.characteristics, columns=panel.names)
    frame = frame.assign(date=panel.dates, permno=panel.asset_codes, ret=panel.returns)
    assert_same_panel(read(frame), panel)


def test_chosen_characteristics_and_the_report():
    frame = FRAME.assign(name="Acme", code=["68391610", "36720410", "29274A10"] * 32)
    with pytest.raises(ValueError, match=r"'code' of the frame, at row 2, has '29274A10'.*leave"):
        read(frame)
    assert read(frame, characteristics=["Dividend", "size"]).names == ("dividend", "size")
    frame.loc[len(frame)] = None
    report = read(frame, exclude="code").report
    assert (report.rows_read, report.rows_kept) == (97, 96)
    assert report.missing["book_value"] == pytest.approx(FRAME["book_value"].isna().mean())
    assert "Dropped 1: rows with neither" in str(report)
    assert "Dropped column 'name': it is not numeric" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"characteristics": ["beta"]}, "no column 'beta'; set characteristics="),
        ({"returns": "retx"}, "no column 'retx'; set returns="),
        ({"market_value": "book_value"}, "no market value"),
        ({"returns_date": "yyyymm"}, "returns_file"),
        ({"frame": FRAME[:0]}, "no rows"),
        ({"frame": [1, 2]}, "is a list"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        read(**options)


def cells(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "date", "column", "month"),
    [
        ("returns_crsp_legacy.csv", "date", "RET", lambda day: f"{day[6:]}-{day[:2]}"),
        ("returns_crsp_current.csv", "YYYYMM", "MthRet", lambda day: f"{day[:4]}-{day[4:]}"),
    ],
)
def test_datashare_with_crsp(shared_data, name, date, column, month):
    layouts, french = (
        shared_data("layouts"),
        shared_data("french") / "F-F_Research_Data_Factors.csv",
    )
    panel = read(
        layouts / "characteristics_datashare.csv",
        returns_file=layouts / name,
        returns=column,
        returns_date=date,
        risk_free=french,
    )
    rows, rates = by_row(panel), pricing.read_factors(french)["RF"]
    expected = {
        (month(row[date]), int(row["PERMNO"])): float(row[column]) - rates[month(row[date])]
        for row in cells(layouts / name)
        if row[column] not in ("", "B", "C", "-66.0", "-99.0")
    }
    assert rows["earned"].dropna().to_dict() == pytest.approx(expected)
    raw = pd.read_csv(layouts / "characteristics_datashare.csv").sort_values(["DATE", "permno"])
    raw = raw.drop(columns="sic2")
    assert panel.names == tuple(raw.columns[2:])
    np.testing.assert_allclose(
        panel.characteristics, ranks(raw["DATE"], raw.iloc[:, 2:]), atol=1e-7
    )


def test_jkp(shared_data):
    path = shared_data("layouts") / "panel_jkp.csv"
    panel = pricing.read_panel(
        path, "eom", "id", "ret_exc_lead1m", timing="lead", market_value="me"
    )
    assert panel.names == ("me", "be_me", "ret_12_1")
    rows = by_row(panel).assign(value=panel.market_values)
    assert len(rows) == len(cells(path))
    for row in cells(path):
        ours = rows.loc[str(pd.Period(row["eom"], "M") + 1), int(row["id"])]
        assert (ours["earned"], ours["value"]) == (float(row["ret_exc_lead1m"]), float(row["me"]))


def test_returns_that_a_returns_file_replaces_are_reported():
    dropped = read(returns_file=FRAME).report.dropped_columns
    assert dropped["ret"] == "the returns come from returns_file"


@pytest.mark.parametrize("date", ["2000Q1", "2000q1", pd.Period("2000Q1"), pd.Period("2000")])
def test_a_quarter_or_a_year_must_be_dated_by_a_month(date):
    with pytest.raises(ValueError, match="by its last month"):
        read(pd.DataFrame({"date": [date], "permno": 1, "ret": 0.01}), check_monthly=False)


def test_row_names_without_a_header_get_their_own_remedy(tmp_path):
    FRAME.to_csv(path := tmp_path / "from_r.csv", index_label=False)
    with pytest.raises(ValueError, match="give that column a name in the header"):
        read(path)
