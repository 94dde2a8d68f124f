# A penalty on the coefficients, and the step that respects it. The loss is deviance / 2 + penalty.

cdef struct Penalty:
    # sum(l1 |b|) + sum(l2 b^2) / 2 + b'Qb / 2, with lower <= b <= upper. Vectors are over the slots.
    Shape shape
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
    uint8_t* is_active
    double* target
    double* slack
    double* change


cdef void carve_penalty(Arena* arena, Shape shape, Penalty* p) noexcept nogil:
    p.shape, p.share, p.relative = shape, 1, 0
    p.l1, p.l2 = carve(arena, shape.size), carve(arena, shape.size)
    p.lower, p.upper = carve(arena, shape.size), carve(arena, shape.size)
    p.target, p.slack, p.change = carve(arena, shape.size), carve(arena, shape.size), carve(arena, shape.size)
    p.is_active = <uint8_t*>carve(arena, shape.size // 8 + 1)
    if not p.is_smooth:
        carve_cholesky(arena, shape, &p.factor)


cdef void add_penalty(const Penalty* p, const double* coef, int request, double share, double* sums) noexcept nogil:
    """Add a share of the penalty to the deviance, and of its smooth part to the score and the matrix."""
    cdef Py_ssize_t j, size = p.shape.size
    cdef double* matrix = sums + matrix_at(p.shape)
    cdef double pull
    for j in range(size):
        pull = p.l2[j] * coef[j] + (0.0 if p.quadratic == NULL else dot(p.quadratic + j * size, coef, size))
        sums[HEADER + j] -= share * pull
        if request & WITH_DEVIANCE:
            sums[DEVIANCE] += share * (pull * coef[j] + 2 * p.l1[j] * fabs(coef[j]))
        if request & WITH_MATRIX:
            matrix[diagonal_index(p.shape, j)] += share * p.l2[j]
            if p.quadratic != NULL:
                add_multiple(matrix + j * size, share, p.quadratic + j * size, size)


cdef void keep_in_bounds(const Penalty* p, double* coef) noexcept nogil:
    """A step to a bound may miss it by a rounding error."""
    cdef Py_ssize_t j
    for j in range(p.shape.size):
        if coef[j] - p.lower[j] < 4 * EPSILON * fabs(coef[j]):
            coef[j] = p.lower[j]
        elif p.upper[j] - coef[j] < 4 * EPSILON * fabs(coef[j]):
            coef[j] = p.upper[j]


cdef void mirror(Shape shape, double* matrix) noexcept nogil:
    """Copy the lower triangle to the upper, eight rows at a time so that whole cache lines are written."""
    cdef Py_ssize_t i, j, first = 0
    while first < shape.head:
        for j in range(min(first + 8, shape.head)):
            for i in range(max(first, j + 1), min(first + 8, shape.head)):
                matrix[j * shape.head + i] = matrix[i * shape.head + j]
        first += 8


cdef inline void add_column(Shape shape, const double* matrix, Py_ssize_t j, double times, double* out) noexcept nogil:
    """out += times * column j of a mirrored matrix."""
    cdef Py_ssize_t i
    add_multiple(out, times, matrix + j * shape.head, shape.head)
    if j >= shape.head:
        out[j] += times * matrix[diagonal_index(shape, j)]
    else:
        for i in range(shape.head, shape.size):
            out[i] += times * matrix[i * shape.head + j]


cdef void times_matrix(Shape shape, const double* matrix, const double* x, double* out) noexcept nogil:
    cdef Py_ssize_t j
    fill(out, 0, shape.size)
    for j in range(shape.size):
        if x[j] != 0:
            add_column(shape, matrix, j, x[j], out)


cdef inline double set_target(Penalty* p, const double* matrix, Py_ssize_t j, double value) noexcept nogil:
    """Returns the squared length of the move."""
    cdef double change = value - p.target[j]
    if change != 0:
        p.target[j] = value
        add_column(p.shape, matrix, j, -change, p.slack)
    return change * change * matrix[diagonal_index(p.shape, j)]


cdef double sweep(Penalty* p, const double* matrix, const uint8_t* is_free) noexcept nogil:
    """One round of coordinate descent."""
    cdef Py_ssize_t j
    cdef double moved = 0, curvature, pull
    for j in range(p.shape.size):
        if is_free[j]:
            curvature = matrix[diagonal_index(p.shape, j)]
            pull = p.slack[j] + curvature * p.target[j]
            pull = copysign(max(fabs(pull) - p.share * p.l1[j], 0.0), pull) / curvature + 0.0 if curvature > 0 else 0.0
            moved += set_target(p, matrix, j, min(max(pull, p.lower[j]), p.upper[j]))
    return moved


cdef inline double first_kink(const Penalty* p, Py_ssize_t j) noexcept nogil:
    """Where coefficient j stops being smooth along p.change."""
    cdef bint crosses_zero = p.l1[j] > 0 and p.target[j] * p.change[j] < 0
    if p.change[j] > 0:
        return min(p.upper[j], 0.0) if crosses_zero else p.upper[j]
    return max(p.lower[j], 0.0) if crosses_zero else p.lower[j]


cdef bint solve_active(Penalty* p, const double* matrix, const uint8_t* is_free) noexcept nogil:
    """Newton steps on the coefficients that are neither zero nor at a bound, dropping each that reaches one."""
    cdef Py_ssize_t j, blocker, size = p.shape.size
    cdef double length
    for _ in range(8):
        for j in range(size):
            p.is_active[j] = is_free[j] and (p.target[j] != 0 or p.l1[j] == 0) and p.lower[j] < p.target[j] < p.upper[j]
            p.change[j] = p.slack[j] - copysign(p.share * p.l1[j], p.target[j])
        choose_free(&p.factor, p.is_active)
        if not factorise(&p.factor, matrix):
            return False
        solve(&p.factor, p.change)
        length, blocker = 1, -1
        for j in range(size):
            if p.change[j] != 0 and (first_kink(p, j) - p.target[j]) / p.change[j] < length:
                length, blocker = (first_kink(p, j) - p.target[j]) / p.change[j], j
        for j in range(size):
            set_target(p, matrix, j, first_kink(p, j) if j == blocker else p.target[j] + length * p.change[j])
        if blocker < 0:
            break
    return True


cdef double proximal_step(Penalty* p, const double* matrix, const uint8_t* is_free, const double* coef,
                          const double* score, double* step, double* l1_rise) noexcept nogil:
    """Minimise the quadratic model plus the l1 term within the bounds. Returns twice the fall in the loss.

    Coordinate descent finds the active set. Where it crawls, a factorisation that costs as much finishes the job.
    """
    cdef Py_ssize_t j, count, size = p.shape.size, active, due = 3
    cdef double total = 0, moved = 0, last, ratio, rise, fall = 0
    copy(p.target, coef, size)
    copy(p.slack, score, size)
    for count in range(20000):
        last, moved = moved, sweep(p, matrix, is_free)
        total += moved
        ratio = moved / last  # what is left is the rest of a geometric series
        if not moved > max(1e-14 * total, p.noise) or count > 1 and ratio < 1 and (
            moved * ratio <= max(p.relative * total, p.enough) * (1 - sqrt(ratio)) ** 2
        ):
            break
        if count == due:
            active = 0
            for j in range(p.shape.head):
                active += p.target[j] != 0
            due += (3 + active // 16) * (1 if count < active // 16 or solve_active(p, matrix, is_free) else 10)
    l1_rise[0] = 0
    for j in range(size):
        step[j] = p.target[j] - coef[j]
        rise = step[j] * copysign(1, coef[j]) if p.target[j] * coef[j] > 0 else fabs(p.target[j]) - fabs(coef[j])
        l1_rise[0] += p.share * p.l1[j] * rise
        if step[j] != 0:
            fall += (score[j] + p.slack[j]) * step[j] - 2 * p.share * p.l1[j] * rise
    return fall


cdef void update_matrix(Penalty* p, double* matrix, const double* moved, const double* change,
                        double curvature) noexcept nogil:
    """The BFGS update, written into the mirrored matrix."""
    cdef Py_ssize_t j, size = p.shape.size
    if p.shape.head < size:
        return
    times_matrix(p.shape, matrix, moved, p.change)
    cdef double expected = dot(moved, p.change, size)
    if expected > 1e8 * p.noise and 0.2 * expected < curvature < 5 * expected:  # a tiny move measures only rounding
        for j in range(size):
            add_multiple(matrix + j * size, change[j] / curvature, change, size)
            add_multiple(matrix + j * size, -p.change[j] / expected, p.change, size)
