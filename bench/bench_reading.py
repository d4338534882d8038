"""Reading panels from files and frames, and ranking their characteristics."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import paper_panel
from baselines.reading import pandas_ranks, polars_ranks
from floors import Floor
from infobottle import pricing

#: Rows, characteristics and months.
USUAL, LARGE = (38_000, 94, 24), (380_000, 94, 77)


def with_ranks(raw, rank=pandas_ranks):
    return raw, rank(raw)


def panel_gap(panel, theirs):
    """The largest gap in the ranks and the returns, once the baseline's rows are sorted."""
    raw, ranks = theirs
    order = np.lexsort((raw["permno"], raw["date"]))
    returns = np.nan_to_num(panel.returns) - np.nan_to_num(np.asarray(raw["ret"])[order])
    return max(np.abs(panel.characteristics - ranks[order]).max(), np.abs(returns).max())


def compare_reading(compare, work, source, *baselines, returns_file=None, **options):
    """Each baseline returns its raw frame and its ranks."""

    def floor(panel):
        is_frame = isinstance(source, pd.DataFrame)
        files = [] if is_frame else [source, *source.glob("*")]
        read = source.memory_usage().sum() if is_frame else sum(f.stat().st_size for f in files)
        return Floor(n_bytes=read + panel.characteristics.nbytes + panel.returns.nbytes)

    compare(
        f"read_panel, {work}",
        lambda: pricing.read_panel(source, timing="lagged", returns_file=returns_file),
        *baselines,
        error=panel_gap,
        tolerance=1e-6,
        floor=floor,
        **options,
    )


@pytest.fixture(scope="module")
def large_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "panel.csv"
    paper_panel.write_csv(path, paper_panel.monthly_frames(*LARGE))
    yield path
    path.unlink()


@pytest.mark.against("polars")
def test_large_csv(compare, large_csv):
    compare_reading(
        compare,
        "CSV, 380,000 × 94",
        large_csv,
        lambda: with_ranks(pl.read_csv(large_csv), polars_ranks),
        target=5,
        rounds=3,
    )


@pytest.mark.against("polars", "pandas")
def test_frame(compare):
    raw = paper_panel.frame(*USUAL)
    compare_reading(
        compare,
        "DataFrame, 38,000 × 94",
        raw,
        lambda: with_ranks(pl.from_pandas(raw), polars_ranks),
        lambda: with_ranks(raw),
    )


@pytest.mark.against("polars")
def test_returns_file(compare, tmp_path):
    """The returns are as CRSP gives them: dates as text, and a letter for one in a hundred."""
    path, crsp = tmp_path / "panel.csv", tmp_path / "crsp.csv"
    raw = paper_panel.frame(*USUAL)
    paper_panel.write_csv(path, [raw.drop(columns="ret")])
    returns = raw[["permno", "date", "ret"]].sort_values(["permno", "date"])
    dates = pd.to_datetime(returns["date"].astype(str), format="%Y%m%d").dt.strftime("%m/%d/%Y")
    with_letters = returns["ret"].astype(str).mask(returns.index % 100 == 50, "C")
    returns.assign(date=dates, ret=with_letters).to_csv(crsp, index=False)

    def theirs():
        raw = pl.read_csv(path).with_columns(pl.col("date") // 100)
        returns = pl.read_csv(crsp, null_values=["B", "C"])
        dates = pl.col("date").str.to_date("%m/%d/%Y").dt
        returns = returns.with_columns(date=100 * dates.year().cast(pl.Int64) + dates.month())
        return with_ranks(raw.join(returns, ["permno", "date"], "left"), polars_ranks)

    work = "CSV with a CRSP returns file, 38,000 × 94"
    compare_reading(compare, work, path, theirs, returns_file=crsp)


@pytest.mark.against("polars")
def test_parquet(compare, tmp_path):
    path = tmp_path / "panel.parquet"
    paper_panel.frame(600_000, 18, 108).sort_values(["permno", "date"]).to_parquet(
        path, index=False
    )
    compare_reading(
        compare,
        "Parquet sorted by asset, 600,000 × 18",
        path,
        lambda: with_ranks(pl.read_parquet(path), polars_ranks),
    )
    path.unlink()


@pytest.mark.against("polars")
def test_parquet_folder(compare, tmp_path):
    """A file a year. Those of the first three years lack a characteristic."""
    raw = paper_panel.frame(600_000, 18, 108)
    for year, rows in raw.groupby(raw["date"] // 10_000):
        rows.drop(columns=["c18"] if year < 1960 else []).to_parquet(
            tmp_path / f"{year}.parquet", index=False
        )

    def theirs():
        files = [pl.scan_parquet(file) for file in sorted(tmp_path.iterdir())]
        return with_ranks(pl.concat(files, how="diagonal_relaxed").collect(), polars_ranks)

    compare_reading(compare, "Parquet folder whose files differ, 600,000 × 18", tmp_path, theirs)
