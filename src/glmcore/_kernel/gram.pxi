# The dense block's X'VX and x'Cx, on a packed tile.

cdef Py_ssize_t NARROW = 320 if LANES == 4 else 16  # up to this many columns, narrow_gram beats dsyrk


cdef inline void add_dots(const double* four, const double* others, Py_ssize_t count, Tile* tile, Py_ssize_t stretch,
                          double* out, Py_ssize_t ld) noexcept nogil:
    """out[b, a] += others[b] . four[a]. `count` is a constant up to 3, so that the sums stay in registers."""
    cdef lanes total[12]
    cdef lanes held[3]
    cdef lanes x
    cdef Py_ssize_t i = 0, a, b, span = tile.span, end
    for a in range(4 * count):
        total[a] = lanes_splat(0)
    while i < tile.padded:
        look_ahead(&tile.next)
        end = min(i + stretch, tile.padded)
        while i < end:
            for b in range(count):
                held[b] = lanes_load(others + b * span + i)
            for a in range(4):
                x = lanes_load(four + a * span + i)
                for b in range(count):
                    total[4 * b + a] = lanes_fma(x, held[b], total[4 * b + a])
            i += LANES
    for b in range(count):
        for a in range(4 // LANES):
            lanes_accumulate(out + b * ld + a * LANES, lanes_sums(total + 4 * b + a * LANES))


cdef inline void scale_columns(const Tile* tile, Py_ssize_t first, const double* v, double* scaled, const double* u,
                               double* score) noexcept nogil:
    """Write four columns times v. While they are in registers, add their products with u to the score."""
    cdef Py_ssize_t i = 0, j, span = tile.span, n = tile.padded
    cdef const double* columns = tile.dense + first * span
    cdef lanes x, times, against
    cdef lanes total[4]
    total[0] = total[1] = total[2] = total[3] = lanes_splat(0)
    while i < n:
        times, against = lanes_load(v + i), lanes_load(u + i)
        for j in range(4):
            x = lanes_load(columns + j * span + i)
            lanes_store(scaled + j * span + i, lanes_mul(x, times))
            total[j] = lanes_fma(x, against, total[j])
        i += LANES
    for j in range(4 // LANES if score != NULL else 0):
        lanes_accumulate(score + first + j * LANES, lanes_sums(total + j * LANES))


cdef void narrow_gram(const DataSpec* data, Tile* tile, const double* v, double* out, const double* u,
                      double* score) noexcept nogil:
    """Four weighted columns at a time stay in the first cache while the others stream past."""
    cdef Py_ssize_t j = 0, k, columns = data.intercept + data.n_read + data.n_derived, ld = data.shape.head
    cdef Py_ssize_t stretch = GROUP * (1 + columns // 16)  # rows between fetches, to spread them over all blocks
    if tile.later != NULL:
        tile.next.at, tile.later = tile.later, NULL
    while j < columns:
        scale_columns(tile, j, v, tile.spare, u, score)
        k = j
        while k < columns:
            if columns - k == 1:
                add_dots(tile.spare, tile.dense + k * tile.span, 1, tile, stretch, out + k * ld + j, ld)
            elif columns - k == 2 or columns - k == 4:
                add_dots(tile.spare, tile.dense + k * tile.span, 2, tile, stretch, out + k * ld + j, ld)
                k -= 1
            else:
                add_dots(tile.spare, tile.dense + k * tile.span, 3, tile, stretch, out + k * ld + j, ld)
            k += 3
        j += 4


cdef void dense_gram(const DataSpec* data, Tile* tile, const double* v, double* out, const double* u,
                     double* score) noexcept nogil:
    """out += X' diag(v) X in the lower triangle, leaving the upper undefined; and score += X'u, unless it is NULL."""
    cdef double* root = tile.r.scratch
    cdef Py_ssize_t i, j, columns = data.intercept + data.n_read + data.n_derived
    cdef double sign
    if data.dense <= NARROW:
        narrow_gram(data, tile, v, out, u, score)
        return
    for sign in (1.0, -1.0):  # the observed information can have rows of either sign
        for i in range(tile.padded):
            root[i] = sqrt(at_least(sign * v[i], 0))
        if sign > 0 or tile_sum(root, tile.padded) != 0:
            for j in range(data.dense // 4):
                scale_columns(tile, 4 * j, root, tile.spare + 4 * j * tile.span, u, score if sign > 0 else NULL)
            add_gram_of_rows(out, <int>data.shape.head, sign, tile.spare, <int>tile.span, <int>columns,
                             <int>tile.padded)


cdef void dense_quadratic_form(const DataSpec* data, Tile* tile, double* matrix, Py_ssize_t ld,
                               double* out) noexcept nogil:
    """out = each row's x'Cx = 2 x'(Lx) - sum C_jj x_j^2, where L is the lower triangle of C."""
    cdef Py_ssize_t i, j, span = tile.span, columns = data.intercept + data.n_read + data.n_derived
    cdef const double* x
    cdef const double* product
    cdef double diagonal
    cdef Columns queue
    queue.count = 0
    fill(out, 0, tile.padded)
    if data.dense <= max(40, NARROW // 2):  # faster than dtrmm, which might also start threads
        for j in range(columns):
            fill(tile.spare, 0, tile.padded)
            for i in range(j):
                queue_column(&queue, tile.dense + i * span, 0, i, tile, False, matrix + j * ld, tile.spare)
            flush_columns(&queue, tile, False, matrix + j * ld, tile.spare)
            x, product, diagonal = tile.dense + j * span, tile.spare, matrix[j * ld + j]
            for i in range(tile.padded):
                out[i] += x[i] * (2 * product[i] + diagonal * x[i])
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


cdef inline void add_dense_row(double* out, double scale, const double* x, Py_ssize_t dense) noexcept nogil:
    cdef Py_ssize_t j = 0
    while True:
        for _ in range(4 // LANES):
            lanes_store(out + j, lanes_fma(lanes_splat(scale), lanes_load(x + j), lanes_load(out + j)))
            j += LANES
        if j == dense:
            return
