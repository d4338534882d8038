"""`classes=`, frames that mix numbers and text, sparse features, and `missing="omit"`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import infobottle as ib

N = 2000
RNG = np.random.default_rng(0)
KIND, NOISE = RNG.integers(3, size=N), RNG.normal(size=(3, N))
FRAME = pd.DataFrame(
    {
        "length": NOISE[0],
        "kind": np.array(["a", "b", "c"])[KIND],
        "shop": pd.Categorical(RNG.integers(5, size=N)),
        "open": RNG.random(N) < 0.5,
    }
)
Y = NOISE[0] + 2 * (KIND == 1) + NOISE[1]


@pytest.mark.parametrize("method", ["auto", "ksg"])
def test_classes_true_makes_labels_of_numbers_and_of_one_hot_rows(method):
    expected = ib.mutual_information(Y, FRAME.kind, method=method)
    for labels in (KIND, np.eye(3)[KIND]):
        options = {"method": method, "classes": True}
        assert ib.mutual_information(Y, labels, **options) == expected
        assert ib.layerwise_information([Y], labels, **options).mean[0] == expected
        assert ib.mutual_info_scores(Y, labels, **options)[0] == expected


def test_classes_false_makes_numbers_of_categories_and_refuses_text():
    result = ib.layerwise_information([Y], pd.Categorical(KIND), classes=False)
    assert result.chosen[0, 0] == "all columns"
    assert result.mean[0] == ib.mutual_information(Y, KIND, classes=False)
    with pytest.raises(ValueError, match="y holds text"):
        ib.mutual_information(Y, FRAME.kind, classes=False)
    with pytest.raises(ValueError, match="classes is 'yes'"):
        ib.mutual_information(Y, KIND, classes="yes")


def test_a_mixed_frame_as_one_variable():
    truth = 0.5 * np.log(2 + 4 * 2 / 9)  # if Y were normal, which it nearly is
    assert ib.mutual_information(FRAME, Y) == pytest.approx(truth, abs=0.05)
    with pytest.raises(ValueError, match=r"x\[:, 'length'\]\[0\] is nan"):
        ib.mutual_information(FRAME.assign(length=np.nan), Y)


@pytest.mark.parametrize("method", ["auto", "ksg"])
@pytest.mark.parametrize("y", [Y, Y > 0])
def test_a_mixed_frame_scores_as_its_columns_do(method, y):
    expected = [ib.mutual_info_scores(FRAME[name], y, method=method)[0] for name in FRAME]
    assert_allclose(ib.mutual_info_scores(FRAME, y, method=method), expected)


@pytest.mark.parametrize("y", [Y, KIND])
def test_sparse_scores_are_the_dense_ones(y):
    x = sparse.random_array((N, 6), density=0.1, rng=0).toarray()
    x = np.c_[x, np.ceil(3 * x), KIND == 1, np.zeros(N), np.ones(N)]
    assert_allclose(
        ib.mutual_info_scores(sparse.csr_array(x), y), ib.mutual_info_scores(x, y), atol=1e-12
    )


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_omit_scores_each_column_on_its_own_rows(form):
    x, y = np.c_[NOISE.T, np.full(N, np.nan)], Y.copy()
    x[::3, 0] = x[1::5, 2] = y[:7] = np.nan
    whole = ~np.isnan(x + y[:, None])
    expected = [ib.mutual_information(x[whole[:, c], c], y[whole[:, c]]) for c in range(3)]
    assert_allclose(ib.mutual_info_scores(form(x), y, missing="omit"), [*expected, np.nan])
    with pytest.raises(ValueError, match="must be finite"):
        ib.mutual_info_scores(form(x), Y)


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes])
def test_omit_in_a_mixed_frame(convert):
    frame = convert(FRAME.drop(columns="open").mask(np.random.default_rng(1).random((N, 3)) < 0.2))
    columns = [frame[name].dropna() for name in frame]
    expected = [ib.mutual_information(column, Y[column.index]) for column in columns]
    assert_allclose(ib.mutual_info_scores(frame, Y, missing="omit"), expected)


def test_missing_is_checked():
    with pytest.raises(ValueError, match="missing is 'drop'"):
        ib.mutual_info_scores(FRAME, Y, missing="drop")
