# The step that respects an l1 term and bounds: the minimum of the quadratic model plus the penalty.
# It moves `target`, and keeps in `slack` the model's score there. The matrix is mirrored.

cdef enum:
    MOST_SWEEPS = 20000
    TRIAL_SWEEPS = 50          # on an observed matrix, whose model may have no minimum if some rows have no curvature
    FIRST_SWEEPS = 3           # that are always tried before a factorisation, since they often suffice
    ACTIVE_PER_SWEEP = 24      # a factorisation costs about one sweep for so many active coefficients
    ACTIVE_PER_WAIT = 16       # and after one, the next waits a sweep for so many
    WAIT_AFTER_FAILURE = 10    # times as long, if it found no factor
    FEW_UPDATES = 4            # of a factor, which cost less than making it afresh
    ROWS_PER_UPDATE = 16       # as does one more for so many rows
    FACTORISATION_EFFORT = 16  # in updates
    MOST_EFFORT = 128          # that Newton steps on the active set may take before sweeps resume

cdef double SWEEP_ROUNDING = 1e-14  # a sweep's squared length beside that of the whole step, which is only rounding
cdef double MOST_CURVATURE_RATIO = 5  # between what a move measures and what the matrix foretold, for an update
cdef double CLEAR_OF_ROUNDING = 1e8   # times the squared rounding, for a move to measure anything


cdef inline double set_target(Penalty* p, const double* matrix, Py_ssize_t j, double value) noexcept nogil:
    """Returns the squared length of the move."""
    cdef double change = value - p.target[j]
    if change != 0:
        p.target[j] = value
        add_column(p.shape, matrix, j, -change, p.slack)
    return change * change * matrix[diagonal_index(p.shape, j)]


cdef inline bint is_active(const Penalty* p, Py_ssize_t j, double value) noexcept nogil:
    return (value != 0 or p.l1[j] == 0) and p.lower[j] < value < p.upper[j]


cdef double sweep(Penalty* p, const double* matrix, const uint8_t* is_free, double negligible) noexcept nogil:
    """One round of coordinate descent. It passes over negligible moves of active coefficients."""
    cdef Py_ssize_t j
    cdef double moved = 0, curvature, pull
    for j in range(p.shape.size):
        if is_free[j]:
            curvature = matrix[diagonal_index(p.shape, j)]
            pull = p.slack[j] + curvature * p.target[j]
            pull = copysign(max(fabs(pull) - p.share * p.l1[j], 0.0), pull) / curvature + 0.0 if curvature > 0 else 0.0
            pull = min(max(pull, p.lower[j]), p.upper[j])
            if not (curvature * (pull - p.target[j]) ** 2 < negligible and is_active(p, j, pull)):
                moved += set_target(p, matrix, j, pull)
    return moved


cdef bint factorise_active(Penalty* p, const double* matrix) noexcept nogil:
    """Bring the factor to the set in is_active, by updates if they are few. A singular set keeps tiny pivots."""
    cdef Cholesky* c = &p.factor
    cdef Py_ssize_t i, j, changes = 0, levels = 0
    for j in range(p.shape.size):
        changes += p.is_active[j]
        levels += p.is_active[j] * (j >= p.shape.head)
    for i in range(c.n_free if p.is_factored else 0):
        changes += -1 if p.is_active[c.free[i]] else 1
    if levels or not p.is_factored or changes > FEW_UPDATES + c.order // ROWS_PER_UPDATE:
        choose_free(c, p.is_active)
        if not factorise(c, matrix, TINY_PIVOT):
            p.is_factored = False
            return False
        p.is_factored = not levels
        return True
    for i in range(c.order - 1, -1, -1):
        if not p.is_active[c.free[i]]:
            remove_slot(c, i, p.change)
    fill(p.change, 0, p.shape.size)
    for i in range(c.order):
        p.change[c.free[i]] = 1
    for j in range(p.shape.head):
        if p.is_active[j] and p.change[j] == 0 and not append_slot(c, matrix, j):
            p.is_factored = False
            return False
    return True


cdef inline double first_kink(const Penalty* p, Py_ssize_t j) noexcept nogil:
    """Where coefficient j stops being smooth along p.change."""
    cdef bint crosses_zero = p.l1[j] > 0 and p.reached[j] * p.change[j] < 0
    if p.change[j] > 0:
        return min(p.upper[j], 0.0) if crosses_zero else p.upper[j]
    return max(p.lower[j], 0.0) if crosses_zero else p.lower[j]


cdef Py_ssize_t go_to_first_kink(Penalty* p) noexcept nogil:
    """Move along p.change until some coefficient stops being smooth. Returns which, or -1 after the whole way."""
    cdef Py_ssize_t j, blocker = -1
    cdef double length = 1
    for j in range(p.shape.size):
        if p.change[j] != 0 and (first_kink(p, j) - p.reached[j]) / p.change[j] < length:
            length = (first_kink(p, j) - p.reached[j]) / p.change[j]
            blocker = j
    for j in range(p.shape.size):
        p.reached[j] = first_kink(p, j) if j == blocker else p.reached[j] + length * p.change[j]
        p.pull[j] *= 1 - length
        p.is_active[j] = p.is_active[j] and is_active(p, j, p.reached[j])
    return blocker


cdef bint solve_active(Penalty* p, const double* matrix, const uint8_t* is_free) noexcept nogil:
    """Take Newton steps on the active coefficients, dropping each that reaches a kink. False without a factor.

    A part of a step leaves the rest of the pull, so the slack can wait until the end.
    """
    cdef Py_ssize_t j, size = p.shape.size, effort = 0
    cdef bint has_factor = True
    copy(p.reached, p.target, size)
    for j in range(size):
        p.is_active[j] = is_free[j] and is_active(p, j, p.target[j]) and matrix[diagonal_index(p.shape, j)] > 0
        p.pull[j] = p.slack[j] - copysign(p.share * p.l1[j], p.target[j])
    while effort < MOST_EFFORT:
        has_factor = factorise_active(p, matrix)
        if not has_factor:
            break
        copy(p.change, p.pull, size)
        solve(&p.factor, p.change)
        if go_to_first_kink(p) < 0:
            break
        effort += 1 if p.is_factored else FACTORISATION_EFFORT
    for j in range(size):
        set_target(p, matrix, j, p.reached[j])
    return has_factor


cdef inline bint little_is_left(const Penalty* p, double moved, double last, double total) noexcept nogil:
    """The sweeps' lengths fall as a geometric series, and this sums the rest of it."""
    cdef double ratio = moved / last
    return ratio < 1 and moved * ratio <= max(p.relative * total, p.enough) * (1 - sqrt(ratio)) ** 2


cdef Py_ssize_t count_nonzero(const Penalty* p) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(p.shape.head):
        count += p.target[j] != 0
    return count


cdef void descend(Penalty* p, const double* matrix, const uint8_t* is_free) noexcept nogil:
    """Coordinate descent finds the active set. Where it crawls, a factorisation that costs as much finishes the job."""
    cdef Py_ssize_t count, active, wait, due = 0 if p.is_on_path or p.is_factored else FIRST_SWEEPS
    cdef double total = 0, moved = 0, last
    cdef bint solved
    for count in range(MOST_SWEEPS):
        last = moved
        moved = sweep(p, matrix, is_free, max(SWEEP_ROUNDING * total, p.noise) / p.shape.size)
        total += moved
        if not moved > max(SWEEP_ROUNDING * total, p.noise) or (count > 1 and little_is_left(p, moved, last, total)):
            return
        if count < due:
            continue
        active = count_nonzero(p)
        if p.is_on_path or p.is_factored or count >= active // ACTIVE_PER_SWEEP:
            solved = solve_active(p, matrix, is_free)
            if p.convexity != KNOWN and (count > TRIAL_SWEEPS or not solved):
                p.convexity = REFUTED
                return
            wait = (FIRST_SWEEPS + active // ACTIVE_PER_WAIT) * (1 if solved else WAIT_AFTER_FAILURE)
            due = count + (1 if p.is_factored else wait)
            moved = 0  # the series starts again


cdef inline double rise_in_size(double coef, double step) noexcept nogil:
    """|coef + step| - |coef|, without cancellation."""
    return step * copysign(1, coef) if (coef + step) * coef > 0 else fabs(coef + step) - fabs(coef)


cdef double l1_rise_of(const Penalty* p, const double* coef, const double* step) noexcept nogil:
    cdef Py_ssize_t j
    cdef double rise = 0
    for j in range(p.shape.size):
        rise += p.share * p.l1[j] * rise_in_size(coef[j], step[j])
    return rise


cdef double proximal_step(Penalty* p, const double* matrix, const uint8_t* is_free, const double* coef,
                          const double* score, double* step) noexcept nogil:
    """Returns the fall in the model's loss."""
    cdef Py_ssize_t j, size = p.shape.size
    cdef double fall = 0
    copy(p.target, coef, size)
    copy(p.slack, score, size)
    for j in range(size if p.guess != NULL else 0):
        if is_free[j]:
            set_target(p, matrix, j, p.guess[j])
    p.guess = NULL
    descend(p, matrix, is_free)
    for j in range(size):
        step[j] = p.target[j] - coef[j]
        if step[j] != 0:
            fall += (score[j] + p.slack[j]) * step[j] - 2 * p.share * p.l1[j] * rise_in_size(coef[j], step[j])
    return fall


cdef void update_matrix(Penalty* p, double* matrix, const double* moved, const double* change,
                        double curvature) noexcept nogil:
    """The BFGS update, written into the mirrored matrix."""
    cdef Py_ssize_t j, size = p.shape.size
    if p.shape.head < size:
        return
    times_matrix(p.shape, matrix, moved, p.change)
    cdef double expected = dot(moved, p.change, size)
    cdef bint is_plausible = expected / MOST_CURVATURE_RATIO < curvature < MOST_CURVATURE_RATIO * expected
    if is_plausible and expected > CLEAR_OF_ROUNDING * p.noise:
        p.is_factored = False
        for j in range(size):
            add_multiple(matrix + j * size, change[j] / curvature, change, size)
            add_multiple(matrix + j * size, -p.change[j] / expected, p.change, size)
