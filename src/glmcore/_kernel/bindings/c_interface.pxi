# The function table behind include/glmcore.h. Its statuses are the loop's first six.

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stddef cimport ptrdiff_t

from glmcore.capi cimport GLMCORE_API_VERSION, glmcore_api, glmcore_data, glmcore_summary, glmcore_workspace

cdef double C_TOL = 1e-6  # these two are the defaults of `fit`
cdef int C_MAX_ITER = 200
cdef glmcore_api functions
cdef object describe = None  # from workspace_new's arguments to a Data of the right shape and a Model


cdef struct Embedded:
    Fitter fitter
    void* owner


@cython.final
cdef class Workspace:
    cdef Embedded embedded
    cdef tuple kept


cdef glmcore_workspace* workspace_new(const char* family, const char* link, double parameter, ptrdiff_t columns,
                                      int intercept) except NULL:
    cdef Workspace workspace = Workspace.__new__(Workspace)
    cdef Fitter* f = &workspace.embedded.fitter
    cdef Data data
    cdef Model model
    data, model = describe(None if family == NULL else family.decode(), None if link == NULL else link.decode(),
                           parameter, columns, intercept != 0)
    f.data = data.spec
    f.model = model.spec
    workspace.kept, workspace.embedded.owner = (data, model, allocate_fitter(f, True, True)), <void*>workspace
    mask_into_slots(data, None, f.is_free)
    Py_INCREF(workspace)
    return <glmcore_workspace*>&workspace.embedded


cdef void workspace_free(glmcore_workspace* workspace) noexcept:
    if workspace != NULL:
        Py_DECREF(<object>(<Embedded*>workspace).owner)


cdef inline Vector c_vector(const double* values, Py_ssize_t stride) noexcept nogil:
    return Vector(<const char*>values, 8 * stride, ABSENT if values == NULL else FLOAT64)


cdef Fitter* point_at_arrays(glmcore_workspace* workspace, const glmcore_data* given) noexcept nogil:
    """NULL if the arrays are not all there, or the response, weights or offset are unusable."""
    cdef Fitter* f = &(<Embedded*>workspace).fitter
    cdef Py_ssize_t j
    if given.n < 1 or given.y == NULL or given.x == NULL and f.data.n_read:
        return NULL
    f.data.n = given.n
    f.data.y = c_vector(given.y, 1)
    f.data.y_columns = 1
    f.data.weights = c_vector(given.weights, 1)
    f.data.offset = c_vector(given.offset, 1)
    for j in range(f.data.n_read):
        f.data.columns[j].values = c_vector(given.x + j * given.column_stride, given.row_stride)
        f.data.centres[j] = 0
    find_runs(&f.data)
    find_streams(&f.data)
    survey_rows(&f.data, f.tile.r, 0, f.data.n, f.survey)
    return f if is_usable(&f.model, f.survey) else NULL


cdef void write_out(const Fitter* f, const double* matrix, double times, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, k = f.data.intercept + f.data.n_read
    for i in range(k):
        for j in range(i + 1):
            out[i * k + j] = out[j * k + i] = times * matrix[i * f.data.shape.head + j]


cdef int c_fit(glmcore_workspace* workspace, const glmcore_data* data, const double* start, double* coef,
               double* covariance, glmcore_summary* summary) noexcept nogil:
    cdef Fitter* f = point_at_arrays(workspace, data)
    if f == NULL:
        return NOT_FINITE
    cdef Loop* loop = &f.loop
    cdef Py_ssize_t j, k = f.data.intercept + f.data.n_read
    if start != NULL:  # padded to the slots
        fill(loop.scratch, 0, f.data.slots)
        copy(loop.scratch, start, k)
    cdef int status = fit_here(f, NULL if start == NULL else loop.scratch, True, C_TOL, C_MAX_ITER)
    if status != CONVERGED:
        return DIVERGING if status == BLOCKED or status == AT_BOUNDARY else status
    cdef double df = f.survey[OBSERVATIONS] - k
    cdef double dispersion = (loop.sums[PEARSON] / df if df > 0 else NAN) if f.model.free_dispersion else 1.0
    if coef != NULL:
        copy(coef, f.caller_coef, k)
    if covariance != NULL:
        write_out(f, loop.inverse, dispersion, covariance)
        if f.data.intercept:
            for j in range(1, k):
                covariance[j] = covariance[j * k] = covariance[j] - dot(f.centre, covariance + j * k, k)
            covariance[0] = dispersion * f.caller_se[0] * f.caller_se[0]
    if summary != NULL:
        summary[0] = glmcore_summary(loop.sums[DEVIANCE], dispersion, df, f.theta.theta if f.data.theta_slot else NAN,
                                     loop.iterations)
    return CONVERGED


cdef int c_one_pass(glmcore_workspace* workspace, const glmcore_data* data, const double* coef, double* deviance,
                    double* score, double* information) noexcept nogil:
    cdef Fitter* f = point_at_arrays(workspace, data)
    if f == NULL or f.data.theta_slot:
        return NOT_FINITE
    cdef Loop* loop = &f.loop
    cdef Py_ssize_t k = f.data.intercept + f.data.n_read
    fill(loop.coef, 0, f.data.slots)
    copy(loop.coef, coef, k)
    prepare_loop(f, f.data.n, f.data.n, False, C_TOL, C_MAX_ITER)
    begin(loop)
    if not evaluate_sample(loop, WITH_DEVIANCE if information == NULL else final_pass(), 1):
        evaluate_sample(loop, WITH_AUDIT, 1)
        return INVALID_START if read_spreads(loop) else NOT_FINITE
    if deviance != NULL:
        deviance[0] = loop.sums[DEVIANCE]
    if score != NULL:
        copy(score, loop.sums + HEADER, k)
    if information != NULL:
        write_out(f, matrix_of(loop), 1, information)
    return CONVERGED


cdef int c_rows(glmcore_workspace* workspace, ptrdiff_t n, const double* eta, const double* y, const double* weights,
                double* mean, double* working_weight, double* score) noexcept nogil:
    cdef glmcore_data given = glmcore_data(n, eta, 0, 0, y, weights, eta)
    cdef Fitter* f = point_at_arrays(workspace, &given)
    cdef Py_ssize_t i, rows, start = 0
    if f == NULL or eta == NULL or f.data.theta_slot:
        return NOT_FINITE
    cdef RowValues* r = f.tile.r
    if not f.model.eta_low < f.survey[OFFSET_LOW] <= f.survey[OFFSET_HIGH] < f.model.eta_high:
        return INVALID_START
    while start < n:
        rows = min(TILE, n - start)
        copy(r.eta, eta + start, rows)
        copy(r.y, y + start, rows)
        load_weights(&f.data, start, rows, r)
        link_means(&f.model, r, rows)
        family_terms(&f.model, r, rows)
        if mean != NULL:
            copy(mean + start, r.mu, rows)
        for i in range(rows if working_weight != NULL else 0):
            working_weight[start + i] = r.prior[i] * r.expected[i] if r.prior[i] > 0 else 0.0
        for i in range(rows if score != NULL else 0):
            score[start + i] = r.prior[i] * r.score[i] if r.prior[i] > 0 else 0.0
        start += rows
    return CONVERGED


def function_table(describer):
    global describe, functions
    describe = describer
    functions = glmcore_api(GLMCORE_API_VERSION, workspace_new, workspace_free, c_fit, c_one_pass, c_rows)
    return PyCapsule_New(&functions, "glmcore.capi._TABLE", NULL)
