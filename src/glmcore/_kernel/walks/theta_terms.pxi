# The negative binomial's log(theta) as one more coefficient of the pass.
#
# With s(x) = lgamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, a row's log-likelihood is, up to a constant,
#     -deviance / 2 - log1p(y / theta) / 2 + s(y + theta) - s(theta),
# whose terms all vanish or settle as theta grows, so that nothing cancels on the way to the Poisson.

cdef enum:
    SERIES_FROM = 10
    POISSON_LOG_THETA = 230  # this value asks for the Poisson itself


cdef struct Stirling:
    double value, first, second  # s and its derivatives


cdef inline Stirling stirling_series(double x) noexcept nogil:
    cdef double t = 1 / x, u = t * t
    return Stirling(
        t * (1 / 12. - u * (1 / 360. - u * (1 / 1260. - u * (1 / 1680. - u * (1 / 1188. - u * (691 / 360360.)))))),
        -u * (1 / 12. - u * (1 / 120. - u * (1 / 252. - u * (1 / 240. - u * (1 / 132. - u * (691 / 32760.)))))),
        u * t * (1 / 6. - u * (1 / 30. - u * (1 / 42. - u * (1 / 30. - u * (5 / 66. - u * (691 / 2730.)))))),
    )


cdef inline Stirling step_down(Stirling above, double x) noexcept nogil:
    """s(x) = s(x + 1) + (x + 1/2) log1p(1 / x) - 1."""
    cdef double ratio = log1p(1 / x), product = 1 / (x * (x + 1))
    return Stirling(above.value + (x + 0.5) * ratio - 1, above.first + ratio - (x + 0.5) * product,
                    above.second + 0.5 * product * product)


cdef Stirling stirling(double x) noexcept nogil:
    cdef int k, steps = 0 if x >= SERIES_FROM else SERIES_FROM - <int>x
    cdef Stirling s = stirling_series(x + steps)
    for k in range(steps - 1, -1, -1):
        s = step_down(s, x + k)
    return s


cdef void tabulate_stirling(double theta, Stirling* table) noexcept nogil:
    """At theta + 0, 1, ..., SERIES_FROM."""
    cdef int k
    for k in range(SERIES_FROM, -1, -1):
        table[k] = stirling_series(theta + k) if theta + k >= SERIES_FROM else step_down(table[k + 1], theta + k)


cdef void add_theta_terms(const DataSpec* data, Tile* tile, double theta, const Stirling* table, int request,
                          double* sums) noexcept nogil:
    """After the family's terms, and before they are weighted."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, n = tile.padded
    cdef Stirling s, base = table[0]
    cdef double y, excess, information, score
    # The negative binomial has no use for these three.
    cdef double* value = r.log_complement
    cdef double* first = r.complement
    cdef double* second = r.fall
    for i in range(n):
        s = stirling_series(r.y[i] + theta)
        r.log_complement[i], r.complement[i], r.fall[i] = s.value, s.first, s.second
    if theta < SERIES_FROM:
        for i in range(n):
            y = r.y[i]
            if 0 <= y < SERIES_FROM:
                s = table[<int>y] if <int>y == y else stirling(y + theta)
                value[i], first[i], second[i] = s.value, s.first, s.second
    if request & WITH_DEVIANCE:
        for i in range(n):
            r.deviance[i] += log1p(r.y[i] / theta) - 2 * (r.log_complement[i] - base.value)
    for i in range(n):
        y, excess = r.y[i], r.residual[i] / (r.mu[i] + theta)
        r.complement[i] = (theta * (log_near_one((y + theta) / (r.mu[i] + theta), excess) - excess)
                           + 0.5 * y / (y + theta) + theta * (r.complement[i] - base.first))
    score = dot(r.prior, first, n)
    sums[HEADER + data.theta_slot] += score
    if not request & WITH_MATRIX:
        return
    for i in range(n):
        y, excess = r.y[i], theta * r.residual[i] / (r.mu[i] + theta)
        r.fall[i] = ((0.5 * y * (y + 2 * theta) / (y + theta) - excess * excess) / (y + theta)
                     - theta * theta * (r.fall[i] - base.second))
    information = dot(r.prior, second, n)
    sums[THETA_INFORMATION] += information
    if request & WITH_OBSERVED:
        for i in range(n):
            r.fall[i] = -r.prior[i] * r.score[i] * r.mu[i] / (r.mu[i] + theta)
        tile_score(data, tile, second, tile.theta_cross)
        tile.theta_cross[data.theta_slot] += information - score
    else:  # the squared scores stand in for their expectation, and the other coefficients are orthogonal
        for i in range(n):
            r.fall[i] = r.complement[i] * r.complement[i]
        tile.theta_cross[data.theta_slot] += dot(r.prior, second, n)


cdef void place_theta_cross(const DataSpec* data, const Tile* tile, double* matrix) noexcept nogil:
    cdef Py_ssize_t j, slot = data.theta_slot
    for j in range(data.slots):
        matrix[max(j, slot) * data.shape.head + min(j, slot)] = tile.theta_cross[j]
