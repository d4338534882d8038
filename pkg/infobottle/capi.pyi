"""What Python sees of the C API. capi.pxd declares the rest, for Cython."""

from enum import IntEnum

class Status(IntEnum):
    OK = 0
    NOT_CONVERGED = 1
    SATURATED = 2
    REPEATED_ROWS = 3
    INTERRUPTED = -1
    OUT_OF_MEMORY = -2
    INTERNAL_ERROR = -3
    NULL_POINTER = -4
    BAD_SHAPE = -5
    BAD_ENTRIES = -6
    BAD_BETA = -7
    BAD_N_CLUSTERS = -8
    BAD_ALPHA = -9
    BAD_INIT = -10
    BAD_TOL = -11
    BAD_MAX_ITER = -12
    BAD_THREADS = -13
    BAD_METHOD = -14
    BAD_K = -15
    BAD_BINS = -16
    X_NOT_FINITE = -17
    Y_NOT_FINITE = -18
    TOO_FEW_ROWS = -19

def exception(status: Status) -> BaseException: ...
