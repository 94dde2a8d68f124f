# The only file that names BLAS and LAPACK. Its matrices are row-major, and symmetric ones keep their lower
# triangle, which Fortran sees as the upper. Sizes are narrowed to 32 bits here: none grows with the rows.

from scipy.linalg.cython_blas cimport dsymm, dsyrk, dtrmm
from scipy.linalg.cython_lapack cimport dpotrf, dpotri


cdef void add_gram_of_rows(double* c, int ldc, double alpha, double* a, int lda, int k, int n) noexcept nogil:
    """C += alpha A A', for A of k rows and n columns."""
    cdef double one = 1
    dsyrk(b"U", b"T", &k, &n, &alpha, a, &lda, &one, c, &ldc)


cdef void add_gram_of_columns(double* c, int ldc, int k, double alpha, double* a, int n) noexcept nogil:
    """C += alpha A' A, for A of n rows and k columns."""
    cdef double one = 1
    dsyrk(b"U", b"N", &k, &n, &alpha, a, &k, &one, c, &ldc)


cdef void times_symmetric(double* out, double* a, int n, double* c, int ldc, int k) noexcept nogil:
    """out = A C, for A of n rows and k columns."""
    cdef double one = 1, zero = 0
    dsymm(b"L", b"U", &k, &n, &one, c, &ldc, a, &k, &zero, out, &k)


cdef void lower_times(double* lower, int ldl, double* a, int lda, int k, int n) noexcept nogil:
    """A = L A, for A of k rows and n columns."""
    cdef double one = 1
    dtrmm(b"R", b"U", b"N", b"N", &n, &k, &one, lower, &ldl, a, &lda)


cdef bint lapack_cholesky(double* a, int lda, int k) noexcept nogil:
    cdef int info = 0
    dpotrf(b"U", &k, a, &lda, &info)
    return info == 0


cdef void lapack_invert_cholesky(double* a, int lda, int k) noexcept nogil:
    cdef int info = 0
    dpotri(b"U", &k, a, &lda, &info)
