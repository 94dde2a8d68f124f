# Getting close cheaply: Newton's method on growing subsamples, then passes without the matrix.
# These only accelerate. Whatever they leave, the exact passes of the loop decide.

cdef enum:
    ROWS_PER_COEFFICIENT = 20


cdef double sample_dispersion(Loop* s) noexcept nogil:
    cdef double dispersion = s.sums[PEARSON] / s.sums[COUNT]
    return dispersion if s.objective.free_dispersion else min(dispersion, 1.0)


cdef inline double typical_sharpness(Loop* s) noexcept nogil:
    return s.objective.sharpness + sqrt(s.sums[CROWDING] / s.sums[WEIGHT])


cdef bint damp(Loop* s, double dispersion) noexcept nogil:
    """Add about one row's information to each column, so that one which is rare in the sample moves little.

    False if some column has little more information than that, unless an l1 term holds it at 0.
    """
    cdef double* matrix = matrix_of(s)
    cdef double scale = dispersion * typical_sharpness(s) ** 2, damping
    cdef Py_ssize_t i, j, at
    cdef bint informed = True
    for i in range(s.factor.n_free):
        j = s.factor.free[i]
        at, damping = diagonal_index(s.objective.shape, j), scale * s.spread[j] ** 2
        if is_smooth(s) or s.coef[j] != 0 or fabs(s.sums[HEADER + j]) >= s.penalty.share * s.penalty.l1[j]:
            informed = informed and matrix[at] > 16 * damping
        matrix[at] += damping * damping / (damping + fabs(matrix[at])) if damping > 0 else 0.0
    return informed


cdef void shrink_rare_levels(Loop* s, double row_information) noexcept nogil:
    """A level's estimate from a few events is a worse start than none, so weigh it against four rows at the origin."""
    cdef Py_ssize_t j
    cdef double information, prior = 4 * row_information
    for j in range(1, s.objective.shape.size):
        if s.is_free[j] and s.spread[j] == 1:  # an indicator
            information = fabs(matrix_of(s)[diagonal_index(s.objective.shape, j)])
            s.coef[j] += (s.origin[j] - s.coef[j]) * prior / (prior + information)


cdef inline bint is_tolerable(Loop* s) noexcept nogil:
    """Rows that a subsample missed can carry most of the deviance, which Newton's method would be slow to undo."""
    return not s.sums[DEVIANCE] > 3 * s.origin_deviance * s.sums[COUNT]


cdef int retreat(Loop* s, int request, Py_ssize_t stride) except -1 nogil:
    """From a subsample's maximum, go back towards the origin until more rows are valid and fit tolerably."""
    cdef Py_ssize_t j
    cdef double share
    s.staleness = 1
    for share in (0.8, 0.5, 0.0):
        for j in range(s.objective.shape.size):
            s.coef[j] = s.origin[j] + share * (s.coef[j] - s.origin[j])
        if share == 0 or evaluate(s, WITH_DEVIANCE, stride) and is_tolerable(s):
            break
    return evaluate(s, request, stride)


cdef int fit_sample(Loop* s, Py_ssize_t stride) except -1 nogil:
    """Move to within the sample's noise of its maximum, and leave its matrix factored. False if it is of no use."""
    cdef int request = WITH_DEVIANCE | stepping_matrix(s)
    cdef double dispersion, sharp, size = s.factor.n_free
    cdef int blocked = 0
    cdef bint informed, valid = evaluate(s, request | WITH_AUDIT, stride)
    if not read_audit(s) or s.sums[COUNT] < 4 * size:
        return False
    if s.origin_deviance == INFINITY:
        if not valid:
            return False
        s.origin_deviance = s.sums[DEVIANCE] / s.sums[COUNT]
    elif not (valid and is_tolerable(s)) and not retreat(s, request, stride):
        return False
    for _ in range(10):
        dispersion, sharp = sample_dispersion(s), typical_sharpness(s)
        informed = damp(s, dispersion)
        if not adopt_matrix(s, request):
            if request & WITH_EXPECTED:
                return False
            request = WITH_DEVIANCE | WITH_EXPECTED
            evaluate(s, request, stride)
            continue
        s.staleness = sqrt(size / s.sums[COUNT]) if informed and request & stepping_matrix(s) else 1.0
        if s.settings.start_is_close:
            return True
        propose(s)
        report(s, stride, s.sums[DEVIANCE] * stride, dispersion)
        if s.decrement <= 4 * size * dispersion and size * dispersion * sharp * sharp > 0.4 * s.sums[WEIGHT]:
            return False  # so few events that the sample's maximum is no better than the start
        if s.objective.quadratic or (s.decrement <= 20 * size * dispersion and sharp * typical_move(s) <= 0.3):
            take_step(s)
            if not informed and is_smooth(s):
                shrink_rare_levels(s, dispersion * sharp * sharp)
            return True
        request = WITH_DEVIANCE | stepping_matrix(s)
        if not search_line(s, request, stride):
            return False
        blocked += s.met_edge
        if blocked == 3 and s.settings.patience < 0:  # the sample's maximum is on the edge
            return False
    return False


cdef Py_ssize_t finest_stride(Loop* s) noexcept nogil:
    """A better matrix saves a pass where the steps shrink slowly, or must shrink further for want of an exact one."""
    cdef bint slow = not s.objective.canonical or 3000 * s.factor.n_free > s.objective.rows
    return 4 if slow and s.objective.matrix_price < 5 and not s.settings.start_is_close else 8


cdef Py_ssize_t warm_up(Loop* s, double plenty) except -1 nogil:
    """Fit each subsample from the last one's maximum, until one has plenty of rows.

    Returns the stride of the last that helped, or 0.
    """
    cdef double enough = max(ROWS_PER_COEFFICIENT * s.factor.n_free, 4 * TILE)
    cdef Py_ssize_t size = s.objective.shape.size, finest = finest_stride(s), stride = finest, used = 0
    cdef double* fallback = s.history  # no pairs are remembered yet
    if s.objective.rows < stride * enough or s.settings.start_is_close and s.objective.quadratic:
        return 0
    while s.objective.rows >= 6 * stride * enough and not s.settings.start_is_close:
        stride *= 6
    while stride >= finest:
        copy(fallback, s.coef, size)
        if not used:
            s.origin_deviance = INFINITY
        if fit_sample(s, stride):
            used = stride
            if s.sums[COUNT] >= plenty:
                break
        else:
            copy(s.coef, fallback, size)
            s.staleness = 1
        stride //= 6
    return used


cdef void scale_matrix(Loop* s, double scale) noexcept nogil:
    """Make the adopted matrix that many times larger."""
    cdef Cholesky* c = &s.factor
    cdef Py_ssize_t i, j, levels = c.n_free - c.order
    cdef double root = sqrt(scale)
    if not is_smooth(s):
        for i in range(matrix_size(c.shape)):
            matrix_of(s)[i] *= scale
        s.penalty.is_factored = False
        return
    for i in range(c.order):
        for j in range(i + 1):
            c.lower[i * c.shape.head + j] *= root
    for i in range(levels * c.order):
        c.cross[i] *= root
    for i in range(levels):
        c.root[i] /= root


cdef inline bint is_precise(Loop* s, double length, double drift, double error, double dispersion) noexcept nogil:
    """Whether a last step of this length and drift, with this relative error, meets both tolerances."""
    return drift <= s.settings.drift_tol and length * min(error, 1.0) <= 0.5 * s.settings.tol * sqrt(dispersion)


cdef bint next_step_is_last(Loop* s, double dispersion) noexcept nogil:
    """A wrong yes costs an exact pass and a wrong no only a cheap one, so the dearer it is the wider the margin."""
    cdef double margin = min(max(s.objective.matrix_price / 2.75, 1.0), 2.5)
    cdef double rate = min(s.staleness + 0.25 * s.drift, 1.0), drift = margin * s.drift * rate
    return is_precise(s, sqrt(s.decrement) * rate, drift, drift + (0.0 if s.objective.canonical else rate), dispersion)


cdef inline double passes_left(Loop* s, double drift, double rate) noexcept nogil:
    """Before the last, if the next one meets this drift and each shrinks it at this rate."""
    return max(log(s.settings.drift_tol / drift) / log(rate), 0.0)


cdef bint coasting_pays(Loop* s, double rate) noexcept nogil:
    """Whether going on with this matrix is cheaper than summing a new one after the proposed step."""
    cdef double drift = s.drift * rate, afresh = 0.25 * drift
    return s.objective.matrix_price > 1.5 and 0 < s.drift < 1 and rate < 0.5 and (
        passes_left(s, drift, rate) < s.objective.matrix_price + passes_left(s, drift * afresh, afresh) + 0.5
    )


cdef int coast(Loop* s, double dispersion) except -1 nogil:
    """Take the proposed step and more with the same matrix, for as long as that pays.

    True if one exact pass should now finish the fit. A step that did not help is undone.
    """
    cdef double before, rate, least = 0.5 * s.staleness
    while not next_step_is_last(s, dispersion):
        if s.iterations + 2 >= s.settings.max_iter or s.decrement <= rounding_floor(s) ** 2:
            return False
        before = s.decrement
        take_step(s)
        if not evaluate(s, SCORE, 1):
            move(s, 0)
            return False
        s.iterations += 1
        remember(s, True)
        propose(s)
        report(s, 1, NAN, dispersion)
        rate = sqrt(s.decrement / before)
        if not rate < 0.8:
            copy(s.coef, s.previous, s.objective.shape.size)
            return False
        s.staleness = max(rate, least)
        if not next_step_is_last(s, dispersion) and not coasting_pays(s, s.staleness):
            if s.drift < 1:
                take_step(s)
            return False
    take_step(s)
    s.staleness += s.drift
    return True
