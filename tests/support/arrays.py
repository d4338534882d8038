"""Seeded arrays for property tests: odd shapes, strides, dtypes, subnormal and huge values."""

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

DTYPES = ["f8", "f8", "f8", "f4", "f4", "f2", ">f8", "g", "i8", "u8", "i1", "?"]
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 65]


def examples(count):
    """Give the test this many seeds. A smaller seed is no simpler, so nothing shrinks."""
    options = settings(max_examples=count, phases=[Phase.generate])
    return lambda test: options(given(st.integers(0, 2**32))(test))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def entries(rng, shape, dtype, axes):
    """Counts of this dtype, with some mass in each block of the last ``axes`` axes."""
    values = rng.gamma(pick(rng, [0.05, 1, 50]), size=shape) + 1e-3
    values *= rng.random(shape) < pick(rng, [1, 1, 0.6, 0.1])
    if rng.random() < 0.2:
        values = values[..., rng.integers(min(shape[-2], 2), size=shape[-2]), :]  # repeated rows
    values = np.ascontiguousarray(values)
    blocks = values.reshape(-1, np.prod(shape[-axes:]))
    blocks[~blocks.any(1), rng.integers(blocks.shape[1])] = 1
    blocks /= blocks.max(1, keepdims=True)
    if dtype.kind != "f":
        top = 1 if dtype.kind == "b" else pick(rng, [3, np.iinfo(dtype).max // 2])
        return np.ceil(values * top).astype(dtype)
    limits = np.finfo(dtype if dtype.itemsize <= 8 else np.float64)
    tiny, huge = float(limits.smallest_subnormal), float(limits.max)
    if rng.random() < 0.3:  # every magnitude at once
        values *= np.where(values < 1, tiny ** rng.random(shape), 1)
    return (values * pick(rng, [1, 1, 4 * tiny, float(limits.tiny), huge / 1e4, huge])).astype(
        dtype
    )


def disguised(rng, array):
    """The same values, read-only, in an odd layout."""
    layout = rng.integers(5)
    if layout == 1:
        array = np.asfortranarray(array)
    elif layout == 2:
        array = np.flip(np.flip(array).copy())
    elif layout == 3:
        array = np.repeat(array, 3, -1)[..., 1::3]
    elif layout == 4:
        misaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1)
        array = misaligned.reshape(array.shape)
    array.flags.writeable = False
    return array


def hostile(rng, shape, axes=2):
    return disguised(rng, entries(rng, shape, np.dtype(pick(rng, DTYPES)), axes))


def hostile_table(rng, most=65):
    sizes = [size for size in SIZES if size <= most]
    return hostile(rng, (pick(rng, sizes), pick(rng, sizes)))


def tame(array, axis=None):
    array = array.astype(np.float64)
    return array / array.max(axis, keepdims=True)


def tolerance(result):
    return 2e-5 if result.dtype == np.float32 else 1e-9
