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
        times = lanes_load(v + i)
        against = lanes_load(u + i)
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
    cdef Py_ssize_t j = 0, k, columns = data.intercept + data.n_read + data.n_derived, ld = data.gram.head
    cdef Py_ssize_t stretch = GROUP * (1 + columns // 16)  # rows between fetches, to spread them over all blocks
    if tile.next.later:
        tile.next.pace = tile.next.later
        tile.next.later = 0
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
            add_gram_of_rows(out, <int>data.gram.head, sign, tile.spare, <int>tile.span, <int>columns,
                             <int>tile.padded)


cdef inline void add_four_products(lanes* products, const double* x, const double* c, Py_ssize_t ld) noexcept nogil:
    """Two registers of one column, times four entries down a column of C."""
    cdef Py_ssize_t a, half
    for a in range(4):
        for half in range(2):
            products[2 * a + half] = lanes_fma(lanes_load(x + half * LANES), lanes_splat(c[a * ld]),
                                               products[2 * a + half])


cdef void narrow_quadratic_form(const DataSpec* data, Tile* tile, const double* matrix, Py_ssize_t ld,
                                double* out) noexcept nogil:
    """Four rows of C at a time. Their square on the diagonal is copied, with its diagonal halved and zeros above."""
    cdef Py_ssize_t i, j = 0, k, a, span = tile.span
    cdef const double* x = tile.dense
    cdef double square[16]
    cdef lanes products[8]
    cdef lanes total
    while j < data.dense:
        for a in range(4):
            for k in range(4):
                square[4 * a + k] = matrix[(j + a) * ld + j + k] * (0.5 if k == a else 1.0) if k <= a else 0.0
        i = 0
        while i < tile.padded:
            if i % (8 * LANES) == 0 or data.dense < 64:
                look_ahead(&tile.next)
            for a in range(8):
                products[a] = lanes_splat(0)
            for k in range(j):
                add_four_products(products, x + k * span + i, matrix + j * ld + k, ld)
            for k in range(4):
                add_four_products(products, x + (j + k) * span + i, square + k, 4)
            for k in range(2):
                total = lanes_splat(0)
                for a in range(4):
                    total = lanes_fma(products[2 * a + k], lanes_load(x + (j + a) * span + i), total)
                lanes_accumulate(out + i, lanes_add(total, total))
                i += LANES
        j += 4


cdef void dense_quadratic_form(const DataSpec* data, Tile* tile, double* matrix, Py_ssize_t ld,
                               double* out) noexcept nogil:
    """out = each row's x'Cx = 2 x'(Lx) - sum C_jj x_j^2, where L is the lower triangle of C."""
    cdef Py_ssize_t i, j, span = tile.span, columns = data.intercept + data.n_read + data.n_derived
    cdef const double* x
    cdef const double* product
    cdef double diagonal
    fill(out, 0, tile.padded)
    if data.dense <= max(40, NARROW // 2):  # faster than dtrmm, which might also start threads
        narrow_quadratic_form(data, tile, matrix, ld, out)
        return
    copy(tile.spare, tile.dense, columns * span)
    lower_times(matrix, <int>ld, tile.spare, <int>span, <int>columns, <int>tile.padded)
    for j in range(columns):
        x = tile.dense + j * span
        product = tile.spare + j * span
        diagonal = matrix[j * ld + j]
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
