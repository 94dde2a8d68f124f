# The negative binomial's log(theta) as one more coefficient of the pass.
#
# A response of precision w is the mean of w counts, so w y is a count whose theta is w theta. With Stirling's remainder
# s, a row's log-likelihood is, up to a constant,
#     -w deviance / 2 - log1p(y / theta) / 2 + s(w y + w theta) - s(w theta),
# whose terms all vanish or settle as theta grows, so that nothing cancels on the way to the Poisson.

# The negative binomial has no use for four of a tile's vectors, which hold these instead.

cdef inline double precision_of(RowValues* r, Py_ssize_t i) noexcept nogil:
    return r.hazard[i]


cdef inline Derivatives remainders_of(RowValues* r, Py_ssize_t i) noexcept nogil:
    """s(w y + w theta) - s(w theta), and its derivatives by theta times theta and theta^2."""
    return Derivatives(r.log_complement[i], r.complement[i], r.fall[i])


cdef inline void set_remainders(RowValues* r, Py_ssize_t i, Derivatives upper, Derivatives lower,
                                double size) noexcept nogil:
    r.log_complement[i] = upper.value - lower.value
    r.complement[i] = size * (upper.first - lower.first)
    r.fall[i] = size * size * (upper.second - lower.second)


cdef void load_precisions(const Vector* weights, Py_ssize_t start, Py_ssize_t rows, RowValues* r) noexcept nogil:
    cdef Py_ssize_t i, padded = round_up(rows, GROUP)
    if weights.kind == ABSENT:
        fill(r.hazard, 1, padded)
        return
    read_vector(weights, start, rows, 0, r.hazard)
    for i in range(padded):
        r.hazard[i] = r.hazard[i] if r.prior[i] > 0 else 1.0


cdef void take_remainders(RowValues* r, Py_ssize_t n, bint all_alike) noexcept nogil:
    """If the rows are all alike in theta and have no precisions, the few small counts are looked up in a table."""
    cdef Py_ssize_t i
    cdef double y, size, theta = r.theta[0]
    cdef Derivatives table[SERIES_FROM]
    if not all_alike:
        for i in range(n):
            set_remainders(r, i, stirling(precision_of(r, i) * (r.y[i] + r.theta[i])), Derivatives(0, 0, 0), 1)
        for i in range(n):
            size = precision_of(r, i) * r.theta[i]
            set_remainders(r, i, remainders_of(r, i), stirling(size), size)
        return
    cdef Derivatives at_zero = stirling(theta)
    for i in range(n):
        set_remainders(r, i, stirling_series(r.y[i] + theta), at_zero, theta)
    if theta >= SERIES_FROM:
        return
    for i in range(SERIES_FROM):
        table[i] = stirling(theta + i)
    for i in range(n):
        y = r.y[i]
        if 0 <= y < SERIES_FROM:
            set_remainders(r, i, table[<int>y] if <int>y == y else stirling(y + theta), table[0], theta)


# Each of these is one row's, for a unit of its weight, once the remainders are taken.

cdef inline double theta_deviance(RowValues* r, Py_ssize_t i) noexcept nogil:
    """What theta adds to the deviance to make it -2 loglik, up to a constant."""
    return (log1p(r.y[i] / r.theta[i]) - 2 * remainders_of(r, i).value) / precision_of(r, i)


cdef inline double theta_score(RowValues* r, Py_ssize_t i) noexcept nogil:
    """For log(theta)."""
    cdef double y = r.y[i], theta = r.theta[i]
    cdef double scale = 1 / (r.mu[i] + theta)
    cdef double excess = (y - r.mu[i]) * scale
    return (theta * (normal_log((y + theta) * scale, excess, 0) - excess)
            + (0.5 * y + (y + theta) * remainders_of(r, i).first) / ((y + theta) * precision_of(r, i)))


cdef inline double theta_information(RowValues* r, Py_ssize_t i) noexcept nogil:
    """Theta's own observed information, times theta^2. That of log(theta) is this less its score."""
    cdef double y = r.y[i], theta = r.theta[i]
    cdef double excess = theta * r.residual[i] / (r.mu[i] + theta)
    return ((0.5 * y * (y + 2 * theta) / (y + theta) ** 2 - remainders_of(r, i).second) / precision_of(r, i)
            - excess * excess / (y + theta))


cdef inline double theta_cross(RowValues* r, Py_ssize_t i) noexcept nogil:
    """The observed information between eta and log(theta)."""
    return -r.score[i] * r.mu[i] / (r.mu[i] + r.theta[i])


cdef double sum_theta_scores(RowValues* r, Py_ssize_t n) noexcept nogil:
    """This leaves each row's in `scratch`."""
    cdef Py_ssize_t i
    for i in range(n):
        r.scratch[i] = theta_score(r, i)
    return dot(r.prior, r.scratch, n)


cdef void add_theta_scan(const DataSpec* data, Tile* tile, const double* grid, double* scores) noexcept nogil:
    """Add the score at the tile's means for each log(theta) of a grid, which NaN ends."""
    cdef int k = 0
    load_precisions(&data.weights, tile.start, tile.rows, tile.r)
    while k < THETA_GRID and not isnan(grid[k]):
        fill(tile.r.theta, exp(grid[k]), tile.padded)
        take_remainders(tile.r, tile.padded, data.weights.kind == ABSENT)
        scores[k] += sum_theta_scores(tile.r, tile.padded)
        k += 1


cdef void add_theta_terms(const DataSpec* data, Tile* tile, int request, double* sums) noexcept nogil:
    """After the family's terms, and before they are weighted."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, n = tile.padded
    cdef double information, score
    load_precisions(&data.weights, tile.start, tile.rows, r)
    take_remainders(r, n, data.weights.kind == ABSENT)
    if request & WITH_DEVIANCE:
        for i in range(n):
            r.deviance[i] += theta_deviance(r, i)
    score = sum_theta_scores(r, n)
    sums[HEADER + data.theta_slot] += score
    if request == SCORE:
        return
    if request & WITH_EXPECTED:  # squared scores stand in for their expectation; the coefficients are orthogonal
        for i in range(n):
            r.scratch[i] *= r.scratch[i] * precision_of(r, i)
        tile.cross[data.theta_slot] += dot(r.prior, r.scratch, n)
    for i in range(n):
        r.scratch[i] = theta_information(r, i)
    information = dot(r.prior, r.scratch, n)
    sums[THETA_INFORMATION] += information
    if request & WITH_OBSERVED:
        for i in range(n):
            r.fall[i] = r.prior[i] * theta_cross(r, i)
        tile_score(data, tile, r.fall, tile.cross)
        tile.cross[data.theta_slot] += information - score
