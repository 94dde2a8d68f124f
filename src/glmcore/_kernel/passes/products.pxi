# The other passes over a range of rows, which predictions, diagnoses and inference are made of.

cdef int predict_rows(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, Py_ssize_t count,
                      bint with_offset, Py_ssize_t start, Py_ssize_t stop, double* out,
                      uint64_t* print_) except -1 nogil:
    """out[k] = X coef[k], or its mean if there is a model. A skipped row gives NaN."""
    cdef Py_ssize_t i, k
    cdef double* target
    begin_tiles(data, tile, False, False)
    while start < stop:
        load_tile(data, tile, start, stop)
        expect_tile(data, tile, start + tile.rows)
        for k in range(count):
            target = out + k * data.n + start
            tile_predictor(data, tile, coef + k * data.slots, tile.r.eta)
            if with_offset:
                add_offset(data, tile, tile.r.eta)
            if model != NULL:
                link_means(model, tile.r, tile.rows)
            for i in range(tile.rows):  # an infinite eta comes from infinite input, and must not pass for a mean
                target[i] = (tile.r.eta[i] if model == NULL else tile.r.mu[i]) + (tile.r.eta[i] - tile.r.eta[i])
            if data.skip.kind != ABSENT:
                for i in range(tile.rows):
                    target[i] = NAN if is_skipped(data, start + i) else target[i]
        if print_ != NULL:
            print_[0] += dense_fingerprint(data, tile) + scattered_fingerprint(data, tile)
        start += tile.rows
    return 0


cdef void read_multipliers(const DataSpec* data, Tile* tile, const Vector* v, double* out) noexcept nogil:
    cdef Py_ssize_t i
    read_vector(v, tile.start, tile.rows, 0, out)
    fill(out + tile.rows, 0, tile.padded - tile.rows)
    if data.skip.kind != ABSENT:
        for i in range(tile.rows):
            out[i] = 0.0 if is_skipped(data, tile.start + i) else out[i]


cdef void product_rows(const DataSpec* data, Tile* tile, const Vector* u, const Vector* v, Py_ssize_t start,
                       Py_ssize_t stop, double* sums) noexcept nogil:
    """X'u as the score and X' diag(v) X as the matrix of `sums`. Either vector may be absent."""
    fill(sums, 0, sums_size(data.gram, SCORE if v.kind == ABSENT else WITH_MATRIX))
    begin_tiles(data, tile, v.kind != ABSENT, v.kind != ABSENT)
    while start < stop:
        load_tile(data, tile, start, stop)
        expect_tile(data, tile, start + tile.rows)
        if u.kind != ABSENT:
            read_multipliers(data, tile, u, tile.r.score)
            tile_score(data, tile, tile.r.score, sums + HEADER)
        if v.kind != ABSENT:
            read_multipliers(data, tile, v, tile.r.expected)
            if dot(tile.r.expected, tile.r.expected, tile.padded) != 0 or tile_sum(tile.r.expected, tile.padded) != 0:
                tile_gram(data, tile, tile.r.expected, sums + matrix_at(data.gram), NULL, NULL)
        start += tile.rows
    if v.kind != ABSENT:
        finish_factor_gram(data, sums + matrix_at(data.gram))


cdef void quadratic_form_rows(const DataSpec* data, Tile* tile, double* matrix, Py_ssize_t start, Py_ssize_t stop,
                              double* out) noexcept nogil:
    """out = each row's x'Cx, or NaN if the row is skipped."""
    cdef Py_ssize_t i
    begin_tiles(data, tile, True, True)
    while start < stop:
        load_tile(data, tile, start, stop)
        expect_tile(data, tile, start + tile.rows)
        tile_quadratic_form(data, tile, matrix, tile.r.eta)
        for i in range(tile.rows):
            out[start + i] = NAN if is_skipped(data, start + i) else at_least(tile.r.eta[i], 0)
        start += tile.rows
