# Getting close cheaply, by Newton's method on growing subsamples.
# This only ever gives a better start and a first matrix. Passes over all rows decide the rest.

cdef enum:
    ROWS_PER_COEFFICIENT = 20   # in the smallest subsample
    FEWEST_TILES = 4            # likewise
    FEWEST_LIVE_ROWS = 4        # a coefficient, once rows of weight 0 are left out
    GROWTH = 6                  # from one subsample to the next: all before the last add a fifth to its cost
    MOST_SAMPLE_STEPS = 10      # a subsample that needs more is separated, or no guide
    MOST_SAMPLE_BOUNDARIES = 3  # a subsample whose steps meet so many has its maximum on one
    USUAL_STRIDE = 8            # of the last subsample
    FINE_STRIDE = 4             # where its better matrix saves a pass
    # Steps shrink slowly with fewer rows a coefficient than this, so that a better matrix saves a pass.
    ROWS_FOR_FAST_STEPS = 3000
    CHEAP_MATRIX = 5            # a price below which that better matrix costs less than the pass that it saves

cdef double INFORMED = 16         # rows' worth of information, below which a column's entry in the matrix is noise
cdef double PRIOR_ROWS = 4        # at the origin, against which a rare level's estimate is weighed
cdef double NEAR_MAXIMUM = 20     # a decrement for each coefficient, within which one more step reaches the noise
cdef double NEARLY_LINEAR = 0.3   # a typical weight change, within which it does so too
cdef double WITHIN_NOISE = 4      # a decrement for each coefficient that chance alone would give
cdef double TOO_NOISY = 0.4       # a variance of the log weights, from the subsample's own error, that spoils a start
cdef double TOO_DEVIANT = 3       # times the origin's deviance a row
cdef double TOO_HEAVY = 4         # times the subsample's mean working weight


cdef double sample_dispersion(const Loop* loop) noexcept nogil:
    cdef double dispersion = loop.sums[PEARSON] / loop.sums[COUNT] if loop.objective.has_deviance else 1.0
    return dispersion if loop.objective.free_dispersion else min(dispersion, 1.0)


cdef inline bint is_held_at_zero(const Loop* loop, Py_ssize_t j) noexcept nogil:
    if is_smooth(loop) or loop.coef[j] != 0:
        return False
    return fabs(score_of(loop)[j]) < loop.penalty.share * loop.penalty.l1[j]


cdef bint damp_rare_columns(Loop* loop, double row_information) noexcept nogil:
    """Add about one row's information to each column, so that one which is rare in the subsample moves little.

    Returns whether every column that can move has far more information than that.
    """
    cdef Py_ssize_t i, j
    cdef double* diagonal
    cdef double damping
    cdef bint is_informed = True
    for i in range(free_count(loop)):
        j = loop.curvature.factor.free[i]
        diagonal = diagonal_of(loop, j)
        damping = row_information * loop.spread[j] ** 2
        if not (diagonal[0] > INFORMED * damping or is_held_at_zero(loop, j)):
            is_informed = False
        if damping > 0:
            diagonal[0] += damping * damping / (damping + fabs(diagonal[0]))
    return is_informed


cdef void shrink_rare_levels(Loop* loop, double row_information) noexcept nogil:
    """A level's estimate from a few events is a worse start than none, so it is drawn towards the origin."""
    cdef double prior = PRIOR_ROWS * row_information
    cdef Py_ssize_t j
    for j in range(1, size_of(loop)):
        if loop.is_free[j] and loop.spread[j] == 1:  # as for a dummy; any other column loses only a little of its start
            loop.coef[j] += (loop.origin.coef[j] - loop.coef[j]) * prior / (prior + fabs(diagonal_of(loop, j)[0]))


cdef inline bint fits_tolerably(const Loop* loop) noexcept nogil:
    """Rows that a subsample missed can carry most of the deviance, which Newton's method would be slow to undo."""
    cdef double most = loop.origin.deviance * loop.sums[COUNT]
    most += (TOO_DEVIANT - 1) * (most if loop.objective.has_deviance else loop.sums[WEIGHT])
    return loop.is_valid and not loss_of(loop) > most


cdef inline bint is_too_heavy(const Loop* loop) noexcept nogil:
    """Whether all rows have far more working weight than the subsample foretold."""
    return not loop.sums[WEIGHT] <= TOO_HEAVY * loop.origin.mean_weight * loop.objective.rows_to_sample


cdef int retreat(Loop* loop, Py_ssize_t stride) except -1 nogil:
    """Go back from a subsample's maximum towards the origin: a fifth of the way, then half the rest, then all of it."""
    cdef Py_ssize_t j
    cdef double kept
    for kept in (0.8, 0.5, 0.0):
        for j in range(size_of(loop)):
            loop.coef[j] = loop.origin.coef[j] + kept * (loop.coef[j] - loop.origin.coef[j])
        if kept > 0 and evaluate_sample(loop, WITH_DEVIANCE, stride) and fits_tolerably(loop):
            break
    return 0


cdef int enter_sample(Loop* loop, Py_ssize_t stride) except -1 nogil:
    """Take the first pass over a subsample, at coefficients that suit it. False if it is of no use."""
    evaluate_sample(loop, newton_pass(loop) | WITH_AUDIT, stride)
    if not read_spreads(loop) or loop.sums[COUNT] < FEWEST_LIVE_ROWS * free_count(loop):
        return False
    if not loop.origin.has_sample:
        loop.origin.deviance = loss_of(loop) / loop.sums[COUNT]
    elif not fits_tolerably(loop):
        retreat(loop, stride)
        evaluate_sample(loop, newton_pass(loop), stride)
    return loop.is_valid


cdef bint has_too_few_events(const Loop* loop, double row_information) noexcept nogil:
    """Whether the subsample's maximum is no better than the start."""
    cdef bint is_within_noise = loop.step.decrement <= WITHIN_NOISE * free_count(loop) * loop.dispersion
    return is_within_noise and free_count(loop) * row_information > TOO_NOISY * loop.sums[WEIGHT]


cdef bint step_reaches_noise(const Loop* loop) noexcept nogil:
    if loop.objective.is_least_squares:
        return True
    cdef bint is_near = loop.step.decrement <= NEAR_MAXIMUM * free_count(loop) * loop.dispersion
    return is_near and typical_sharpness(loop) * typical_move(loop) <= NEARLY_LINEAR


cdef int fit_sample(Loop* loop, Py_ssize_t stride) except -1 nogil:
    """Move to within the subsample's noise of its maximum, and leave its matrix adopted. False if it is of no use."""
    cdef double row_information
    cdef int boundaries_met = 0
    cdef bint is_informed
    if not enter_sample(loop, stride):
        return False
    for _ in range(MOST_SAMPLE_STEPS):
        loop.dispersion = sample_dispersion(loop)
        row_information = loop.dispersion * typical_sharpness(loop) ** 2
        is_informed = damp_rare_columns(loop, row_information)
        if not adopt_matrix(loop):
            if is_last_resort(loop):
                return False
            evaluate_sample(loop, last_resort(loop), stride)
            continue
        if is_informed and loop.request & newton_pass(loop) & WITH_MATRIX and not loop.request & FLOORED:
            loop.curvature.error = sqrt(free_count(loop) / loop.sums[COUNT])
        else:
            loop.curvature.error = UNTRUSTED
        if loop.options.start_is_close:
            return True
        propose_step(loop)
        report(loop, stride)
        if has_too_few_events(loop, row_information):
            return False
        if step_reaches_noise(loop):
            take_step(loop)
            if not is_informed and is_smooth(loop):
                shrink_rare_levels(loop, row_information)
            return True
        if not search_line(loop, newton_pass(loop), stride):
            return False
        boundaries_met += loop.step.met_boundary
        if boundaries_met == MOST_SAMPLE_BOUNDARIES and loop.options.stop_at_boundary:
            return False
    return False


cdef Py_ssize_t finest_stride(const Loop* loop) noexcept nogil:
    cdef const Objective* objective = &loop.objective
    cdef bint has_few_rows = objective.rows_to_sample < ROWS_FOR_FAST_STEPS * free_count(loop)
    cdef bint is_slow = has_few_rows or not objective.expected_is_curvature
    if is_slow and objective.matrix_price < CHEAP_MATRIX and not loop.options.start_is_close:
        return FINE_STRIDE
    return USUAL_STRIDE


cdef Py_ssize_t first_stride(const Loop* loop) noexcept nogil:
    """The stride of the smallest subsample that is worth fitting, or 0 if there is none."""
    cdef double enough = max(ROWS_PER_COEFFICIENT * free_count(loop), FEWEST_TILES * TILE)
    cdef Py_ssize_t stride = finest_stride(loop)
    cdef bint needs_one_pass = loop.options.start_is_close and loop.objective.is_least_squares
    if needs_one_pass or loop.objective.rows_to_sample < stride * enough:
        return 0
    while loop.objective.rows_to_sample >= GROWTH * stride * enough and not loop.options.start_is_close:
        stride *= GROWTH
    return stride


cdef int start_from_subsamples(Loop* loop) except -1 nogil:
    """Fit each subsample from the last one's maximum."""
    cdef Py_ssize_t stride = first_stride(loop)
    cdef double* fallback = loop.origin.fallback
    while stride >= finest_stride(loop):
        copy(fallback, loop.coef, size_of(loop))
        if fit_sample(loop, stride):
            loop.origin.has_sample = True
            if loop.objective.is_least_squares:  # one exact step will finish it from anywhere
                break
        else:
            copy(loop.coef, fallback, size_of(loop))
            loop.curvature.error = UNTRUSTED
        stride //= GROWTH
    if loop.origin.has_sample:
        loop.origin.mean_weight = loop.sums[WEIGHT] / loop.sums[COUNT]
    if not loop.objective.free_dispersion:
        loop.dispersion = 1
    loop.curvature.adopted_error = loop.curvature.error
    loop.step.was_taken = False
    loop.step.met_boundary = False
    return 0
