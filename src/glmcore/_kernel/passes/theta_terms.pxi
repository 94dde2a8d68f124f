# The negative binomial's log(theta) as one more coefficient of the pass.
#
# A response of precision w is the mean of w counts, so w y is a count whose theta is w theta. With Stirling's remainder
# s(x) = lgamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, a row's log-likelihood is, up to a constant,
#     -w deviance / 2 - log1p(y / theta) / 2 + s(w y + w theta) - s(w theta),
# whose terms all vanish or settle as theta grows, so that nothing cancels on the way to the Poisson.

cdef enum:
    SERIES_FROM = 10  # Stirling's series is exact to rounding from here up


cdef struct Stirling:
    double value, first, second  # s and its derivatives


cdef inline Stirling stirling_series(double x) noexcept nogil:
    cdef double t = 1 / x, u = t * t
    return Stirling(
        t * (1 / 12. - u * (1 / 360. - u * (1 / 1260. - u * (1 / 1680. - u * (1 / 1188. - u * (691 / 360360.)))))),
        -u * (1 / 12. - u * (1 / 120. - u * (1 / 252. - u * (1 / 240. - u * (1 / 132. - u * (691 / 32760.)))))),
        u * t * (1 / 6. - u * (1 / 30. - u * (1 / 42. - u * (1 / 30. - u * (5 / 66. - u * (691 / 2730.)))))),
    )


cdef inline Stirling stirling(double x) noexcept nogil:
    """A small x is raised by 10, without a branch: Gamma(x + 10) = x (x + 5) Q Gamma(x).

    Q = (v + 9) (v + 16) (v + 21) (v + 24) with v = x (x + 10) holds the other eight factors, in pairs.
    """
    cdef double is_small = 0.5 - copysign(0.5, x - SERIES_FROM)
    cdef Stirling above = stirling_series(x + SERIES_FROM * is_small)
    cdef double low = x * is_small + (1 - is_small)
    cdef double middle = low + 5
    cdef double high = low + 10
    cdef double v = low * high
    cdef double q = 72576 + v * (19080 + v * (1773 + v * (70 + v)))
    cdef double scale = 1 / (v * middle * q)  # one division gives all four reciprocals
    cdef double per_low = scale * high * middle * q
    cdef double per_middle = scale * v * q
    cdef double per_high = scale * low * middle * q
    cdef double slope = scale * v * middle * (19080 + v * (3546 + v * (210 + 4 * v)))  # Q' / Q, by v
    cdef double bend = scale * v * middle * (3546 + v * (420 + 12 * v))                # Q" / Q
    cdef double log_ratio = normal_log(high * per_low, 1, 0)
    cdef double cube = per_high * per_high * per_high
    cdef double value = (low + 0.5) * log_ratio - normal_log(middle * q * cube * cube * cube, 1, 0) - 10
    cdef double first = log_ratio - 0.5 * (per_high + per_low) - per_middle - 2 * middle * slope
    cdef double second = (per_high * (0.5 * per_high + 1) + per_low * (0.5 * per_low - 1) + per_middle * per_middle
                          + 4 * middle * middle * (slope * slope - bend) - 2 * slope)
    return Stirling(above.value + is_small * value, above.first + is_small * first, above.second + is_small * second)


# The negative binomial has no use for four of a tile's vectors, which hold these instead.

cdef inline double precision_of(RowValues* r, Py_ssize_t i) noexcept nogil:
    return r.hazard[i]


cdef inline Stirling remainders_of(RowValues* r, Py_ssize_t i) noexcept nogil:
    """s(w y + w theta) - s(w theta), and its derivatives by theta times theta and theta^2."""
    return Stirling(r.log_complement[i], r.complement[i], r.fall[i])


cdef inline void set_remainders(RowValues* r, Py_ssize_t i, Stirling upper, Stirling lower, double size) noexcept nogil:
    r.log_complement[i] = upper.value - lower.value
    r.complement[i] = size * (upper.first - lower.first)
    r.fall[i] = size * size * (upper.second - lower.second)


cdef void load_precisions(const DataSpec* data, Tile* tile) noexcept nogil:
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i
    if data.weights.kind == ABSENT:
        fill(r.hazard, 1, tile.padded)
        return
    read_vector(&data.weights, tile.start, tile.rows, 0, r.hazard)
    for i in range(tile.padded):
        r.hazard[i] = r.hazard[i] if r.prior[i] > 0 else 1.0


cdef void take_remainders(const DataSpec* data, RowValues* r, Py_ssize_t n, double theta) noexcept nogil:
    """Without precisions, the few small counts are looked up in a table."""
    cdef Py_ssize_t i
    cdef double y, size
    cdef Stirling table[SERIES_FROM]
    if data.weights.kind != ABSENT:
        for i in range(n):
            set_remainders(r, i, stirling(precision_of(r, i) * (r.y[i] + theta)), Stirling(0, 0, 0), 1)
        for i in range(n):
            size = precision_of(r, i) * theta
            set_remainders(r, i, remainders_of(r, i), stirling(size), size)
        return
    cdef Stirling at_zero = stirling(theta)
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


cdef void take_theta_scores(RowValues* r, Py_ssize_t n, double theta) noexcept nogil:
    """Leave in `scratch` each row's score for log(theta), for a unit of its weight."""
    cdef Py_ssize_t i
    cdef double y, scale, excess
    for i in range(n):
        y = r.y[i]
        scale = 1 / (r.mu[i] + theta)
        excess = (y - r.mu[i]) * scale
        r.scratch[i] = (theta * (normal_log((y + theta) * scale, excess, 0) - excess)
                        + (0.5 * y + (y + theta) * remainders_of(r, i).first) / ((y + theta) * precision_of(r, i)))


cdef void add_theta_scan(const DataSpec* data, Tile* tile, const double* grid, double* scores) noexcept nogil:
    """Add the score at the tile's means for each log(theta) of a grid, which NaN ends."""
    cdef int k = 0
    load_precisions(data, tile)
    while k < THETA_GRID and not isnan(grid[k]):
        take_remainders(data, tile.r, tile.padded, exp(grid[k]))
        take_theta_scores(tile.r, tile.padded, exp(grid[k]))
        scores[k] += dot(tile.r.prior, tile.r.scratch, tile.padded)
        k += 1


cdef void add_theta_terms(const DataSpec* data, Tile* tile, double theta, int request, double* sums) noexcept nogil:
    """After the family's terms, and before they are weighted."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, n = tile.padded
    cdef double y, excess, information, score
    load_precisions(data, tile)
    take_remainders(data, r, n, theta)
    if request & WITH_DEVIANCE:
        for i in range(n):
            r.deviance[i] += (log1p(r.y[i] / theta) - 2 * remainders_of(r, i).value) / precision_of(r, i)
    take_theta_scores(r, n, theta)
    score = dot(r.prior, r.scratch, n)
    sums[HEADER + data.theta_slot] += score
    if request == SCORE:
        return
    if request & WITH_EXPECTED:  # squared scores stand in for their expectation; the coefficients are orthogonal
        for i in range(n):
            r.scratch[i] *= r.scratch[i] * precision_of(r, i)
        tile.cross[data.theta_slot] += dot(r.prior, r.scratch, n)
    for i in range(n):
        y = r.y[i]
        excess = theta * r.residual[i] / (r.mu[i] + theta)
        r.scratch[i] = ((0.5 * y * (y + 2 * theta) / (y + theta) ** 2 - remainders_of(r, i).second) / precision_of(r, i)
                        - excess * excess / (y + theta))
    information = dot(r.prior, r.scratch, n)
    sums[THETA_INFORMATION] += information
    if request & WITH_OBSERVED:
        for i in range(n):
            r.fall[i] = -r.prior[i] * r.score[i] * r.mu[i] / (r.mu[i] + theta)
        tile_score(data, tile, r.fall, tile.cross)
        tile.cross[data.theta_slot] += information - score
