# A likelihood in parts over a tile. The mean, any zeros and any dispersion each have their own columns.
#
# The matrix is the observed information. A FLOORED one is positive definite wherever the columns allow: it is
# that of the complete data, which say of each zero whether it is an extra one, after `make_definite`.

cpdef enum:
    LIMIT_ETA = 100  # stands for infinity. exp(-eta) is lost in rounding, and exp(2 eta) is still a number.

cdef double MOST_CORRELATION = 0.999  # within one row's floored information, so that no sum of such rows is singular


cdef inline Py_ssize_t role_of(const ModelSpec* model, Py_ssize_t part) noexcept nogil:
    if part == 0:
        return MEAN
    return ZEROS if part == 1 and model.zeros != AS_IN_FAMILY else DISPERSION


cdef inline bint has_units(const ModelSpec* model) noexcept nogil:
    """Whether the mean's predictor is measured in those of the response, or some power of them."""
    return link_sharpness(model) == 0


cdef inline void copy_finite(double* out, const double* eta, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = copysign(LIMIT_ETA, eta[i]) if fabs(eta[i]) == INFINITY else eta[i]


cdef bint is_constant(const double* values, Py_ssize_t n) noexcept nogil:
    cdef double low = INFINITY, high = -INFINITY
    widen_range(values, n, &low, &high)
    return low == high


cdef int base_density(const ModelSpec* model, RowValues* r, PartValues* values, Py_ssize_t n,
                      bint with_value) except -1 nogil:
    """Fill `own` as if the zeros had no part, except that a hurdle's counts are truncated."""
    cdef ModelSpec of_link = model[0]
    cdef Py_ssize_t i
    cdef bint all_alike
    if model.models_dispersion:
        copy_finite(r.eta, values.eta[DISPERSION], n)
        exp_each(values.nu, r.eta, -1, n)
    copy_finite(r.eta, values.eta[MEAN], n)
    for i in range(n):
        r.y[i] = 1.0 if model.zeros == HURDLE and values.y[i] == 0 else values.y[i]
    of_link.family = BINOMIAL if model.family == BETA else model.family
    link_means(&of_link, r, n)
    if model.family == BETA:
        link_logs(&of_link, r, n)
        beta_density(r, values, n, &values.own)
        return 0
    if model.family != POISSON and model.family != NEGATIVE_BINOMIAL:
        return amount_density(model, r, values, n, &values.own)
    all_alike = values.precision[0] == 1 and is_constant(values.precision, n)
    all_alike &= not model.models_dispersion or is_constant(values.nu, n)
    count_density(model, r, values, n, all_alike, &values.own)
    if with_value:
        add_poisson_peaks(r, values.precision, n, values.own.value)
    if model.zeros == HURDLE:
        fill(r.y, 0, n)
        count_density(model, r, values, n, all_alike, &values.at_zero)
        truncate(r, &values.own, &values.at_zero, n)
    return 0


cdef void make_definite(Density* own, Py_ssize_t n) noexcept nogil:
    """Each row keeps as much of the entry between its mean and its dispersion as it can, since steps along a ridge
    of the two would crawl without it.
    """
    cdef double* of_mean = own.information[pair_of(MEAN, MEAN)]
    cdef double* of_dispersion = own.information[pair_of(DISPERSION, DISPERSION)]
    cdef double* between = own.information[pair_of(DISPERSION, MEAN)]
    cdef Py_ssize_t i
    cdef double most
    for i in range(n):
        of_mean[i] = fabs(of_mean[i])
        of_dispersion[i] = fabs(of_dispersion[i])
        most = MOST_CORRELATION * sqrt(of_mean[i] * of_dispersion[i])
        between[i] = copysign(most, between[i]) if fabs(between[i]) > most else between[i]


cdef int take_part_terms(const ModelSpec* model, RowValues* r, PartValues* values, Py_ssize_t n,
                         int request) except -1 nogil:
    """Fill `own` from eta, y and the precisions. Without WITH_DEVIANCE, its value lacks a constant."""
    base_density(model, r, values, n, request & WITH_DEVIANCE)
    if request & FLOORED:
        make_definite(&values.own, n)
    if model.zeros == AS_IN_FAMILY:
        return 0
    copy_finite(r.eta, values.eta[ZEROS], n)
    take_logistic(r, n)
    if model.zeros == HURDLE:
        add_hurdle(r, values.y, &values.own, n)
    else:
        add_inflation(r, values.y, &values.own, &values.at_zero, n, request & FLOORED)
    return 0


cdef inline void weigh(double* out, const double* terms, const double* weights, const double* first_eta,
                       const double* second_eta, Py_ssize_t n) noexcept nogil:
    """A row without weight may hold anything, and a predictor at its limit has no derivatives."""
    cdef Py_ssize_t i
    cdef bint counts
    for i in range(n):
        counts = (weights[i] > 0) & (fabs(first_eta[i]) != INFINITY) & (fabs(second_eta[i]) != INFINITY)
        out[i] = weights[i] * terms[i] if counts else 0.0


cdef inline void weigh_values(double* out, const double* values, const double* weights, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = weights[i] * values[i] if weights[i] > 0 else 0.0


cdef void take_precisions(const ModelSpec* model, const Vector* weights, Py_ssize_t start, Py_ssize_t rows,
                          RowValues* r, PartValues* values) noexcept nogil:
    """Leave in `prior` only what multiplies each row's log-likelihood."""
    cdef Py_ssize_t i, n = round_up(rows, GROUP)
    if weights.kind == ABSENT or not model.weights_are_precisions:
        fill(values.precision, 1, n)
        return
    load_precisions(weights, start, rows, r)
    for i in range(n):
        values.precision[i] = precision_of(r, i)
        r.prior[i] /= precision_of(r, i)


cdef void part_predictor(const DataSpec* data, Tile* tile, const Sums* sums, Py_ssize_t part,
                         double* eta) noexcept nogil:
    cdef const Vector* offset = &data.offset if part == 0 else data.part_offsets + part - 1
    tile_predictor(data, tile, sums.coef + part * data.slots, eta)
    if offset.kind != ABSENT:
        read_vector(offset, tile.start, tile.rows, 0, tile.r.scratch)
        add_multiple(eta, 1, tile.r.scratch, tile.rows)


cdef void go_to_limit(const DataSpec* data, Tile* tile, Py_ssize_t part, double* eta) noexcept nogil:
    cdef double* moves = tile.r.scratch
    cdef Py_ssize_t i
    tile_predictor(data, tile, data.direction + part * data.slots, moves)
    for i in range(tile.padded):
        eta[i] = eta[i] if fabs(moves[i]) < HALF_MOVE else copysign(INFINITY, moves[i])


cdef bint load_parts(const DataSpec* data, const ModelSpec* model, Tile* tile, const Sums* sums,
                     PartValues* values) noexcept nogil:
    """Fill eta, y and the precisions. False if no row is live, or some mean is not valid."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, part, n = tile.padded
    cdef double* eta
    cdef double size_of_eta = sums.header[ETA_SIZE]
    part_predictor(data, tile, sums, 0, r.eta)
    read_vector(&data.y, tile.start, tile.rows, 0, r.y)
    if not mend_dead_rows(data, tile):
        return False
    for i in range(n if model.zeros == HURDLE and has_edge(model) else 0):  # The mean of a zero need not be valid.
        r.eta[i] = r.eta[i] if r.y[i] > 0 else (1.0 if model.eta_high > 0 else -1.0)
    if closeness(model, r, n, sums.header) == INFINITY:
        sums.header[CLOSENESS] = INFINITY
        return False
    if has_units(model):  # `add_part_weight` measures it
        sums.header[ETA_SIZE] = size_of_eta
    copy(values.eta[MEAN], r.eta, n)
    copy(values.y, r.y, n)
    for part in range(data.n_parts):
        eta = values.eta[role_of(model, part)]
        if part > 0:
            part_predictor(data, tile, sums, part, eta)
            for i in range(n if tile.may_have_dead else 0):
                eta[i] = eta[i] if r.prior[i] > 0 else 0.0
        if data.direction != NULL:
            go_to_limit(data, tile, part, eta)
    take_precisions(model, &data.weights, tile.start, tile.rows, r, values)
    return True


cdef void add_part_weight(const ModelSpec* model, RowValues* r, const PartValues* values, Py_ssize_t n, Py_ssize_t role,
                          double* header) noexcept nogil:
    """The loop measures steps against the total weight and the size of eta, so neither may have units."""
    cdef const double* eta = values.eta[role]
    cdef Py_ssize_t i
    cdef double low = INFINITY, high = -INFINITY
    for i in range(n):
        r.scratch[i] = fabs(values.own.information[pair_of(role, role)][i])
    if role == MEAN and has_units(model):
        for i in range(n):
            r.scratch[i] = fabs(eta[i]) * sqrt(r.scratch[i]) if r.prior[i] > 0 else 0.0
        widen_range(r.scratch, n, &low, &high)
        header[ETA_SIZE] = max(header[ETA_SIZE], high)
        fill(r.scratch, 1, n)
    weigh(r.expected, r.scratch, r.prior, eta, eta, n)
    header[WEIGHT] += tile_sum(r.expected, n)


cdef void measure_in_deviations(const DataSpec* data, double* sums) noexcept nogil:
    """For the same reason, make the spread of each of the mean's columns one in the response's standard deviations."""
    cdef const double* squares = sums + moments_at(data.shape)
    cdef double* fourths = sums + moments_at(data.shape) + data.shape.size
    cdef Py_ssize_t j
    for j in range(data.slots):
        if data.owners[j] == 0 and squares[j] > 0:
            fourths[j] *= fabs(sums[matrix_at(data.shape) + diagonal_index(data.shape, j)]) / squares[j]


cdef int add_parts_tile(const DataSpec* data, const ModelSpec* model, Tile* tile, int request,
                        const Sums* sums) except -1 nogil:
    cdef RowValues* r = tile.r
    cdef PartValues* values = <PartValues*>tile.classes
    cdef const Density* own = &values.own
    cdef Py_ssize_t k, m, role, other, n = tile.padded
    if not load_parts(data, model, tile, sums, values):
        return 0
    take_part_terms(model, r, values, n, request)
    if request & WITH_DEVIANCE:
        weigh_values(r.deviance, own.value, r.prior, n)
        sums.header[DEVIANCE] -= 2 * tile_sum(r.deviance, n)
    for k in range(data.n_parts):
        role = role_of(model, k)
        add_part_weight(model, r, values, n, role, sums.header)
        weigh(r.score, own.score[role], r.prior, values.eta[role], values.eta[role], n)
        tile_score(data, tile, r.score, sums.score + k * data.slots)
        for m in range(k + 1 if request & WITH_MATRIX else 0):
            other = role_of(model, m)
            if m == k or ZEROS not in (role, other) or not (request & FLOORED or model.zeros == HURDLE):
                weigh(r.expected, own.information[pair_of(role, other)], r.prior, values.eta[role],
                      values.eta[other], n)
                tile_gram(data, tile, r.expected, pair_matrix(data, sums, k, m), NULL, NULL)
    return 0


cdef int part_row_values(const ModelSpec* model, RowValues* r, PartValues* values, const double* etas, const Vector* y,
                         const Vector* weights, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
                         double* out) except -1 nogil:
    """Each row's log-likelihood, then each part's score, then each pair's information, in rows of length n."""
    cdef Py_ssize_t k, m, role, other, rows, padded, parts = count_parts(model)
    while start < stop:
        rows = min(TILE, stop - start)
        padded = round_up(rows, GROUP)
        for k in range(parts):
            copy(values.eta[role_of(model, k)], etas + k * n + start, rows)
            fill(values.eta[role_of(model, k)] + rows, etas[k * n + start], padded - rows)
        read_vector(y, start, rows, 0, values.y)
        fill(values.y + rows, values.y[0], padded - rows)
        fill(r.prior, 1, rows)
        fill(r.prior + rows, 0, padded - rows)
        if weights.kind != ABSENT:
            read_vector(weights, start, rows, 0, r.prior)
        take_precisions(model, weights, start, rows, r, values)
        take_part_terms(model, r, values, padded, WITH_DEVIANCE)
        weigh_values(out + start, values.own.value, r.prior, rows)
        for k in range(parts):
            role = role_of(model, k)
            weigh(out + (1 + k) * n + start, values.own.score[role], r.prior, values.eta[role], values.eta[role], rows)
            for m in range(k + 1):
                other = role_of(model, m)
                weigh(out + (1 + parts + pair_of(k, m)) * n + start, values.own.information[pair_of(role, other)],
                      r.prior, values.eta[role], values.eta[other], rows)
        start += rows
    return 0
