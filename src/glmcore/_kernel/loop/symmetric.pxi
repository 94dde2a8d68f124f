# Products with a symmetric matrix in the storage that Shape describes.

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


cdef double squared_length(Shape shape, const double* matrix, const double* x) noexcept nogil:
    """x'Hx, from the lower triangle."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(shape.size):
        if x[j] != 0:
            total += 2 * x[j] * dot(matrix + j * shape.head, x, min(j, shape.head))
            total += x[j] * x[j] * matrix[diagonal_index(shape, j)]
    return total
