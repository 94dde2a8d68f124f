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
    const double* quadratic   # Q, stored as the information is, or NULL
    bint is_smooth            # no l1 and no bounds, so that an ordinary Newton step serves
    bint is_on_path           # so that a factor of the active set will serve later stages too
    const double* guess       # at the end of the next step, or NULL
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
    double* gradient          # of the quadratic terms


cdef void carve_penalty(Arena* arena, Shape shape, Penalty* p) noexcept nogil:
    p.shape = shape
    p.share = 1
    p.relative = 0
    p.is_on_path = False
    p.guess = NULL
    p.is_factored = False
    p.convexity = KNOWN
    p.linear = carve(arena, shape.size)
    p.l1 = carve(arena, shape.size)
    p.l2 = carve(arena, shape.size)
    p.lower = carve(arena, shape.size)
    p.upper = carve(arena, shape.size)
    p.target = carve(arena, shape.size)
    p.slack = carve(arena, shape.size)
    p.change = carve(arena, shape.size)
    p.pull = carve(arena, shape.size)
    p.reached = carve(arena, shape.size)
    p.gradient = carve(arena, shape.size)
    p.is_active = carve_mask(arena, shape.size)
    if not p.is_smooth:
        carve_cholesky(arena, shape, &p.factor)


cdef bint has_curvature(const Penalty* p) noexcept nogil:
    return p.quadratic != NULL or dot(p.l2, p.l2, p.shape.size) > 0


cdef void take_gradient(const Penalty* p, const double* coef) noexcept nogil:
    cdef Py_ssize_t j
    if p.quadratic == NULL:
        fill(p.gradient, 0, p.shape.size)
    else:
        times_matrix(p.shape, p.quadratic, coef, p.gradient)
    for j in range(p.shape.size):
        p.gradient[j] += p.l2[j] * coef[j]


cdef void add_curvature(const Penalty* p, double share, double* matrix) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p.shape.size):
        matrix[diagonal_index(p.shape, j)] += share * p.l2[j]
    if p.quadratic != NULL:
        add_multiple(matrix, share, p.quadratic, matrix_size(p.shape))


cdef double add_penalty(const Penalty* p, const double* coef, int request, double share, double* sums) noexcept nogil:
    """Add a share of the penalty's smooth part to the score and the matrix. Returns twice the whole penalty."""
    cdef double total = 0
    cdef Py_ssize_t j
    take_gradient(p, coef)
    for j in range(p.shape.size):
        total += (p.gradient[j] + 2 * p.linear[j]) * coef[j] + 2 * p.l1[j] * fabs(coef[j])
        sums[HEADER + j] -= share * (p.gradient[j] + p.linear[j])
    if request & WITH_MATRIX:
        add_curvature(p, share, sums + matrix_at(p.shape))
    return total


cdef void keep_in_bounds(const Penalty* p, double* coef) noexcept nogil:
    """A step to a bound may miss it by a rounding error."""
    cdef Py_ssize_t j
    cdef double rounding = 4 * EPSILON  # of the subtraction that gave the step, and the addition that took it
    for j in range(p.shape.size):
        if coef[j] - p.lower[j] < rounding * fabs(coef[j]):
            coef[j] = p.lower[j]
        elif p.upper[j] - coef[j] < rounding * fabs(coef[j]):
            coef[j] = p.upper[j]
