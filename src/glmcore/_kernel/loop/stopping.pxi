# When the loop has converged, and when it will not.

cdef enum:
    USUAL_ITERATIONS = 20  # a fit that has a maximum seldom needs more, so that a diagnosis is worth its cost
    MOST_LONG_STEPS = 8    # in a row; a poor start takes fewer before Newton's method speeds up
    MOST_BOUNDARIES = 6    # that steps may meet on the way to a maximum inside

cdef double TOL_MARGIN = 0.5          # the share of the tolerance that an error, being only estimated, may take
cdef double LOOSE_CHANGE = 0.03       # a weight change after which a matrix can still prove the coefficients
cdef double STALLED = 0.25            # the least share of the last weight change that one from rounding is
cdef double DOUBTFUL_ERROR = 1e-3     # of an old matrix, above which its last step is checked against the new
cdef double LONG_STEP = 0.1           # a weight change
cdef double SLOW_SHRINKING = 0.6      # the share of the last that a long step is
cdef double FELT_BY_FEW = 0.02        # a typical weight change, beside the largest


cdef void follow_trend(Loop* loop) noexcept nogil:
    cdef Trend* trend = &loop.trend
    trend.earlier_change = trend.weight_change
    trend.weight_change = loop.step.weight_change
    trend.was_rounding = trend.is_rounding
    trend.is_rounding = step_is_rounding(loop)
    trend.boundaries_met += loop.step.met_boundary
    if trend.weight_change > max(LONG_STEP, SLOW_SHRINKING * trend.earlier_change):
        trend.long_steps += 1
    else:
        trend.long_steps = 0


cdef inline double unseen_change(const Loop* loop) noexcept nogil:
    """The weight change between the last pass that the goal rests on and the end of the step."""
    return loop.step.weight_change + (0.0 if loop.options.goal == LOCATION else loop.information_age)


cdef inline bint information_will_hold(const Loop* loop) noexcept nogil:
    """Whether the goal needs no other matrix at the end of the step."""
    cdef double allowed = loop.options.change_tol
    return unseen_change(loop) <= (max(allowed, LOOSE_CHANGE) if loop.options.goal == COEFFICIENTS else allowed)


cdef inline bint is_precise(const Loop* loop, double length, double relative_error) noexcept nogil:
    """Whether a last step of that length and error leaves the coefficients within the tolerance."""
    return length * min(relative_error, 1.0) <= TOL_MARGIN * loop.options.tol * sqrt(loop.dispersion)


cdef inline bint has_stalled_in_rounding(const Loop* loop) noexcept nogil:
    """Whether two steps in a row were only rounding, and the second no shorter. A perfect fit ends so."""
    cdef const Trend* trend = &loop.trend
    cdef bint is_stalled = STALLED * trend.earlier_change < trend.weight_change < loop.options.rounding_change
    return loop.request & WITH_EXPECTED and trend.is_rounding and trend.was_rounding and is_stalled


cdef inline bint keeps_digits_of_loss(const Loop* loop) noexcept nogil:
    return loop.step.decrement <= loop.options.most_subtracted * size_of_loss(loop)


cdef double compare_with_new_matrix(Loop* loop) noexcept nogil:
    """Adopt the matrix in the sums, and return the relative distance of the proposed step from that matrix's own.

    The rate at which steps have shrunk says nothing of a direction that they are only now coming to.
    """
    cdef double* difference = loop.scratch
    if not adopt_matrix(loop):
        loop.curvature.may_be_kept = False
        return INFINITY
    copy(difference, loop.step.score, size_of(loop))
    solve(&loop.curvature.factor, difference)
    add_multiple(difference, -1, loop.step.direction, size_of(loop))
    return sqrt(at_least(squared_length(loop.objective.shape, matrix_of(loop), difference), 0) / loop.step.decrement)


cdef bint has_converged(Loop* loop) noexcept nogil:
    """Whether the proposed step can be the last: it moves the information too little to matter, and errs too little.

    A step from an old matrix is first checked against the new one, which that adopts.
    """
    cdef const Curvature* curvature = &loop.curvature
    cdef double error = curvature.error + unseen_change(loop)
    if has_stalled_in_rounding(loop):
        return True
    if not (loop.request & WITH_DEVIANCE and information_will_hold(loop)):
        return False
    if step_is_rounding(loop):
        return True
    if loop.request & WITH_MATRIX and not curvature.is_from_sums and curvature.error > DOUBTFUL_ERROR:
        error = max(error, compare_with_new_matrix(loop))
    return keeps_digits_of_loss(loop) and is_precise(loop, sqrt(loop.step.uncut_decrement), error)


cdef inline bint step_is_felt_by_few(const Loop* loop) noexcept nogil:
    """Under separation a step stays as long in eta, while the rows that it moves lose their weight."""
    return sharpness(loop) * typical_move(loop) < FELT_BY_FEW * loop.step.weight_change


cdef bint is_diverging(const Loop* loop) noexcept nogil:
    """Whether to hand over for a diagnosis. That needs the latest matrix, and a false alarm costs only time."""
    cdef const Trend* trend = &loop.trend
    if loop.iterations < loop.options.patience or not loop.request & WITH_MATRIX:
        return False
    if loop.iterations >= USUAL_ITERATIONS or trend.boundaries_met >= MOST_BOUNDARIES:
        return True
    return trend.long_steps >= MOST_LONG_STEPS or (trend.long_steps > 0 and step_is_felt_by_few(loop))
