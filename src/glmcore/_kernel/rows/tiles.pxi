# Walking a range of rows tile by tile, and the products of a whole tile.

cdef void lay_out_tile(const DataSpec* data, Tile* tile, Py_ssize_t rows) noexcept nogil:
    """Make room for that many rows, and write the columns that are the same in all tiles."""
    cdef Py_ssize_t used = data.intercept + data.n_read
    tile.span = round_up(rows, GROUP) + 8
    fill(tile.dense, 1, data.intercept * tile.span)
    fill(tile.dense + used * tile.span, 0, (data.dense - used) * tile.span)


cdef void begin_tiles(const DataSpec* data, Tile* tile, bint packed, bint with_matrix) noexcept nogil:
    """Choose the tiles' height. Matrix products need packed tiles and like long columns; others are faster in place."""
    cdef bint by_rows = data.n_read and data.columns.run >= LANES
    cdef Py_ssize_t most = 65536 if packed or data.n_derived else 16384 if by_rows else 1 << 30  # values in a tile
    tile.height = TILE
    tile.may_stay = not packed and data.n_derived == 0
    while not with_matrix and tile.height > 2 * GROUP and tile.height * data.dense > most:
        tile.height //= 2
    tile.next.pace = tile.next.later = 0
    lay_out_tile(data, tile, min(data.n, tile.height))


cdef inline void expect_tile(const DataSpec* data, Tile* tile, Py_ssize_t start) noexcept nogil:
    cdef bint is_too_large = tile.may_stay and tile.height * data.dense > 200000  # for the cache to keep it until then
    expect_rows(&data.streams, &tile.next, start, 0 if is_too_large else min(tile.height, data.n - start))


cdef void tile_predictor(const DataSpec* data, Tile* tile, const double* coef, double* out) noexcept nogil:
    """out = X coef."""
    dense_predictor(data, tile, coef, out)
    if data.sparse_width:
        sparse_predictor(tile, coef, out)
    factor_predictor(data, tile, coef, out)


cdef void scattered_score(const DataSpec* data, Tile* tile, const double* u, double* out) noexcept nogil:
    if data.sparse_width:
        sparse_score(tile, u, out)
    factor_score(data, tile, u, out)


cdef void tile_score(const DataSpec* data, Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    dense_score(data, tile, u, out)
    scattered_score(data, tile, u, out)


cdef void tile_gram(const DataSpec* data, Tile* tile, const double* v, double* out, const double* u,
                    double* score) noexcept nogil:
    """out += X' diag(v) X, and score += X'u unless it is NULL. After the last tile, call finish_factor_gram."""
    cdef const double* by_rows
    dense_gram(data, tile, v, out, v if score == NULL else u, score)
    if is_scattered(data):
        if score != NULL:
            scattered_score(data, tile, u, score)
        by_rows = dense_by_rows(data, tile)
        if data.sparse_width:
            sparse_gram(data, tile, by_rows, v, out)
        factor_gram(data, tile, by_rows, v, out)


cdef void tile_quadratic_form(const DataSpec* data, Tile* tile, double* matrix, double* out) noexcept nogil:
    """out = each row's x'Cx."""
    cdef const double* by_rows
    dense_quadratic_form(data, tile, matrix, data.gram.head, out)
    if is_scattered(data):
        by_rows = dense_by_rows(data, tile)
        if data.sparse_width:
            sparse_quadratic_form(data, tile, by_rows, matrix, out)
        factor_quadratic_form(data, tile, by_rows, matrix, out)


cdef void load_tile(const DataSpec* data, Tile* tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Pack the design's next rows. A skipped row, whatever it holds, becomes zeros beside the intercept."""
    cdef Py_ssize_t i, j, read_end = data.intercept + data.n_read, rows = min(tile.height, stop - start)
    if tile.may_stay and data.dense > 256 and rows % GROUP:  # only the last few rows then need packing
        rows -= rows % GROUP if rows > GROUP else 0
        lay_out_tile(data, tile, rows)
    cdef bint any_skipped = any_is_skipped(data, start, rows)
    tile.start = start
    tile.rows = rows
    tile.padded = round_up(rows, GROUP)
    tile.in_place = tile.may_stay and rows == tile.padded and not any_skipped
    pack_dense(data, tile)
    if data.sparse_width:
        pack_sparse(data, tile, any_skipped)
    pack_factors(data, tile, any_skipped)
    if any_skipped:
        for i in range(rows):
            if is_skipped(data, start + i):
                for j in range(data.intercept, read_end):
                    tile.dense[j * tile.span + i] = 0
    for j in range(data.n_derived):
        tile_predictor(data, tile, data.derived + j * data.slots, tile.dense + (read_end + j) * tile.span)


cdef uint64_t scattered_fingerprint(const DataSpec* data, const Tile* tile) noexcept nogil:
    return factor_fingerprint(data, tile) + (sparse_fingerprint(tile, data.dense) if data.sparse_width else 0)


cdef uint64_t audit_tile(const DataSpec* data, Tile* tile, const double* live, double* squares,
                         double* fourths) noexcept nogil:
    """Add each slot's sums of x^2 and x^4 over the live rows, and return the design's fingerprint.

    NaN or infinity in any row spoils the sums.
    """
    cdef Py_ssize_t i, j, k
    cdef uint64_t total = scattered_fingerprint(data, tile)
    cdef const double* keys = ROW_KEYS + tile.start % TILE
    cdef lanes x, hashed
    cdef lanes second[2]
    cdef lanes fourth[2]
    for j in range(max(data.intercept, data.known_slots), data.intercept + data.n_read + data.n_derived):
        second[0] = second[1] = fourth[0] = fourth[1] = hashed = lanes_splat(0)
        i = 0
        while i < tile.padded:
            for k in range(2):
                x = lanes_load(tile.dense + j * tile.span + i)
                hashed = lanes_hash(hashed, x, lanes_load(keys + i))
                x = lanes_mul(x, lanes_load(live + i))
                x = lanes_mul(x, x)
                second[k] = lanes_add(second[k], x)
                fourth[k] = lanes_fma(x, x, fourth[k])
                i += LANES
        squares[j] += lanes_sum(lanes_add(second[0], second[1]))
        fourths[j] += lanes_sum(lanes_add(fourth[0], fourth[1]))
        if j < data.intercept + data.n_read:
            total += place_hash(hashed, tile.start, j + 1)
    if data.sparse_width:
        sparse_moments(tile, live, squares, fourths)
    factor_moments(data, tile, live, squares, fourths)
    return total


cdef bint load_weights(const DataSpec* data, Py_ssize_t start, Py_ssize_t rows, RowValues* r) noexcept nogil:
    """Fill prior, with 0 at skipped rows and padding. False if all of it is positive."""
    cdef Py_ssize_t i, padded = round_up(rows, GROUP)
    cdef uint64_t seen = 0
    if not has_weights(data):
        fill(r.prior, 1, rows)
    else:
        read_vector(&data.freq_weights if data.weights.kind == ABSENT else &data.weights, start, rows, 0, r.prior)
    if data.weights.kind != ABSENT and data.freq_weights.kind != ABSENT:
        read_vector(&data.freq_weights, start, rows, 0, r.scratch)
        for i in range(rows):
            r.prior[i] *= r.scratch[i]
    if any_is_skipped(data, start, rows):
        read_vector(&data.skip, start, rows, 0, r.scratch)
        for i in range(rows):
            r.prior[i] = r.prior[i] if r.scratch[i] == 0 else 0.0
    elif rows == padded and not has_weights(data):
        return False
    fill(r.prior + rows, 0, padded - rows)
    for i in range(padded):
        seen |= bits_of(r.prior[i]) | (bits_of(r.prior[i]) - 1)
    return seen >> 63


cdef inline void add_offset(const DataSpec* data, Tile* tile, double* eta) noexcept nogil:
    if data.offset.kind != ABSENT:
        read_vector(&data.offset, tile.start, tile.rows, 0, tile.r.scratch)
        add_multiple(eta, 1, tile.r.scratch, tile.rows)
