# Ordered classes over a tile: P(y <= k) = F(threshold k - eta). The thresholds are the ancillary coefficients.
#
# A row of class y has probability p = F(upper) - F(lower), at its two ends threshold y - eta and threshold y-1 - eta.
# With a = f(upper) / p and b = f(lower) / p, the scores of the ends are a and -b, and their information is
#     a (a - f'/f at upper),   b (b + f'/f at lower),   and -a b between them.

cdef struct End:  # of each row's class. An open end lies at infinity, where the density is 0
    double log_below[SPAN]  # log F
    double log_above[SPAN]  # log (1 - F)
    double rise[SPAN]       # f / F, and in the end f / p
    double fall[SPAN]       # f / (1 - F)
    double bend[SPAN]       # f' / f


cdef void evaluate_end(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int side,
                       End* end) noexcept nogil:
    """`side` is 1 for the upper end and -1 for the lower. eta is in `share`, and its move in `variance`."""
    cdef RowValues* r = tile.r
    cdef ModelSpec binomial = model[0]
    cdef double* is_open = r.residual
    cdef Py_ssize_t i, k, slot
    binomial.family = BINOMIAL
    for i in range(tile.padded):
        k = <Py_ssize_t>r.y[i] - (side < 0)
        slot = data.first_ancillary + min(max(k, 0), data.n_ancillary - 1)
        is_open[i] = (k < 0) | (k >= data.n_ancillary) | (r.prior[i] == 0)
        if data.direction != NULL and side * (data.direction[slot] - r.variance[i]) > HALF_MOVE:
            is_open[i] = True
        r.eta[i] = 0.0 if is_open[i] else coef[slot] - r.share[i]
    link_functions(&binomial, r, tile.padded)
    link_algebra(model.link, model.link_parameter, True, r, tile.padded)
    link_logs(&binomial, r, tile.padded)
    for i in range(tile.padded):
        end.log_below[i] = (0.0 if side > 0 else -INFINITY) if is_open[i] else r.log_mu[i]
        end.log_above[i] = (-INFINITY if side > 0 else 0.0) if is_open[i] else r.log_complement[i]
        end.rise[i] = 0.0 if is_open[i] else r.rise[i]
        end.fall[i] = 0.0 if is_open[i] else r.fall[i]
        end.bend[i] = r.bend[i]


cdef bint divide_by_probability(RowValues* r, Py_ssize_t n, End* upper, End* lower) noexcept nogil:
    """Leave a and b in `rise`, and p as exp(log_mu) times `complement`. False if some p is not positive.

    p is the smaller of F(upper) and 1 - F(lower), times 1 less a ratio of two tails, so that nothing cancels.
    """
    cdef Py_ssize_t i
    cdef bint is_low
    for i in range(n):
        is_low = upper.log_below[i] < lower.log_above[i]
        r.log_mu[i] = upper.log_below[i] if is_low else lower.log_above[i]
        r.scratch[i] = (lower.log_below[i] if is_low else upper.log_above[i]) - r.log_mu[i]
    expm1_each(r.first, r.second, r.scratch, 1, n)
    for i in range(n):
        is_low = upper.log_below[i] < lower.log_above[i]
        r.complement[i] = -r.second[i]
        r.scratch[i] = 0.0 if r.complement[i] > 0 else 1.0
        upper.rise[i] = (upper.rise[i] if is_low else upper.fall[i] * r.first[i]) / r.complement[i]
        lower.rise[i] = (lower.rise[i] * r.first[i] if is_low else lower.fall[i]) / r.complement[i]
    return tile_sum(r.scratch, n) == 0


cdef void add_ordinal_deviance(const DataSpec* data, RowValues* r, Py_ssize_t n, double* header) noexcept nogil:
    """As for the multinomial, the deviance is -2 log p, and Pearson's statistic (1 - p) / p for each threshold."""
    cdef Py_ssize_t i
    for i in range(n):
        r.scratch[i] = -r.first[i]
    log_near_one_each(r.deviance, r.complement, r.scratch, n)
    add_multiple(r.deviance, 1, r.log_mu, n)
    expm1_each(r.first, r.second, r.deviance, -1, n)
    header[DEVIANCE] -= 2 * dot(r.prior, r.deviance, n)
    header[PEARSON] += dot(r.prior, r.second, n) / data.n_ancillary


cdef void add_threshold(const DataSpec* data, Tile* tile, const End* upper, const End* lower, Py_ssize_t k,
                        int request, const Sums* sums) noexcept nogil:
    """Threshold k is the upper end of class k and the lower end of the next."""
    cdef RowValues* r = tile.r
    cdef double* row = ancillary_row(data, tile, k)
    cdef Py_ssize_t i, n = tile.padded, slot = data.first_ancillary + k
    cdef double code = k
    cdef double a, b, below, above
    for i in range(n):
        r.scratch[i] = upper.rise[i] if r.y[i] == code else (-lower.rise[i] if r.y[i] == code + 1 else 0.0)
    sums.score[slot] += dot(r.prior, r.scratch, n)
    if not request & WITH_MATRIX:
        return
    for i in range(n):
        a = upper.rise[i]
        b = lower.rise[i]
        below = r.prior[i] if r.y[i] == code else 0.0
        above = r.prior[i] if r.y[i] == code + 1 else 0.0
        r.first[i] = below * a * (a - upper.bend[i]) + above * b * (b + lower.bend[i])
        r.second[i] = -below * a * b
        r.observed[i] = (below + above) * a * b - r.first[i]
    row[slot] += tile_sum(r.first, n)
    if k > 0:
        row[slot - 1] += tile_sum(r.second, n)
    tile_score(data, tile, r.observed, row)


cdef void add_ordinal_tile(const DataSpec* data, const ModelSpec* model, Tile* tile, int request,
                           const Sums* sums) noexcept nogil:
    """The matrix is the observed information, which is never negative under the links that are allowed."""
    cdef RowValues* r = tile.r
    cdef End* upper = <End*>tile.classes
    cdef End* lower = upper + 1
    cdef Py_ssize_t i, k, n = tile.padded
    cdef double pull
    read_vector(&data.y, tile.start, tile.rows, 0, r.y)
    for i in range(n):
        r.y[i] = r.y[i] if r.prior[i] > 0 else 0.0
    tile_predictor(data, tile, sums.coef, r.share)
    add_offset(data, tile, r.share)
    if data.direction != NULL:
        tile_predictor(data, tile, data.direction, r.variance)
    evaluate_end(data, model, tile, sums.coef, 1, upper)
    evaluate_end(data, model, tile, sums.coef, -1, lower)
    if not divide_by_probability(r, n, upper, lower):  # The thresholds are out of order.
        sums.header[CLOSENESS] = INFINITY
        return
    if request & WITH_DEVIANCE:
        add_ordinal_deviance(data, r, n, sums.header)
    for k in range(data.n_ancillary):
        add_threshold(data, tile, upper, lower, k, request, sums)
    for i in range(n):
        pull = lower.rise[i] - upper.rise[i]
        r.score[i] = r.prior[i] * pull
        r.expected[i] = r.prior[i] * at_least(
            pull * pull - upper.rise[i] * upper.bend[i] + lower.rise[i] * lower.bend[i], 0
        )
    sums.header[WEIGHT] += tile_sum(r.expected, n)
    if request & WITH_MATRIX:
        tile_gram(data, tile, r.expected, sums.matrix, r.score, sums.score)
    else:
        tile_score(data, tile, r.score, sums.score)
