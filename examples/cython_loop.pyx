# cython: language_level=3
"""Solve table after table from Cython, without the GIL.

    cythonize -i cython_loop.pyx
    python -c "import cython_loop; cython_loop.main()"
"""

import numpy as np

from infobottle cimport capi


def relevances(const double[:, :, ::1] tables, double beta):
    """I(Y;Z) for each table, with at most two clusters."""
    cdef double[::1] out = np.empty(len(tables))
    cdef capi.SolveOptions options = capi.solve_defaults()
    cdef capi.Solution solution
    cdef Py_ssize_t i, n_x = tables.shape[1], n_y = tables.shape[2]
    options.n_clusters = 2
    with nogil:
        for i in range(tables.shape[0]):
            capi.check(
                capi.solve(&tables[i, 0, 0], n_x, n_y, beta, &options, NULL, NULL, NULL, &solution)
            )
            out[i] = solution.relevance
    return np.asarray(out)


def main():
    print(relevances(np.random.default_rng(0).random((5, 6, 4)), 30).round(4))
