# The end of the loop: making sure of the last step, and the inverse.

cdef double dispersion_of(Loop* s) noexcept nogil:
    """The dispersion that standard errors will have after the proposed step, erring low."""
    if not s.objective.free_dispersion:
        return 1
    cdef double left = min(s.sums[DEVIANCE], s.sums[PEARSON]) - s.decrement
    return at_least(left, 0) / max(s.objective.observations - s.factor.n_free, 1.0)


cdef double disagreement(Loop* s) noexcept nogil:
    """Factor the expected information, and give the relative distance of the proposed step from its own.

    The rate at which steps have shrunk says nothing of a direction that they are only now coming to.
    """
    cdef Py_ssize_t size = s.objective.shape.size
    if not factorise(&s.factor, matrix_of(s)):
        return INFINITY
    copy(s.previous, s.score, size)
    solve(&s.factor, s.previous)
    add_multiple(s.previous, -1, s.step, size)
    return sqrt(at_least(squared_length(s.objective.shape, matrix_of(s), s.previous), 0) / s.decrement)


cdef inline bint keeps_deviance(Loop* s) noexcept nogil:
    """Whether subtracting the decrement leaves the deviance most of its digits."""
    return s.decrement <= (0.999 if s.penalty == NULL else 1e-12) * fabs(s.sums[DEVIANCE])


cdef int polish(Loop* s, double dispersion) except -1 nogil:
    """When the exact matrix needs no more and the coefficients do, go on with it by passes that leave it alone.

    True if the proposed step is now the last.
    """
    cdef double drift = s.drift, theta_information = s.sums[THETA_INFORMATION], before, error
    for _ in range(4):
        before = s.decrement
        take_step(s)
        if not evaluate(s, WITH_DEVIANCE, 1):
            move(s, 0)
            break
        remember(s, True)
        propose(s)
        s.iterations, s.sums[THETA_INFORMATION], drift = s.iterations + 1, theta_information, drift + s.drift
        report(s, 1, s.sums[DEVIANCE], dispersion)
        error = max(sqrt(s.decrement / before), drift if s.objective.canonical else 0.5)
        if is_precise(s, sqrt(s.decrement), drift * s.settings.with_matrix, error, dispersion) and keeps_deviance(s):
            return True
    return False


cdef int finish(Loop* s, bint is_factored) except -1 nogil:
    """Take the last step without a pass, and invert the expected information."""
    cdef double* matrix = matrix_of(s)
    cdef Py_ssize_t i, at, j
    take_step(s)
    s.sums[DEVIANCE] -= s.decrement
    s.sums[PEARSON] -= s.decrement
    if not is_smooth(s):  # the next penalty of a path starts from this score
        add_multiple(s.sums + HEADER, 1, s.penalty.slack, s.objective.shape.size)
        add_multiple(s.sums + HEADER, -1, s.score, s.objective.shape.size)
    if s.penalty != NULL:
        add_penalty(s.penalty, s.coef, WITH_DEVIANCE | (0 if is_smooth(s) else WITH_MATRIX), -1, s.sums)
    s.sums[DEVIANCE], s.sums[PEARSON] = at_least(s.sums[DEVIANCE], 0), at_least(s.sums[PEARSON], 0)
    if not s.settings.with_inverse or not is_smooth(s):
        return CONVERGED
    if not is_factored and not factorise(&s.factor, matrix):
        return SINGULAR
    invert(&s.factor, s.inverse)
    for i in range(s.factor.n_free):
        j = s.factor.free[i]
        at = diagonal_index(s.objective.shape, j)
        if not s.inverse[at] * matrix[at] <= s.settings.most_inflation:
            return SINGULAR
        # Centring can leave nothing of a column but its rounding errors, which look well conditioned.
        if s.centre != NULL and s.inverse[at] * s.sums[WEIGHT] * (1e-13 * s.centre[j]) ** 2 > 1:
            return SINGULAR
    return CONVERGED
