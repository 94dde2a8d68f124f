# The pass: from coefficients and a range of rows to sums. Each tile is read once.

cdef bint mend_dead_rows(const DataSpec* data, Tile* tile) noexcept nogil:
    """Give rows of weight 0 a live row's eta and y, so that they add exact zeros. False if no row is live."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, live = 0
    while live < tile.rows and not r.prior[live] > 0:
        live += 1
    if live == tile.rows:
        return False
    cdef double eta = r.eta[live], y = r.y[live]
    for i in range(tile.padded):
        r.eta[i], r.y[i] = r.eta[i] if r.prior[i] > 0 else eta, r.y[i] if r.prior[i] > 0 else y
    return True


cdef double closeness(const ModelSpec* model, RowValues* r, Py_ssize_t n, double* sums) noexcept nogil:
    """1 / the least gap between eta and its limits; infinite if some eta is beyond them."""
    cdef double low = INFINITY, high = -INFINITY, gap
    cdef Py_ssize_t i
    widen_range(r.eta, n, &low, &high)
    sums[ETA_SIZE] = max(sums[ETA_SIZE], -low, high)
    gap = min(low - model.eta_low, model.eta_high - high)
    if model.pole:
        for i in range(n):
            gap = min(gap, fabs(r.eta[i]))
    return 1 / gap if gap > 0 else INFINITY


cdef int add_tile(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                  double* sums) except -1 nogil:
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, n = tile.padded
    if data.direction != NULL:
        tile_predictor(data, tile, data.direction, r.eta)
        for i in range(n):
            r.prior[i] = r.prior[i] if fabs(r.eta[i]) < 0.5 else 0.0
    tile_predictor(data, tile, coef, r.eta)
    add_offset(data, tile, r.eta)
    read_vector(&data.y, tile.start, tile.rows, 0, r.y)
    if not mend_dead_rows(data, tile):
        return 0
    sums[CLOSENESS] = max(sums[CLOSENESS], closeness(model, r, n, sums))
    if sums[CLOSENESS] == INFINITY:
        return 0

    link_means(model, r, n)
    family_terms(model, r, n)
    if request & WITH_DEVIANCE:
        family_deviances(model, r, n)
    if model.barrier > 0:
        add_barrier(model, r, n, request & WITH_DEVIANCE)
    if request & WITH_DEVIANCE:
        for i in range(n):
            r.scratch[i] = pearson_square(r, i)
        sums[DEVIANCE] += dot(r.prior, r.deviance, n)
        sums[PEARSON] += dot(r.prior, r.scratch, n)
    for i in range(n):
        r.score[i] *= r.prior[i]
        r.expected[i] *= r.prior[i]
    sums[WEIGHT] += tile_sum(r.expected, n)
    tile_score(data, tile, r.score, sums + HEADER)

    if request & WITH_MATRIX:
        if has_edge(model):
            for i in range(n):
                r.scratch[i] = 1 / gap_to_edge(model, r.eta[i]) ** 2
            sums[CROWDING] += dot(r.expected, r.scratch, n)
        if request & WITH_OBSERVED:
            for i in range(n):
                r.expected[i] = r.prior[i] * r.observed[i]
        tile_gram(data, tile, r.expected, sums + matrix_at(data.shape))
    return 0


cdef inline bint is_sampled(Py_ssize_t tile, Py_ssize_t stride) noexcept nogil:
    """One tile in each `stride`, at a scrambled place, since periodic data would defeat a fixed one."""
    return stride == 1 or tile % stride == <Py_ssize_t>((scramble(tile // stride + 1) >> 1) % <uint64_t>stride)


cdef int run_pass(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                  Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop, double* sums) except -1 nogil:
    """Sum over the sampled tiles of rows start to stop. `start` is a multiple of TILE."""
    cdef Py_ssize_t i, k, rows = choose_tile_rows(data, request & WITH_MATRIX), size = data.shape.size
    cdef double* moments = sums + moments_at(data.shape)
    cdef uint64_t print_ = 0
    fill(sums, 0, sums_size(data.shape, request))
    begin_tiles(data, tile, rows)
    while start < stop:
        if not is_sampled(start // TILE, stride):
            start += TILE
            continue
        load_tile(data, tile, start, min(rows, stop - start))
        load_weights(data, start, tile.rows, tile.r)
        start += rows
        if stride == 1:
            expect_rows(data, tile, start, rows)
        if request & WITH_AUDIT:
            add_moments(data, tile, moments, moments + size)
            print_ += design_fingerprint(data, tile)
        if request & WITH_DEVIANCE:
            for i in range(tile.padded):
                tile.r.scratch[i] = 1.0 if tile.r.prior[i] > 0 else 0.0
            sums[COUNT] += tile_sum(tile.r.scratch, tile.padded)
        if model.family == MULTINOMIAL:
            add_multinomial_tile(data, tile, coef, request, sums)
        else:
            add_tile(data, model, tile, coef, request, sums)
    sums[FINGERPRINT] = add_fingerprints(0, print_)
    for k in range(1, data.predictors):
        copy(moments + k * data.slots, moments, data.slots)
        copy(moments + size + k * data.slots, moments + size, data.slots)
    if request & WITH_MATRIX:
        mirror_class_blocks(data, sums + matrix_at(data.shape))
    return 0
