# infobottle's kernels for Cython, without the GIL:  from infobottle cimport capi
#
# Arrays are row-major and packed, and outputs must not overlap inputs. Arguments mean what they do
# in Python. NULL options ask for the defaults; to change one, start from *_defaults().

from cython cimport floating
from libc.stdint cimport int64_t, uint64_t

# A second type, so that x and y may differ in precision.
ctypedef fused floating_y:
    float
    double

# A positive status comes with a result, and a negative one without.
cpdef enum Status:
    OK = 0
    NOT_CONVERGED = 1
    SATURATED = 2
    REPEATED_ROWS = 3
    INTERRUPTED = -1  # on the main thread only; the signal's exception is pending, for `check`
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

cdef enum Method:
    KSG, KSG2, LINEAR, COPULA, BINNED, AUTO

cdef enum OnsetKind:
    NEVER, SPECTRAL, CONTINUOUS, JUMP

# 0 for n_clusters, k, bins or threads, and -1 for the solver's tol, stand for Python's None.
ctypedef struct SolveOptions:
    int64_t n_clusters
    double alpha
    const double* init  # NULL, or an encoder of n_x by n_init
    int64_t n_init
    int64_t accelerate
    double tol
    int64_t max_iter
    uint64_t seed
    int64_t threads

ctypedef struct Solution:
    double complexity
    double relevance
    double objective
    int64_t n_clusters
    int64_t n_iter
    int64_t converged

ctypedef struct OnsetOptions:
    double tol
    int64_t max_iter
    int64_t threads

ctypedef struct Onset:
    double beta
    double kappa
    double max_correlation
    int64_t kind  # an OnsetKind
    int64_t converged

ctypedef struct InformationOptions:
    int64_t method  # a Method; AUTO with a k means KSG, and with bins BINNED
    int64_t k
    int64_t bins
    int64_t threads

cdef SolveOptions solve_defaults() noexcept nogil
cdef OnsetOptions onset_defaults() noexcept nogil
cdef InformationOptions information_defaults() noexcept nogil

# p is n by k, q is m by k, and out is n by m.
cdef Status kl_matrix(
    const floating* p, const floating* q, int64_t n, int64_t m, int64_t k, int64_t threads,
    floating* out,
) noexcept nogil

# The most clusters that `solve` can return, or 0 if it would refuse the sizes.
cdef int64_t max_clusters(int64_t n_x, int64_t n_y, const SolveOptions* options) noexcept nogil

# Each of encoder, decoder and marginal is NULL, or has room for max_clusters(...) clusters. They
# are written packed, as n_x by Z, Z by n_y and Z, where Z is solution.n_clusters.
cdef Status solve(
    const floating* joint, int64_t n_x, int64_t n_y, double beta, const SolveOptions* options,
    floating* encoder, floating* decoder, floating* marginal, Solution* solution,
) noexcept nogil

# r is NULL, or has n_x entries.
cdef Status onset(
    const floating* joint, int64_t n_x, int64_t n_y, const OnsetOptions* options, floating* r,
    Onset* result,
) noexcept nogil

# x is n by d_x, and y is n by d_y.
cdef Status mutual_information(
    const floating* x, const floating_y* y, int64_t n, int64_t d_x, int64_t d_y,
    const InformationOptions* options, double* value,
) noexcept nogil

# A sentence about the status, in static memory.
cdef const char* describe(Status status) noexcept nogil

# Raises for a negative status and warns for a positive one, as Python would. OK takes no GIL.
cdef int check(Status status) except -1 nogil
