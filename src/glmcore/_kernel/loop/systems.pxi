# The kernel's two linear systems. CHOLESKY gives Newton's step, and corrects an old factor by L-BFGS.
# PROXIMAL gives the step that respects an l1 term and bounds, and corrects the matrix itself by BFGS.

# A proximal step has no factor of the whole matrix to measure. It takes the conditioning to be as poor as is allowed.
cdef double PROXIMAL_PIVOT = 1e-10
cdef double PROXIMAL_TOL = 0.1     # the error that coordinate descent may leave, as a share of the loop's tolerance
cdef double PROXIMAL_SHARE = 0.3   # or, on a path, of the error that the matrix itself causes,
cdef double ROUGHEST_MATRIX = 0.1  # taken as at most this
cdef double FACTORING_COST = 1.0 / 90  # nanoseconds for each coefficient and entry of the matrix, at 30 GFLOP/s


cdef void mask_score(Loop* loop) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size_of(loop)):
        loop.step.score[j] = score_of(loop)[j] if loop.is_free[j] else 0.0


cdef inline double weight_change_of(const Loop* loop) noexcept nogil:
    return sharpness(loop) * max(largest_term(loop, loop.step.direction), typical_move(loop))


cdef double curvature_along_step(const Loop* loop) noexcept nogil:
    """The step just taken, times the fall in the score along it."""
    cdef Py_ssize_t j
    cdef double product = 0
    for j in range(size_of(loop)):
        if loop.is_free[j]:
            product += (loop.coef[j] - loop.step.start[j]) * (loop.step.score[j] - score_of(loop)[j])
    return product


cdef void record_step(const Loop* loop, double* moved, double* fall) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size_of(loop)):
        moved[j] = loop.coef[j] - loop.step.start[j]
        fall[j] = loop.step.score[j] - score_of(loop)[j] if loop.is_free[j] else 0.0


cdef bint adopt_cholesky(Loop* loop) noexcept nogil:
    return factorise(&loop.curvature.factor, matrix_of(loop))


cdef int solve_newton(Loop* loop) except -1 nogil:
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
    loop.step.weight_change = weight_change_of(loop)
    return 0


cdef void remember_step(Loop* loop) noexcept nogil:
    cdef Curvature* curvature = &loop.curvature
    cdef int place = curvature.remembered % REMEMBERED_STEPS
    cdef double* moved = curvature.history + 2 * place * size_of(loop)
    cdef double product = curvature_along_step(loop)
    if product > 0:
        record_step(loop, moved, moved + size_of(loop))
        curvature.scales[place] = 1 / product
        curvature.remembered += 1


cdef void scale_cholesky(Loop* loop, double scale) noexcept nogil:
    scale_factor(&loop.curvature.factor, scale)


cdef void take_proximal_step(Loop* loop) noexcept nogil:
    cdef Step* step = &loop.step
    cdef Penalty* penalty = loop.penalty
    cdef double dispersion = 1
    if loop.objective.free_dispersion:  # 0 after a pass without the deviance, which asks for an exact step
        dispersion = min(loop.sums[DEVIANCE] + loop.sums[PENALTY], loop.sums[PEARSON]) / loop.objective.observations
    penalty.noise = rounding_floor(loop) ** 2
    penalty.enough = (PROXIMAL_TOL * loop.options.tol) ** 2 * dispersion
    if penalty.is_on_path:
        penalty.relative = (PROXIMAL_SHARE * min(loop.curvature.error, ROUGHEST_MATRIX)) ** 2
    step.decrement = proximal_step(penalty, matrix_of(loop), loop.is_free, loop.coef, step.score, step.direction)
    step.l1_rise = l1_rise_of(penalty, loop.coef, step.direction)
    step.end_score = penalty.slack


cdef int solve_proximal(Loop* loop) except -1 nogil:
    take_proximal_step(loop)
    loop.step.weight_change = weight_change_of(loop)
    return 0


cdef bint adopt_proximal(Loop* loop) noexcept nogil:
    """A singular matrix will do, and so will an observed one that is convex wherever the step goes."""
    cdef Py_ssize_t j
    cdef double diagonal
    mirror(loop.objective.shape, matrix_of(loop))
    loop.curvature.factor.least_pivot = PROXIMAL_PIVOT
    loop.penalty.is_factored = False
    loop.penalty.convexity = KNOWN
    if is_last_resort(loop):
        return True
    for j in range(size_of(loop)):
        diagonal = diagonal_of(loop, j)[0]
        if loop.is_free[j] and not (diagonal > 0 or diagonal == 0 == score_of(loop)[j]):
            return False
    loop.penalty.convexity = ON_TRIAL
    mask_score(loop)
    take_proximal_step(loop)
    if loop.penalty.convexity == REFUTED:
        return False
    return squared_length(loop.objective.shape, matrix_of(loop), loop.step.direction) >= 0


cdef void scale_proximal(Loop* loop, double scale) noexcept nogil:
    cdef Penalty* penalty = loop.penalty
    scale_vector(matrix_of(loop), scale, matrix_size(loop.objective.shape))
    if penalty.is_factored:
        scale_factor(&penalty.factor, scale)


cdef void update_proximal(Loop* loop) noexcept nogil:
    """An old matrix serves far longer if it follows the total weight.

    An update must repay a new factorisation. It would also spoil a matrix that may yet be returned as the information.
    """
    cdef bint may_be_returned = loop.options.goal >= INFORMATION and loop.information_age <= loop.options.change_tol
    cdef Curvature* curvature = &loop.curvature
    cdef double* moved = curvature.history
    cdef double* fall = moved + size_of(loop)
    cdef double product = curvature_along_step(loop)
    cdef double factoring = FACTORING_COST * size_of(loop) * loop.objective.shape.head ** 2
    if loop.request & WITH_MATRIX:  # the sums no longer hold the old one
        return
    loop.penalty.is_factored &= not has_curvature(loop.penalty)
    add_curvature(loop.penalty, -1, matrix_of(loop))
    scale_matrix(loop)
    add_curvature(loop.penalty, 1, matrix_of(loop))
    if product > 0 and not may_be_returned and (factoring < loop.objective.pass_cost or not loop.penalty.is_factored):
        record_step(loop, moved, fall)
        update_matrix(loop.penalty, matrix_of(loop), moved, fall, product)


cdef void scale_matrix(Loop* loop) noexcept nogil:
    """Bring the adopted matrix to the total weight of the latest pass."""
    loop.system.scale(loop, loop.sums[WEIGHT] / loop.curvature.weight)
    loop.curvature.weight = loop.sums[WEIGHT]


cdef LinearSystem CHOLESKY = LinearSystem(adopt_cholesky, solve_newton, remember_step, scale_cholesky)
cdef LinearSystem PROXIMAL = LinearSystem(adopt_proximal, solve_proximal, update_proximal, scale_proximal)
