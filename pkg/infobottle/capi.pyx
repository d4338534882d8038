# cython: language_level=3
"""The C API that capi.pxd declares. It forwards to csrc/capi/capi.hpp, inside ``_native``."""

from cpython.exc cimport PyErr_Occurred
from libc.stdint cimport uintptr_t

import warnings

from infobottle._native import addresses
from infobottle.common.exceptions import ConvergenceWarning, EstimateWarning

# Only here: a function that capi.pxd declares must spell its types as that does.
ctypedef int64_t Index
ctypedef void (*Defaults)(void*) noexcept nogil
ctypedef const char* (*Describe)(int) noexcept nogil
ctypedef Index (*MaxClusters)(Index, Index, const SolveOptions*) noexcept nogil
ctypedef Status (*Divergences)(
    Index, const void*, const void*, Index, Index, Index, Index, void*
) noexcept nogil
ctypedef Status (*Solve)(
    Index, const void*, Index, Index, double, const SolveOptions*, void*, void*, void*, Solution*
) noexcept nogil
ctypedef Status (*FindOnset)(
    Index, const void*, Index, Index, const OnsetOptions*, void*, Onset*
) noexcept nogil
ctypedef Status (*Estimate)(
    Index, const void*, Index, const void*, Index, Index, Index, const InformationOptions*, double*
) noexcept nogil

cdef:
    Defaults _solve_defaults = <Defaults><uintptr_t>addresses["solve_defaults"]
    Defaults _onset_defaults = <Defaults><uintptr_t>addresses["onset_defaults"]
    Defaults _information_defaults = <Defaults><uintptr_t>addresses["information_defaults"]
    Describe _describe = <Describe><uintptr_t>addresses["describe"]
    MaxClusters _max_clusters = <MaxClusters><uintptr_t>addresses["max_clusters"]
    Divergences _kl_matrix = <Divergences><uintptr_t>addresses["kl_matrix"]
    Solve _solve = <Solve><uintptr_t>addresses["solve"]
    FindOnset _onset = <FindOnset><uintptr_t>addresses["onset"]
    Estimate _mutual_information = <Estimate><uintptr_t>addresses["mutual_information"]


cdef SolveOptions solve_defaults() noexcept nogil:
    cdef SolveOptions options
    _solve_defaults(&options)
    return options


cdef OnsetOptions onset_defaults() noexcept nogil:
    cdef OnsetOptions options
    _onset_defaults(&options)
    return options


cdef InformationOptions information_defaults() noexcept nogil:
    cdef InformationOptions options
    _information_defaults(&options)
    return options


cdef Status kl_matrix(
    const floating* p, const floating* q, int64_t n, int64_t m, int64_t k, int64_t threads,
    floating* out,
) noexcept nogil:
    return _kl_matrix(sizeof(floating), p, q, n, m, k, threads, out)


cdef int64_t max_clusters(int64_t n_x, int64_t n_y, const SolveOptions* options) noexcept nogil:
    return _max_clusters(n_x, n_y, options)


cdef Status solve(
    const floating* joint, int64_t n_x, int64_t n_y, double beta, const SolveOptions* options,
    floating* encoder, floating* decoder, floating* marginal, Solution* solution,
) noexcept nogil:
    return _solve(
        sizeof(floating), joint, n_x, n_y, beta, options, encoder, decoder, marginal, solution
    )


cdef Status onset(
    const floating* joint, int64_t n_x, int64_t n_y, const OnsetOptions* options, floating* r,
    Onset* result,
) noexcept nogil:
    return _onset(sizeof(floating), joint, n_x, n_y, options, r, result)


cdef Status mutual_information(
    const floating* x, const floating_y* y, int64_t n, int64_t d_x, int64_t d_y,
    const InformationOptions* options, double* value,
) noexcept nogil:
    return _mutual_information(
        sizeof(floating), x, sizeof(floating_y), y, n, d_x, d_y, options, value
    )


cdef const char* describe(Status status) noexcept nogil:
    return _describe(status)


cdef int check(Status status) except -1 nogil:
    if status == OK:
        return 0
    with gil:
        return report(status)


cdef int report(Status status) except -1:
    if PyErr_Occurred():
        return -1
    error = exception(status)
    if status < OK:
        raise error
    warnings.warn(error)
    return 0


def exception(Status status):
    """The exception or warning that stands for a status other than ``OK``."""
    kinds = {
        NOT_CONVERGED: ConvergenceWarning,
        SATURATED: EstimateWarning,
        REPEATED_ROWS: EstimateWarning,
        INTERRUPTED: KeyboardInterrupt,
        OUT_OF_MEMORY: MemoryError,
        INTERNAL_ERROR: RuntimeError,
    }
    return kinds.get(status, ValueError)(describe(status).decode())
