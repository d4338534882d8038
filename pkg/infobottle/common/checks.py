"""Checks of arguments. A bad one raises a ValueError that names it, its value and the rule."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infobottle import _native


def whole_number(name: str, value: Any, minimum: int = 1, maximum: int = 2**62) -> int:
    """``value`` as an int within the bounds."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} is {value!r}; it must be a whole number.") from None
    if not minimum <= number <= maximum:
        bound = f"at least {minimum}" if number < minimum else f"at most {maximum}"
        raise ValueError(f"{name} is {number}; it must be {bound}.")
    return number


def real_number(name: str, value: Any, minimum: float = 0.0, maximum: float = math.inf) -> float:
    """``value`` as a finite float within the bounds."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is {value!r}; it must be a single number.") from None
    if not (minimum <= number <= maximum and math.isfinite(number)):
        bound = f" and at most {maximum:g}" if maximum < math.inf else ""
        raise ValueError(f"{name} is {number}; it must be finite, at least {minimum:g}{bound}.")
    return number


def thread_count(threads: int | None) -> int:
    """``threads`` as the extension takes it, where 0 asks for the default."""
    return 0 if threads is None else whole_number("threads", threads, maximum=2**31 - 1)


def real_numbers(name: str, values: NDArray[Any], maximum: float = math.inf) -> NDArray[np.float64]:
    """A float64 copy of a non-empty list of finite numbers from 0 to ``maximum``."""
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"{name} has shape {values.shape}; it must be a non-empty list of numbers."
        )
    for index in (values.argmin(), values.argmax()):  # either finds a NaN
        real_number(f"{name}[{index}]", values[index], maximum=maximum)
    return values.astype(np.float64)


def holds_distributions(values: NDArray[Any]) -> bool:
    """Whether every row is non-negative, with a positive and finite sum."""
    with np.errstate(all="ignore"):
        totals = values.sum(-1)
    return bool((values >= 0).all() and ((totals > 0) & np.isfinite(totals)).all())


def explain_entries(
    name: str,
    values: NDArray[Any],
    axes: int,
    locate: Callable[[tuple[int, ...]], tuple[int, ...]] = tuple,
) -> ValueError:
    """Why ``values`` does not hold distributions over its last ``axes`` axes.

    ``locate`` turns an index into ``values`` into the one that the user knows.
    """

    def first(mask: NDArray[np.bool_]) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))

    def entry(index: tuple[int, ...]) -> str:
        return f"{name}[{', '.join(map(str, index))}]" if index else name

    if (bad := ~((values >= 0) & np.isfinite(values))).any():
        index = first(bad)
        return ValueError(
            f"{entry(locate(index))} is {values[index]:g}; entries must be probabilities or counts."
        )
    last = tuple(range(max(values.ndim - axes, 0), values.ndim))
    if (empty := ~np.asarray(values.any(axis=last))).any():
        return ValueError(f"{entry(first(empty))} is all zero; it needs a positive entry.")
    return ValueError(f"{name} has entries whose sum overflows {values.dtype}; scale them down.")


def memory_size() -> int:
    """Bytes that this process may use: physical memory, or less in a container or under ulimit."""
    return _native.memory_limit()
