# The loop's factorisation, for matrices that Python holds.

def inverse_of(matrix, is_free, double ridge):
    cdef Shape shape = Shape(matrix.size, matrix.head, matrix.band)
    if not (0 <= shape.head <= shape.size and shape.band > 0):
        raise ValueError("The head must lie within the matrix.")
    cdef const double* values = doubles(matrix.values, matrix_size(shape))
    cdef Cholesky factor
    cdef Arena arena = Arena(NULL, 0)
    cdef bint is_definite
    carve_cholesky(&arena, shape, &factor)
    cdef Memory _memory = allocate(&arena)
    carve_cholesky(&arena, shape, &factor)
    choose_free(&factor, <uint8_t*>contiguous(is_free, BOOLEAN, shape.size))
    inverse = empty(matrix_size(shape))
    cdef double* out = doubles(inverse, 0)
    with nogil:
        is_definite = factorise(&factor, values, ridge)
        if is_definite:
            invert(&factor, out)
    return inverse if is_definite else None
