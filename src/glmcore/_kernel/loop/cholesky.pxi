# Solving with an information matrix, restricted to the free slots.
#
# With the tail's band D last, H = [[A, B'], [B, D]]. Keep the Cholesky factor T of D, E = T^-1 B, and the Cholesky
# factor of the Schur complement A - E'E, so that the cost is linear in the number of levels.

cdef enum:
    SMALL_MATRIX = 48  # up to this order LAPACK's overhead, and its lock, cost more than the arithmetic
    SPARSE_CROSS = 6   # entries of E for each that is not 0, from which skipping the zeros is faster than BLAS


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
    double* tail          # T over the free slots, as a band whose diagonal holds reciprocals
    bint is_sparse        # E is, as where the head holds a second large factor
    double* work
    double least_pivot    # relative to its diagonal entry


cdef void carve_cholesky(Arena* arena, Shape shape, Cholesky* c) noexcept nogil:
    c.shape = shape
    c.free = <Py_ssize_t*>carve(arena, shape.size)
    c.lower = carve(arena, shape.head * shape.head)
    c.cross = carve(arena, (shape.size - shape.head) * shape.head)
    c.tail = carve(arena, (shape.size - shape.head) * shape.band)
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


cdef inline double* tail_entry(const Cholesky* c, Py_ssize_t i, Py_ssize_t m) noexcept nogil:
    """Of T, between two of the tail's free slots that are neighbours, the later first."""
    return c.tail + i * c.shape.band + i - m


cdef inline Py_ssize_t first_neighbour(const Cholesky* c, Py_ssize_t i) noexcept nogil:
    """Among the tail's free slots, the first that lies in one band with the i-th."""
    cdef const Py_ssize_t* slots = c.free + c.order
    cdef Py_ssize_t m = i
    while m > 0 and slots[i] - slots[m - 1] < c.shape.band:
        m -= 1
    return m


cdef bint factorise_tail(Cholesky* c, const double* matrix, double ridge) noexcept nogil:
    cdef const Py_ssize_t* slots = c.free + c.order
    cdef Py_ssize_t i, j, m, first, k = c.order
    cdef double* cross
    cdef double diagonal, pivot, entry
    for i in range(c.n_free - k):
        cross = c.cross + i * k
        for j in range(k):
            cross[j] = matrix[slots[i] * c.shape.head + c.free[j]]
        diagonal = matrix[diagonal_index(c.shape, slots[i])]
        pivot = diagonal * (1 + ridge)
        first = first_neighbour(c, i)
        for m in range(first, i):
            entry = matrix[entry_index(c.shape, slots[i], slots[m])]
            for j in range(first, m):
                entry -= tail_entry(c, i, j)[0] * tail_entry(c, m, j)[0]
            entry *= tail_entry(c, m, m)[0]
            tail_entry(c, i, m)[0] = entry
            pivot -= entry * entry
            add_multiple(cross, -entry, c.cross + m * k, k)
        if not 0 <= LEAST_PIVOT * diagonal < pivot < INFINITY:
            return False
        c.least_pivot = min(c.least_pivot, pivot / diagonal)
        tail_entry(c, i, i)[0] = 1 / sqrt(pivot)
        scale_vector(cross, tail_entry(c, i, i)[0], k)
    return True


cdef Py_ssize_t find_nonzeros(const double* x, Py_ssize_t n, Py_ssize_t* places) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(n):
        places[count] = j
        count += x[j] != 0
    return count


cdef void subtract_cross(Cholesky* c) noexcept nogil:
    """Take E'E from the head."""
    cdef Py_ssize_t i, j, m, count = 0, k = c.order, levels = c.n_free - c.order, head = c.shape.head
    cdef Py_ssize_t* places = <Py_ssize_t*>c.work
    cdef const double* row
    for i in range(levels * k if k > SMALL_MATRIX else 0):
        count += c.cross[i] != 0
    c.is_sparse = k > SMALL_MATRIX and count * SPARSE_CROSS < levels * k
    if not c.is_sparse:
        add_gram_of_columns(c.lower, <int>head, <int>k, -1, c.cross, <int>levels)
        return
    for i in range(levels):
        row = c.cross + i * k
        for j in range(find_nonzeros(row, k, places)):
            for m in range(j + 1):
                c.lower[places[j] * head + places[m]] -= row[places[j]] * row[places[m]]


cdef void add_picked_rows(double* out, const double* x, const Py_ssize_t* places, Py_ssize_t count,
                          const double* matrix, Py_ssize_t ld, Py_ssize_t k) noexcept nogil:
    """out += x @ matrix, where x is 0 but at those places. Four rows at a time spare the stores."""
    cdef const double* rows[4]
    cdef double times[4]
    cdef Py_ssize_t i, j, m
    for j in range(0, count, 4):
        for m in range(4):
            rows[m] = matrix + places[min(j + m, count - 1)] * ld
            times[m] = x[places[j + m]] if j + m < count else 0.0
        for i in range(k):
            out[i] += (times[0] * rows[0][i] + times[1] * rows[1][i]) + (times[2] * rows[2][i] + times[3] * rows[3][i])


cdef void cross_times_inverse(Cholesky* c, double* rows) noexcept nogil:
    """rows = E S^-1, where `lower` holds that inverse."""
    cdef Py_ssize_t i, j, count, k = c.order, levels = c.n_free - c.order, head = c.shape.head
    cdef Py_ssize_t* places = <Py_ssize_t*>c.work
    if not c.is_sparse:
        times_symmetric(rows, c.cross, <int>levels, c.lower, <int>head, <int>k)
        return
    for i in range(k):
        for j in range(i):
            c.lower[j * head + i] = c.lower[i * head + j]
    fill(rows, 0, levels * k)
    for i in range(levels):
        count = find_nonzeros(c.cross + i * k, k, places)
        add_picked_rows(rows + i * k, c.cross + i * k, places, count, c.lower, head, k)


cdef bint factorise(Cholesky* c, const double* matrix, double ridge=0) noexcept nogil:
    """False if the matrix is not positive definite beyond doubt, with that share added to its diagonal."""
    cdef Py_ssize_t i, j, k = c.order, levels = c.n_free - c.order, head = c.shape.head
    cdef const double* row
    cdef double pivot
    for i in range(k):
        row = matrix + c.free[i] * head
        for j in range(i + 1):
            c.lower[i * head + j] = row[c.free[j]]
        c.lower[i * head + i] *= 1 + ridge
    c.least_pivot = 1
    if not factorise_tail(c, matrix, ridge):
        return False
    if levels and k:
        subtract_cross(c)
    if not (small_cholesky(c.lower, head, k) if k <= SMALL_MATRIX else lapack_cholesky(c.lower, <int>head, <int>k)):
        return False
    for i in range(k):
        pivot = c.lower[i * head + i] ** 2 / matrix[c.free[i] * (head + 1)]
        if not pivot > LEAST_PIVOT:
            return False
        c.least_pivot = min(c.least_pivot, pivot)
    return True


cdef void solve(Cholesky* c, double* x) noexcept nogil:
    """x = H^-1 x on the free slots, and 0 on the others."""
    cdef Py_ssize_t i, m, k = c.order, levels = c.n_free - c.order
    cdef double* z = c.work
    cdef double* tail = z + k
    for i in range(c.n_free):
        z[i] = x[c.free[i]]
    for i in range(levels):
        for m in range(first_neighbour(c, i), i):
            tail[i] -= tail_entry(c, i, m)[0] * tail[m]
        tail[i] *= tail_entry(c, i, i)[0]
        add_multiple(z, -tail[i], c.cross + i * k, k)
    solve_cholesky(c.lower, c.shape.head, k, z)
    for i in range(levels - 1, -1, -1):
        tail[i] = (tail[i] - dot(c.cross + i * k, z, k)) * tail_entry(c, i, i)[0]
        for m in range(first_neighbour(c, i), i):
            tail[m] -= tail_entry(c, i, m)[0] * tail[i]
    fill(x, 0, c.shape.size)
    for i in range(c.n_free):
        x[c.free[i]] = z[i]


cdef void invert_tail(Cholesky* c, double* rows, double* inverse) noexcept nogil:
    """Fill the inverse's band, and turn `rows` from E S^-1 into the inverse's entries between the tail and the head.

    Each slot's entries follow from those of the later ones (Takahashi, Fagan and Chen 1973).
    """
    cdef const Py_ssize_t* slots = c.free + c.order
    cdef Py_ssize_t i, j, m, end, k = c.order, levels = c.n_free - c.order
    cdef double reciprocal, entry
    for i in range(levels - 1, -1, -1):
        reciprocal = tail_entry(c, i, i)[0]
        end = i + 1
        while end < levels and slots[end] - slots[i] < c.shape.band:
            add_multiple(rows + i * k, tail_entry(c, end, i)[0], rows + end * k, k)
            end += 1
        scale_vector(rows + i * k, -reciprocal, k)
        for j in range(end - 1, i - 1, -1):
            entry = (reciprocal if j == i else 0.0) - dot(c.cross + i * k, rows + j * k, k)
            for m in range(i + 1, end):
                entry -= tail_entry(c, m, i)[0] * inverse[entry_index(c.shape, slots[max(m, j)], slots[min(m, j)])]
            inverse[entry_index(c.shape, slots[j], slots[i])] = entry * reciprocal


cdef void invert(Cholesky* c, double* inverse) noexcept nogil:
    """The entries of H^-1 that the matrix's own storage has room for. This uses up the factor."""
    cdef Py_ssize_t i, j, k = c.order, levels = c.n_free - c.order, head = c.shape.head
    cdef Py_ssize_t in_rows = c.shape.size * head
    cdef double* rows = inverse + head * head  # only for now
    invert_cholesky(c.lower, head, k)
    if levels and k:
        cross_times_inverse(c, rows)
    fill(inverse + in_rows, 0, matrix_size(c.shape) - in_rows)
    invert_tail(c, rows, inverse)
    copy(c.cross, rows, levels * k)
    fill(inverse, 0, in_rows)
    for i in range(k):
        for j in range(i + 1):
            inverse[c.free[i] * head + c.free[j]] = c.lower[i * head + j]
    for i in range(levels):
        for j in range(k):
            inverse[c.free[k + i] * head + c.free[j]] = c.cross[i * k + j]


cdef double log_determinant(const Cholesky* c) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(c.order):
        total += log(c.lower[i * (c.shape.head + 1)])
    for i in range(c.n_free - c.order):
        total -= log(tail_entry(c, i, i)[0])
    return 2 * total


cdef void scale_factor(Cholesky* c, double scale) noexcept nogil:
    """Make it the factor of a matrix that many times larger."""
    cdef Py_ssize_t i, m, levels = c.n_free - c.order
    cdef double root = sqrt(scale)
    for i in range(c.order):
        scale_vector(c.lower + i * c.shape.head, root, i + 1)
    scale_vector(c.cross, root, levels * c.order)
    for i in range(levels):
        tail_entry(c, i, i)[0] /= root
        for m in range(first_neighbour(c, i), i):
            tail_entry(c, i, m)[0] *= root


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
    c.free[k] = slot
    c.order = c.n_free = k + 1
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
        row = c.lower + i * head
        below = row + head
        c.free[i] = c.free[i + 1]
        copy(row, below, place)
        left = below[place]
        for j in range(place, i):
            entry = below[j + 1]
            row[j] = cosines[j] * entry + sines[j] * left
            left = cosines[j] * left - sines[j] * entry
        row[i] = sqrt(below[i + 1] ** 2 + left * left)
        cosines[i] = below[i + 1] / row[i]
        sines[i] = left / row[i]
