# The pass: from coefficients and a range of rows to sums. Each tile is read once.

cdef enum:
    FEWEST_TO_HIDE_FETCH = 12  # dense columns, above which the matrix's products take as long as fetching the next tile

cdef double ETA_STEP = 1e-4  # of a central difference, whose errors from rounding and from curvature are then both tiny


cdef void add_jeffreys_score(const DataSpec* data, const ModelSpec* model, Tile* tile, double* inverse) noexcept nogil:
    """The gradient of log det(X'WX) / 2 is X'(leverage * d log W / d eta) / 2. For the binomial and the Poisson."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i
    cdef double rate
    tile_quadratic_form(data, tile, inverse, r.scratch)
    for i in range(tile.padded):
        rate = 2 * r.bend[i] - r.rise[i] + (r.fall[i] if model.family == BINOMIAL else 0.0)
        r.score[i] += 0.5 * r.expected[i] * r.scratch[i] * rate if (r.prior[i] > 0) & (r.expected[i] > 0) else 0.0


cdef int add_leverage_terms(const DataSpec* data, const ModelSpec* model, Tile* tile, double* inverse, int request,
                            double* sums) except -1 nogil:
    """With w each row's information and h = x'Cx, add sum h w to the weight and X'(h dw / d eta) to the score.

    The second is the gradient of log det(X'WX + S) if C is its inverse. A central difference serves every family.
    """
    cdef RowValues* r = tile.r
    cdef const double* information = &r.expected[0] if request & BY_EXPECTED else &r.observed[0]
    cdef double forms[TILE]
    cdef double steps[TILE]
    cdef double above[TILE]
    cdef Py_ssize_t i, n = tile.padded
    tile_quadratic_form(data, tile, inverse, forms)
    fill(steps, ETA_STEP, n)
    for i in range(n if has_edge(model) else 0):
        steps[i] *= gap_to_edge(model, r.eta[i])
    add_multiple(r.eta, 1, steps, n)
    link_means(model, r, n)
    family_terms(model, r, n)
    copy(above, information, n)
    add_multiple(r.eta, -2, steps, n)
    link_means(model, r, n)
    family_terms(model, r, n)
    for i in range(n):
        forms[i] = 0.5 * forms[i] * r.prior[i] if r.prior[i] > 0 else 0.0
        r.score[i] = forms[i] * (above[i] - information[i]) / steps[i]
    sums[WEIGHT] += dot(forms, above, n) + dot(forms, information, n)
    tile_score(data, tile, r.score, sums + HEADER)
    return 0


cdef int add_row_terms(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                       double* sums) except -1 nogil:
    """Add the sums that need no column, and leave the score and the expected information weighted."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, n = tile.padded
    link_means(model, r, n)
    family_terms(model, r, n)
    if request & WITH_DEVIANCE:
        family_deviances(model, r, n)
        for i in range(n):
            r.scratch[i] = pearson_square(r, i)
        sums[PEARSON] += dot(r.prior, r.scratch, n)
    if data.theta_slot and model.family == NEGATIVE_BINOMIAL:
        add_theta_terms(data, tile, request, sums)
    if request & WITH_JEFFREYS:
        add_jeffreys_score(data, model, tile, <double*>coef + data.shape.size)
    if model.barrier > 0:
        add_barrier(model, r, n, request & WITH_DEVIANCE)
    if request & WITH_DEVIANCE:
        sums[DEVIANCE] += dot(r.prior, r.deviance, n)
    for i in range(n if tile.may_have_dead or has_weights(data) else 0):
        r.score[i] *= r.prior[i]
        r.expected[i] *= r.prior[i]
    return 0


cdef void choose_information(const ModelSpec* model, RowValues* r, Py_ssize_t n, int request,
                             double* sums) noexcept nogil:
    """Leave in `expected` the weights of the matrix that was asked for."""
    cdef Py_ssize_t i
    if has_edge(model):
        for i in range(n):
            r.scratch[i] = 1 / gap_to_edge(model, r.eta[i]) ** 2
        sums[CROWDING] += dot(r.expected, r.scratch, n)
    if request & FLOORED:
        for i in range(n):
            r.expected[i] = at_least(r.prior[i] * r.observed[i], r.expected[i])
    elif request & WITH_OBSERVED:
        for i in range(n):
            r.expected[i] = r.prior[i] * r.observed[i]


cdef int add_glm_tile(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                      double* sums) except -1 nogil:
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, n = tile.padded
    if data.direction != NULL:
        tile_predictor(data, tile, data.direction, r.eta)
        tile.may_have_dead = True
        for i in range(n):
            r.prior[i] = r.prior[i] if fabs(r.eta[i]) < HALF_MOVE else 0.0
    tile_predictor(data, tile, coef, r.eta)
    add_offset(data, tile, r.eta)
    read_vector(&data.y, tile.start, tile.rows, 0, r.y)
    if not mend_dead_rows(data, tile):
        return 0
    sums[CLOSENESS] = max(sums[CLOSENESS], closeness(model, r, n, sums))
    if sums[CLOSENESS] == INFINITY:
        return 0
    if request & THETA_SCAN:
        link_means(model, r, n)
        add_theta_scan(data, tile, coef + data.shape.size, sums + matrix_at(data.shape))
        return 0

    if request & LEVERAGES:
        return add_leverage_terms(data, model, tile, <double*>coef + data.shape.size, request, sums)

    add_row_terms(data, model, tile, coef, request, sums)
    sums[WEIGHT] += tile_sum(r.expected, n)
    if request & WITH_MATRIX:
        choose_information(model, r, n, request, sums)
        if tile.row_weights != NULL:
            copy(tile.row_weights + tile.start, r.expected, tile.rows)
        tile_gram(data, tile, r.expected, sums + matrix_at(data.shape), r.score, sums + HEADER)
    else:
        tile_score(data, tile, r.score, sums + HEADER)
    return 0


cdef int add_tile(const DataSpec* data, const ModelSpec* model, Tile* tile, int request,
                  const Sums* sums) except -1 nogil:
    """Add the tile's loss, scores and information, by the likelihood's own row formulas."""
    if data.n_parts > 1:
        add_parts_tile(data, model, tile, request, sums)
    elif model.family == MULTINOMIAL:
        add_multinomial_tile(data, model, tile, request, sums)
    elif model.family == ORDINAL:
        add_ordinal_tile(data, model, tile, request, sums)
    else:
        add_glm_tile(data, model, tile, sums.coef, request, sums.header)
    return 0


cdef uint64_t count_and_audit(const DataSpec* data, Tile* tile, int request, const Sums* sums) noexcept nogil:
    """Count the live rows and, if asked, add the columns' moments and return their fingerprint."""
    cdef double* live = tile.r.scratch
    cdef Py_ssize_t i
    for i in range(tile.padded if tile.may_have_dead or request & WITH_AUDIT else 0):
        live[i] = 1.0 if tile.r.prior[i] > 0 else 0.0
    sums.header[COUNT] += tile_sum(live, tile.padded) if tile.may_have_dead else tile.rows
    return audit_tile(data, tile, live, sums.squares, sums.fourths) if request & WITH_AUDIT else 0


cdef inline Py_ssize_t next_sampled(Py_ssize_t row, Py_ssize_t stride) noexcept nogil:
    """The first sampled row from this one on. One tile in each `stride` is, at a scrambled place,
    since periodic data would defeat a fixed one.
    """
    cdef Py_ssize_t block = row // (TILE * stride), first
    while stride > 1:
        first = TILE * (block * stride + <Py_ssize_t>((scramble(block + 1) >> 1) % <uint64_t>stride))
        if row < first + TILE:
            return max(row, first)
        block += 1
    return row


cdef int sum_tiles(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                   Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop, double* out) except -1 nogil:
    """Sum over the sampled tiles of rows start to stop. `start` is a multiple of TILE."""
    cdef uint64_t print_ = 0
    cdef ModelSpec current = model[0]
    if data.theta_slot:
        current.family = POISSON if request & POISSON_LIMIT else NEGATIVE_BINOMIAL
        current.family_parameter = exp(coef[data.theta_slot])
        request &= ~POISSON_LIMIT
    cdef Sums sums = open_sums(data, tile, coef, request, out)
    begin_tiles(data, tile, request & (WITH_MATRIX | WITH_AUDIT | WITH_INVERSE), request & WITH_MATRIX)
    start = next_sampled(start, stride)
    while start < stop and (out[CLOSENESS] < INFINITY or request & WITH_AUDIT):
        load_tile(data, tile, start, stop)
        tile.may_have_dead = load_weights(data, start, tile.rows, tile.r)
        start = next_sampled(start + tile.rows, stride)
        expect_tile(data, tile, start)
        if request & WITH_MATRIX and FEWEST_TO_HIDE_FETCH < data.dense <= NARROW:
            tile.next.later = tile.next.pace
            tile.next.pace = 0
        if request != SCORE:
            print_ += count_and_audit(data, tile, request, &sums)
        add_tile(data, &current, tile, request, &sums)
    out[FINGERPRINT] = add_fingerprints(0, print_)
    close_sums(data, tile, &sums, request)
    if data.n_parts > 1 and has_units(model) and request & WITH_AUDIT and request & WITH_MATRIX:
        measure_in_deviations(data, out)
    return 0
