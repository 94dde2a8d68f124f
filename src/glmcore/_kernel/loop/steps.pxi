# The loop's state, and one step of it: what the sums propose, and how far to go.
# Nothing here knows the family or where the rows are.

cpdef enum:  # how the loop ends
    CONVERGED
    NOT_FINITE       # a column holds NaN, infinity or values too extreme to square
    INVALID_START
    SINGULAR         # the matrix is singular, or too poorly conditioned for its inverse to be trusted
    STUCK            # the steps do not shrink: the maximum may be at infinity or on an edge
    EXHAUSTED


cdef enum:
    MEMORY = 8  # pairs of steps and score changes that correct an inexact matrix


cdef struct Objective:
    int (*evaluate)(void* context, const double* coef, int request, Py_ssize_t stride, double* sums) except -1 nogil
    int (*report)(void* context, int iteration, Py_ssize_t stride, double deviance, double step) except -1 nogil
    void* context
    Shape shape
    bint canonical, has_observed, free_dispersion
    double sharpness        # |d log(weight) / d eta| far from any edge; 0 with no edge means a quadratic loss
    bint quadratic
    double rows             # that a subsample can draw from; 0 forbids subsamples
    double observations
    Py_ssize_t known_slots  # whose spreads stand from the last fit
    double matrix_price     # of a pass with the matrix, in passes without it


cdef struct Settings:
    double tol              # for the coefficients, in standard errors
    double drift_tol        # for the relative change in the matrix over the last step
    int max_iter
    int patience            # no STUCK before this many iterations; if negative, STUCK at the first invalid mean
    double most_inflation   # the largest variance inflation that the inverse is trusted with
    bint with_matrix        # the caller will read it, so it must be summed at the maximum
    bint with_inverse
    bint start_is_close     # a subsample gives only a matrix, since its own maximum would be a worse start


cdef struct Loop:
    Objective objective
    Settings settings
    Penalty* penalty        # or NULL
    Cholesky factor
    double* coef            # in and out
    double* sums            # from the latest pass
    double* inverse         # out
    const uint8_t* is_free
    const double* centre    # each column's, or NULL once rank is settled
    double* spread          # each column's typical large value
    double* origin          # the coefficients to fall back on
    double* previous        # the coefficients before the step
    double* score           # at `previous`
    double* step
    double* history
    double scales[MEMORY]
    int pairs
    int iterations
    double decrement        # score . step: the squared length of the step in standard errors at dispersion 1
    double l1_rise          # what the step adds to the penalty's l1 term
    double drift            # the relative change in the weights that the step may cause
    double staleness        # the relative error of the factored matrix
    double origin_deviance  # a row, in the last subsample that began at the origin
    double fingerprint
    bint met_edge           # the last line search left the valid means


cdef void carve_loop(Arena* arena, Shape shape, Loop* s) noexcept nogil:
    carve_cholesky(arena, shape, &s.factor)
    s.spread = carve(arena, shape.size)
    s.origin = carve(arena, shape.size)
    s.previous = carve(arena, shape.size)
    s.score = carve(arena, shape.size)
    s.step = carve(arena, shape.size)
    s.history = carve(arena, 2 * MEMORY * shape.size)


cdef int evaluate(Loop* s, int request, Py_ssize_t stride) except -1 nogil:
    """Take a pass at the coefficients. True if they are valid."""
    cdef Py_ssize_t i
    cdef double total
    s.objective.evaluate(s.objective.context, s.coef, request, stride, s.sums)
    if s.penalty != NULL:
        s.penalty.share = 1.0 / stride
        add_penalty(s.penalty, s.coef, request, s.penalty.share, s.sums)
    total = s.sums[DEVIANCE] + s.sums[WEIGHT] + s.sums[CLOSENESS]
    for i in range(s.factor.n_free):
        total += s.sums[HEADER + s.factor.free[i]]
    return isfinite(total) != 0


cdef bint read_audit(Loop* s) noexcept nogil:
    """Take the columns' spreads, sqrt(sum x^4 / sum x^2), from an audited pass. False if they are unusable."""
    cdef Py_ssize_t j, size = s.objective.shape.size
    cdef const double* squares = s.sums + moments_at(s.objective.shape)
    cdef const double* fourths = squares + size
    s.fingerprint = s.sums[FINGERPRINT]
    for j in range(s.objective.known_slots, size):
        if isnan(squares[j]) or (s.is_free[j] and squares[j] > 0 and not 1e-280 < fourths[j] < 1e280):
            return False
        s.spread[j] = sqrt(fourths[j] / squares[j]) if s.is_free[j] and squares[j] > 0 else 1.0
    return True


cdef inline double* matrix_of(Loop* s) noexcept nogil:
    return s.sums + matrix_at(s.objective.shape)


cdef inline int stepping_matrix(Loop* s) noexcept nogil:
    return WITH_OBSERVED if s.objective.has_observed and not s.objective.canonical else WITH_EXPECTED


cdef inline bint is_smooth(Loop* s) noexcept nogil:
    return s.penalty == NULL or s.penalty.is_smooth


cdef double reach(Loop* s, const double* coef) noexcept nogil:
    """The most that any one of these coefficients adds to eta."""
    cdef Py_ssize_t j
    cdef double most = 0
    for j in range(s.objective.shape.size):
        most = max(most, fabs(coef[j]) * s.spread[j] * s.is_free[j])
    return most


cdef inline double sharpness(Loop* s) noexcept nogil:
    return s.objective.sharpness + 2 * s.sums[CLOSENESS]


cdef inline double typical_move(Loop* s) noexcept nogil:
    """The step's root mean square change in eta."""
    return sqrt(s.decrement / s.sums[WEIGHT]) if s.decrement > 0 else 0.0


cdef double rounding_floor(Loop* s) noexcept nogil:
    """The length of step that the rounding of eta alone can cause."""
    return 4 * EPSILON * (s.sums[ETA_SIZE] + reach(s, s.coef) + s.objective.sharpness) * sqrt(s.sums[WEIGHT])


cdef inline double rough_dispersion(Loop* s) noexcept nogil:
    """0 after a pass without the deviance."""
    cdef double total = min(s.sums[DEVIANCE], s.sums[PEARSON])
    return total / s.objective.observations if s.objective.free_dispersion else 1.0


cdef void remember(Loop* s, bint update) noexcept nogil:
    """Learn the curvature along the step just taken, for BFGS. `update` says that the sums hold the old matrix."""
    cdef Py_ssize_t j, size = s.objective.shape.size
    cdef double* moved = s.history + 2 * (s.pairs % MEMORY) * size
    cdef double* change = moved + size
    cdef double curvature = 0
    for j in range(size):
        if s.is_free[j]:
            curvature += (s.coef[j] - s.previous[j]) * (s.score[j] - s.sums[HEADER + j])
    if curvature > 0:
        for j in range(size):
            moved[j] = s.coef[j] - s.previous[j]
            change[j] = s.score[j] - s.sums[HEADER + j] if s.is_free[j] else 0.0
        if is_smooth(s):
            s.scales[s.pairs % MEMORY] = 1 / curvature
            s.pairs += 1
        elif update:
            update_matrix(s.penalty, matrix_of(s), moved, change, curvature)


cdef void newton_step(Loop* s) noexcept nogil:
    """step = H^-1 score, with H corrected by the remembered pairs (the two-loop recursion of L-BFGS)."""
    cdef Py_ssize_t size = s.objective.shape.size
    cdef int k, oldest = max(0, s.pairs - MEMORY)
    cdef double shares[MEMORY]
    cdef double* moved
    copy(s.step, s.score, size)
    for k in range(s.pairs - 1, oldest - 1, -1):
        moved = s.history + 2 * (k % MEMORY) * size
        shares[k % MEMORY] = s.scales[k % MEMORY] * dot(moved, s.step, size)
        add_multiple(s.step, -shares[k % MEMORY], moved + size, size)
    solve(&s.factor, s.step)
    for k in range(oldest, s.pairs):
        moved = s.history + 2 * (k % MEMORY) * size
        add_multiple(s.step, shares[k % MEMORY] - s.scales[k % MEMORY] * dot(moved + size, s.step, size), moved, size)
    s.decrement, s.l1_rise = dot(s.score, s.step, size), 0


cdef void propose(Loop* s) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(s.objective.shape.size):
        s.score[j] = s.sums[HEADER + j] if s.is_free[j] else 0.0
    if is_smooth(s):
        newton_step(s)
    else:
        s.penalty.noise, s.penalty.enough = rounding_floor(s) ** 2, 1e-2 * s.settings.tol ** 2 * rough_dispersion(s)
        s.decrement = proximal_step(s.penalty, matrix_of(s), s.is_free, s.coef, s.score, s.step, &s.l1_rise)
    s.decrement = at_least(s.decrement, 0)
    s.drift = sharpness(s) * max(reach(s, s.step), typical_move(s))


cdef bint adopt_matrix(Loop* s, int request) noexcept nogil:
    """Make the latest matrix the one to step with. False if it will not do.

    A proximal step can use a singular one, and an observed one that is convex wherever the step goes.
    """
    cdef Py_ssize_t j
    cdef double diagonal
    if is_smooth(s):
        return factorise(&s.factor, matrix_of(s))
    mirror(s.objective.shape, matrix_of(s))
    s.factor.least_pivot, s.penalty.is_factored, s.penalty.convexity = 1e-10, False, KNOWN
    if request & WITH_EXPECTED:
        return True
    for j in range(s.objective.shape.size):
        diagonal = matrix_of(s)[diagonal_index(s.objective.shape, j)]
        if s.is_free[j] and not (diagonal > 0 or diagonal == 0 == s.sums[HEADER + j]):
            return False
    s.penalty.convexity = ON_TRIAL
    propose(s)
    return s.penalty.convexity != REFUTED and squared_length(s.objective.shape, matrix_of(s), s.step) >= 0


cdef inline void move(Loop* s, double length) noexcept nogil:
    copy(s.coef, s.previous, s.objective.shape.size)
    add_multiple(s.coef, length, s.step, s.objective.shape.size)
    if not is_smooth(s):
        keep_in_bounds(s.penalty, s.coef)


cdef inline void take_step(Loop* s) noexcept nogil:
    copy(s.previous, s.coef, s.objective.shape.size)
    move(s, 1)


cdef int report(Loop* s, Py_ssize_t stride, double deviance, double dispersion) except -1 nogil:
    if s.objective.report != NULL:
        s.objective.report(s.objective.context, s.iterations, stride, deviance, sqrt(s.decrement / dispersion))
    return 0


cdef int search_line(Loop* s, int request, Py_ssize_t stride) except -1 nogil:
    """Go along the step until the deviance falls as it should, and leave the sums there. False if it never does."""
    cdef double before = s.sums[DEVIANCE], floor = rounding_floor(s), length = 1, rise, slope, gain
    cdef double noise = 1e-13 * fabs(before) + floor * (2 * sqrt(fabs(before)) + floor)
    cdef Py_ssize_t i, j
    s.met_edge = False
    take_step(s)
    for _ in range(100):
        if not evaluate(s, request, stride):
            s.met_edge = s.met_edge or s.sums[CLOSENESS] == INFINITY
            if s.met_edge and s.settings.patience < 0 and stride == 1:
                move(s, 0)
                return False
            length *= 0.5 if s.sums[CLOSENESS] == INFINITY and length > 1e-2 else 0.1
        else:
            rise, gain, slope = s.sums[DEVIANCE] - before, 2 * length * s.decrement, -s.l1_rise
            if gain > 10 * noise:
                if rise <= -0.05 * gain:
                    break
                length *= min(0.5, max(0.1, 0.5 * gain / (rise + gain)))
            else:  # the deviance cannot tell; the score still can
                for i in range(s.factor.n_free):
                    j = s.factor.free[i]
                    slope += s.sums[HEADER + j] * s.step[j]
                if rise <= 10 * noise and (slope >= -0.9 * s.decrement or s.decrement <= floor * floor):
                    break
                length *= 0.5 if slope >= 0 else min(0.5, max(0.1, s.decrement / (s.decrement - slope)))
        move(s, length)
    else:
        move(s, 0)
        return False
    s.drift *= length
    return True
