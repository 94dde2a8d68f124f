# Walking a range of rows tile by tile, and the products of a whole tile.

cdef Py_ssize_t choose_tile_rows(const DataSpec* data, bint with_matrix) noexcept nogil:
    """Matrix products like long columns. Without them, a tile that fits the first cache is faster."""
    cdef Py_ssize_t rows = TILE
    if not with_matrix and data.n_read and data.columns.run >= LANES:
        while rows > 2 * GROUP and rows * data.dense > 2048:
            rows //= 2
    return rows


cdef void begin_tiles(const DataSpec* data, Tile* tile, Py_ssize_t tile_rows) noexcept nogil:
    """Write the columns that are the same in every tile."""
    cdef Py_ssize_t used = data.intercept + data.n_read
    tile.span = min(round_up(data.n, GROUP), tile_rows) + 8
    fill(tile.dense, 1, data.intercept * tile.span)
    fill(tile.dense + used * tile.span, 0, (data.dense - used) * tile.span)


cdef void tile_predictor(const DataSpec* data, Tile* tile, const double* coef, double* out) noexcept nogil:
    """out = X coef."""
    dense_predictor(data, tile, coef, out)
    if is_scattered(data):
        scattered_predictor(tile, coef, out)


cdef void tile_score(const DataSpec* data, Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    dense_score(data, tile, u, out)
    if is_scattered(data):
        scattered_score(tile, u, out)


cdef void tile_gram(const DataSpec* data, Tile* tile, const double* v, double* out) noexcept nogil:
    """out += X' diag(v) X."""
    dense_gram(data, tile, v, out, data.shape.head)
    if is_scattered(data):
        scattered_gram(data, tile, v, out)


cdef inline bint is_skipped(const DataSpec* data, Py_ssize_t row) noexcept nogil:
    return data.skip.kind != ABSENT and data.skip.data[row * data.skip.stride] != 0


cdef void load_tile(const DataSpec* data, Tile* tile, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    """Pack the design's rows. A skipped row, whatever it holds, becomes zeros beside the intercept."""
    cdef Py_ssize_t i, j, read_end = data.intercept + data.n_read
    tile.start, tile.rows, tile.padded = start, rows, round_up(rows, GROUP)
    tile.ahead = tile.ahead_end = NULL
    pack_dense(data, tile)
    if is_scattered(data):
        pack_scattered(data, tile)
    if data.skip.kind != ABSENT:
        for i in range(rows):
            if is_skipped(data, start + i):
                for j in range(data.intercept, read_end):
                    tile.dense[j * tile.span + i] = 0
                if is_scattered(data):
                    fill(tile.value + tile.first_entry[i], 0, tile.first_entry[i + 1] - tile.first_entry[i])
    for j in range(data.n_derived):
        tile_predictor(data, tile, data.derived + j * data.slots, tile.dense + (read_end + j) * tile.span)


cdef void expect_rows(const DataSpec* data, Tile* tile, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    """Say which rows come next. Only whole rows that lie end to end are worth fetching early."""
    cdef const DenseColumn* column = data.columns
    if data.n_read and column.run >= LANES and 0 < column.values.stride <= 16 * column.run and start < data.n:
        tile.ahead = column.values.data + start * column.values.stride
        tile.ahead_end = tile.ahead + min(rows, data.n - start) * column.values.stride


cdef uint64_t design_fingerprint(const DataSpec* data, const Tile* tile) noexcept nogil:
    cdef uint64_t total = scattered_fingerprint(tile) if is_scattered(data) else 0
    cdef Py_ssize_t j
    for j in range(data.n_read):
        total += fingerprint(tile.dense + (data.intercept + j) * tile.span, tile.rows, tile.start, j + 1)
    return total


cdef void add_moments(const DataSpec* data, Tile* tile, double* squares, double* fourths) noexcept nogil:
    """Add each slot's sums of x^2 and x^4 over the rows of positive weight. NaN or infinity in any row spoils them."""
    cdef double* live = tile.r.scratch
    cdef Py_ssize_t i, j, k
    cdef lanes x
    cdef lanes second[2]
    cdef lanes fourth[2]
    cdef double square
    for i in range(tile.padded):
        live[i] = 1.0 if tile.r.prior[i] > 0 else 0.0
    for j in range(data.intercept + data.n_read + data.n_derived):
        second[0] = second[1] = fourth[0] = fourth[1] = lanes_splat(0)
        i = 0
        while i < tile.padded:
            for k in range(2):
                x = lanes_mul(lanes_load(tile.dense + j * tile.span + i), lanes_load(live + i))
                x = lanes_mul(x, x)
                second[k], fourth[k] = lanes_add(second[k], x), lanes_fma(x, x, fourth[k])
                i += LANES
        squares[j] += lanes_sum(lanes_add(second[0], second[1]))
        fourths[j] += lanes_sum(lanes_add(fourth[0], fourth[1]))
    if is_scattered(data):
        for i in range(tile.rows):
            for k in range(tile.first_entry[i], tile.first_entry[i + 1]):
                if tile.value[k] != 1:  # the loop takes a slot without moments to hold ones
                    square = (tile.value[k] * live[i]) ** 2
                    squares[tile.slot[k]] += square
                    fourths[tile.slot[k]] += square * square


cdef void load_weights(const DataSpec* data, Py_ssize_t start, Py_ssize_t rows, RowValues* r) noexcept nogil:
    """Fill prior, with 0 at skipped rows and padding."""
    cdef Py_ssize_t i
    if data.weights.kind == ABSENT:
        fill(r.prior, 1, rows)
    else:
        read_vector(&data.weights, start, rows, 0, r.prior)
    if data.freq_weights.kind != ABSENT:
        read_vector(&data.freq_weights, start, rows, 0, r.scratch)
        for i in range(rows):
            r.prior[i] *= r.scratch[i]
    if data.skip.kind != ABSENT:
        read_vector(&data.skip, start, rows, 0, r.scratch)
        for i in range(rows):
            r.prior[i] = r.prior[i] if r.scratch[i] == 0 else 0.0
    fill(r.prior + rows, 0, round_up(rows, GROUP) - rows)


cdef inline void add_offset(const DataSpec* data, Tile* tile, double* eta) noexcept nogil:
    if data.offset.kind != ABSENT:
        read_vector(&data.offset, tile.start, tile.rows, 0, tile.r.scratch)
        add_multiple(eta, 1, tile.r.scratch, tile.rows)


cdef void choose_centres(DataSpec* data) noexcept nogil:
    """Centre each column on its median in a few rows, which outliers cannot move and which keeps integers exact."""
    cdef Py_ssize_t rows[15]
    cdef double values[15]
    cdef Py_ssize_t wanted = min(data.n, 15 if data.n > 2000 else 5), found = 0, count, i, j, k, row
    cdef double value, weight, frequency
    for i in range(wanted):
        for row in range(data.n * i // wanted, data.n * (i + 1) // wanted):
            weight = frequency = 1
            if data.weights.kind != ABSENT:
                read_vector(&data.weights, row, 1, 0, &weight)
            if data.freq_weights.kind != ABSENT:
                read_vector(&data.freq_weights, row, 1, 0, &frequency)
            if weight > 0 and frequency > 0 and not is_skipped(data, row):
                rows[found] = row
                found += 1
                break
    for j in range(data.n_read):
        data.columns[j].centre, count = 0, 0
        for i in range(found):
            read_dense_column(data.columns + j, rows[i], 1, &value)
            if isfinite(value):
                k = count
                while k and values[k - 1] > value:
                    values[k] = values[k - 1]
                    k -= 1
                values[k] = value
                count += 1
        data.columns[j].centre = values[count // 2] if count else 0.0
