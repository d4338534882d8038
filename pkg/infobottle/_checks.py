"""Checks of scalar arguments, and of optional dependencies."""

import math
import operator
from importlib import import_module
from types import ModuleType
from typing import Any


class ConvergenceWarning(UserWarning):
    """An iteration stopped at its limit before it met its tolerance."""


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


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. It comes with infobottle's '{extra}' extra: "
            f'run pip install ".[{extra}]" in the infobottle source folder.',
            name=error.name,
        ) from error
