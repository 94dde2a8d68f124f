# A sparse matrix by columns as one by rows. Filling a few thousand rows at a time keeps the writes in the cache.

cdef void transpose_rows(const Vector* rows, const Vector* values, Py_ssize_t* cursors, const Py_ssize_t* ends,
                         Py_ssize_t width, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t* firsts, int32_t* columns,
                         double* out) noexcept nogil:
    """firsts[start] is known and the later ones are 0. Each column's cursor moves past these rows."""
    cdef Py_ssize_t i, j, k, at, count, total = firsts[start]
    cdef Py_ssize_t* places = firsts + 1  # a row's next place, which ends as the following row's first
    cdef Vector row = rows[0]
    cdef double some[TILE]
    for j in range(width):
        k = cursors[j]
        while k < ends[j] and index_at(&row, k) < stop:
            places[index_at(&row, k)] += 1
            k += 1
        cursors[width + j] = k
    for i in range(start, stop):
        places[i], total = total, total + places[i]
    for j in range(width):
        while cursors[j] < cursors[width + j]:
            count = min(cursors[width + j] - cursors[j], TILE)
            read_vector(values, cursors[j], count, 0, some)
            for k in range(count):
                i = index_at(&row, cursors[j] + k)
                at = places[i]
                places[i] = places[i] + 1
                columns[at], out[at] = <int32_t>j, some[k]
            cursors[j] += count


def by_rows(csc):
    cdef Py_ssize_t n = csc.shape[0], width = csc.shape[1], entries = csc.nnz, start = 0
    cdef Py_ssize_t step = max(32768, 32 * width) * n // max(entries, 1) + 1
    cdef Vector rows, values
    row_array = readable(csc.indices)
    bounds = csc.indptr.astype(INDEX)
    view_vector(row_array, -1, &rows)
    view_vector(csc.data, -1, &values)
    places = np.r_[bounds[:width], bounds]
    results = empty(entries), empty(entries, np.int32), zeros(n + 1, INDEX)
    cdef Py_ssize_t* cursors = indices(places, 2 * width)
    cdef const Py_ssize_t* ends = indices(bounds, width + 1) + 1
    cdef double* out = doubles(results[0], entries)
    cdef int32_t* columns = <int32_t*>contiguous(results[1], INT32, entries)
    cdef Py_ssize_t* firsts = indices(results[2], n + 1)
    with nogil:
        while start < n:
            transpose_rows(&rows, &values, cursors, ends, width, start, min(start + step, n), firsts, columns, out)
            start += step
    return results[0], results[1], results[2].astype(csc.indices.dtype)
