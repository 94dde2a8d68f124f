# cython: language_level=3
"""Two ways to build on glmcore: many whole fits on one workspace, and its row functions under a step of your own."""

import numpy as np

from glmcore.capi cimport GLMCORE_OK, glmcore_api, glmcore_data, glmcore_import, glmcore_workspace

cdef const glmcore_api* glm = glmcore_import()


def bootstrap(const double[:, ::1] X, const double[::1] y, const double[:, ::1] counts, bytes family,
              double parameter=0):
    """A fit for each row of `counts`, which are its weights. Gives the coefficients, NaN on failure, and statuses."""
    cdef Py_ssize_t k, n = X.shape[0], columns = X.shape[1], fits = counts.shape[0]
    if y.shape[0] != n or counts.shape[1] != n:
        raise ValueError("y and each row of counts need a value for each row of X.")
    cdef double[:, ::1] coef = np.full((fits, columns + 1), np.nan)
    cdef int[::1] status = np.empty(fits, np.intc)
    cdef glmcore_data data = glmcore_data(n, &X[0, 0], columns, 1, &y[0], NULL, NULL)
    cdef glmcore_workspace* workspace = glm.workspace_new(family, NULL, parameter, columns, True)
    with nogil:
        for k in range(fits):
            data.weights = &counts[k, 0]
            status[k] = glm.fit(workspace, &data, NULL, &coef[k, 0], NULL, NULL)
    glm.workspace_free(workspace)
    return np.asarray(coef), np.asarray(status)


def irls(least_squares, const double[::1] y, start, bytes family, double parameter=0):
    """The linear predictor at the maximum. least_squares(z, w) gives the fitted values of your own weighted model."""
    cdef Py_ssize_t n = y.shape[0]
    eta, weight, score = np.full(n, start, float), np.empty(n), np.empty(n)
    cdef double[::1] eta_ = eta, weight_ = weight, score_ = score
    cdef glmcore_workspace* workspace = glm.workspace_new(family, NULL, parameter, 0, False)
    try:
        for _ in range(100):
            status = glm.rows(workspace, n, &eta_[0], &y[0], NULL, NULL, &weight_[0], &score_[0])
            if status != GLMCORE_OK:
                raise ValueError(f"glmcore gave status {status}.")
            step = least_squares(eta + score / weight, weight) - eta
            eta += step
            if np.abs(step).max() < 1e-10:
                return eta
    finally:
        glm.workspace_free(workspace)
    raise RuntimeError("No convergence.")
