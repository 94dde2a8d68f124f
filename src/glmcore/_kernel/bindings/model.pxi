# A family and link as a Python object, and their row values for arrays.

cpdef enum:  # what Model.rows computes; from ROW_SCORE on they are weighted
    ROW_ETA
    ROW_MEAN
    ROW_SLOPE
    ROW_SECOND_DERIVATIVE
    ROW_COMPLEMENT
    ROW_VARIANCE
    ROW_RESPONSE_RESIDUAL
    ROW_WORKING_RESIDUAL
    ROW_SCORE
    ROW_EXPECTED
    ROW_OBSERVED
    ROW_DEVIANCE
    ROW_PEARSON_RESIDUAL
    ROW_DEVIANCE_RESIDUAL


cdef inline double working_residual(const ModelSpec* model, RowValues* r, Py_ssize_t i) noexcept nogil:
    """(y - mu) / mu', in forms that have the right limit where both vanish."""
    cdef double y = r.y[i]
    if model.family == BINOMIAL:
        return (y / r.fall[i] if y != 0 else 0.0) - ((1 - y) / r.rise[i] if y != 1 else 0.0)
    return -1 / r.rise[i] if y == 0 and r.mu[i] == 0 else r.residual[i] / r.slope[i]


cdef const double* stored_quantity(const RowValues* r, int what) noexcept nogil:
    """Where the link and the family leave it, or NULL if they do not."""
    if what == ROW_MEAN:
        return r.mu
    if what == ROW_SLOPE:
        return r.slope
    if what == ROW_COMPLEMENT:
        return r.complement
    if what == ROW_VARIANCE:
        return r.variance
    if what == ROW_RESPONSE_RESIDUAL:
        return r.residual
    if what == ROW_SCORE:
        return r.score
    if what == ROW_EXPECTED:
        return r.expected
    if what == ROW_OBSERVED:
        return r.observed
    if what == ROW_DEVIANCE:
        return r.deviance
    return NULL


cdef void derive_quantity(const ModelSpec* model, RowValues* r, Py_ssize_t n, int what) noexcept nogil:
    """Work it out from those, into r.scratch."""
    cdef Py_ssize_t i
    if what == ROW_SECOND_DERIVATIVE:
        for i in range(n):
            r.scratch[i] = r.bend[i] * r.slope[i]
    elif what == ROW_WORKING_RESIDUAL:
        for i in range(n):
            r.scratch[i] = working_residual(model, r, i)
    elif what == ROW_PEARSON_RESIDUAL:
        for i in range(n):
            error, variance = pearson_parts(r, i)
            r.scratch[i] = copysign(error / sqrt(variance), r.residual[i]) if r.residual[i] != 0 else 0.0
    elif what == ROW_DEVIANCE_RESIDUAL:
        for i in range(n):
            r.scratch[i] = copysign(sqrt(r.deviance[i]), r.residual[i])


cdef const double* row_quantity(const ModelSpec* model, RowValues* r, Py_ssize_t n, int what) except NULL nogil:
    """One quantity at unit weight, from eta and y. For ROW_ETA, r.eta holds means."""
    cdef const double* stored = stored_quantity(r, what)
    cdef Py_ssize_t i
    if what == ROW_ETA:
        for i in range(n):
            r.scratch[i] = link_eta(model, r.eta[i])
        return r.scratch
    link_means(model, r, n)
    if what >= ROW_VARIANCE:
        family_terms(model, r, n)
    if what == ROW_DEVIANCE or what == ROW_DEVIANCE_RESIDUAL:
        family_deviances(model, r, n)
    if stored != NULL:
        return stored
    derive_quantity(model, r, n, what)
    return r.scratch


cdef int row_values(const ModelSpec* model, RowValues* r, int what, const Vector* eta, const Vector* y,
                    const Vector* weights, Py_ssize_t start, Py_ssize_t stop, double* out) except -1 nogil:
    """`out` may be eta's own memory. A weighted quantity is 0 at weight 0, unless eta is NaN."""
    cdef Py_ssize_t i, rows, padded
    cdef const double* values
    cdef double weight
    while start < stop:
        rows = min(TILE, stop - start)
        padded = round_up(rows, GROUP)
        read_vector(eta, start, rows, 0, r.eta)
        if y.kind == ABSENT:
            fill(r.y, 1, rows)
        else:
            read_vector(y, start, rows, 0, r.y)
        fill(r.eta + rows, r.eta[0], padded - rows)
        fill(r.y + rows, r.y[0], padded - rows)
        values = row_quantity(model, r, padded, what)
        if what < ROW_SCORE or weights.kind == ABSENT:
            fill(r.prior, 1, rows)
        else:
            read_vector(weights, start, rows, 0, r.prior)
        for i in range(rows):
            weight = sqrt(r.prior[i]) if what >= ROW_PEARSON_RESIDUAL else r.prior[i]
            out[start + i] = NAN if r.eta[i] != r.eta[i] else (values[i] * weight if weight != 0 else 0.0)
        start += rows
    return 0


@cython.final
cdef class Model:
    """A family with a link, as the kernel computes them."""

    cdef ModelSpec spec
    cdef readonly object link_callback, eta_callback, variance_callback, deviance_callback

    def __init__(self, int family, double family_parameter, int link, double link_parameter, *,
                 means=(-INFINITY, INFINITY), etas=(-INFINITY, INFINITY), bint pole=False, bint canonical=False,
                 bint has_observed=True, bint free_dispersion=False, link_callbacks=(None, None),
                 family_callbacks=(None, None)):
        self.spec = ModelSpec(family, link, family_parameter, link_parameter, means[0], means[1], etas[0], etas[1],
                              pole, canonical, has_observed, free_dispersion, 0, 0, AS_IN_FAMILY, False, True,
                              <void*>self)
        self.link_callback, self.eta_callback = link_callbacks
        self.variance_callback, self.deviance_callback = family_callbacks

    def in_parts(self, int zeros, bint models_dispersion, bint weights_are_precisions):
        """This built-in family and link as the base of a likelihood in parts."""
        cdef Model other = Model.__new__(Model)
        other.spec = self.spec
        other.spec.zeros = zeros
        other.spec.models_dispersion = models_dispersion
        other.spec.weights_are_precisions = weights_are_precisions
        other.spec.python = <void*>other
        return other

    @property
    def etas(self):
        return self.spec.eta_low, self.spec.eta_high

    @property
    def means(self):
        return self.spec.mu_low, self.spec.mu_high

    @property
    def canonical(self):
        return self.spec.canonical

    @property
    def has_observed(self):
        return self.spec.has_observed

    @property
    def has_pole(self):
        return self.spec.pole

    @property
    def sharpness(self):
        return link_sharpness(&self.spec)

    @property
    def is_built_in(self):
        return self.spec.family != USER_FAMILY and self.spec.link != USER_LINK

    def starting_intercept(self, survey):
        return starting_intercept(&self.spec, doubles(survey, SURVEY_SIZE))

    def rows(self, int what, eta, y, weights, out, Py_ssize_t start, Py_ssize_t stop):
        cdef Vector etas, ys, ws
        cdef Py_ssize_t n = len(out)
        cdef double* target = doubles(out, n)
        cdef RowSpace space
        view_vector(eta, n, &etas)
        view_vector(y, n, &ys)
        view_vector(weights, n, &ws)
        with nogil:
            row_values(&self.spec, values_in(&space), what, &etas, &ys, &ws, start, min(stop, n), target)

    def part_rows(self, etas, y, weights, out, Py_ssize_t start, Py_ssize_t stop):
        """Fill the rows of `out`: the log-likelihood in parts, each score, and each pair's information."""
        cdef Vector ys, ws
        cdef Py_ssize_t n = out.shape[1], parts = count_parts(&self.spec)
        cdef const double* predictors = doubles(etas, parts * n)
        cdef double* target = doubles(out, (1 + parts + pair_count(parts)) * n)
        cdef RowSpace space
        room = aligned(PARTS_VECTORS * SPAN)
        cdef PartValues* values = <PartValues*>doubles(room, 0)
        view_vector(y, n, &ys)
        view_vector(weights, n, &ws)
        with nogil:
            part_row_values(&self.spec, values_in(&space), values, predictors, &ys, &ws, n, start, min(stop, n), target)
