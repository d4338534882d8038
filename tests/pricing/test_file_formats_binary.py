"""Stata, SAS, Excel, Feather and Parquet files; and messages for what is no panel."""

import pickle
import struct

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from support.raw_frames import assert_same_panel, raw_frame, save_as

pytest.importorskip("pyarrow")

FRAME = raw_frame()


def read(source=FRAME, **options):
    return pricing.read_panel(source, **{"timing": "lagged"} | options)


@pytest.mark.parametrize("suffix", ["dta", "feather", "xlsx"])
def test_files_as_pandas_saves_them(tmp_path, suffix):
    frame = FRAME.assign(name=["Nestlé", "NA", 'a "b",\nc'] * 32)
    path = save_as(frame, tmp_path / f"panel.{suffix}")
    assert_same_panel(read(path), read())
    assert_same_panel(read(FRAME.drop(columns="ret"), returns_file=path), read())


def test_stata_s_months_and_labelled_values(tmp_path):
    labels = {"dividend": {0: "pays none", 1: "pays"}}
    FRAME.to_stata(tmp_path / "p.dta", convert_dates={"date": "tm"}, value_labels=labels)
    assert_same_panel(read(tmp_path / "p.dta"), read())


def ibm_float(value):
    """Eight bytes: a sign, a power of 16 and a fraction. A point marks a missing value."""
    if np.isnan(value) or value == 0:
        return b"." + bytes(7) if value else bytes(8)
    power = int(np.floor(np.log2(abs(value)) / 4)) + 1
    return bytes([128 * (value < 0) + 64 + power]) + int(
        abs(value) * 16.0 ** (14 - power)
    ).to_bytes(7)


def as_sas_transport(frame):
    """A file of numeric columns in version 5 of SAS's transport format, which has 80-byte cards."""

    def cards(content):
        return content.ljust(-(-len(content) // 80) * 80)

    def header(kind, numbers="0" * 30):
        return cards(f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{numbers}".encode())

    def stamped(name, kind):
        time = "01JAN20:00:00:00"
        return f"SAS     {name:8}{kind:8}{'9.4':8}{'':32}{time}{time:80}".encode()

    fields = (
        struct.pack(">4h8s56xl52x", 1, 0, 8, j + 1, name.encode().ljust(8), 8 * j)[:140]
        for j, name in enumerate(frame.columns)
    )
    return b"".join(
        [
            header("LIBRARY") + stamped("SAS", "SASLIB"),
            header("MEMBER", "000000000000000001600000000140") + header("DSCRPTR"),
            stamped("PANEL", "SASDATA") + header("NAMESTR", f"{frame.shape[1]:010}{'0' * 20}"),
            cards(b"".join(field.ljust(140, b"\0") for field in fields)) + header("OBS"),
            cards(b"".join(map(ibm_float, frame.to_numpy(float).ravel().tolist()))),
        ]
    )


def test_a_sas_transport_file(tmp_path):
    frame = FRAME.rename(columns={"book_value": "book"})
    frame["date"] = frame["date"].dt.strftime("%Y%m").astype(int)
    (tmp_path / "panel.xpt").write_bytes(as_sas_transport(frame))
    assert_same_panel(read(tmp_path / "panel.xpt"), read(frame))


def test_a_workbook_with_notes_and_a_title(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "panel.xlsx") as book:
        pd.DataFrame({"Notes": ["From CRSP", 2024]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame(columns=["Monthly stocks"]).to_excel(book, sheet_name="Data", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert_same_panel(read(path, encoding="utf-16", decimal=","), read())
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME.to_excel(book, sheet_name="More")
    with pytest.raises(ValueError, match="sheets 'Data', 'More'"):
        read(path)


def write_folder(folder, *frames):
    for i, frame in enumerate(frames):
        frame.to_parquet(folder / f"{i}.parquet", index=False)
    return folder


def test_a_parquet_folder_loses_nothing_when_its_files_differ(tmp_path):
    whole = FRAME.assign(size=FRAME["size"].mask(FRAME.index < 24, FRAME["size"].round()))
    whole.loc[:23, "book_value"] = whole.loc[48:71, "dividend"] = np.nan
    write_folder(
        tmp_path,
        whole[:24].drop(columns="book_value").astype({"size": int, "permno": "int32"}),
        whole[24:48].rename(columns=str.upper).iloc[:, ::-1].astype({"RET": str, "DATE": str}),
        whole[48:72].assign(dividend=None).astype({"permno": float}),
        whole[72:],
        whole[:0].drop(columns="date"),
    )
    assert_same_panel(read(tmp_path), read(whole))


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (FRAME.drop(columns="permno"), r"1\.parquet has no column 'permno'"),
        (FRAME.astype({"permno": str}), r"'permno' is int64 in .*0\.parquet but .*1\.parquet"),
        (FRAME.assign(size="large"), r"'size' of .* at row 0 of .*1\.parquet, has 'large'"),
        (FRAME.assign(size=FRAME["date"]), r"'size' of .* at row 0 of .*1\.parquet, has '1957"),
    ],
)
def test_a_parquet_folder_is_refused_by_file_and_column(tmp_path, later, message):
    with pytest.raises(ValueError, match=message):
        read(write_folder(tmp_path, FRAME[:48], later[48:]))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "dta"])
def test_returns_alone(tmp_path, suffix):
    panel = read(save_as(FRAME[["date", "permno", "ret"]], tmp_path / f"panel.{suffix}"))
    assert_same_panel(panel, read(characteristics=[]))
    assert panel.characteristics.shape == (96, 0)
    assert str(panel.report).endswith("Characteristics: none.")


@pytest.mark.parametrize(("index", "columns"), [("date", "permno"), ("permno", "date")])
def test_a_wide_table_is_called_one(tmp_path, index, columns):
    wide = FRAME.pivot(index=index, columns=columns, values="ret")
    each = "asset" if index == "date" else "month"
    for source in (wide, save_as(wide, tmp_path / "wide.csv")):
        with pytest.raises(ValueError, match=f"wide table, with a column for each {each}.*melt"):
            read(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FRAME.to_parquet(), "binary file.*Parquet"),
        (pickle.dumps(FRAME), "binary file.*pickle"),
        (bytes(range(256)) * 9, "binary file of an unknown kind"),
    ],
    ids=["Parquet", "pickle", "unknown"],
)
def test_a_binary_file_is_called_one(tmp_path, content, message):
    (tmp_path / "data.bin").write_bytes(content)
    for reader in (read, pricing.read_factors):
        with pytest.raises(ValueError, match=message):
            reader(tmp_path / "data.bin")
