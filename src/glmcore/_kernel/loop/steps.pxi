# From the latest pass to the next step, with a new matrix or the old one.

cdef double LONGEST_OLD_STEP = 2     # a weight change, beyond which an old matrix is not believed
cdef double SLOWEST_OLD_STEP = 0.8   # nor is it if a step is this share of the last
cdef double CORRECTED_ERROR = 0.5    # the least share of a matrix's error that a few remembered steps leave


cdef int propose_step(Loop* loop) except -1 nogil:
    """Solve for the step from the latest score, and measure it."""
    mask_score(loop)
    loop.step.uncut_decrement = 0
    loop.system.solve(loop)
    loop.step.decrement = at_least(loop.step.decrement, 0)
    loop.step.uncut_decrement = at_least(loop.step.decrement, loop.step.uncut_decrement)
    loop.step.was_taken = False
    return 0


cdef inline bint has_curvature_itself(const Loop* loop) noexcept nogil:
    cdef int exact = WITH_OBSERVED if loop.objective.has_expected else WITH_MATRIX
    return loop.objective.expected_is_curvature or (loop.request & exact and not loop.request & FLOORED)


cdef bint adopt_matrix(Loop* loop) noexcept nogil:
    """Make the matrix in the sums the one to step with. False if it will not do."""
    cdef Curvature* curvature = &loop.curvature
    curvature.is_from_sums = loop.system.adopt(loop)
    if has_curvature_itself(loop):
        curvature.error = EPSILON / curvature.factor.least_pivot * free_count(loop)
    else:  # it may be off by a large factor
        curvature.error = UNTRUSTED
    if has_curvature_itself(loop) or loop.request & WITH_OBSERVED:
        curvature.remembered = 0  # they go on correcting only the expected information
    curvature.adopted_error = curvature.error
    curvature.weight = loop.sums[WEIGHT]
    return curvature.is_from_sums


cdef int sum_first_matrix(Loop* loop) except -1 nogil:
    """Take the first exact pass, nearer the origin if the subsamples have misled. Returns whether it is valid."""
    cdef bint may_be_last = loop.options.start_is_close and not loop.origin.has_sample
    evaluate(loop, final_pass() if may_be_last else newton_pass(loop))
    loop.curvature.error = UNTRUSTED
    if loop.origin.has_sample and loop.columns_are_usable and not loop.options.start_is_close:
        if not (loop.is_valid if loop.objective.is_least_squares else fits_tolerably(loop) and not is_too_heavy(loop)):
            retreat(loop, 1)
            evaluate(loop, newton_pass(loop))
    return loop.is_valid and loop.columns_are_usable


cdef int take_first_pass(Loop* loop) except -1 nogil:
    """For the score alone, if a subsample's matrix can stand for that of all rows. Returns whether it is valid."""
    cdef bint has_matrix = loop.origin.has_sample and loop.curvature.error < UNTRUSTED and loop.objective.has_observed
    if has_matrix and not loop.objective.is_least_squares and evaluate(loop, SCORE) and not is_too_heavy(loop):
        scale_matrix(loop)
        return True
    return sum_first_matrix(loop)


cdef int quasi_newton_step(Loop* loop) except -1 nogil:
    """Propose a step with the old matrix, and return whether it can be trusted."""
    cdef Curvature* curvature = &loop.curvature
    cdef bint follows_step = loop.step.was_taken
    cdef double last_decrement = loop.step.decrement
    cdef double rate = 0
    if follows_step:
        loop.system.learn(loop)
    propose_step(loop)
    curvature.passes_kept += 1
    if follows_step:
        rate = sqrt(loop.step.decrement / last_decrement)
        curvature.error = max(rate, CORRECTED_ERROR * curvature.adopted_error)
    if step_is_rounding(loop):
        return True
    if not rate < SLOWEST_OLD_STEP:
        curvature.may_be_kept = False
    return rate < SLOWEST_OLD_STEP and loop.step.weight_change < LONGEST_OLD_STEP


cdef inline bint should_adopt(const Loop* loop) noexcept nogil:
    """The expected information steers only if it is the curvature too, or if nothing better is at hand."""
    return has_curvature_itself(loop) or loop.curvature.error >= UNTRUSTED or not is_smooth(loop)


cdef inline int safer_pass(const Loop* loop) noexcept nogil:
    """What to sum when the observed information is not positive definite.

    The expected information would do, but it can be far too small for a row whose mean is far too low. One such row,
    however light, then overshoots and cuts every other's step short. So it is the last resort.
    """
    return last_resort(loop) if loop.request & FLOORED else newton_pass(loop) | FLOORED


cdef int newton_step(Loop* loop) except -1 nogil:
    """Propose a step after a pass with a matrix. False if even the expected information is singular."""
    if loop.step.was_taken:
        loop.system.learn(loop)
    if should_adopt(loop):
        while not adopt_matrix(loop):
            if is_last_resort(loop) or not evaluate(loop, safer_pass(loop)):
                return False
    propose_step(loop)
    follow_trend(loop)
    return True


cdef double dispersion_after_step(const Loop* loop) noexcept nogil:
    """The dispersion that standard errors will have, erring low."""
    cdef double left = min(loss_of(loop), loop.sums[PEARSON]) - loop.step.decrement
    cdef double fitted = free_count(loop) if is_smooth(loop) else 0  # a lasso may have more columns than rows
    return at_least(left, 0) / max(loop.objective.observations - fitted, 1.0)


cdef int solve_for_step(Loop* loop) except -1 nogil:
    """Propose the next step, summing a new matrix first if the old one has failed. False if there is no step."""
    if loop.step.was_taken:
        loop.curvature.error += loop.step.weight_change
        if not loop.request & WITH_MATRIX:
            loop.information_age += loop.step.weight_change
    if not (loop.request & WITH_MATRIX or quasi_newton_step(loop)):
        if not (evaluate(loop, newton_pass(loop)) if loop.is_audited else sum_first_matrix(loop)):
            return False
    if loop.request & WITH_MATRIX and not newton_step(loop):
        return False
    if loop.objective.free_dispersion and loop.request & WITH_DEVIANCE:
        loop.dispersion = dispersion_after_step(loop)
    loop.iterations += 1
    report(loop, 1)
    return True
