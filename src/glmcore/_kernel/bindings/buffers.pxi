# NumPy arrays as pointers. Typed memoryviews would cost a small fit a microsecond each.
# The caller keeps the arrays alive, and NumPy does not move an array that something refers to.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.stdlib cimport free, malloc

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, INDEX = np.dtype(np.intp)


cdef struct Matrix:
    Vector first  # the first column
    Py_ssize_t rows, columns, column_stride, item_size


cdef int kind_of(const char* code, Py_ssize_t size) except -1:
    cdef char letter = code[1] if code[0] in b"@=<" else code[0]
    cdef int width = (size > 1) + (size > 2) + (size > 4)
    if letter == b"d" or letter == b"f":
        return FLOAT64 if size == 8 else FLOAT32
    if letter in b"bhilq":
        return INT8 + width
    if letter in b"BHILQ":
        return UINT8 + width
    if letter == b"?":
        return BOOLEAN
    raise TypeError(f"The kernel cannot read items of format {code.decode()!r}.")


cdef int view_matrix(object array, Py_ssize_t rows, Matrix* out) except -1:
    """View a vector or a matrix, which must have that many rows unless `rows` is negative."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim not in (1, 2) or 0 <= rows != view.shape[0]:
            raise ValueError(f"The kernel needs an array of {rows} rows.")
        out.first = Vector(<const char*>view.buf, view.strides[0], kind_of(view.format, view.itemsize))
        out.rows = view.shape[0]
        out.item_size = view.itemsize
        out.columns = view.shape[1] if view.ndim == 2 else 1
        out.column_stride = view.strides[view.ndim - 1]
    finally:
        PyBuffer_Release(&view)
    return 0


cdef int view_vector(object array, Py_ssize_t rows, Vector* out) except -1:
    cdef Matrix matrix
    out[0] = Vector(NULL, 0, ABSENT)
    if array is not None:
        view_matrix(array, rows, &matrix)
        out[0] = matrix.first
    return 0


cdef void* contiguous(object array, int kind, Py_ssize_t least) except NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    try:
        if kind_of(view.format, view.itemsize) != kind or view.len < least * view.itemsize:
            raise ValueError(f"The kernel needs a contiguous array of {least} items of another type.")
        return view.buf
    finally:
        PyBuffer_Release(&view)


cdef inline double* doubles(object array, Py_ssize_t least) except NULL:
    return <double*>contiguous(array, FLOAT64, least)


cdef inline Py_ssize_t* indices(object array, Py_ssize_t least) except NULL:
    return <Py_ssize_t*>contiguous(array, INT64 if sizeof(Py_ssize_t) == 8 else INT32, least)


cdef inline object readable(object array):
    """An array that came over a network may lie at an odd address, where C must not read it."""
    return array if array is None or array.flags.aligned else array.copy()


cdef object aligned(Py_ssize_t size):
    """An empty vector that begins on a cache line, unless it is too small for that to matter."""
    if size < 256:
        return empty(size)
    whole = empty(size + 8)
    cdef Py_ssize_t first = (64 - <size_t>doubles(whole, 0) % 64) // 8
    return whole[first:first + size]


@cython.final
cdef class Memory:
    """The allocation behind an Arena, freed with this object."""

    cdef char* start

    def __dealloc__(self):
        free(self.start)


cdef Memory allocate(Arena* arena):
    """Give memory to an arena that has added up its needs, and rewind it."""
    cdef Memory memory = Memory.__new__(Memory)
    memory.start = <char*>malloc(arena.used + 64)
    if memory.start == NULL:
        raise MemoryError(f"The kernel could not allocate {arena.used:,} bytes.")
    arena[0] = Arena(memory.start, 0)
    return memory
