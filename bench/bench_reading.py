"""Reading and ranking panels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import paper_panel
from infobottle import pricing

#: Rows, characteristics and months.
SIZES = {"tiny": (2_000, 10, 24), "usual": (38_000, 94, 24), "large": (380_000, 94, 77)}


def size_of(source):
    """The bytes that must be read."""
    if isinstance(source, Path):
        return source.stat().st_size
    if isinstance(source, pd.DataFrame):
        return int(source.memory_usage(index=False).sum())
    return source.estimated_size()


def compare_reading(compare, work, source, load, returns_file=None, rivals=None, **options):
    def gap(panel, theirs):
        raw, ranks = theirs
        order = np.lexsort((raw["permno"], raw["date"]))
        returns = np.nan_to_num(panel.returns) - np.nan_to_num(np.asarray(raw["ret"])[order])
        return max(np.abs(panel.characteristics - ranks[order]).max(), np.abs(returns).max())

    def pandas():
        raw = load(source)
        return raw, paper_panel.pandas_ranks(raw)

    def ours():
        return pricing.read_panel(source, timing="lagged", returns_file=returns_file)

    panel = ours()
    n_bytes = sum(size_of(each) for each in (source, returns_file) if each is not None)
    n_bytes += panel.characteristics.nbytes + panel.returns.nbytes
    baselines = {"pandas groupby().rank()": pandas, **(rivals or {})}
    compare(work, ours, baselines, error=gap, n_bytes=n_bytes, **options)


def as_crsp(raw):
    """Dates as text, and a letter for one return in a hundred."""
    dates = pd.to_datetime(raw["date"].astype(str), format="%Y%m%d").dt.strftime("%m/%d/%Y")
    return raw.assign(date=dates, ret=raw["ret"].astype(str).mask(raw.index % 100 == 50, "C"))


def read_crsp(path, **options):
    raw = pd.read_csv(path, na_values=["B", "C"], **options)
    raw["date"] = pd.to_datetime(raw["date"], format="%m/%d/%Y")
    return raw


@pytest.mark.parametrize("size", SIZES)
def test_csv(compare, tmp_path, size):
    path = tmp_path / "panel.csv"
    paper_panel.write_csv(path, paper_panel.monthly_frames(*SIZES[size]))
    work = "read_panel, CSV, {:,} × {}".format(*SIZES[size])
    compare_reading(compare, work, path, pd.read_csv, target=5 if size == "large" else None)
    path.unlink()


@pytest.mark.parametrize("size", ["tiny", "usual"])
def test_frame(compare, size):
    work = "read_panel, DataFrame, {:,} × {}".format(*SIZES[size])
    compare_reading(compare, work, paper_panel.frame(*SIZES[size]), lambda raw: raw)


@pytest.mark.parametrize("size", ["tiny", "usual"])
def test_float32(compare, size):
    raw = paper_panel.frame(*SIZES[size])
    raw = raw.astype(dict.fromkeys(raw.columns[3:], "float32")).copy()
    work = "read_panel, DataFrame of float32, {:,} × {}".format(*SIZES[size])
    compare_reading(compare, work, raw, lambda raw: raw)


@pytest.mark.parametrize("size", ["tiny", "usual"])
def test_polars(compare, size):
    pl = pytest.importorskip("polars")
    raw = pl.from_pandas(paper_panel.frame(*SIZES[size]))

    def polars():
        values = pl.exclude("permno", "date", "ret")
        ranks = (values.rank() * 2 / (values.count() + 1) - 1).over("date")
        return raw, raw.select(ranks.fill_null(0).cast(pl.Float32)).to_numpy()

    work = "read_panel, polars frame, {:,} × {}".format(*SIZES[size])
    rivals = {"polars rank().over()": polars}
    compare_reading(compare, work, raw, pl.DataFrame.to_pandas, rivals=rivals)


@pytest.mark.parametrize("size", ["tiny", "usual"])
def test_crsp_like(compare, tmp_path, size):
    path = tmp_path / "panel.csv"
    raw = as_crsp(paper_panel.frame(*SIZES[size])).assign(ticker="ACME")
    raw.to_csv(path, index=False)
    work = "read_panel, CSV with text dates, tickers and letter codes, {:,} × {}"
    wanted = raw.columns[:-1]
    compare_reading(
        compare, work.format(*SIZES[size]), path, lambda p: read_crsp(p, usecols=wanted)
    )


@pytest.mark.parametrize("size", ["tiny", "usual"])
def test_returns_file(compare, tmp_path, size):
    path, crsp = tmp_path / "panel.csv", tmp_path / "crsp.csv"
    raw = paper_panel.frame(*SIZES[size])
    paper_panel.write_csv(path, [raw.drop(columns="ret")])
    as_crsp(raw.iloc[:, :3].sort_values(["permno", "date"])).to_csv(crsp, index=False)

    def merged(path):
        raw, returns = pd.read_csv(path), read_crsp(crsp)
        returns["date"] = 100 * returns["date"].dt.year + returns["date"].dt.month
        raw["date"] //= 100
        return returns.merge(raw, "right", ["permno", "date"])

    work = "read_panel, CSV with a CRSP returns file, {:,} × {}".format(*SIZES[size])
    compare_reading(compare, work, path, merged, crsp)


def test_parquet(compare, tmp_path):
    path = tmp_path / "panel.parquet"
    paper_panel.frame(600_000, 18, 108).sort_values(["permno", "date"]).to_parquet(path)
    work = "read_panel, Parquet sorted by asset, 600,000 × 18"
    compare_reading(compare, work, path, pd.read_parquet)
    path.unlink()


def test_tied_and_shuffled(compare):
    raw = paper_panel.frame(200_000, 7, 600).sample(frac=1, random_state=0)
    raw.iloc[:, 3:] = raw.iloc[:, 3:].round()
    work = "read_panel, DataFrame, shuffled and heavily tied, 200,000 × 7"
    compare_reading(compare, work, raw, lambda raw: raw)


def test_wide_and_compressed(compare, tmp_path):
    path = tmp_path / "panel.csv.gz"
    paper_panel.frame(5_000, 443, 12).to_csv(path, index=False, na_rep="NA", compression="gzip")
    compare_reading(compare, "read_panel, gzipped CSV, 5,000 × 443", path, pd.read_csv)


def test_factors(compare, shared_data):
    path = shared_data / "french" / "F-F_Research_Data_Factors.csv"

    def pandas():
        raw = pd.read_csv(path, skiprows=3, index_col=0, dtype=str)
        raw = raw[raw.index.str.fullmatch(r"\d{6}", na=False)].astype(float) / 100
        return raw.set_axis(pd.to_datetime(raw.index, format="%Y%m").to_period("M"))

    compare(
        "read_factors, 1,188 months",
        lambda: pricing.read_factors(path),
        {"pandas, told the layout": pandas},
        error=lambda ours, theirs: np.abs(ours - theirs).max(axis=None),
        n_bytes=size_of(path) + size_of(pandas()),
    )


@pytest.mark.parametrize("shape", [(20, 24, 5), (200, 180, 50), (2_000, 180, 50)])
def test_simulate(compare, shape):
    n_assets, n_months, n_characteristics = shape

    def numpy():
        rng = np.random.default_rng(0)
        noise = rng.standard_normal((n_characteristics, n_months, n_assets), np.float32)
        rhos = rng.uniform(0.9, 1, n_characteristics)
        raw = np.array([lfilter([1], [1, -r], z, 0) for r, z in zip(rhos, noise, strict=True)])
        ranks = np.empty(raw.shape, np.float32)
        np.put_along_axis(ranks, raw.argsort(), np.linspace(-1, 1, n_assets + 2)[1:-1], -1)
        a, b, c = ranks[:3]
        loadings = np.stack([a * a, 2 * a * b, 0.6 * np.sign(c)], -1)
        returns = loadings @ rng.normal(0.03, 0.1, (n_months, 3, 1))
        index = [pd.period_range("2000-01", periods=n_months, freq="M"), range(n_assets)]
        rows = ranks.reshape(n_characteristics, -1).T.copy()
        frame = pd.DataFrame(rows, pd.MultiIndex.from_product(index), copy=False)
        return frame, returns + 0.1 * rng.standard_t(5, returns.shape)

    work = "simulate, {:,} assets × {} months × {}".format(*shape)
    compare(
        work,
        lambda: pricing.simulate("nonlinear", *shape),
        {"NumPy argsort, into a frame": numpy},
        n_bytes=n_assets * n_months * (4 * n_characteristics + 8),  # Ranks and returns.
    )
