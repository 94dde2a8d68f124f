# What the loop leaves behind when it stops.

cdef double CENTRING_ERROR = 1e-13  # beside a column's centre: a column that varies less is only rounding


cdef bint inverse_is_trusted(const Loop* loop) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double variance
    for i in range(free_count(loop)):
        j = loop.curvature.factor.free[i]
        variance = loop.inverse[diagonal_index(loop.objective.shape, j)]
        if not variance * diagonal_of(loop, j)[0] <= loop.options.most_inflation:
            return False
        # Centring can leave nothing of a column but its rounding errors, which look well conditioned.
        if loop.options.checks_rank and variance * loop.sums[WEIGHT] * (CENTRING_ERROR * loop.centre[j]) ** 2 > 1:
            return False
    return True


cdef void take_last_step(Loop* loop) noexcept nogil:
    """Move the sums to its end by the quadratic model, without a pass."""
    cdef double* sums = loop.sums
    cdef double before = sums[DEVIANCE]
    cdef double loss = loss_of(loop) - loop.step.decrement
    take_step(loop)
    if loop.step.end_score != NULL:
        add_multiple(score_of(loop), 1, loop.step.end_score, size_of(loop))
        add_multiple(score_of(loop), -1, loop.step.score, size_of(loop))
    if loop.penalty != NULL:
        # A smooth penalty stays in the matrix, whose inverse is then the posterior covariance.
        sums[PENALTY] = add_penalty(loop.penalty, loop.coef, SCORE if is_smooth(loop) else WITH_MATRIX, -1, sums)
    sums[DEVIANCE] = at_least(loss - sums[PENALTY], 0 if loop.objective.has_deviance else -INFINITY)
    sums[PEARSON] = at_least(sums[PEARSON] - (before - sums[DEVIANCE]), 0)


cdef int finish(Loop* loop) noexcept nogil:
    """Take the last step, and invert the information if that is the goal. Returns CONVERGED or SINGULAR."""
    cdef Curvature* curvature = &loop.curvature
    take_last_step(loop)
    if loop.options.goal < COVARIANCE:
        return CONVERGED
    if not (curvature.is_from_sums or factorise(&curvature.factor, matrix_of(loop))):
        return SINGULAR
    invert(&curvature.factor, loop.inverse)
    return CONVERGED if inverse_is_trusted(loop) else SINGULAR


cdef int why_no_step(const Loop* loop) noexcept nogil:
    if not loop.columns_are_usable:
        return NOT_FINITE
    return SINGULAR if loop.is_valid else INVALID_START


cdef int why_blocked(Loop* loop) except -1 nogil:
    """Where a diagnosis will follow, this leaves it the sums at the last coefficients that were valid."""
    if loop.step.met_boundary and loop.options.stop_at_boundary and loop.columns_are_usable:
        return AT_BOUNDARY
    evaluate(loop, final_pass())
    return BLOCKED if loop.columns_are_usable else NOT_FINITE
