"""A panel's checks, slices and pickles."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from infobottle import pricing
from support.raw_frames import assert_same_panel, raw_frame


@pytest.fixture(scope="module")
def panel():
    return pricing.simulate(n_assets=5, n_months=36, n_characteristics=3)


def test_split_by_count_and_by_month(panel):
    parts = panel.split(12, 24)
    assert [str(part.months[-1]) for part in parts] == ["2000-12", "2001-12", "2002-12"]
    for cuts in (("2000-12", pd.Period("2001-12")), ("2000", "2001-12-31")):
        for part, expected in zip(panel.split(*cuts), parts, strict=True):
            assert_same_panel(part, expected)
    np.testing.assert_array_equal(np.concatenate([part.returns for part in parts]), panel.returns)
    assert np.shares_memory(parts[1].characteristics, panel.characteristics)
    assert_same_panel(panel["2001":"2001"], parts[1])
    assert_same_panel(pickle.loads(pickle.dumps(parts[1])), parts[1])


@pytest.mark.parametrize("cuts", [(24, 12), (12, 12), (0,), (36,), ("1999-01",), (-3,)])
def test_split_refuses_empty_or_overlapping_parts(panel, cuts):
    with pytest.raises(ValueError, match=r"empty or overlapping.*2000-01"):
        panel.split(*cuts)


@pytest.mark.parametrize("date", [2001, 200112, 20011231])
def test_a_date_as_a_number_is_not_taken_for_a_count(panel, date):
    with pytest.raises(ValueError, match=f'Write a date as text: "{date}"'):
        panel[:date]
    assert_same_panel(panel[: str(date)], panel[:24])
    assert_same_panel(panel[24:100], panel[24:])


@pytest.mark.parametrize("form", [str, pd.Period])
def test_years_and_quarters_include_all_their_months(panel, form):
    assert_same_panel(panel[form("2001") : form("2001")], panel[12:24])
    assert_same_panel(panel[form("2001Q2") : form("2001Q4")], panel[15:24])


@pytest.mark.parametrize("cut", ["soon", "", 0.6, None, "01/12/2000", "01-06"])
def test_split_refuses_what_is_no_month(panel, cut):
    with pytest.raises(ValueError, match=r"not a month|empty"):
        panel.split(cut)


@pytest.mark.parametrize(
    ("field", "spoil", "message"),
    [
        ("returns", lambda returns: returns[1:], r"shape \(180, 3\), not \(179, 3\)"),
        ("names", lambda names: names[1:], "characteristics have shape"),
        ("market_values", lambda _: np.ones(3), "market_values have shape"),
        ("offsets", lambda offsets: offsets + 1, "offsets must rise from 0 to its 180 rows"),
        ("offsets", lambda offsets: np.where(offsets == 5, 0, offsets), "offsets must rise"),
        ("months", lambda months: months[::-1], "ascending"),
        ("months", lambda months: months.to_timestamp(), "PeriodIndex of months"),
        ("months", lambda months: list(map(str, months)), "PeriodIndex of months"),
        ("asset_codes", lambda codes: np.r_[codes[:-1], codes[-3]], r"Asset \d+ has two rows in"),
        ("returns", lambda returns: np.r_[returns[1:], np.inf], "returns must be finite"),
        ("characteristics", lambda z: np.where(z > 0.5, np.nan, z), "0 for a missing value"),
        ("characteristics", lambda z: np.where(z > 0, np.inf, -np.inf), "must be finite ranks"),
        ("asset_codes", lambda codes: codes - 1, "a position in assets"),
        ("assets", lambda assets: assets[1:], "a position in assets"),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(panel, field, spoil, message):
    with pytest.raises(ValueError, match=message):
        replace(panel, **{field: spoil(getattr(panel, field))})


def test_lists_and_stocks_in_any_order_make_a_panel(panel):
    loose = replace(
        panel,
        assets=list(panel.assets),
        names=list(panel.names),
        asset_codes=panel.asset_codes[::-1],
    )
    assert loose.assets.equals(panel.assets)
    assert loose.names == panel.names


def test_a_numpy_month_cuts_a_panel(panel):
    assert panel[np.datetime64(str(panel.months[3])) :].months.equals(panel.months[3:])


def test_arrays_take_the_documented_types(panel):
    loose = replace(
        panel,
        characteristics=np.asfortranarray(panel.characteristics, float),
        asset_codes=panel.asset_codes.tolist(),
    )
    assert (loose.characteristics.dtype, loose.asset_codes.dtype) == (np.float32, np.int32)
    assert loose.characteristics.flags.c_contiguous
    assert_same_panel(loose, panel)


def test_pickles_name_only_public_classes(panel):
    read = pricing.read_panel(raw_frame(), timing="lagged")
    result = pricing.study(panel, models="PCA", n_factors=1, figures=False)
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps([panel[3:], read, result]))).load()
    assert {name for name in named if name.startswith("infobottle")} == {
        f"infobottle.pricing.{name}" for name in ("Panel", "Report", "SimulatedPanel", "Study")
    }


@pytest.mark.parametrize(
    ("gaps", "length"),
    [([1], 1), ([1, 2, 6], 1), ([3, 3, 4], 1), ([3], 3), ([3, 3, 3, 6], 3), ([6], 6), ([12], 12)],
)
def test_the_period_follows_from_the_months_and_every_part_keeps_it(panel, gaps, length):
    months = pd.PeriodIndex.from_ordinals(np.cumsum(np.resize(gaps, 36)), freq="M")
    spaced = replace(panel, months=months, months_per_period=0)
    every_third_month = spaced.where(np.arange(180) // 5 % 3 == 0)
    for part in (spaced, spaced[4:5], every_third_month, replace(spaced[:1], report=None)):
        assert pickle.loads(pickle.dumps(part)).months_per_period == length
    del vars(spaced)["months_per_period"]  # As in a pickle of 0.1.0.
    assert pickle.loads(pickle.dumps(spaced)).months_per_period == length


def test_where_keeps_the_ranks_and_drops_empty_months(panel):
    valued = replace(panel, market_values=np.arange(180.0))
    mask = (panel.characteristics[:, 0] > 0) & (panel.dates != "2001-06")
    part = valued.where(mask)
    assert part.dates.equals(panel.dates[mask])
    assert part.months.equals(panel.months.drop("2001-06"))
    for field in ("characteristics", "returns", "asset_codes", "market_values", "true_fitted"):
        np.testing.assert_array_equal(getattr(part, field), getattr(valued, field)[mask])
    assert_same_panel(replace(part), part)  # A new panel is checked again.


@pytest.mark.parametrize("mask", [np.ones(180, int), np.ones(36, bool), np.zeros(180, bool)])
def test_where_refuses_what_is_no_mask(panel, mask):
    with pytest.raises(ValueError, match=r"True or False for each|keeps no row"):
        panel.where(mask)
