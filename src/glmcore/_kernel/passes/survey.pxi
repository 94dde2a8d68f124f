# One look at the response, weights and offset: whether they are usable, and where to start.

cpdef enum:  # the entries of a survey
    OBSERVATIONS    # frequency weights, summed over the rows of positive weight
    TOTAL_WEIGHT
    TOTAL_Y         # weighted, as is the next
    TOTAL_OFFSET
    SPOILT          # not 0 if there is NaN, infinity or a negative weight
    RESPONSE_FINGERPRINT
    Y_LOW
    Y_HIGH
    OFFSET_LOW
    OFFSET_HIGH
    SURVEY_SIZE


cdef uint64_t survey_vector(const DataSpec* data, const Vector* v, int label, Py_ssize_t start, Py_ssize_t rows,
                            RowValues* r, double* low, double* high, double* out) noexcept nogil:
    """Leave the vector in r.y, with a neighbour's value at skipped rows and padding, and check it."""
    cdef Py_ssize_t i, padded = round_up(rows, GROUP), kept = 0
    cdef uint64_t seen = 0
    while is_skipped(data, start + kept):
        kept += 1
    read_vector(v, start, rows, 0, r.y)
    fill(r.y + rows, r.y[kept], padded - rows)
    for i in range(rows if any_is_skipped(data, start, rows) else 0):
        r.y[i] = r.y[kept] if is_skipped(data, start + i) else r.y[i]
    for i in range(padded):
        seen |= bits_of(r.y[i] - r.y[i])
    out[SPOILT] += seen != 0
    widen_range(r.y, padded, low, high)
    return fingerprint(r.y, 0, padded, start, label)


cdef void survey_rows(const DataSpec* data, RowValues* r, Py_ssize_t start, Py_ssize_t stop,
                      double* out) noexcept nogil:
    cdef Py_ssize_t rows, padded, i, k
    cdef uint64_t print_ = 0
    cdef double lightest = 0, heaviest = 0
    cdef bint may_have_dead
    cdef Vector y = data.y
    fill(out, 0, SURVEY_SIZE)
    out[Y_LOW] = out[OFFSET_LOW] = INFINITY
    out[Y_HIGH] = out[OFFSET_HIGH] = -INFINITY
    start -= TILE
    while start + TILE < stop:
        start += TILE
        rows = min(TILE, stop - start)
        i = 0
        while i < rows and is_skipped(data, start + i):
            i += 1
        if i == rows:
            continue
        padded = round_up(rows, GROUP)
        may_have_dead = load_weights(data, start, rows, r)
        out[TOTAL_WEIGHT] += tile_sum(r.prior, padded) if may_have_dead or has_weights(data) else rows
        for k in range(data.y_columns):
            y.data = data.y.data + k * data.y_column_stride
            print_ += survey_vector(data, &y, <int>(3 + k), start, rows, r, out + Y_LOW, out + Y_HIGH, out)
        out[TOTAL_Y] += dot(r.prior, r.y, rows)
        if data.offset.kind != ABSENT:
            print_ += survey_vector(data, &data.offset, 0, start, rows, r, out + OFFSET_LOW, out + OFFSET_HIGH, out)
            out[TOTAL_OFFSET] += dot(r.prior, r.y, rows)
        if data.weights.kind != ABSENT:
            print_ += survey_vector(data, &data.weights, 1, start, rows, r, &lightest, &heaviest, out)
        if data.freq_weights.kind != ABSENT:
            print_ += survey_vector(data, &data.freq_weights, 2, start, rows, r, &lightest, &heaviest, out)
        elif may_have_dead:
            fill(r.y, 1, padded)
        else:
            out[OBSERVATIONS] += rows
            continue
        for i in range(padded):
            r.scratch[i] = r.y[i] if r.prior[i] > 0 else 0.0
        out[OBSERVATIONS] += tile_sum(r.scratch, padded)
    out[SPOILT] += lightest < 0
    out[RESPONSE_FINGERPRINT] = add_fingerprints(0, print_)


cdef void merge_surveys(double* total, const double* part) noexcept nogil:
    cdef int low
    add_multiple(total, 1, part, RESPONSE_FINGERPRINT)
    total[RESPONSE_FINGERPRINT] = add_fingerprints(total[RESPONSE_FINGERPRINT], <uint64_t>part[RESPONSE_FINGERPRINT])
    for low in range(Y_LOW, SURVEY_SIZE, 2):
        total[low], total[low + 1] = min(total[low], part[low]), max(total[low + 1], part[low + 1])


cdef double starting_intercept(const ModelSpec* model, const double* survey) except? -1 nogil:
    """The link of the mean response, moved inside the valid means, less the offset."""
    cdef double mean = survey[TOTAL_Y] / survey[TOTAL_WEIGHT], size = max(fabs(survey[Y_LOW]), fabs(survey[Y_HIGH]))
    cdef double margin = 0.1 * min(size if size > 0 else 1.0, model.mu_high - model.mu_low), eta, low, high
    if mean <= model.mu_low or (model.pole and fabs(mean) < 1e-3 * margin):
        mean = (0.0 if model.pole else model.mu_low) + margin
    elif mean >= model.mu_high:
        mean = model.mu_high - margin
    eta = link_eta(model, mean)
    if survey[OFFSET_LOW] > survey[OFFSET_HIGH]:
        return eta
    # Keep every row at least as far from an edge as the mean is, or else midway between two edges.
    low, high = eta - survey[OFFSET_HIGH], eta - survey[OFFSET_LOW]
    if isfinite(model.eta_low) and isfinite(model.eta_high):
        return 0.5 * (model.eta_low - survey[OFFSET_LOW] + model.eta_high - survey[OFFSET_HIGH])
    if has_edge(model):
        return high if isfinite(model.eta_low) or (model.pole and eta > 0) else low
    return eta - survey[TOTAL_OFFSET] / survey[TOTAL_WEIGHT]
