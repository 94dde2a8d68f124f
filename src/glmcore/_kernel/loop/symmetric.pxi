# Products with a symmetric matrix in the storage that Shape describes.

cdef enum:
    CACHE_LINE = 8  # doubles


cdef void mirror(Shape shape, double* matrix) noexcept nogil:
    """Copy the lower triangle to the upper, a few rows at a time so that whole cache lines are written."""
    cdef Py_ssize_t i, j, first = 0
    while first < shape.head:
        for j in range(min(first + CACHE_LINE, shape.head)):
            for i in range(max(first, j + 1), min(first + CACHE_LINE, shape.head)):
                matrix[j * shape.head + i] = matrix[i * shape.head + j]
        first += CACHE_LINE


cdef inline Py_ssize_t band_start(Shape shape, Py_ssize_t j) noexcept nogil:
    """The first slot of the tail that has an entry with slot j."""
    return max(shape.head, j - shape.band + 1)


cdef inline void add_column(Shape shape, const double* matrix, Py_ssize_t j, double times, double* out) noexcept nogil:
    """out += times * column j of a mirrored matrix."""
    cdef Py_ssize_t i
    add_multiple(out, times, matrix + j * shape.head, shape.head)
    if j >= shape.head:
        for i in range(band_start(shape, j), min(j + shape.band, shape.size)):
            out[i] += times * matrix[entry_index(shape, max(i, j), min(i, j))]
    else:
        for i in range(shape.head, shape.size):
            out[i] += times * matrix[i * shape.head + j]


cdef inline double left_product(Shape shape, const double* matrix, Py_ssize_t j, const double* x) noexcept nogil:
    """Row j to the left of the diagonal, times x."""
    cdef Py_ssize_t i
    cdef double total = dot(matrix + j * shape.head, x, min(j, shape.head))
    for i in range(band_start(shape, j), j):
        total += matrix[entry_index(shape, j, i)] * x[i]
    return total


cdef void times_matrix(Shape shape, const double* matrix, const double* x, double* out) noexcept nogil:
    """out = H x, from the lower triangle."""
    cdef Py_ssize_t i, j
    for j in range(shape.size):
        out[j] = left_product(shape, matrix, j, x) + matrix[diagonal_index(shape, j)] * x[j]
        add_multiple(out, x[j], matrix + j * shape.head, min(j, shape.head))
        for i in range(band_start(shape, j), j):
            out[i] += matrix[entry_index(shape, j, i)] * x[j]


cdef double squared_length(Shape shape, const double* matrix, const double* x) noexcept nogil:
    """x'Hx, from the lower triangle."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(shape.size):
        if x[j] != 0:
            total += x[j] * (2 * left_product(shape, matrix, j, x) + x[j] * matrix[diagonal_index(shape, j)])
    return total
