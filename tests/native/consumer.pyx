# cython: language_level=3
"""The whole C API with nothing around it. Arrays come as addresses, and statuses go back."""

from libc.stdint cimport int64_t, uintptr_t

from infobottle cimport capi


def defaults():
    cdef capi.SolveOptions options = capi.solve_defaults()
    solver = dict(
        alpha=options.alpha, accelerate=options.accelerate, max_iter=options.max_iter,
        seed=options.seed,
    )
    return solver, capi.onset_defaults(), capi.information_defaults()


def kl_matrix(
    bint single, uintptr_t p, uintptr_t q, int64_t n, int64_t m, int64_t k, uintptr_t out
):
    cdef capi.Status status
    with nogil:
        if single:
            status = capi.kl_matrix(<float*>p, <float*>q, n, m, k, 0, <float*>out)
        else:
            status = capi.kl_matrix(<double*>p, <double*>q, n, m, k, 0, <double*>out)
    return status


def solve(
    bint single, uintptr_t joint, int64_t n_x, int64_t n_y, double beta, uintptr_t encoder=0,
    uintptr_t decoder=0, uintptr_t marginal=0, uintptr_t init=0, bint check=False, **changes,
):
    cdef capi.SolveOptions options = capi.solve_defaults()
    cdef capi.Solution solution = capi.Solution(0, 0, 0, 0, 0, 0)
    cdef capi.Status status
    options.init = <double*>init
    options.n_init = changes.get("n_init", options.n_init)
    options.n_clusters = changes.get("n_clusters", options.n_clusters)
    options.alpha = changes.get("alpha", options.alpha)
    options.accelerate = changes.get("accelerate", options.accelerate)
    options.tol = changes.get("tol", options.tol)
    options.max_iter = changes.get("max_iter", options.max_iter)
    options.seed = changes.get("seed", options.seed)
    options.threads = changes.get("threads", options.threads)
    cdef capi.SolveOptions* given = &options if changes else NULL
    with nogil:
        if single:
            status = capi.solve(
                <float*>joint, n_x, n_y, beta, given, <float*>encoder, <float*>decoder,
                <float*>marginal, &solution,
            )
        else:
            status = capi.solve(
                <double*>joint, n_x, n_y, beta, given, <double*>encoder, <double*>decoder,
                <double*>marginal, &solution,
            )
        if check:
            capi.check(status)
    return status, solution, capi.max_clusters(n_x, n_y, given)


def onset(bint single, uintptr_t joint, int64_t n_x, int64_t n_y, uintptr_t r=0, **changes):
    cdef capi.OnsetOptions options = {**defaults()[1], **changes}
    cdef capi.Onset found = capi.Onset(0, 0, 0, 0, 0)
    if single:
        return capi.onset(<float*>joint, n_x, n_y, &options, <float*>r, &found), found
    return capi.onset(<double*>joint, n_x, n_y, &options, <double*>r, &found), found


def mutual_information(
    bint single, uintptr_t x, uintptr_t y, int64_t n, int64_t d_x, int64_t d_y, **changes
):
    """y is float64."""
    cdef capi.InformationOptions options = {**defaults()[2], **changes}
    cdef double value = 0
    if single:
        return capi.mutual_information(<float*>x, <double*>y, n, d_x, d_y, &options, &value), value
    return capi.mutual_information(<double*>x, <double*>y, n, d_x, d_y, &options, &value), value


methods = dict(
    ksg=capi.KSG, ksg2=capi.KSG2, linear=capi.LINEAR, copula=capi.COPULA, binned=capi.BINNED,
    auto=capi.AUTO,
)
kinds = {
    capi.NEVER: "never", capi.SPECTRAL: "spectral", capi.CONTINUOUS: "continuous", capi.JUMP: "jump"
}
