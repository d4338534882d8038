"""The ``progress`` argument of `solve` and `curve`: nothing, a printed count, or a function."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

#: Receives how much is done, and how much is known to be needed in all.
Report = Callable[[int, int], None]


@contextmanager
def reporting(progress: bool | Report | None, line: str) -> Iterator[Report | None]:
    """Gives the function to report to, if any. ``line`` is printed, with its {done} and {total}."""
    if callable(progress):
        yield progress
        return
    if not isinstance(progress, int | np.bool_ | None):
        raise ValueError(
            f"progress is {progress!r}; it must be True, False or a function of (done, total)."
        )
    width = 0

    def show(done: int, total: int) -> None:
        nonlocal width
        text = line.format(done=done, total=total).ljust(width)  # covers a longer line before it
        width = len(text)
        print("\r" + text, end="", file=sys.stderr, flush=True)

    try:
        yield show if progress else None
    finally:
        if width:
            print(file=sys.stderr)
