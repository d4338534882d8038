"""Factor files: French's own, and those that people make."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing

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
    path = shared_data / "french" / name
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
        (',A,Note\n195703,1,"a\n195704,1,b"\n195705,1,c\n', "line 2, opens a quote"),
    ],
)
def test_factor_file_faults(tmp_path, text, message):
    (tmp_path / "factors.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        pricing.read_factors(tmp_path / "factors.csv")
