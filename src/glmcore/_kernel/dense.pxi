# The dense block of a tile: packing it, and its products X b, X'u and X'VX.

cdef Py_ssize_t NARROW = 128 if LANES == 4 else 16  # up to this many columns, the products below beat dsyrk


ctypedef fused Real:
    double
    float


cdef inline void look_ahead(Tile* tile, Py_ssize_t lines) noexcept nogil:
    """Fetch a little of the next tile, so that memory works while this one is computed."""
    if tile.ahead < tile.ahead_end:
        for _ in range(lines):
            prefetch(tile.ahead)
            tile.ahead += 64


cdef inline void transpose_square(const Real* source, Py_ssize_t stride, lanes centre, double* out,
                                  Py_ssize_t span) noexcept nogil:
    cdef lanes square[4]
    cdef Py_ssize_t k
    for k in range(LANES):
        if Real is double:
            square[k] = lanes_sub(lanes_load(<const double*>(<const char*>source + k * stride)), centre)
        else:
            square[k] = lanes_sub(lanes_load_float(<const float*>(<const char*>source + k * stride)), centre)
    lanes_transpose(square)
    for k in range(LANES):
        lanes_store(out + k * span, square[k])


cdef void pack_run(const Real* first, const DenseColumn* columns, Py_ssize_t rows, double* out, Py_ssize_t span,
                   double* centres) noexcept nogil:
    """Transpose a multiple of 8 rows of adjacent columns. The last square overlaps the one before it."""
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, i = 0, j, k, at
    cdef const Real* row
    for j in range(run):
        centres[j] = columns[j].centre
    while i < rows:
        j = 0
        while j < run:
            at = min(j, run - LANES)
            for k in range(8 // LANES):
                row = <const Real*>(<const char*>first + (i + k * LANES) * stride)
                transpose_square(row + at, stride, lanes_load(centres + at), out + at * span + i + k * LANES, span)
            j += LANES
        i += 8


cdef void read_dense_column(const DenseColumn* column, Py_ssize_t start, Py_ssize_t n, double* out) noexcept nogil:
    cdef int32_t codes[TILE]
    cdef Py_ssize_t i
    if column.table == NULL:
        read_vector(&column.values, start, n, column.centre, out)
        return
    read_codes(&column.values, start, n, column.table_size, codes)
    if column.by.kind == ABSENT:
        fill(out, 1, n)
    else:
        read_vector(&column.by, start, n, 0, out)
    for i in range(n):
        out[i] *= column.table[codes[i] * column.table_stride]
    for i in range(n):
        out[i] -= column.centre


cdef void pack_dense(const DataSpec* data, Tile* tile) noexcept nogil:
    """Read and centre the tile's columns. Derived columns are left at zero."""
    cdef Py_ssize_t j = 0, k, done, span = tile.span
    cdef double* out = tile.dense + data.intercept * span
    cdef const DenseColumn* column
    cdef const char* first
    while j < data.n_read:
        column = data.columns + j
        done = tile.rows // 8 * 8 if column.run >= LANES else 0
        first = column.values.data + tile.start * column.values.stride
        if done and column.values.kind == FLOAT64:
            pack_run(<const double*>first, column, done, out + j * span, span, tile.spare)
        elif done:
            pack_run(<const float*>first, column, done, out + j * span, span, tile.spare)
        if done < tile.padded:
            for k in range(j, j + column.run):
                read_dense_column(data.columns + k, tile.start + done, tile.rows - done, out + k * span + done)
                fill(out + k * span + tile.rows, 0, tile.padded - tile.rows)
        j += column.run
    fill(out + data.n_read * span, 0, data.n_derived * span)


cdef void dense_predictor(const DataSpec* data, Tile* tile, const double* coef, double* out) noexcept nogil:
    """out = X coef."""
    cdef Py_ssize_t i = 0, j, k, span = tile.span
    cdef lanes total[8]
    cdef lanes b
    cdef const double* x
    while i < tile.padded:
        for k in range(GROUP // LANES):
            total[k] = lanes_splat(0)
        x = tile.dense + i
        for j in range(data.intercept + data.n_read + data.n_derived):
            b = lanes_splat(coef[j])
            for k in range(GROUP // LANES):
                total[k] = lanes_fma(lanes_load(x + k * LANES), b, total[k])
            x += span
        for k in range(GROUP // LANES):
            lanes_store(out + i + k * LANES, total[k])
        i += GROUP


cdef inline void add_dots(const double* left, Py_ssize_t span, const double* right, Py_ssize_t count, Py_ssize_t n,
                          double* out, Py_ssize_t ld) noexcept nogil:
    """out[a, b] += left[a] . right[b], for 4 left columns and `count` right ones, which is a constant up to 3."""
    cdef lanes total[12]
    cdef lanes held[3]
    cdef lanes x
    cdef Py_ssize_t i = 0, a, b
    for a in range(4 * count):
        total[a] = lanes_splat(0)
    while i < n:
        for b in range(count):
            held[b] = lanes_load(right + b * span + i)
        for a in range(4):
            x = lanes_load(left + a * span + i)
            for b in range(count):
                total[a * count + b] = lanes_fma(x, held[b], total[a * count + b])
        i += LANES
    for a in range(4):
        for b in range(count):
            out[a * ld + b] += lanes_sum(total[a * count + b])


cdef void dense_score(const DataSpec* data, Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    cdef Py_ssize_t j = 0
    while j < data.dense:
        add_dots(tile.dense + j * tile.span, tile.span, u, 1, tile.padded, out + j, 1)
        j += 4


cdef inline void scale_columns(const Tile* tile, Py_ssize_t first, Py_ssize_t count, const double* v) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* x
    cdef double* out
    for j in range(count):
        x, out, i = tile.dense + (first + j) * tile.span, tile.spare + j * tile.span, 0
        while i < tile.padded:
            lanes_store(out + i, lanes_mul(lanes_load(x + i), lanes_load(v + i)))
            i += LANES


cdef void narrow_gram(const DataSpec* data, Tile* tile, const double* v, double* out, Py_ssize_t ld) noexcept nogil:
    """Four weighted columns at a time stay in the first cache while the others stream past."""
    cdef Py_ssize_t j = 0, k, span = tile.span
    while j < data.dense:
        scale_columns(tile, j, 4, v)
        k = 0
        while k < j + 4:
            look_ahead(tile, 16)
            if j + 4 - k == 2 or j + 4 - k == 4:
                add_dots(tile.spare, span, tile.dense + k * span, 2, tile.padded, out + j * ld + k, ld)
                k += 2
            else:
                add_dots(tile.spare, span, tile.dense + k * span, 3, tile.padded, out + j * ld + k, ld)
                k += 3
        j += 4


cdef void dense_gram(const DataSpec* data, Tile* tile, const double* v, double* out, Py_ssize_t ld) noexcept nogil:
    """out += X' diag(v) X in the lower triangle. Entries above it are left undefined."""
    cdef double* root = tile.r.scratch
    cdef Py_ssize_t i, columns = data.intercept + data.n_read + data.n_derived
    cdef double sign
    if data.dense <= NARROW:
        narrow_gram(data, tile, v, out, ld)
        return
    for sign in (1.0, -1.0):  # the observed information can have rows of either sign
        for i in range(tile.padded):
            root[i] = sqrt(at_least(sign * v[i], 0))
        if tile_sum(root, tile.padded) != 0:
            scale_columns(tile, 0, columns, root)
            add_gram_of_rows(out, <int>ld, sign, tile.spare, <int>tile.span, <int>columns, <int>tile.padded)


cdef void dense_quadratic_form(const DataSpec* data, Tile* tile, double* matrix, Py_ssize_t ld,
                               double* out) noexcept nogil:
    """out = each row's x'Cx = 2 x'(Lx) - sum C_jj x_j^2, where L is the lower triangle of C."""
    cdef Py_ssize_t i, j, span = tile.span, columns = data.intercept + data.n_read + data.n_derived
    cdef const double* x
    cdef const double* product
    cdef double diagonal
    fill(out, 0, tile.padded)
    if columns == 0:
        return
    copy(tile.spare, tile.dense, columns * span)
    lower_times(matrix, <int>ld, tile.spare, <int>span, <int>columns, <int>tile.padded)
    for j in range(columns):
        x, product, diagonal = tile.dense + j * span, tile.spare + j * span, matrix[j * ld + j]
        for i in range(tile.padded):
            out[i] += x[i] * (2 * product[i] - diagonal * x[i])


cdef const double* dense_by_rows(const DataSpec* data, Tile* tile) noexcept nogil:
    """The dense block with each row contiguous, in the spare tile."""
    cdef Py_ssize_t i, j = 0
    while j < data.dense:
        i = 0
        while i < tile.padded:
            transpose_square(<const double*>tile.dense + j * tile.span + i, tile.span * sizeof(double), lanes_splat(0),
                             tile.spare + i * data.dense + j, data.dense)
            i += LANES
        j += LANES
    return tile.spare
