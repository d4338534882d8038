"""``joint_table`` against SciPy and NumPy, for every kind of label and of bins."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy.stats.contingency import crosstab

import infobottle as ib

pytestmark = pytest.mark.kernel
RNG = np.random.default_rng(0)
CODES = RNG.integers(5, size=500)
LABELS = {
    "small integers": CODES * 3 - 4,
    "spread integers": CODES * 10**15,
    "int8 extremes": np.array([-128, -1, 0, 5, 127], np.int8)[CODES],
    "unsigned": (CODES + 2**62).astype(np.uint64) * 3,
    "big-endian": CODES.astype(">i4"),
    "boolean": CODES > 2,
    "whole floats": CODES.astype(np.float16),
    "fractions": CODES / 7,
    "twenty whole floats": RNG.integers(20, size=500) * 1.0,
    "text": np.array(list("edcba"))[CODES],
    "huge unsigned": CODES.astype(np.uint64) + np.uint64(2**63),
    "signed zeros": np.array([-0.0, 0.0, 1e9, -7e30, 2.0**53])[CODES],
    "long text": np.array([f"{'label' * 3}{i}" for i in range(300)])[RNG.integers(300, size=500)],
    "bytes": np.array([b"abc", b"ab", b"", b"b", b"abd"])[CODES],
    "objects": np.array(["e", "d", "c", "b", "a"], object)[CODES],
    "dates": np.datetime64("2020-01") + CODES,
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_match_scipy(kind):
    x, y = LABELS[kind], np.arange(500) % 7
    expected = crosstab(x, y).count
    np.testing.assert_array_equal(ib.joint_table(x, y), expected)
    np.testing.assert_array_equal(ib.joint_table(y.tolist(), x), expected.T)
    table, *labels = ib.joint_table(x, y, sparse=True, return_labels=True)
    np.testing.assert_array_equal(table.toarray(), expected)
    for found, values in zip(labels, (x, y), strict=True):
        np.testing.assert_array_equal(found, np.unique(values))


@pytest.mark.parametrize("bins", [1, 4, 50, 125])
def test_a_number_of_bins_gives_equal_frequencies(bins):
    x, y = np.random.default_rng(1).standard_t(2, (2, 1000))
    by_rank = [values.argsort().argsort() * bins // 1000 for values in (x, y)]
    np.testing.assert_array_equal(ib.joint_table(x, y, bins=bins), crosstab(*by_rank).count)


def test_edges_match_numpy():
    x, y = np.random.default_rng(2).integers(0, 41, (2, 2000)) / 40
    edges = np.linspace(0, 1, 41), [0, 0.25, 1]
    np.testing.assert_array_equal(ib.joint_table(x, y, bins=edges), np.histogram2d(x, y, edges)[0])


def test_ties_share_a_bin_without_swallowing_the_rest():
    x = np.r_[np.zeros(80), np.arange(1.0, 21)]
    assert ib.joint_table(x, x > 0, bins=(2, None)).tolist() == [[80, 0], [0, 20]]


@pytest.mark.parametrize("bins", [3, 4, 50])
def test_rare_classes_stay_apart_when_there_are_bins_enough(bins):
    classes = np.repeat([7, 8, 9], [96, 3, 1])
    table, *edges = ib.joint_table(np.arange(100) / 7, classes, bins=bins, return_labels=True)
    assert table.shape == (bins, bins)
    assert [count for count in table.sum(0) if count] == [96, 3, 1]
    np.testing.assert_array_equal(ib.joint_table(np.arange(100) / 7, classes, bins=edges), table)


def test_continuous_samples_are_binned_by_default():
    x = np.random.default_rng(3).normal(size=1000)
    np.testing.assert_array_equal(ib.joint_table(x, x), 100 * np.eye(10))


@pytest.mark.parametrize("span", [3, 1000, 10**17])
def test_many_rows_and_columns_match_numpy(span):
    rng = np.random.default_rng(5)
    x = rng.integers(-span, span, (400, 9))[rng.integers(400, size=70_000)]
    y = rng.integers(7, size=len(x), dtype=np.int32)
    expected = crosstab(np.unique(x, axis=0, return_inverse=True)[1], y).count
    for threads in (1, 3):
        np.testing.assert_array_equal(ib.joint_table(x, y, threads=threads), expected)


def test_unused_integers_do_not_count_towards_the_size_limit(monkeypatch):
    monkeypatch.setattr("infobottle.counting.joint_table.MAX_CELLS", 10_000)
    rows = np.arange(10_000)
    assert ib.joint_table(rows % 2 * 99, rows % 3000).shape == (2, 3000)


def test_labels_in_no_total_order_stay_apart():
    labels = np.fromiter([(1, np.nan), (0, 1.0), (1, 2.0)] * 2, object)
    assert ib.joint_table(labels, [0] * 6).tolist() == [[2]] * 3


@pytest.mark.parametrize("largest", [2**7, 2**31, 2**52, 2**53, 2**54, 2**63])
@pytest.mark.parametrize("n_values", [5, 1000])
def test_integers_of_any_size_are_put_in_order(largest, n_values):
    rng = np.random.default_rng(7)
    values = rng.integers(-largest, largest, n_values).astype(np.min_scalar_type(-largest))
    x = np.append(rng.choice(values, 1000), np.array([-largest, largest - 1], values.dtype))
    table, labels, _ = ib.joint_table(x, np.ones(len(x), int), return_labels=True)
    np.testing.assert_array_equal((labels, table[:, 0]), np.unique(x, return_counts=True))


def test_labels_that_seldom_repeat():
    x = np.random.default_rng(6).integers(10**6, size=140_000) * 1000
    np.testing.assert_array_equal(ib.joint_table(x, x % 3), crosstab(x, x % 3).count)
    x = x.astype(float)
    x[77] = np.nan
    with pytest.raises(ValueError, match=r"groups\[77\] is missing"):
        ib.mutual_information(np.ones(len(x)), np.ones(len(x)), groups=x)


@pytest.mark.parametrize("dtype", ["string", "category", "period[M]"])
def test_pandas_columns_match_their_values(dtype):
    months = LABELS["dates"].astype(str)
    expected = ib.joint_table(months, CODES % 2)
    np.testing.assert_array_equal(
        ib.joint_table(pd.Series(months, dtype=dtype), CODES % 2), expected
    )
    with pytest.raises(ValueError, match=r"x\[2\] is missing"):
        ib.joint_table(pd.Series([*months[:2], None], dtype=dtype), [1, 2, 3])


def test_columns_combine():
    frame = pd.DataFrame({"a": pd.Categorical(["u", "v", "u", "u"]), "b": [2, 1, 1, 2]})
    assert ib.joint_table(frame, [0, 1, 1, 0]).tolist() == [[0, 1], [2, 0], [0, 1]]


@pytest.mark.parametrize("bins", [None, 4])
@pytest.mark.parametrize("kind", [float, int])
def test_numbers_beside_text_are_binned_like_any_others(kind, bins):
    numbers = (100 * np.random.default_rng(4).normal(size=500)).astype(kind)
    frame = pd.DataFrame({"number": numbers, "text": LABELS["text"]})
    expected = ib.joint_table(frame, CODES, bins=bins)
    for x in (frame.astype(object), frame.to_numpy(), frame.to_numpy().tolist()):
        np.testing.assert_array_equal(ib.joint_table(x, CODES, bins=bins), expected)


@pytest.mark.parametrize("decimals", [1, 2])
def test_rounded_measurements_are_binned(decimals):
    x, y = np.random.default_rng(0).normal(50, 3, (2, 5000)).round(decimals)
    table, *edges = ib.joint_table(x, y, return_labels=True)
    assert table.shape == (18, 18)
    np.testing.assert_array_equal(table, np.histogram2d(x, y, edges)[0])


def test_edges_with_empty_bins_can_be_passed_back():
    x = np.maximum(np.random.default_rng(0).normal(size=1000, loc=-1), 0).astype(np.float32)
    table, *edges = ib.joint_table(x, -x, return_labels=True)
    np.testing.assert_array_equal(ib.joint_table(x, -x, bins=edges), table)


STEPS = np.random.default_rng(0).permutation(1000)
DAYS = np.datetime64("2020-01-01") + STEPS
TIMES = {
    "dates": DAYS,
    "nanoseconds": np.datetime64("2020-01-01", "ns") + STEPS,
    "durations": STEPS.astype("m8[s]"),
    "date objects": DAYS.tolist(),
    "duration objects": STEPS.astype("m8[s]").tolist(),
    "zoned": pd.Series(DAYS).dt.tz_localize("UTC"),
    "index": pd.DatetimeIndex(DAYS),
    "periods": pd.Series(DAYS).dt.to_period("D"),
    "arrow": pd.Series(DAYS).astype("timestamp[s][pyarrow]"),
    "polars": pl.DataFrame({"day": DAYS, "constant": np.ones(1000)}),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_binned(kind):
    times = TIMES[kind]
    np.testing.assert_array_equal(ib.joint_table(times, STEPS // 100), 100 * np.eye(10))
    table, edges, _ = ib.joint_table(times, STEPS // 250, bins=(4, None), return_labels=True)
    np.testing.assert_array_equal(table, 250 * np.eye(4))
    if edges.ndim == 1:
        np.testing.assert_array_equal(edges, np.sort(times)[[0, 250, 500, 750, 999]])
        np.testing.assert_array_equal(
            ib.joint_table(times, STEPS // 250, bins=(edges, None)), table
        )


def test_the_labels_of_several_columns():
    frame = pd.DataFrame({"a": list("vuvu"), "b": [0.5, 1.5, 2.5, 1.25]})
    table, rows, _ = ib.joint_table(frame, [1, 2, 3, 4], bins=(2, None), return_labels=True)
    assert rows.tolist() == [["u", 0.5], ["u", 1.5], ["v", 0.5], ["v", 1.5]]
    assert table.argmax(1).tolist() == [3, 1, 0, 2]


def test_a_sparse_table_has_no_limit_on_its_cells():
    x = np.random.default_rng(0).integers(10**6, size=(2, 60_000)).repeat(2, axis=1)
    table = ib.joint_table(*x, sparse=True)
    assert table.shape[0] * table.shape[1] > 2**31
    assert (table != crosstab(*x, sparse=True).count.tocsr()).nnz == 0


def test_tensors_give_a_tensor():
    assert torch.equal(ib.joint_table(torch.tensor([0, 1]), [5, 6]), torch.eye(2, dtype=int))


@pytest.mark.parametrize(
    ("x", "y", "bins", "message"),
    [
        ([1, 2], [1], None, "x has 2 rows but y has 1"),
        ([], [], None, "x is empty"),
        ([1, 2], [0.5, np.nan], None, r"y\[1\] is nan"),
        (["a", None], [1, 2], None, r"x\[1\] is missing"),
        (pd.Series([1, None], dtype="Int64"), [1, 2], None, r"x\[1\] is"),
        ([1, 2], [1, 2], 0, "bins is 0"),
        (["a", "b"], ["a", "b"], -4, "bins is -4"),
        ([1, 2], [1, 2], [[0, 3], 2, 3], "bins is not a rectangular array"),
        ([1, 2], [1, 2], ["a", "b", "c"], "bins has dtype <U1"),
        (STEPS, STEPS, np.sort(DAYS), "bins has dtype datetime64"),
        ([1, 5], [1, 2], [0, 1, 2], "x runs from 1 to 5, outside its bins"),
        ([1, 2], [1, 2], [3, 2, 1], "increasing edges"),
        (np.arange(40.0), np.arange(40), None, "as integers, or set bins for x"),
        (np.arange(999), 7.0 * np.arange(999), None, "as integers, or set bins for y"),
        (np.array([1, "NaT"], "m8[s]"), [1, 2], 2, r"x\[1\] is missing"),
        (DAYS, STEPS, [0, 500, 1000], "edges of the same type"),
        (np.arange(40_000), np.arange(40_000), None, "set bins"),
    ],
)
def test_bad_input(x, y, bins, message):
    with pytest.raises(ValueError, match=message):
        ib.joint_table(x, y, bins=bins)
