# Reading the dense columns into a tile: float64, centred, each column contiguous.

ctypedef fused Real:
    double
    float


cdef inline lanes load_real(const Real* first, Py_ssize_t row, Py_ssize_t stride) noexcept nogil:
    if Real is double:
        return lanes_load(<const double*>(<const char*>first + row * stride))
    else:
        return lanes_load_float(<const float*>(<const char*>first + row * stride))


cdef inline bint is_stored(const DenseColumn* column) noexcept nogil:
    return column.table == NULL and column.spline == NULL


cdef inline bint is_read_in_place(const Tile* tile, const DenseColumn* column) noexcept nogil:
    return tile.in_place and (
        column.run >= LANES or is_stored(column) and column.values.kind == FLOAT64 and column.values.stride == 8
    )


cdef inline void transpose_square(const Real* source, Py_ssize_t stride, lanes centre, double* out,
                                  Py_ssize_t span) noexcept nogil:
    cdef lanes square[4]
    cdef Py_ssize_t k
    for k in range(LANES):
        square[k] = lanes_sub(load_real(source, k, stride), centre)
    lanes_transpose(square)
    for k in range(LANES):
        lanes_store(out + k * span, square[k])


cdef void pack_run(const Real* first, const DenseColumn* columns, const double* centres, Py_ssize_t rows, double* out,
                   Py_ssize_t span) noexcept nogil:
    """Transpose a multiple of 8 rows of adjacent columns. The last square overlaps the one before it."""
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, i = 0, j, k, at
    cdef const Real* row
    while i < rows:
        j = 0
        while j < run:
            at = min(j, run - LANES)
            for k in range(8 // LANES):
                row = <const Real*>(<const char*>first + (i + k * LANES) * stride)
                transpose_square(row + at, stride, lanes_load(centres + at), out + at * span + i + k * LANES, span)
            j += LANES
        i += 8


cdef void read_dense_column(const DenseColumn* column, Py_ssize_t start, Py_ssize_t n, double centre,
                            double* out) noexcept nogil:
    cdef int32_t codes[TILE]
    cdef Py_ssize_t i
    if column.table == NULL:
        read_vector(&column.values, start, n, centre, out)
        return
    read_codes(&column.values, start, n, column.table_size, 0, codes)
    if column.by.kind == ABSENT:
        fill(out, 1, n)
    else:
        read_vector(&column.by, start, n, 0, out)
    for i in range(n):
        out[i] *= column.table[codes[i] * column.table_stride]
    for i in range(n):
        out[i] -= centre


cdef void pack_dense(const DataSpec* data, Tile* tile) noexcept nogil:
    """Read and centre the tile's columns. Derived columns are left at zero."""
    cdef Py_ssize_t j = 0, k, done, span = tile.span
    cdef double* out = tile.dense + data.intercept * span
    cdef const DenseColumn* column
    cdef const char* first
    while j < data.n_read:
        column = data.columns + j
        if column.spline != NULL:
            pack_spline(column.spline, data.centres + j, tile, out + j * span)
            j += column.spline.width
            continue
        if is_read_in_place(tile, column):
            j += column.run if column.run >= LANES else 1
            continue
        done = tile.rows // 8 * 8 if column.run >= LANES else 0
        first = column.values.data + tile.start * column.values.stride
        if done and column.values.kind == FLOAT64:
            pack_run(<const double*>first, column, data.centres + j, done, out + j * span, span)
        elif done:
            pack_run(<const float*>first, column, data.centres + j, done, out + j * span, span)
        if done < tile.padded:
            for k in range(j, j + column.run):
                read_dense_column(data.columns + k, tile.start + done, tile.rows - done, data.centres[k],
                                  out + k * span + done)
                fill(out + k * span + tile.rows, 0, tile.padded - tile.rows)
        j += column.run
    fill(out + data.n_read * span, 0, data.n_derived * span)
