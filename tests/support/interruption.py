"""Ctrl-C, as a test presses it."""

import signal
import time
from contextlib import contextmanager

import pytest


@contextmanager
def interrupted(after=0.2):
    """Expect the block to give way to Ctrl-C within a second.

    Both spans are in processor time, so other work on the machine does not change them.
    """
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, after)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
        assert time.process_time() - start < after + 1
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
