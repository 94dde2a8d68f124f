# The dense block of a tile: packing it, and its products X b, X'u and X'VX.

cdef Py_ssize_t NARROW = 320 if LANES == 4 else 16  # up to this many columns, narrow_gram beats dsyrk


cdef inline void column_predictor(const double* x, double centre, double coef, Tile* tile, double* out) noexcept nogil:
    cdef lanes c = lanes_splat(centre), b = lanes_splat(coef)
    cdef Py_ssize_t i = 0, n = tile.padded
    while i < n:
        if i & 63 == 0:
            look_ahead(&tile.next)
        for _ in range(GROUP // LANES):
            lanes_store(out + i, lanes_fma(lanes_sub(lanes_load(x + i), c), b, lanes_load(out + i)))
            i += LANES


cdef inline double column_score(const double* x, double centre, const double* u, Tile* tile) noexcept nogil:
    cdef lanes c = lanes_splat(centre)
    cdef lanes total[4]
    cdef Py_ssize_t i = 0, k, n = tile.padded
    total[0] = total[1] = total[2] = total[3] = lanes_splat(0)
    while i < n:
        if i & 63 == 0:
            look_ahead(&tile.next)
        for k in range(4):
            total[k] = lanes_fma(lanes_sub(lanes_load(x + i), c), lanes_load(u + i), total[k])
            i += LANES
    return lanes_sum(lanes_add(lanes_add(total[0], total[1]), lanes_add(total[2], total[3])))


cdef void run_predictor(const Real* first, const DenseColumn* columns, const double* coef, Tile* tile,
                        double* out) noexcept nogil:
    """For adjacent columns, row by row. The last register overlaps the one before it, with zero coefficients."""
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, width = round_up(run, LANES), i = 0, j, k, at
    cdef double* centres = tile.spare
    cdef double* coefs = tile.spare + width
    cdef lanes total[8]
    cdef lanes c, b
    for j in range(width):
        at = j if j < width - LANES else j - width + run
        centres[j], coefs[j] = columns[at].centre, coef[at] if at == j or at >= width - LANES else 0.0
    while i < tile.padded:
        for k in range(8):
            total[k] = lanes_splat(0)
        j = 0
        while j < width:
            if j & 7 == 0:
                look_ahead(&tile.next)
            at, c, b = min(j, run - LANES), lanes_load(centres + j), lanes_load(coefs + j)
            for k in range(8):
                total[k] = lanes_fma(lanes_sub(load_real(first + at, i + k, stride), c), b, total[k])
            j += LANES
        for k in range(8 // LANES):
            lanes_accumulate(out + i + k * LANES, lanes_sums(total + k * LANES))
        i += 8


cdef void run_score(const Real* first, const DenseColumn* columns, const double* u, Tile* tile,
                    double* out) noexcept nogil:
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, i, j = 0, k, at
    cdef double values[4]
    cdef lanes total[4]
    cdef lanes c
    while j < run:
        at, i = min(j, run - LANES), 0
        for k in range(LANES):
            values[k] = columns[at + k].centre
        c = lanes_load(values)
        total[0] = total[1] = total[2] = total[3] = lanes_splat(0)
        while i < tile.padded:
            look_ahead(&tile.next)
            for k in range(GROUP):
                total[k % 4] = lanes_fma(lanes_sub(load_real(first + at, i + k, stride), c), lanes_splat(u[i + k]),
                                         total[k % 4])
            i += GROUP
        lanes_store(values, lanes_add(lanes_add(total[0], total[1]), lanes_add(total[2], total[3])))
        for k in range(j - at, LANES):
            out[at + k] += values[k]
        j += LANES


cdef inline void dense_product(const DataSpec* data, Tile* tile, bint transposed, const double* v,
                               double* out) noexcept nogil:
    """out += X v, or X'v, over the columns other than the intercept, wherever each one is."""
    cdef Py_ssize_t j = data.intercept, read_end = data.intercept + data.n_read
    cdef const DenseColumn* column
    cdef const char* x
    cdef double centre
    while j < read_end + data.n_derived:
        column, x, centre = data.columns + j - data.intercept, <const char*>(tile.dense + j * tile.span), 0
        if j < read_end and is_read_in_place(tile, column):
            x, centre = column.values.data + tile.start * column.values.stride, column.centre
            if column.run >= LANES:
                if column.values.kind == FLOAT64 and transposed:
                    run_score(<const double*>x, column, v, tile, out + j)
                elif column.values.kind == FLOAT64:
                    run_predictor(<const double*>x, column, v + j, tile, out)
                elif transposed:
                    run_score(<const float*>x, column, v, tile, out + j)
                else:
                    run_predictor(<const float*>x, column, v + j, tile, out)
                j += column.run
                continue
        if transposed:
            out[j] += column_score(<const double*>x, centre, v, tile)
        elif j < read_end or v[j] != 0:  # a derived column does not enter its own combination
            column_predictor(<const double*>x, centre, v[j], tile, out)
        j += 1


cdef void dense_predictor(const DataSpec* data, Tile* tile, const double* coef, double* out) noexcept nogil:
    """out = X coef."""
    fill(out, coef[0] if data.intercept else 0.0, tile.padded)
    dense_product(data, tile, False, coef, out)


cdef void dense_score(const DataSpec* data, Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    if data.intercept:
        out[0] += tile_sum(u, tile.padded)
    dense_product(data, tile, True, u, out)


cdef inline void add_dots(const double* four, const double* others, Py_ssize_t count, const Tile* tile, double* out,
                          Py_ssize_t ld) noexcept nogil:
    """out[b, a] += others[b] . four[a]. `count` is a constant up to 3, so that the sums stay in registers."""
    cdef lanes total[12]
    cdef lanes held[3]
    cdef lanes x
    cdef Py_ssize_t i = 0, a, b, span = tile.span, n = tile.padded
    for a in range(4 * count):
        total[a] = lanes_splat(0)
    while i < n:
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
    while j < columns:
        scale_columns(tile, j, v, tile.spare, u, score)
        k = j
        while k < columns:
            for _ in range(3):
                look_ahead(&tile.next)
            if columns - k == 1:
                add_dots(tile.spare, tile.dense + k * tile.span, 1, tile, out + k * ld + j, ld)
            elif columns - k == 2 or columns - k == 4:
                add_dots(tile.spare, tile.dense + k * tile.span, 2, tile, out + k * ld + j, ld)
                k -= 1
            else:
                add_dots(tile.spare, tile.dense + k * tile.span, 3, tile, out + k * ld + j, ld)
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
    fill(out, 0, tile.padded)
    if data.dense <= 40:  # as fast as dtrmm, which might start threads
        for j in range(columns):
            fill(tile.spare, 0, tile.padded)
            for i in range(j + 1):
                column_predictor(tile.dense + i * span, 0, matrix[j * ld + i] * (2 if i < j else 1), tile, tile.spare)
            x, product = tile.dense + j * span, tile.spare
            for i in range(tile.padded):
                out[i] += x[i] * product[i]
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
