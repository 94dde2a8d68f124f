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


cdef int polish(Loop* s, double dispersion) except -1 nogil:
    """When the exact matrix is final and only the coefficients are not, go on with it by passes for the score.

    True if the proposed step is now the last. Otherwise the sums are spent.
    """
    cdef double header[HEADER]
    cdef double drift = s.drift
    copy(header, s.sums, HEADER)
    for _ in range(4):
        header[DEVIANCE] -= s.decrement
        take_step(s)
        if not evaluate(s, SCORE, 1):
            move(s, 0)
            break
        remember(s, False)
        propose(s)
        s.iterations, drift = s.iterations + 1, drift + s.drift
        report(s, 1, NAN, dispersion)
        if is_precise(s, sqrt(s.decrement), drift, 0.5, dispersion):
            copy(s.sums, header, HEADER)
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
