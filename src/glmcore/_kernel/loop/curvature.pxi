# The matrix that the loop steps with, whichever linear system holds it.

cdef int propose_step(Loop* loop) except -1 nogil:
    """Solve for the step from the latest score, and measure it."""
    mask_score(loop)
    loop.system.solve(loop)
    loop.step.decrement = at_least(loop.step.decrement, 0)
    loop.step.was_taken = False
    return 0


cdef inline bint has_curvature_itself(const Loop* loop) noexcept nogil:
    return loop.objective.canonical or (loop.request & WITH_OBSERVED and not loop.request & FLOORED)


cdef bint adopt_matrix(Loop* loop) noexcept nogil:
    """Make the matrix in the sums the one to step with. False if it will not do."""
    cdef Curvature* curvature = &loop.curvature
    curvature.is_from_sums = loop.system.adopt(loop)
    if has_curvature_itself(loop):
        curvature.error = EPSILON / curvature.factor.least_pivot * free_count(loop)
    else:  # it may be off by a large factor
        curvature.error = 1
    if loop.objective.canonical or loop.request & WITH_OBSERVED:  # they go on correcting only the expected information
        curvature.remembered = 0
    curvature.adopted_error = curvature.error
    curvature.weight = loop.sums[WEIGHT]
    return curvature.is_from_sums
