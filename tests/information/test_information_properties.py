"""Seeded property tests: odd shapes, strides, dtypes, subnormals and huge values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import infobottle as ib
from reference import information as reference
from support.samples import KINDS, sample

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore::infobottle.EstimateWarning")]
METHODS = ["ksg", "ksg2", "linear", "copula", "binned", "auto"]

LAYOUTS = {
    "fortran": np.asfortranarray,
    "spaced": lambda a: a.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": lambda a: np.frombuffer(b" " + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@st.composite
def pairs(draw, dtype="f8", most_rows=700, most_columns=11):
    n, dx = draw(st.integers(30, most_rows)), draw(st.integers(1, most_columns))
    kind, seed = draw(st.sampled_from(KINDS)), draw(st.integers(0, 99))
    return sample(n, dx, draw(st.integers(1, 2)), kind, dtype, seed)


def outcome(x, y, method, k=None):
    """The estimate, or None if the rows are too few for it."""
    try:
        return ib.mutual_information(x, y, method=method, k=k)
    except ValueError as error:
        if "Too few rows" in str(error):
            return None
        raise


@settings(max_examples=30)
@given(pairs(), st.integers(1, 12), st.sampled_from([1, 2]))
def test_ksg_is_exact(pair, k, algorithm):
    found = outcome(*pair, METHODS[algorithm - 1], k)
    assert found == pytest.approx(reference.ksg(*pair, k, algorithm), abs=1e-10)


@settings(max_examples=60)
@given(
    pairs(most_rows=200),
    st.sampled_from(METHODS),
    st.sampled_from(sorted(LAYOUTS)),
    st.sampled_from(["f2", "f4", "f8", "g", "i2", "i8"]),
)
def test_layout_and_dtype_do_not_matter(pair, method, layout, dtype):
    x, y = (np.clip(10 * v, -1e4, 1e4).astype(dtype) for v in pair)
    plain = "f4" if dtype in ("f2", "f4") else "f8"
    expected = outcome(x.astype(plain), y.astype(plain), method)
    assert outcome(LAYOUTS[layout](x), LAYOUTS[layout](y), method) == expected


@settings(max_examples=60)
@given(pairs(), st.sampled_from(METHODS), st.sampled_from([-1040, -1022, -600, 600, 1000]))
def test_scale_and_order_do_not_matter(pair, method, exponent):
    # Few enough bits that subnormal copies are exact.
    x, y = (np.round(np.clip(v, -1e4, 1e4) * 2**20) / 2**20 for v in pair)
    order = np.random.default_rng(0).permutation(len(x))
    # The order of the columns is part of the seed of the folds that "auto" draws.
    step = 1 if method == "auto" else -1
    found = outcome(np.ldexp(x, exponent)[order, ::step], np.ldexp(y, exponent)[order], method)
    assert found == pytest.approx(outcome(x, y, method), abs=1e-9)


@settings(max_examples=150)
@given(st.data(), st.sampled_from(METHODS), st.sampled_from([32, 64]), st.integers(1, 70))
def test_any_finite_numbers_give_a_finite_estimate(data, method, bits, n):
    numbers = st.floats(width=bits, allow_nan=False, allow_infinity=False)
    shapes = st.tuples(st.just(n), st.integers(1, 5))
    x, y = (data.draw(arrays(f"float{bits}", shapes, elements=numbers)) for _ in range(2))
    found = outcome(x, y, method)
    assert found is None or np.isfinite(found)
