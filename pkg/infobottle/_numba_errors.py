"""What becomes of an error or a warning in a call from Numba.

Numba cannot carry an exception out of a parallel loop: it abandons that thread's other iterations,
and usually drops the exception too. So there a call that fails gives NaN and a warning.
"""

import ctypes
import sys
import warnings
from enum import IntEnum
from importlib import import_module
from typing import Any

import numba

from infobottle import capi


class Refusal(IntEnum):
    """Statuses for the bad arguments that ``infobottle.jit`` finds before it calls the C API."""

    UNEQUAL_COLUMNS = -101
    UNEQUAL_ROWS = -102
    NEGATIVE_SEED = -103
    INIT_ROWS = -104


class Response(IntEnum):
    """What compiled code does next about a status."""

    RAISE_OR_WARN = 0
    KEEP_RESULT = 1
    GIVE_NAN = 2


#: The exception for each status that is an error of the call itself, as an interrupt is not.
ERRORS: dict[int, Any] = {
    **{int(code): capi.exception(code) for code in capi.Status if code < capi.Status.INTERRUPTED},
    Refusal.UNEQUAL_COLUMNS: ValueError("The rows of p and q must be equally long."),
    Refusal.UNEQUAL_ROWS: ValueError("x and y must have the same number of rows."),
    Refusal.NEGATIVE_SEED: ValueError("seed must be at least 0."),
    Refusal.INIT_ROWS: ValueError("init must have a row for each row of joint."),
}

#: Under OpenMP and TBB the calling thread runs iterations too. Each has a function that is zero
#: outside a parallel loop: omp_get_level, and what tbb::task::current_context calls.
_LOOP_QUERIES: dict[str, tuple[str, Any]] = {
    "omp": ("omp_get_level", ctypes.c_int),
    "tbb": ("_ZN3tbb6detail2r115current_contextEv", ctypes.c_void_p),
}


def _caller_is_in_parallel_loop() -> bool:
    try:
        layer = numba.threading_layer()
    except ValueError:  # No parallel loop has ever run.
        return False
    if layer not in _LOOP_QUERIES:
        return False
    name, result = _LOOP_QUERIES[layer]
    pool = import_module(f"numba.np.ufunc.{layer}pool")
    # Numba runs on the library that it is linked to, unless another copy was loaded globally before
    # it, as torch's OpenMP is. So ask both.
    libraries = ctypes.CDLL(pool.__file__), ctypes.CDLL(None)
    query = ctypes.CFUNCTYPE(result)
    return any(query((name, library))() for library in libraries if hasattr(library, name))


def respond(status: int, is_worker: int) -> Response:
    """Report a status if this is a parallel loop, and say what compiled code should do next.

    ``is_worker`` says that Python did not start this thread.
    """
    if not (is_worker or _caller_is_in_parallel_loop()):
        return Response.RAISE_OR_WARN
    if status == capi.Status.INTERRUPTED:
        return Response.GIVE_NAN
    if status in ERRORS:
        warning: Any = RuntimeWarning(f"A call in a parallel loop gives NaN. {ERRORS[status]}")
    else:
        warning = capi.exception(capi.Status(status))
    try:
        warnings.warn(warning, stacklevel=2)
    except Warning as error:  # A filter has made it an error, which cannot be raised here either.
        print(f"{type(error).__name__}, in a parallel loop, so NaN: {error}", file=sys.stderr)
        return Response.GIVE_NAN
    return Response.GIVE_NAN if status in ERRORS else Response.KEEP_RESULT
