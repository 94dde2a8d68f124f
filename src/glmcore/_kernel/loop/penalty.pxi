# A penalty on the coefficients. Twice it is added to the deviance.

cdef enum Convexity:  # of the quadratic model
    KNOWN
    ON_TRIAL
    REFUTED


cdef struct Penalty:
    # linear . b + sum(l1 |b|) + sum(l2 b^2) / 2 + b'Qb / 2, with lower <= b <= upper. Vectors are over the slots.
    Shape shape
    double* linear
    double* l1
    double* l2
    double* lower
    double* upper
    const double* quadratic   # Q written out, or NULL; with it no factor is eliminated
    bint is_smooth            # no l1 and no bounds, so that an ordinary Newton step serves
    double share              # of the rows that the latest pass saw
    double noise, enough      # squared lengths: of a sweep that is only rounding, and of an error that may remain
    double relative           # the same error, beside the squared step
    Cholesky factor           # of the coefficients that are neither zero nor at a bound
    bint is_factored          # for the present matrix and some such set, so that updates will do
    Convexity convexity
    uint8_t* is_active
    double* target
    double* slack
    double* change
    double* pull
    double* reached


cdef void carve_penalty(Arena* arena, Shape shape, Penalty* p) noexcept nogil:
    p.shape, p.share, p.relative, p.is_factored, p.convexity = shape, 1, 0, False, KNOWN
    p.linear = carve(arena, shape.size)
    p.l1, p.l2 = carve(arena, shape.size), carve(arena, shape.size)
    p.lower, p.upper = carve(arena, shape.size), carve(arena, shape.size)
    p.target, p.slack, p.change = carve(arena, shape.size), carve(arena, shape.size), carve(arena, shape.size)
    p.pull, p.reached = carve(arena, shape.size), carve(arena, shape.size)
    p.is_active = carve_mask(arena, shape.size)
    if not p.is_smooth:
        carve_cholesky(arena, shape, &p.factor)


cdef bint has_curvature(const Penalty* p) noexcept nogil:
    return p.quadratic != NULL or dot(p.l2, p.l2, p.shape.size) > 0


cdef inline double pull_on(const Penalty* p, const double* coef, Py_ssize_t j) noexcept nogil:
    """The derivative of the penalty's quadratic part."""
    return p.l2[j] * coef[j] + (0.0 if p.quadratic == NULL else dot(p.quadratic + j * p.shape.size, coef, p.shape.size))


cdef double penalty_at(const Penalty* p, const double* coef) noexcept nogil:
    """Twice the penalty."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(p.shape.size):
        total += (pull_on(p, coef, j) + 2 * p.linear[j]) * coef[j] + 2 * p.l1[j] * fabs(coef[j])
    return total


cdef void add_penalty(const Penalty* p, const double* coef, int request, double share, double* sums) noexcept nogil:
    """Add a share of the penalty to the sums. Only its smooth part enters the score and the matrix."""
    cdef Py_ssize_t j, size = p.shape.size
    cdef double* matrix = sums + matrix_at(p.shape)
    if request & WITH_DEVIANCE:
        sums[PENALTY] = share * penalty_at(p, coef)
    for j in range(size):
        sums[HEADER + j] -= share * (pull_on(p, coef, j) + p.linear[j])
        if request & WITH_MATRIX:
            matrix[diagonal_index(p.shape, j)] += share * p.l2[j]
            if p.quadratic != NULL:
                add_multiple(matrix + j * size, share, p.quadratic + j * size, size)


cdef void keep_in_bounds(const Penalty* p, double* coef) noexcept nogil:
    """A step to a bound may miss it by a rounding error."""
    cdef Py_ssize_t j
    cdef double rounding = 4 * EPSILON  # of the subtraction that gave the step, and the addition that took it
    for j in range(p.shape.size):
        if coef[j] - p.lower[j] < rounding * fabs(coef[j]):
            coef[j] = p.lower[j]
        elif p.upper[j] - coef[j] < rounding * fabs(coef[j]):
            coef[j] = p.upper[j]
