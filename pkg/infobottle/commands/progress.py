"""Progress on standard error, which leaves standard output to the results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


def say(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def counting(what: str) -> Iterator[Callable[[int, int], None]]:
    """A ``progress(finished, total)`` callback: a bar on a terminal, and a line a step in a log."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda finished, total: say(f"{what}: {finished} of {total}")
        return
    columns = (what, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console) as bar:
        task = bar.add_task(what, total=None)
        yield lambda finished, total: bar.update(task, completed=finished, total=total)
