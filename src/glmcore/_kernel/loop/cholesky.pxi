# Solving with an information matrix, restricted to the free slots.
#
# With the factor's diagonal block D last, H = [[A, B'], [B, D]]. Keep E = D^(-1/2) B and the Cholesky factor
# of the Schur complement A - E'E, so that the cost is linear in the number of levels.

cdef enum:
    SMALL_MATRIX = 48  # up to this order LAPACK's overhead, and its lock, cost more than the arithmetic


# These are pivots, beside their diagonal entries.
cdef double LEAST_PIVOT = 1e-12     # below which a matrix is singular, as far as its rounding can tell
cdef double TINY_PIVOT = 1e-10      # that a dependent column is given, where it may stay
cdef double NEGATIVE_PIVOT = -1e-4  # that rounding cannot explain, even after many updates


cdef struct Cholesky:
    Shape shape
    Py_ssize_t* free      # the free slots, in order until the factor is updated
    Py_ssize_t n_free
    Py_ssize_t order      # how many of them lie in the head
    double* lower         # order x order, in rows of shape.head so that it can grow
    double* cross         # E
    double* root          # D^(-1/2)
    double* work
    double least_pivot    # relative to its diagonal entry


cdef void carve_cholesky(Arena* arena, Shape shape, Cholesky* c) noexcept nogil:
    c.shape = shape
    c.free = <Py_ssize_t*>carve(arena, shape.size)
    c.lower = carve(arena, shape.head * shape.head)
    c.cross = carve(arena, (shape.size - shape.head) * shape.head)
    c.root = carve(arena, shape.size - shape.head)
    c.work = carve(arena, shape.size)


cdef void choose_free(Cholesky* c, const uint8_t* is_free) noexcept nogil:
    cdef Py_ssize_t j
    c.n_free = c.order = 0
    for j in range(c.shape.size):
        if is_free[j]:
            c.free[c.n_free] = j
            c.n_free += 1
            c.order += j < c.shape.head


cdef bint small_cholesky(double* a, Py_ssize_t ld, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double pivot
    for j in range(k):
        pivot = a[j * ld + j] - dot(a + j * ld, a + j * ld, j)
        if not pivot > 0:
            return False
        a[j * ld + j] = sqrt(pivot)
        pivot = 1 / a[j * ld + j]
        for i in range(j + 1, k):
            a[i * ld + j] = (a[i * ld + j] - dot(a + i * ld, a + j * ld, j)) * pivot
    return True


cdef void solve_lower(const double* lower, Py_ssize_t ld, Py_ssize_t k, double* x) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(k):
        x[j] = (x[j] - dot(lower + j * ld, x, j)) / lower[j * ld + j]


cdef void solve_cholesky(const double* lower, Py_ssize_t ld, Py_ssize_t k, double* x) noexcept nogil:
    cdef Py_ssize_t j
    solve_lower(lower, ld, k, x)
    for j in range(k - 1, -1, -1):
        x[j] /= lower[j * ld + j]
        add_multiple(x, -x[j], lower + j * ld, j)


cdef void invert_cholesky(double* a, Py_ssize_t ld, Py_ssize_t k) noexcept nogil:
    """Replace L by the lower triangle of (L L')^-1."""
    cdef double row[SMALL_MATRIX]
    cdef Py_ssize_t i, j
    if k > SMALL_MATRIX:
        lapack_invert_cholesky(a, <int>ld, <int>k)
        return
    for i in range(k):  # M = L^-1, row by row
        fill(row, 0, i)
        row[i] = 1 / a[i * ld + i]
        for j in range(i):
            add_multiple(row, -a[i * ld + j] * row[i], a + j * ld, j + 1)
        copy(a + i * ld, row, i + 1)
    for i in range(k):  # M'M
        fill(row, 0, i + 1)
        for j in range(i, k):
            add_multiple(row, a[j * ld + i], a + j * ld, i + 1)
        copy(a + i * ld, row, i + 1)


cdef bint factorise(Cholesky* c, const double* matrix, double ridge=0) noexcept nogil:
    """False if the matrix is not positive definite beyond doubt, with that share added to the head's diagonal."""
    cdef Py_ssize_t i, j, k = c.order, levels = c.n_free - c.order, head = c.shape.head
    cdef const double* row
    cdef double diagonal
    for i in range(k):
        row = matrix + c.free[i] * head
        for j in range(i + 1):
            c.lower[i * head + j] = row[c.free[j]]
        c.lower[i * head + i] *= 1 + ridge
    for i in range(levels):
        row, diagonal = matrix + c.free[k + i] * head, matrix[diagonal_index(c.shape, c.free[k + i])]
        if not 0 < diagonal < INFINITY:
            return False
        c.root[i] = 1 / sqrt(diagonal)
        for j in range(k):
            c.cross[i * k + j] = row[c.free[j]] * c.root[i]
    if levels and k:
        add_gram_of_columns(c.lower, <int>head, <int>k, -1, c.cross, <int>levels)
    if not (small_cholesky(c.lower, head, k) if k <= SMALL_MATRIX else lapack_cholesky(c.lower, <int>head, <int>k)):
        return False
    c.least_pivot = 1
    for i in range(k):
        diagonal = c.lower[i * head + i] ** 2 / matrix[c.free[i] * (head + 1)]
        if not diagonal > LEAST_PIVOT:
            return False
        c.least_pivot = min(c.least_pivot, diagonal)
    return True


cdef void solve(Cholesky* c, double* x) noexcept nogil:
    """x = H^-1 x on the free slots, and 0 on the others."""
    cdef Py_ssize_t i, k = c.order, levels = c.n_free - c.order
    cdef double* z = c.work
    for i in range(c.n_free):
        z[i] = x[c.free[i]]
    for i in range(levels):
        z[k + i] *= c.root[i]
        add_multiple(z, -z[k + i], c.cross + i * k, k)
    solve_cholesky(c.lower, c.shape.head, k, z)
    for i in range(levels):
        z[k + i] = (z[k + i] - dot(c.cross + i * k, z, k)) * c.root[i]
    fill(x, 0, c.shape.size)
    for i in range(c.n_free):
        x[c.free[i]] = z[i]


cdef void invert(Cholesky* c, double* inverse) noexcept nogil:
    """The entries of H^-1 that the matrix's own storage has room for. This uses up the factor."""
    cdef Py_ssize_t i, j, k = c.order, levels = c.n_free - c.order, head = c.shape.head, slot
    cdef double* products = inverse + head * head
    invert_cholesky(c.lower, head, k)
    if levels and k:
        times_symmetric(products, c.cross, <int>levels, c.lower, <int>head, <int>k)
    for i in range(levels):
        c.work[i] = (1 + dot(products + i * k, c.cross + i * k, k)) * c.root[i] ** 2
    copy(c.cross, products, levels * k)
    fill(inverse, 0, matrix_size(c.shape))
    for i in range(k):
        for j in range(i + 1):
            inverse[c.free[i] * head + c.free[j]] = c.lower[i * head + j]
    for i in range(levels):
        slot = c.free[k + i]
        inverse[diagonal_index(c.shape, slot)] = c.work[i]
        for j in range(k):
            inverse[slot * head + c.free[j]] = -c.cross[i * k + j] * c.root[i]


cdef double log_determinant(const Cholesky* c) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(c.n_free):
        total += log(c.lower[i * (c.shape.head + 1)]) if i < c.order else -log(c.root[i - c.order])
    return 2 * total


cdef void scale_factor(Cholesky* c, double scale) noexcept nogil:
    """Make it the factor of a matrix that many times larger."""
    cdef Py_ssize_t i, j, levels = c.n_free - c.order
    cdef double root = sqrt(scale)
    for i in range(c.order):
        for j in range(i + 1):
            c.lower[i * c.shape.head + j] *= root
    for i in range(levels * c.order):
        c.cross[i] *= root
    for i in range(levels):
        c.root[i] /= root


cdef bint append_slot(Cholesky* c, const double* mirrored, Py_ssize_t slot) noexcept nogil:
    """Update a factor without levels for one more slot. If that depends on the others it keeps a tiny pivot,
    and a solution then runs far along the null direction. False if the pivot was clearly negative.
    """
    cdef Py_ssize_t j, k = c.order, head = c.shape.head
    cdef const double* entries = mirrored + slot * head
    cdef double* row = c.lower + k * head
    for j in range(k):
        row[j] = entries[c.free[j]]
    solve_lower(c.lower, head, k, row)
    cdef double pivot = entries[slot] - dot(row, row, k)
    row[k] = sqrt(max(pivot, TINY_PIVOT * entries[slot]))
    c.free[k], c.order, c.n_free = slot, k + 1, k + 1
    return pivot > NEGATIVE_PIVOT * entries[slot]


cdef void remove_slot(Cholesky* c, Py_ssize_t place, double* cosines) noexcept nogil:
    """The reverse, for any place in `free`. Each later row moves up, and rotations fold in its entry at that place."""
    cdef Py_ssize_t i, j, head = c.shape.head
    cdef double* sines = c.work
    cdef double* row
    cdef const double* below
    cdef double left, entry
    c.order = c.n_free = c.order - 1
    for i in range(place, c.order):
        row, below, c.free[i] = c.lower + i * head, c.lower + (i + 1) * head, c.free[i + 1]
        copy(row, below, place)
        left = below[place]
        for j in range(place, i):
            entry = below[j + 1]
            row[j], left = cosines[j] * entry + sines[j] * left, cosines[j] * left - sines[j] * entry
        row[i] = sqrt(below[i + 1] ** 2 + left * left)
        cosines[i], sines[i] = below[i + 1] / row[i], left / row[i]
