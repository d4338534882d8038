"""Factor files: French's own, and those that people make."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from support.raw_frames import save_as

YEAR = pd.period_range("1957-01", periods=12, freq="M")


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("F-F_Research_Data_Factors.csv", ["Mkt-RF", "SMB", "HML", "RF"]),
        ("F-F_Research_Data_5_Factors_2x3.csv", ["Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF"]),
        ("F-F_Momentum_Factor.CSV", ["Mom"]),
    ],
)
def test_french_files(shared_data, name, columns):
    path = shared_data("french") / name
    factors = pricing.read_factors(path)
    rows = [line.split(",") for line in path.read_text().splitlines() if line[:6].isdigit()]
    assert factors.columns.tolist() == columns
    assert factors.index.strftime("%Y%m").tolist() == [row[0] for row in rows]
    np.testing.assert_array_equal(factors, np.array([row[1:] for row in rows], float) / 100)


FACTORS = """This file was made, in 2024, by hand.

,Mkt-RF,Mom   ,RF
195703,    2.13,  -99.99,    0.23
195704,   -4.26,    1.50,    0.25

 Annual Factors: January-December
,Mkt-RF,Mom   ,RF
  1957,  -13.24,    7.00,    3.14

Copyright 2024
"""


@pytest.mark.parametrize(
    "text",
    [
        FACTORS,
        "\ufeff" + FACTORS.replace("\n", ",,\r\n"),
        FACTORS.replace("RF\n", "RF,Note\n,%,%,%,\n")
        .replace("23\n", "23,ok\n")
        .replace("5\n", "5,\n"),
        "Mkt-RF,Mom,RF,Month\n2.13,,0.23,195703.0\n-4.26,1.5,0.25,195704.0\n",
        FACTORS.replace(",", ";").replace(".", ","),
        FACTORS.replace("\n195704", "\n\n1957-04-30").replace("\n,Mkt", "\nDate,Mkt"),
    ],
)
def test_factor_file_forms(tmp_path, text):
    with zipfile.ZipFile(tmp_path / "factors.zip", "w") as archive:
        archive.writestr("factors.CSV", text)
    (tmp_path / "more.csv").write_text(",rf,SMB\n195704,9,1\n195705,9,2\n")
    factors = pricing.read_factors(tmp_path / "factors.zip", tmp_path / "more.csv")
    assert factors.index.astype(str).tolist() == ["1957-03", "1957-04", "1957-05"]
    assert factors.columns.tolist() == ["Mkt-RF", "Mom", "RF", "SMB"]
    expected = [[2.13, np.nan, 0.23, np.nan], [-4.26, 1.5, 0.25, 1], [np.nan] * 3 + [2]]
    np.testing.assert_allclose(100 * factors, expected)


ROWS = [f"{month},1.50,0.5\n" for month in YEAR.strftime("%Y%m")]
HEAD, BODY = ",Mkt-RF,SMB\n", "".join(ROWS)
WHOLE_TABLES = {
    "percent signs": HEAD + BODY.replace("1.50", "1.50%"),
    "repeated header": "".join([HEAD, *ROWS[:4], HEAD, *ROWS[4:]]),
    "pasted downloads": "".join([HEAD, *ROWS[:4], "1957,3,4\nCopyright\n", HEAD, *ROWS[4:]]),
    "remark": "".join([HEAD, *ROWS[:4], "Break in the series\n", *ROWS[4:]]),
    "second table": HEAD + BODY + "\nEqual weights\n" + HEAD + BODY.replace("1.50", "7"),
    "dates in the title": "Factors 1957,1958,\nSample,195701,195712\n" + HEAD + BODY,
    "units": HEAD + ",(%),(% a month)\n" + BODY,
    "aligned": "A title, in words\n\n     Mkt-RF   SMB\n"
    + BODY.replace(",", "   ")
    + "\n 1957  1.0  2.0\n",
    "aligned, with a name for dates": "date Mkt-RF SMB\n\n" + BODY.replace(",", " "),
    "year and month": "year,month,Mkt-RF,SMB\n"
    + "".join(f"1957,{m},1.5,0.5\n" for m in range(1, 13)),
    "source": "Source:,Kenneth French,Dartmouth\ndate" + HEAD + BODY,
}


@pytest.mark.parametrize("form", WHOLE_TABLES)
def test_no_factor_or_month_is_lost(tmp_path, form):
    (tmp_path / "factors.csv").write_text(WHOLE_TABLES[form])
    expected = pd.DataFrame({"Mkt-RF": 0.015, "SMB": 0.005}, YEAR.rename("date"))
    pd.testing.assert_frame_equal(pricing.read_factors(tmp_path / "factors.csv"), expected)


@pytest.mark.parametrize("missing", ["NA", ""])
def test_a_factor_may_begin_late(tmp_path, missing):
    expected = pd.Series([np.nan] * 3 + [0.015] * 9, YEAR, name="Mom")
    (100 * expected).to_csv(tmp_path / "factors.csv", na_rep=missing)
    np.testing.assert_allclose(pricing.read_factors(tmp_path / "factors.csv")["Mom"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FACTORS.replace("195704", "19570329"), "repeats 1957-03 at line 5.*daily"),
        (FACTORS.replace("195704", "Spring"), "line 5, has 'Spring'"),
        (FACTORS.replace("195703", "195713"), "line 4, has '195713'"),
        (FACTORS.replace("2.13", "high"), "'Mkt-RF'.*line 4, has 'high'"),
        (FACTORS[: FACTORS.index(",    1.50")], "line 5"),
        ("Nothing here", "no monthly rows"),
        (",SMB\n" + "".join(f"1957{m:02},0.02\n" for m in range(1, 13)), "percent=False"),
        (",RF\n195703,0.004\n", "only RF.*percent=True or"),
        (",A,B\n195703,1,2\n195704,1,2\n,B,A\n195705,2,1\n", "line 4, has another header"),
        (',A\n195703,1\n195704,1\n"A remark\n195705,1\n', "line 4, opens a quote"),
        ("year,month,A\n1957,12,1\n1957,13,1\n", "line 3, has '1957-13'"),
        (',A,Note\n195703,1,"a\n195704,1,b"\n195705,1,c\n', "line 2, opens a quote"),
    ],
)
def test_factor_file_faults(tmp_path, text, message):
    (tmp_path / "factors.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        pricing.read_factors(tmp_path / "factors.csv")


def test_french_s_text_download(shared_data, tmp_path):
    """The same table with its cells aligned by spaces, as the library's TXT files have it."""
    path = shared_data("french") / "F-F_Research_Data_5_Factors_2x3.csv"
    lines = [line.split(",") for line in path.read_text().splitlines()]
    aligned = (
        f"{first:>6}" + "".join(f"{cell.strip():>8}" for cell in rest) for first, *rest in lines
    )
    (tmp_path / "factors.txt").write_text("\r\n".join(aligned))
    pd.testing.assert_frame_equal(
        pricing.read_factors(tmp_path / "factors.txt"), pricing.read_factors(path)
    )


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("          Mom   ", ["Mom"]),
        ('date "Lo 30" Hi', ["Lo 30", "Hi"]),
        ("   Small   Big\n   Low  2  Low  2", ["Small Low", "Small 2", "Big Low", "Big 2"]),
        ("         <= 0   Lo 30  Med 40", ["<= 0", "Lo 30", "Med 40"]),
        ("        Lo 30 Med 140 Hi 30 X", ["Lo 30", "Med 140", "Hi 30 X"]),
    ],
)
def test_aligned_names_may_hold_spaces(tmp_path, header, names):
    row = "   1.25" + "   -2.50" * (len(names) - 1)
    rows = [f"{month}{row}" for month in YEAR.strftime("%Y%m")]
    (tmp_path / "f.txt").write_text("\n".join(["  Value Weighted -- Monthly", header, *rows]))
    factors = pricing.read_factors(tmp_path / "f.txt")
    assert factors.columns.tolist() == names
    np.testing.assert_allclose(factors, [[0.0125] + [-0.025] * (len(names) - 1)] * 12)


def test_a_factor_may_be_called_index(tmp_path):
    (path := tmp_path / "f.csv").write_text(",Index,SMB\n" + BODY)
    assert pricing.read_factors(path).columns.tolist() == ["Index", "SMB"]


def test_a_title_need_not_decode_but_names_must(tmp_path):
    (path := tmp_path / "f.csv").write_text("Each firm’s accounts\n" + HEAD + BODY, "cp1252")
    assert pricing.read_factors(path).shape == (12, 2)
    path.write_text(HEAD.replace("SMB", "Marché") + BODY, "cp1252")
    with pytest.raises(ValueError, match=r"not utf-8 text, as its column.*encoding="):
        pricing.read_factors(path)
    assert pricing.read_factors(path, encoding="cp1252").columns[1] == "Marché"


@pytest.mark.parametrize("suffix", ["dta", "feather", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "dates", [{"dateff": YEAR.to_timestamp()}, {"year": 1957, "month": YEAR.month}]
)
def test_factors_in_binary_files(tmp_path, suffix, dates):
    frame = pd.DataFrame(dates).assign(mktrf=1.5, smb=[-99.99] + [0.5] * 11)
    path = save_as(frame, tmp_path / f"factors.{suffix}")
    expected = pd.DataFrame({"mktrf": 0.015, "smb": [np.nan] + [0.005] * 11}, YEAR.rename("date"))
    pd.testing.assert_frame_equal(pricing.read_factors(path), expected)


def test_a_few_months_in_decimals_are_not_taken_for_percent(tmp_path):
    (path := tmp_path / "latest.csv").write_text(",Mkt-RF,SMB\n195703,0.0213,-0.0025\n")
    with pytest.raises(ValueError, match="seem to be in decimals"):
        pricing.read_factors(path)
    for percent in (False, np.False_):
        assert pricing.read_factors(path, percent=percent).iloc[0].tolist() == [0.0213, -0.0025]
    path.write_text(",Mkt-RF,SMB\n195703,0.12,-0.05\n")
    np.testing.assert_allclose(pricing.read_factors(path), [[0.0012, -0.0005]])


def test_a_frame_joins_a_file(tmp_path):
    (path := tmp_path / "momentum.csv").write_text(",Mom\n195703,0.41\n")
    factors = pricing.read_factors(pd.DataFrame({"Mkt-RF": 2.0}, YEAR), path)
    np.testing.assert_allclose(factors.loc["1957-03"], [0.02, 0.0041])


def test_arguments_and_rows_that_cannot_be_read_are_named(tmp_path):
    (path := tmp_path / "undated.csv").write_text(",Mkt-RF,RF\n,2.13,0.23\n,1.25,0.25\n")
    with pytest.raises(ValueError, match="has no row with a date"):
        pricing.read_factors(path)
    with pytest.raises(ValueError, match="decimal is ';'"):
        pricing.read_factors(path, decimal=";")
    with pytest.raises(ValueError, match="is a list"):
        pricing.read_factors([path])
