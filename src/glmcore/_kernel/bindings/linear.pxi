# The loop's linear algebra, for matrices that Python holds. Vectors are over the slots.

cdef Shape shape_of(matrix) except *:
    cdef Shape shape = Shape(matrix.size, matrix.head, matrix.band)
    if not (0 <= shape.head <= shape.size and shape.band > 0):
        raise ValueError("The head must lie within the matrix.")
    return shape


cdef Memory make_cholesky(Shape shape, Cholesky* factor):
    cdef Arena arena = Arena(NULL, 0)
    carve_cholesky(&arena, shape, factor)
    cdef Memory memory = allocate(&arena)
    carve_cholesky(&arena, shape, factor)
    return memory


@cython.final
cdef class Factorisation:
    """Cholesky's, of a Symmetric on its free slots."""

    cdef Cholesky factor
    cdef Memory memory
    cdef readonly bint is_definite
    cdef readonly double log_determinant

    def __init__(self, matrix, is_free, double ridge=0):
        cdef Shape shape = shape_of(matrix)
        cdef const double* values = doubles(matrix.values, matrix_size(shape))
        self.memory = make_cholesky(shape, &self.factor)
        choose_free(&self.factor, <uint8_t*>contiguous(is_free, BOOLEAN, shape.size))
        with nogil:
            self.is_definite = factorise(&self.factor, values, ridge)
        self.log_determinant = log_determinant(&self.factor) if self.is_definite else NAN

    cdef int check(self) except -1:
        if not self.is_definite:
            raise ValueError("The matrix is not positive definite.")
        return 0

    def solve(self, vectors):
        self.check()
        solutions = np.array(vectors, np.float64, order="C")
        cdef Py_ssize_t k, size = self.factor.shape.size, count = solutions.size // size
        cdef double* x = doubles(solutions, count * size)
        with nogil:
            for k in range(count):
                solve(&self.factor, x + k * size)
        return solutions

    def invert(self):
        self.check()
        cdef const Cholesky* kept = &self.factor
        cdef Cholesky spare = self.factor
        cdef Shape shape = spare.shape
        cdef Memory _memory = make_cholesky(shape, &spare)
        inverse = empty(matrix_size(shape))
        cdef double* out = doubles(inverse, 0)
        spare.free = kept.free
        spare.tail = kept.tail
        with nogil:  # Inverting uses up these two parts of a factor.
            copy(spare.lower, kept.lower, shape.head * shape.head)
            copy(spare.cross, kept.cross, (kept.n_free - kept.order) * kept.order)
            invert(&spare, out)
        return inverse


def times(matrix, vector):
    cdef Shape shape = shape_of(matrix)
    cdef const double* values = doubles(matrix.values, matrix_size(shape))
    cdef const double* x = doubles(vector, shape.size)
    product = empty(shape.size)
    cdef double* out = doubles(product, 0)
    with nogil:
        times_matrix(shape, values, x, out)
    return product
