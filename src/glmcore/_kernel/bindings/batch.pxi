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


cdef inline Vector from_row(Vector v, Py_ssize_t row) noexcept nogil:
    return v if v.kind == ABSENT else Vector(v.data + row * v.stride, v.stride, v.kind)


cdef void point_at_rows(DataSpec* data, const DataSpec* whole, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Make a copy of `whole` that has its own columns and factors refer to some of its rows."""
    cdef Py_ssize_t j
    data.n = stop - start
    data.y = from_row(whole.y, start)
    data.weights = from_row(whole.weights, start)
    data.freq_weights = from_row(whole.freq_weights, start)
    data.offset = from_row(whole.offset, start)
    data.skip = from_row(whole.skip, start)
    data.indptr = from_row(whole.indptr, start)
    for j in range(data.n_read):
        data.centres[j] = whole.centres[j]
        data.columns[j] = whole.columns[j]
        data.columns[j].values = from_row(whole.columns[j].values, start)
        data.columns[j].by = from_row(whole.columns[j].by, start)
    for j in range(data.n_factors):
        data.factors[j] = whole.factors[j]
        data.factors[j].codes = from_row(whole.factors[j].codes, start)
        data.factors[j].by = from_row(whole.factors[j].by, start)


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


@cython.final
cdef class BatchFitter:
    """What differs from one fit to the next, and the results. Whoever made it keeps the arrays alive."""

    cdef Fitter fitter
    cdef Data data
    cdef Memory own_memory, fitter_memory
    cdef Matrix y, weights, offset, skip, column  # each has a column a fit, unless it is absent
    cdef const Py_ssize_t* bounds                 # of each fit's rows, or NULL
    cdef const double* thetas                     # or NULL
    cdef const double* starts                     # or NULL
    cdef const double* functions                  # of the caller's coefficients, whose covariances are wanted
    cdef Py_ssize_t n_functions
    cdef double* start                            # of one fit, over the slots
    cdef double* centred                          # the functions, of its working coefficients
    cdef double* coef
    cdef double* se
    cdef double* scalars
    cdef double* covariances

    cdef void carve_own(self, Arena* arena) noexcept:
        cdef DataSpec* data = &self.fitter.data
        carve_columns(arena, data, data.n_factors)
        self.start = carve(arena, data.slots)
        self.centred = carve(arena, self.n_functions * data.slots)

    cdef int allocate(self, Model model, bint firth, is_free) except -1:
        cdef Fitter* f = &self.fitter
        cdef Arena arena = Arena(NULL, 0)
        f.data = self.data.spec
        f.data.tile_entries *= 2  # a group's tiles straddle those of the whole
        f.data.y_columns = 1
        f.model = model.spec
        f.is_firth = firth
        f.theta.theta = f.theta.theta_se = NAN
        self.carve_own(&arena)
        self.own_memory = allocate(&arena)
        self.carve_own(&arena)
        fill(self.start, 0, f.data.slots)
        self.fitter_memory = allocate_fitter(f, True, True)
        mask_into_slots(self.data, is_free, f.is_free)
        if firth:
            mask_into_slots(self.data, None, f.jeffreys.counted)
        return 0

    cdef const double* turn_to(self, Py_ssize_t k) noexcept nogil:
        """Point the fitter at the rows of fit k, and return its start or NULL."""
        cdef Fitter* f = &self.fitter
        cdef Py_ssize_t j, width = self.data.width
        if self.bounds == NULL:
            point_at_rows(&f.data, &self.data.spec, 0, self.data.spec.n)
        else:
            point_at_rows(&f.data, &self.data.spec, self.bounds[k], self.bounds[k + 1])
        point_at_column(&f.data.y, &self.y, k)
        point_at_column(&f.data.weights, &self.weights, k)
        point_at_column(&f.data.offset, &self.offset, k)
        point_at_column(&f.data.skip, &self.skip, k)
        if self.column.first.kind != ABSENT:
            point_at_column(&f.data.columns[f.data.n_read - 1].values, &self.column, k)
            find_runs(&f.data)
        if self.thetas != NULL:
            f.model.family_parameter = min(self.thetas[k], AS_GOOD_AS_POISSON)
        if self.starts == NULL:
            return NULL
        for j in range(width):
            self.start[self.data.slot_of[j]] = self.starts[k * width + j]
        return self.start

    cdef void keep_covariances(self, Py_ssize_t k) noexcept nogil:
        """They are A C A', for the functions A and the covariance C."""
        cdef Fitter* f = &self.fitter
        cdef Py_ssize_t a, b, j, slot, size = f.data.slots, count = self.n_functions
        cdef double* out = self.covariances + k * count * count
        cdef const double* function
        fill(self.centred, 0, count * size)
        for a in range(count):
            function = self.functions + a * self.data.width
            for j in range(self.data.width):
                slot = self.data.slot_of[j]
                self.centred[a * size + slot] = function[j] - function[0] * f.centre[slot]
            times_matrix(f.data.shape, f.loop.inverse, self.centred + a * size, f.loop.scratch)
            for b in range(a + 1):
                out[a * count + b] = out[b * count + a] = dot(self.centred + b * size, f.loop.scratch, size)

    cdef void keep(self, Py_ssize_t k, int status) noexcept nogil:
        cdef Fitter* f = &self.fitter
        cdef double* row = self.scalars + k * FIT_SCALARS
        cdef Py_ssize_t j, width = self.data.width
        row[FIT_STATUS] = status
        row[FIT_OBSERVATIONS] = f.survey[OBSERVATIONS]
        if status != CONVERGED:
            return
        row[FIT_ITERATIONS] = f.loop.iterations
        row[FIT_DEVIANCE] = f.loop.sums[DEVIANCE]
        row[FIT_PENALTY] = f.loop.sums[PENALTY]
        row[FIT_PEARSON] = f.loop.sums[PEARSON]
        row[FIT_THETA] = f.theta.theta
        row[FIT_THETA_SE] = f.theta.theta_se
        for j in range(width):
            self.coef[k * width + j] = f.caller_coef[self.data.slot_of[j]]
            self.se[k * width + j] = f.caller_se[self.data.slot_of[j]]
        self.keep_covariances(k)

    cdef int fit_each(self, Py_ssize_t count, bint shares_survey, bint subsample, double tol,
                      int max_iter) except -1 nogil:
        cdef Fitter* f = &self.fitter
        cdef bint shares_columns = shares_survey and not subsample and self.column.first.kind != ABSENT
        cdef const double* start
        cdef Py_ssize_t k
        cdef int status
        for k in range(count):
            start = self.turn_to(k)
            if k == 0 or not shares_survey:
                survey_rows(&f.data, f.tile.r, 0, f.data.n, f.survey)
            status = fit_here(f, start, subsample, tol, max_iter)
            self.keep(k, status)
            if shares_columns and status == CONVERGED:  # all but the last have now been checked
                f.data.known_slots = f.data.intercept + f.data.n_read - 1
        return 0


cdef int check_batch(const DataSpec* data, Py_ssize_t count, column, bounds, Py_ssize_t n_functions) except -1:
    if n_functions and data.shape.head < data.shape.size:
        raise ValueError("Covariances need a basis that eliminates no factor.")
    if data.n_derived or data.predictors > 1 or (column is not None and data.n_read == 0):
        raise ValueError("A batch needs a plain basis with one predictor, and a dense column to replace.")
    if bounds is not None and not (0 <= bounds[0] and bounds[count] <= data.n and (np.diff(bounds) >= 0).all()):
        raise ValueError("The groups' bounds must increase within the rows.")
    return 0


def fit_batch(Data data not None, Model model not None, Py_ssize_t count, *, double tol, int max_iter, bint firth=False,
              y=None, weights=None, offset=None, skip=None, column=None, bounds=None, thetas=None, starts=None,
              is_free=None, bint subsample=True, functions=None, covariances=None):
    cdef BatchFitter batch = BatchFitter()
    cdef bint shares_survey = all([each is None for each in (y, weights, offset, skip, bounds)])
    batch.data = data
    batch.bounds = NULL if bounds is None else indices(bounds, count + 1)
    batch.thetas = NULL if thetas is None else doubles(thetas, count)
    batch.starts = NULL if starts is None else doubles(starts, count * data.width)
    if functions is not None and len(functions):
        batch.n_functions = len(functions)
        batch.functions = doubles(functions, batch.n_functions * data.width)
        batch.covariances = doubles(covariances, count * batch.n_functions * batch.n_functions)
    check_batch(&data.spec, count, column, bounds, batch.n_functions)
    view_each(y, data.spec.n, count, &batch.y)
    view_each(weights, data.spec.n, count, &batch.weights)
    view_each(offset, data.spec.n, count, &batch.offset)
    view_each(skip, data.spec.n, count, &batch.skip)
    view_each(column, data.spec.n, count, &batch.column)
    batch.allocate(model, firth, is_free)
    coef = np.full((count, data.width), NAN)
    se = np.full((count, data.width), NAN)
    scalars = np.full((count, FIT_SCALARS), NAN)
    batch.coef = doubles(coef, 0)
    batch.se = doubles(se, 0)
    batch.scalars = doubles(scalars, 0)
    with nogil:
        batch.fit_each(count, shares_survey, subsample, tol, max_iter)
    return coef, se, scalars
