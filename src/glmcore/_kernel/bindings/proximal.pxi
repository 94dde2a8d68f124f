# The proximal step for Python, on a matrix that serves several penalties in turn.

@cython.final
cdef class Proximal:
    """Vectors are over the slots. The factor of the active set is kept from one step to the next."""

    cdef Penalty penalty
    cdef Memory memory
    cdef double* matrix
    cdef uint8_t* is_free

    def __cinit__(self, Py_ssize_t size, Py_ssize_t head, matrix, Py_ssize_t band=1):
        cdef Shape shape = Shape(size, head, band)
        cdef Arena arena = Arena(NULL, 0)
        if not 0 <= head <= size:
            raise ValueError("The head must lie within the matrix.")
        cdef const double* given = doubles(matrix, matrix_size(shape))
        for _ in range(2):
            carve_penalty(&arena, shape, &self.penalty)
            self.matrix, self.is_free = carve(&arena, matrix_size(shape)), <uint8_t*>carve(&arena, size // 8 + 1)
            if arena.memory == NULL:
                self.memory = allocate(&arena)
        with nogil:
            copy(self.matrix, given, matrix_size(shape))
            mirror(shape, self.matrix)
            fill(self.penalty.l2, 0, size)

    def step(self, coef, score, start, l1, l2, lower, upper, double relative, double enough):
        cdef Penalty* p = &self.penalty
        cdef Py_ssize_t j, size = p.shape.size
        cdef const double* at = doubles(coef, size)
        cdef const double* first = doubles(start, size)
        cdef const double* ridge = doubles(l2, size)
        cdef double curvature
        copy(p.slack, doubles(score, size), size)
        copy(p.l1, doubles(l1, size), size)
        copy(p.lower, doubles(lower, size), size)
        copy(p.upper, doubles(upper, size), size)
        results = empty((2, size))
        cdef double* out = doubles(results, 0)
        with nogil:
            p.relative, p.enough, p.noise = relative, enough, 0
            copy(p.target, at, size)
            for j in range(size):
                self.matrix[diagonal_index(p.shape, j)] += ridge[j] - p.l2[j]
                curvature = self.matrix[diagonal_index(p.shape, j)]
                p.is_factored &= ridge[j] == p.l2[j]
                p.l2[j], self.is_free[j] = ridge[j], p.lower[j] < p.upper[j]
                p.slack[j] -= ridge[j] * at[j]
                p.noise += (16 * EPSILON * first[j]) ** 2 * curvature
            for j in range(size):
                set_target(p, self.matrix, j, min(max(first[j], p.lower[j]), p.upper[j]))
            descend(p, self.matrix, self.is_free, True)
            for j in range(size):
                out[j], out[size + j] = p.target[j], p.slack[j] + ridge[j] * p.target[j]
        return results[0], results[1]

    def update(self, moved, change):
        cdef Penalty* p = &self.penalty
        cdef Py_ssize_t j, size = p.shape.size
        cdef const double* step = doubles(moved, size)
        copy(p.pull, doubles(change, size), size)
        with nogil:
            for j in range(size):
                p.pull[j] += p.l2[j] * step[j]
            update_matrix(p, self.matrix, step, p.pull, dot(step, p.pull, size))
