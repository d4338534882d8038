"""The same panel, however it was saved."""

import contextlib
import csv
import gzip
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from reference.panels import ranks
from support.raw_frames import assert_same_panel, raw_frame

pa = pytest.importorskip("pyarrow")

FRAME = raw_frame()
TEXT = FRAME.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines()


@pytest.fixture(scope="module")
def clean():
    return pricing.read_panel(FRAME, timing="lagged")


@pytest.fixture(params=[1 << 21, 400], ids=["one block", "many blocks"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr("infobottle.pricing.reading.csv_blocks.BLOCK_BYTES", request.param)

    def run(content, name="panel.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return pricing.read_panel(path, **{"timing": "lagged", "threads": 2} | options)

    return run


def saved(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def test_a_frame_gives_its_own_values_and_is_left_alone(clean):
    assert clean.names == ("size", "book_value", "dividend")
    assert clean.dates.equals(pd.PeriodIndex(FRAME["date"], freq="M"))
    assert clean.assets[clean.asset_codes].tolist() == FRAME["permno"].tolist()
    np.testing.assert_array_equal(clean.returns, FRAME["ret"])
    expected = ranks(FRAME["date"], FRAME[list(clean.names)])
    np.testing.assert_allclose(clean.characteristics, expected, atol=6e-8)
    assert not np.shares_memory(clean.returns, FRAME["ret"].to_numpy())
    pd.testing.assert_frame_equal(FRAME, raw_frame())


def styled(column, style):
    return saved(FRAME.assign(**{column: FRAME[column].map(style)}))


FORMS = {
    "clean": TEXT,
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "spaces": saved(sep=" ", na_rep="NA"),
    "decimal comma": saved(sep=";", decimal=","),
    "quoted decimal comma": saved(decimal=","),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "padded": TEXT.replace(",", " , "),
    "byte-order mark": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "header case and spacing": TEXT.replace(HEADER, " DATE,Perm No,RET ,Size,Book Value,DIVIDEND"),
    "title": "Panel by date and permno\nExported,today\n,,,,,\n\n" + TEXT,
    "Excel's separator line": "sep=;\n" + saved(sep=";"),
    "empty rows": "\n".join([HEADER, "", *LINES[:40], ",,,,,", "  ", *LINES[40:], ",,", "", ""]),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "row numbers": saved(index=True),
    "shuffled": saved(FRAME.sample(frac=1, random_state=0)),
    "reversed columns": saved(FRAME.iloc[:, ::-1]),
    "names": saved(FRAME.assign(name='3M "Co",\nSt. Paul,\n"MN"', listed="1946-01-14")),
    "a note before the keys": saved(FRAME.assign(note="one\ntwo").iloc[:, ::-1]),
    "points in dates only": saved(sep=";", decimal=",", date_format="%m.%Y"),
    "stray quote": saved(FRAME.assign(name="disk")).replace("disk", '5" disk'),
    "a zero byte": saved(FRAME.assign(name="a\0b")),
    "floating ids": styled("permno", float),
    "ids with decimals": styled("permno", "{:,.3f}".format),
    "percent signs and decimal commas": saved(
        FRAME.assign(ret=FRAME["ret"].map("{:.3%}".format).str.replace(".", ",")),
        sep=";",
        decimal=",",
    ),
    "repeated rows": TEXT + "\n".join(LINES[::7]),
    "thousands": styled("size", "{:,.2f}".format),
    "thousands in ids": styled("permno", "{:,}".format),
    "exponents": styled("ret", "{:.5E}".format),
    "minus signs": styled("ret", lambda r: str(r).replace("-", "−")),
    "brackets": styled("ret", lambda r: f"({-r})" if r < 0 else r),
    "booleans": styled("dividend", lambda d: "TRUE" if d else "FALSE"),
    **{f"missing {x}": saved(na_rep=x) for x in ("NA", "NaN", "#N/A", ".", ".A", "NULL", " ")},
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(read, clean, form):
    assert_same_panel(read(FORMS[form]), clean)


DATES = ["%Y%m", "%Y%m%d", "%Y-%m", "%m/%d/%Y", "%d/%m/%Y", "%d%b%Y", "%d.%m.%Y", "%Y/%m/%d"]
DATES += ["%Ym%m", "%b %Y", "%B %d, %Y", "%Y-%m-%dT23:59:59-05:00", "%d%b%Y:00:00:00", "%Y%m%d.0"]


@pytest.mark.parametrize("form", DATES)
def test_date_forms(tmp_path, clean, form):
    frame = FRAME.assign(date=FRAME["date"].dt.strftime(form).str.upper())
    frame.to_csv(tmp_path / "panel.csv", index=False)
    for source in (frame, tmp_path / "panel.csv"):
        assert_same_panel(pricing.read_panel(source, timing="lagged"), clean)


FRAMES = {
    "periods": FRAME.assign(date=FRAME["date"].dt.to_period("M")),
    "integer dates": FRAME.assign(date=FRAME["date"].dt.strftime("%Y%m%d").astype(int)),
    "date objects": FRAME.assign(date=FRAME["date"].dt.date),
    "time zone": FRAME.assign(
        date=(FRAME["date"] + pd.Timedelta(hours=23)).dt.tz_localize("America/New_York")
    ),
    "indexed": FRAME.set_index(["permno", "date"]),
    "shuffled": FRAME.sample(frac=1, random_state=0),
    "nullable": FRAME.convert_dtypes(),
    "Arrow types": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categories": FRAME.astype({"permno": "category", "dividend": "category", "date": "category"}),
    "numbers as text": FRAME.astype({"ret": str, "book_value": str}),
    "decimals": FRAME.assign(size=[Decimal(str(size)) for size in FRAME["size"]]),
    "narrow": FRAME.astype({"size": "float32", "dividend": bool, "permno": float}),
    "other columns": FRAME.assign(ticker="IBM", listed=pd.Timestamp("1950-01-01")),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_and_parquet(tmp_path, clean, form):
    FRAMES[form].to_parquet(tmp_path / "panel.parquet", row_group_size=37)
    for source in (FRAMES[form], tmp_path / "panel.parquet"):
        assert_same_panel(pricing.read_panel(source, timing="lagged"), clean)


def test_parquet_folder(tmp_path, clean):
    FRAME.to_parquet(tmp_path / "panel", partition_cols=["permno"], index=False)
    assert_same_panel(pricing.read_panel(tmp_path / "panel", timing="lagged"), clean)


def test_polars_and_arrow(clean):
    polars = pytest.importorskip("polars")
    frame = polars.from_pandas(FRAME.assign(name="x"))
    sliced = pa.Table.from_pandas(pd.concat([FRAME[:3], FRAME], ignore_index=True))[3:]
    for source in (frame, frame.lazy(), sliced):
        assert_same_panel(pricing.read_panel(source, timing="lagged"), clean)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zip", ".zst"])
def test_compressed(tmp_path, clean, suffix):
    path = tmp_path / f"panel.csv{suffix}"
    if suffix == ".zst":
        path.write_bytes(pa.compress(TEXT.encode(), "zstd", asbytes=True))
    else:
        FRAME.to_csv(path, index=False)
    assert_same_panel(pricing.read_panel(path, timing="lagged"), clean)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(read, clean, encoding):
    content = saved(FRAME.assign(name=["Acme"] * 95 + ["Nestlé"])).encode(encoding)
    with pytest.raises(ValueError, match=r"not utf-8 text.*encoding="):
        read(content)
    assert_same_panel(read(content, encoding=encoding), clean)


@pytest.mark.parametrize("missing", ["", "NA"])
def test_identifiers_stay_text(read, missing):
    labels = ["NA", "00123", "123", "12345E10", "TRUE", *"abcdefg"]
    panel = read(saved(FRAME.assign(permno=labels * 8), na_rep=missing))
    assert panel.assets.tolist() == sorted(labels)
    assert len(panel.returns) == len(FRAME)


def with_line(text, number=70):
    lines = [HEADER, "", *LINES]
    lines[number - 1] = text
    return "\n".join(["A title", *lines[: number - 2], text, *lines[number:]])


FAULTS = {
    r"'size' of .*, at line 70, has 'about 5'": with_line("1957-08-31,1,0.1,about 5,1,1"),
    r"'ret' of .*, at line 70, has '#DIV/0!'": with_line("1957-08-31,1,#DIV/0!,5,1,1"),
    r"'ret' of .*, at line 70, has inf": with_line("1957-08-31,1,inf,5,1,1"),
    r"'ret' of .*, at line 70, has -998,": with_line("1957-08-31,1,-998,5,1,1"),
    r"'date' of .*, at line 70, has 'Total'": with_line("Total,,0.1,5,1,1"),
    r"'date' of .*, at line 70, has '195713'": with_line("195713,1,0.1,5,1,1"),
    r"'date' of .*, at line 70, is empty": with_line(",1,0.1,5,1,1"),
    r"'permno' of .*, at line 70, is empty": with_line("1957-08-31,NA,0.1,5,1,1"),
    r"at line 70, has 3 cells, where its header has 6": with_line("1957-08-31,1,0."),
    r"repeats permno 10001 in 1957-03, at line 4 and line 70.* differ in 'dividend'": with_line(
        LINES[0] + "7"
    ),
    r"'size'.* kg', which is not a plain number": styled("size", "{} kg".format),
    r"'size'.*'1,500'.*decimal=": "date;permno;ret;size\n195703;1;0;1,500\n",
    r"at line 42, .*opens a quote": saved(FRAME.assign(x=[*"a" * 40, *"Qaa", *"a" * 53])).replace(
        "Q", '"Q'
    ),
    r"at line 12, opens a quote": saved(FRAME.assign(x=[*"a" * 10, *"QaQ", *"a" * 83])).replace(
        "Q", '"Q'
    ),
    r"at line 6, opens a quote": saved(FRAME.assign(x=[*"aaaaQaZ", *"a" * 89]))
    .replace("Q", '"Acme')
    .replace("Z", '5"'),
    r"line 3, has '1.500'.*decimal=": "date;permno;ret;size\n03.1957;1;0;2\n03.1957;2;0;1.500\n",
    r"two-digit year": saved(date_format="%m/%d/%y"),
    r"Excel, SAS and Stata": styled("date", lambda day: day.toordinal() - 693594),
    r"day_first=True or": saved(date_format="01/%m/%Y"),
    r"no column 'permno'; set asset=.*'id'": TEXT.replace("permno", "id"),
    r"no column 'date'; set date=.*'eom', 'id'": "Title\n" + TEXT.replace("date,permno", "eom,id"),
    r"2 characteristics are called 'size'": TEXT.replace("dividend", "size"),
    r"no rows below its header": HEADER + "\n",
    r"is empty": "",
    r"line of over": "x" * (1 << 22),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_name_their_cause(read, message):
    with pytest.raises(ValueError, match=message):
        read(FAULTS[message])


def test_blank_lines_of_any_width_are_counted(read):
    lines = [HEADER, "  ", *LINES[:30], *[",,"] * 200, "", *LINES[30:], "\t"]
    report = read("\n".join(lines)).report
    assert (report.rows_read, report.rows_kept) == (len(lines) - 1, len(LINES))
    for bad, fault in {
        "1957-08-31,1,0.1,x5,1,1": "has 'x5'",
        "1957-08-31,1": "has 2 cells",
    }.items():
        with pytest.raises(ValueError, match=f"at line 251, {fault}"):
            read("\n".join([*lines[:250], bad, *lines[250:]]))


def test_a_stray_quote_in_a_column_left_out_loses_no_rows(read):
    text = saved(FRAME.assign(x=[*"a" * 10, *"QaQ", *"a" * 83])).replace("Q", '"Q')
    with pytest.raises(ValueError, match="at line 12, opens a quote"):
        read(text, characteristics=["size"])


def test_one_stray_date_does_not_undo_the_stated_order(read):
    dates = [*(f"01/{month:02}/2010" for month in range(1, 13)), "12/31/2010"]
    text = "date,permno,ret,size\n" + "".join(f"{d},{i},0,1\n" for i, d in enumerate(dates))
    with pytest.raises(ValueError, match="line 14, has '12/31/2010'"):
        read(text, day_first=True)


def test_options_settle_what_is_ambiguous(read, clean):
    assert_same_panel(read(saved(date_format="01/%m/%Y"), day_first=True), clean)
    text = "date;permno;ret;size\n195703;1;0;1,500\n195703;2;0;2\n"
    assert read(text, decimal=",").characteristics[0, 0] < 0
    assert read(text, decimal=".").characteristics[0, 0] > 0
    assert read(text.replace(",", "."), decimal=",").characteristics[0, 0] > 0


@pytest.mark.parametrize(
    ("field", "value", "message"), [("compress_type", 9, "rare way"), ("flag_bits", 1, "password")]
)
def test_zips_that_python_cannot_open(tmp_path, field, value, message):
    with zipfile.ZipFile(tmp_path / "panel.zip", "w") as archive:
        archive.writestr("panel.csv", TEXT)
        setattr(archive.filelist[0], field, value)
    with pytest.raises(ValueError, match=f"{message}. Unzip it"):
        pricing.read_panel(tmp_path / "panel.zip", timing="lagged")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv.gz", "damaged or cut short"),
        ("a.zip", "damaged or cut short"),
        ("a.parquet", "cannot be read as Parquet"),
        ("a.xlsx", "cannot be read as Excel"),
        ("a.xls", "cannot be read as Excel"),
        ("a.dta", "cannot be read as Stata"),
        ("a.sas7bdat", "cannot be read as SAS"),
        ("a.xpt", "cannot be read as SAS transport"),
        ("a.feather", "cannot be read as Feather"),
        ("a.rds", "binary file.*gzip.* R "),
    ],
)
def test_damaged_and_foreign_files(read, name, message):
    with pytest.raises(ValueError, match=message):
        read(gzip.compress(TEXT.encode())[:-200], name)


def test_pandas_frames_need_no_other_library():
    script = """
import sys
sys.modules.update(dict.fromkeys(["duckdb", "polars", "pyarrow", "matplotlib", "rich", "typer"]))
import pandas as pd
from infobottle import pricing
frame = pd.DataFrame({"date": "1957-03", "permno": [1, 2], "ret": ["0.1", "C"], "size": [1, 2]})
assert pricing.read_panel(frame, timing="lagged").returns[0] == 0.1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
def test_stray_quotes_never_lose_a_row(tmp_path, line_end):
    rows = saved(FRAME[:6].assign(name="x", note="y")[["name", *FRAME.columns, "note"]]).split()
    rng, path = np.random.default_rng(0), tmp_path / "panel.csv"
    for _ in range(100):
        cells = [row.split(",") for row in rows]
        for i, j in rng.integers([1, -1], [7, 1], (rng.integers(1, 4), 2)):
            cells[i][j] = rng.choice(['"a', 'a"', '"', '"a""', '"a"b'])
        path.write_text(line_end.join(map(",".join, cells)), newline="")
        with contextlib.suppress(ValueError):
            assert len(pricing.read_panel(path, timing="lagged", threads=1).returns) == 6


@pytest.mark.parametrize(
    "cell",
    ["1" * 500_000 + "x", "1" + " " * 500_000 + "x%", "a" + "\u0315\u0300" * 200_000],
    ids=["digits", "spaces", "accents"],
)
@pytest.mark.parametrize("column", ["date", "size"])
def test_a_very_long_cell_is_refused(column, cell):
    """In quadratic time, each would take hours."""
    frame = FRAME.astype({column: object})
    frame.loc[3, column] = cell
    with pytest.raises(ValueError, match="at row 3, has"):
        pricing.read_panel(frame, timing="lagged")


def test_a_very_long_identifier_is_a_label():
    frame = FRAME.assign(permno=FRAME["permno"].astype(str).replace("10001", "1" * 500_000))
    panel = pricing.read_panel(frame, timing="lagged", returns_file=FRAME)
    assert np.isnan(panel.returns).sum() == 8


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_blocks_never_end_inside_a_quoted_cell(read, clean, line_end):
    """An inch mark makes the number of quotes odd, and opens no cell."""
    names = ['5" disk', f'"two{line_end}lines"', f'"a ""b""{line_end}"', '""', '","']
    rows = [f"{line},{names[i % len(names)]}" for i, line in enumerate(LINES)]
    assert_same_panel(read(line_end.join([HEADER + ",name", *rows])), clean)
