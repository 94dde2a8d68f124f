# The matrix that the loop steps with, and its step: Newton's, or a proximal one under an l1 term or bounds.

# A proximal step has no factor of the whole matrix to measure. It takes the conditioning to be as poor as is allowed.
cdef double PROXIMAL_PIVOT = 1e-10
cdef double PROXIMAL_TOL = 0.1  # the error that coordinate descent may leave, as a share of the loop's tolerance


cdef void remember_step(Loop* loop) noexcept nogil:
    """Learn the curvature along the step just taken, for BFGS."""
    cdef Curvature* curvature = &loop.curvature
    cdef Py_ssize_t j, size = size_of(loop)
    cdef int place = curvature.remembered % REMEMBERED_STEPS
    cdef double* moved = curvature.history + 2 * place * size
    cdef double* fall = moved + size
    cdef double product = 0
    for j in range(size):
        if loop.is_free[j]:
            product += (loop.coef[j] - loop.step.start[j]) * (loop.step.score[j] - score_of(loop)[j])
    if not product > 0:
        return
    for j in range(size):
        moved[j] = loop.coef[j] - loop.step.start[j]
        fall[j] = loop.step.score[j] - score_of(loop)[j] if loop.is_free[j] else 0.0
    if is_smooth(loop):
        curvature.scales[place] = 1 / product
        curvature.remembered += 1
    elif not loop.request & WITH_MATRIX:  # a proximal step reads the matrix itself, and the sums still hold the old one
        update_matrix(loop.penalty, matrix_of(loop), moved, fall, product)


cdef void newton_direction(Loop* loop) noexcept nogil:
    """Solve for the score, with the matrix corrected by the remembered steps (the two-loop recursion of L-BFGS)."""
    cdef Curvature* curvature = &loop.curvature
    cdef Py_ssize_t size = size_of(loop)
    cdef int k, place, oldest = max(0, curvature.remembered - REMEMBERED_STEPS)
    cdef double shares[REMEMBERED_STEPS]
    cdef double* direction = loop.step.direction
    cdef double* moved
    copy(direction, loop.step.score, size)
    for k in range(curvature.remembered - 1, oldest - 1, -1):
        place = k % REMEMBERED_STEPS
        moved = curvature.history + 2 * place * size
        shares[place] = curvature.scales[place] * dot(moved, direction, size)
        add_multiple(direction, -shares[place], moved + size, size)
    solve(&curvature.factor, direction)
    for k in range(oldest, curvature.remembered):
        place = k % REMEMBERED_STEPS
        moved = curvature.history + 2 * place * size
        shares[place] -= curvature.scales[place] * dot(moved + size, direction, size)
        add_multiple(direction, shares[place], moved, size)
    loop.step.decrement = dot(loop.step.score, direction, size)
    loop.step.l1_rise = 0


cdef void proximal_direction(Loop* loop) noexcept nogil:
    cdef Step* step = &loop.step
    cdef double dispersion = 1
    if loop.objective.free_dispersion:  # 0 after a pass without the deviance, which asks for an exact step
        dispersion = min(loop.sums[DEVIANCE] + loop.sums[PENALTY], loop.sums[PEARSON]) / loop.objective.observations
    loop.penalty.noise = rounding_floor(loop) ** 2
    loop.penalty.enough = (PROXIMAL_TOL * loop.options.tol) ** 2 * dispersion
    step.decrement = proximal_step(loop.penalty, matrix_of(loop), loop.is_free, loop.coef, step.score, step.direction,
                                   &step.l1_rise)


cdef void propose_step(Loop* loop) noexcept nogil:
    """Solve for the step from the latest score, and measure it."""
    cdef Step* step = &loop.step
    cdef Py_ssize_t j
    for j in range(size_of(loop)):
        step.score[j] = score_of(loop)[j] if loop.is_free[j] else 0.0
    if is_smooth(loop):
        newton_direction(loop)
    else:
        proximal_direction(loop)
    step.decrement = at_least(step.decrement, 0)
    step.weight_change = sharpness(loop) * max(largest_term(loop, step.direction), typical_move(loop))
    step.was_taken = False


cdef bint suits_proximal_step(Loop* loop) noexcept nogil:
    """A singular matrix will do, and so will an observed one that is convex wherever the step goes."""
    cdef Py_ssize_t j
    cdef double diagonal
    mirror(loop.objective.shape, matrix_of(loop))
    loop.curvature.factor.least_pivot = PROXIMAL_PIVOT
    loop.penalty.is_factored = False
    loop.penalty.convexity = KNOWN
    if loop.request & WITH_EXPECTED:
        return True
    for j in range(size_of(loop)):
        diagonal = diagonal_of(loop, j)[0]
        if loop.is_free[j] and not (diagonal > 0 or diagonal == 0 == score_of(loop)[j]):
            return False
    loop.penalty.convexity = ON_TRIAL
    propose_step(loop)
    if loop.penalty.convexity == REFUTED:
        return False
    return squared_length(loop.objective.shape, matrix_of(loop), loop.step.direction) >= 0


cdef inline bint has_curvature_itself(const Loop* loop) noexcept nogil:
    return loop.objective.canonical or (loop.request & WITH_OBSERVED and not loop.request & FLOORED)


cdef bint adopt_matrix(Loop* loop) noexcept nogil:
    """Make the matrix in the sums the one to step with. False if it will not do."""
    cdef Curvature* curvature = &loop.curvature
    if is_smooth(loop):
        curvature.is_from_sums = factorise(&curvature.factor, matrix_of(loop))
    else:
        curvature.is_from_sums = suits_proximal_step(loop)
    if has_curvature_itself(loop):
        curvature.error = EPSILON / curvature.factor.least_pivot * free_count(loop)
    else:  # it may be off by a large factor
        curvature.error = 1
    if loop.objective.canonical or loop.request & WITH_OBSERVED:  # they go on correcting only the expected information
        curvature.remembered = 0
    curvature.adopted_error = curvature.error
    return curvature.is_from_sums


cdef void scale_matrix(Loop* loop, double scale) noexcept nogil:
    """Make the adopted matrix that many times larger."""
    if is_smooth(loop):
        scale_factor(&loop.curvature.factor, scale)
        return
    scale_vector(matrix_of(loop), scale, matrix_size(loop.objective.shape))
    loop.penalty.is_factored = False
