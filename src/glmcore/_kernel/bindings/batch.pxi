# Many fits of one shape, one after another on one workspace, without the GIL.

cpdef enum:  # the columns of a batch's scalars
    FIT_STATUS
    FIT_ITERATIONS
    FIT_OBSERVATIONS
    FIT_DEVIANCE
    FIT_PENALTY
    FIT_PEARSON
    FIT_THETA
    FIT_THETA_SE
    FIT_SCALARS


cdef inline void skip_rows(Vector* v, Py_ssize_t rows) noexcept nogil:
    if v.kind != ABSENT:
        v.data += rows * v.stride


cdef void point_at_rows(DataSpec* data, const DataSpec* whole, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Make a copy of `whole` that has its own columns and factors refer to some of its rows."""
    cdef Py_ssize_t j
    data.n, data.indptr = stop - start, whole.indptr
    data.y, data.weights, data.freq_weights = whole.y, whole.weights, whole.freq_weights
    data.offset, data.skip = whole.offset, whole.skip
    skip_rows(&data.y, start)
    skip_rows(&data.weights, start)
    skip_rows(&data.freq_weights, start)
    skip_rows(&data.offset, start)
    skip_rows(&data.skip, start)
    skip_rows(&data.indptr, start)
    for j in range(data.n_read):
        data.columns[j], data.centres[j] = whole.columns[j], whole.centres[j]
        skip_rows(&data.columns[j].values, start)
        skip_rows(&data.columns[j].by, start)
    for j in range(data.n_factors):
        data.factors[j] = whole.factors[j]
        skip_rows(&data.factors[j].codes, start)
        skip_rows(&data.factors[j].by, start)


cdef int view_each(array, Py_ssize_t rows, Py_ssize_t count, Matrix* out) except -1:
    out.first.kind = ABSENT
    if array is not None:
        view_matrix(array, rows, out)
        if out.columns != count:
            raise ValueError(f"The kernel needs a column for each of {count} fits.")
    return 0


cdef inline void point_at_column(Vector* v, const Matrix* each, Py_ssize_t k) noexcept nogil:
    if each.first.kind != ABSENT:
        v[0] = Vector(each.first.data + k * each.column_stride, each.first.stride, each.first.kind)


cdef void covariances_of(Fitter* f, const Py_ssize_t* slot_of, Py_ssize_t width, const double* functions,
                         Py_ssize_t count, double* centred, double* out) noexcept nogil:
    """out = A C A', for linear functions A of the caller's coefficients."""
    cdef Py_ssize_t a, b, j, size = f.data.slots
    fill(centred, 0, count * size)
    for a in range(count):
        for j in range(width):
            centred[a * size + slot_of[j]] = functions[a * width + j] - functions[a * width] * f.centre[slot_of[j]]
        times_matrix(f.data.shape, f.loop.inverse, centred + a * size, f.loop.scratch)
        for b in range(a + 1):
            out[a * count + b] = out[b * count + a] = dot(centred + b * size, f.loop.scratch, size)


def fit_batch(Data data not None, Model model not None, Py_ssize_t count, *, double tol, int max_iter, bint firth=False,
              y=None, weights=None, offset=None, skip=None, column=None, bounds=None, thetas=None, starts=None,
              is_free=None, bint subsample=True, functions=None, covariances=None):
    cdef Fitter f
    cdef Loop* loop = &f.loop
    cdef Matrix ys, ws, offsets, skips, columns
    cdef Py_ssize_t j, k, n = data.spec.n, width = data.width, last = data.spec.n_read - 1
    cdef int status
    cdef bint one_survey = y is None and weights is None and offset is None and skip is None and bounds is None
    cdef Arena arena = Arena(NULL, 0)
    cdef Memory _own = None
    cdef double* start
    cdef double* row
    cdef const Py_ssize_t* ends = NULL if bounds is None else indices(bounds, count + 1)
    cdef const double* theta = NULL if thetas is None else doubles(thetas, count)
    cdef const double* given = NULL if starts is None else doubles(starts, count * width)
    cdef Py_ssize_t n_functions = 0 if functions is None else len(functions)
    cdef Py_ssize_t square = n_functions * n_functions
    cdef const double* rows = doubles(functions, n_functions * width) if n_functions else NULL
    cdef double* forms = doubles(covariances, count * square) if n_functions else NULL
    cdef double* centred
    if n_functions and data.spec.shape.head < data.spec.shape.size:
        raise ValueError("Covariances need a basis that eliminates no factor.")
    if data.spec.n_derived or data.spec.predictors > 1 or column is not None and last < 0:
        raise ValueError("A batch needs a plain basis with one predictor, and a dense column to replace.")
    if bounds is not None and not (0 <= bounds[0] and bounds[count] <= n and (np.diff(bounds) >= 0).all()):
        raise ValueError("The groups' bounds must increase within the rows.")
    view_each(y, n, count, &ys)
    view_each(weights, n, count, &ws)
    view_each(offset, n, count, &offsets)
    view_each(skip, n, count, &skips)
    view_each(column, n, count, &columns)
    f.data, f.model, f.is_firth, f.is_penalised = data.spec, model.spec, firth, False
    f.data.tile_entries *= 2  # a group's tiles straddle those of the whole
    for _ in range(2):
        carve_columns(&arena, &f.data, f.data.n_factors)
        start, centred = carve(&arena, f.data.slots), carve(&arena, n_functions * f.data.slots)
        if arena.memory == NULL:
            _own = allocate(&arena)
    cdef Memory _memory = allocate_fitter(&f, True, True)
    mask_into_slots(data, is_free, f.is_free)
    if firth:
        mask_into_slots(data, None, f.jeffreys.counted)
    fill(start, 0, f.data.slots)
    coef, se, scalars = np.full((count, width), NAN), np.full((count, width), NAN), np.full((count, FIT_SCALARS), NAN)
    cdef double* coefs = doubles(coef, 0)
    cdef double* errors = doubles(se, 0)
    cdef double* numbers = doubles(scalars, 0)
    with nogil:
        for k in range(count):
            point_at_rows(&f.data, &data.spec, 0 if ends == NULL else ends[k], n if ends == NULL else ends[k + 1])
            point_at_column(&f.data.y, &ys, k)
            point_at_column(&f.data.weights, &ws, k)
            point_at_column(&f.data.offset, &offsets, k)
            point_at_column(&f.data.skip, &skips, k)
            f.data.y_columns = 1
            if columns.first.kind != ABSENT:
                point_at_column(&f.data.columns[last].values, &columns, k)
                find_runs(&f.data)
            if theta != NULL:
                f.model.family_parameter = min(theta[k], AS_GOOD_AS_POISSON)
            for j in range(width if given != NULL else 0):
                start[data.slot_of[j]] = given[k * width + j]
            if k == 0 or not one_survey:
                survey_rows(&f.data, f.tile.r, 0, f.data.n, f.survey)
            status = fit_here(&f, NULL if given == NULL else start, subsample, tol, max_iter)
            row = numbers + k * FIT_SCALARS
            row[FIT_STATUS], row[FIT_OBSERVATIONS] = status, f.survey[OBSERVATIONS]
            if status != CONVERGED:
                continue
            if one_survey and not subsample and columns.first.kind != ABSENT:
                f.data.known_slots = f.data.intercept + last
            row[FIT_ITERATIONS] = loop.iterations
            row[FIT_DEVIANCE] = loop.sums[DEVIANCE]
            row[FIT_PENALTY] = loop.sums[PENALTY]
            row[FIT_PEARSON] = loop.sums[PEARSON]
            if f.data.theta_slot:
                row[FIT_THETA], row[FIT_THETA_SE] = f.theta.theta, f.theta.theta_se
            for j in range(width):
                coefs[k * width + j] = f.caller_coef[data.slot_of[j]]
                errors[k * width + j] = f.caller_se[data.slot_of[j]]
            if n_functions:
                covariances_of(&f, data.slot_of, width, rows, n_functions, centred, forms + k * square)
    return coef, se, scalars
