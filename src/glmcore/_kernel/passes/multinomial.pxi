# The baseline-category logit over a tile. Class 0 has eta = 0, and class k has predictor k - 1.
# Without a baseline, class k has predictor k. `first` is the first class that has a predictor.

cpdef enum:  # the multinomial's family parameter
    WITH_BASELINE
    NO_BASELINE


cdef inline double* class_eta(const DataSpec* data, Tile* tile, Py_ssize_t k) noexcept nogil:
    return tile.classes + 3 * k * SPAN


cdef inline double* class_mu(const DataSpec* data, Tile* tile, Py_ssize_t k) noexcept nogil:
    return class_eta(data, tile, k) + SPAN


cdef inline double* class_y(const DataSpec* data, Tile* tile, Py_ssize_t k) noexcept nogil:
    return class_eta(data, tile, k) + 2 * SPAN


cdef void class_predictors(const DataSpec* data, Tile* tile, const double* coef, Py_ssize_t first,
                           Py_ssize_t at) noexcept nogil:
    """Each class's predictor less the row's largest, into its eta (at = 0) or its mu (at = SPAN)."""
    cdef Py_ssize_t i, k, n = tile.padded
    cdef double* top = tile.r.eta
    cdef double* eta
    fill(top, 0 if first else -INFINITY, n)
    fill(class_eta(data, tile, 0) + at, 0, n)
    for k in range(data.predictors):
        eta = class_eta(data, tile, k + first) + at
        tile_predictor(data, tile, coef + k * data.slots, eta)
        for i in range(n):
            eta[i] = eta[i] if tile.r.prior[i] > 0 else 0.0
            top[i] = at_least(eta[i], top[i])
    for k in range(data.predictors + first):
        add_multiple(class_eta(data, tile, k) + at, -1, top, n)


cdef void class_means(const DataSpec* data, Tile* tile, const double* coef, Py_ssize_t first) noexcept nogil:
    """Leave each class's probability in its mu and the logarithm in its eta."""
    cdef Py_ssize_t i, k, n = tile.padded, classes = data.predictors + first
    cdef RowValues* r = tile.r
    cdef double* eta
    cdef double* mu
    class_predictors(data, tile, coef, first, 0)
    if data.direction != NULL:  # in the limit, a class that falls behind along the direction is impossible
        class_predictors(data, tile, data.direction, first, SPAN)
        fill(r.eta, -INFINITY, n)
        for k in range(classes):
            eta = class_eta(data, tile, k)
            mu = class_mu(data, tile, k)
            for i in range(n):
                eta[i] = eta[i] if mu[i] > -HALF_MOVE else -INFINITY
                r.eta[i] = at_least(eta[i], r.eta[i])
        for k in range(classes):
            add_multiple(class_eta(data, tile, k), -1, r.eta, n)
    fill(r.mu, 0, n)
    for k in range(classes):
        eta = class_eta(data, tile, k)
        mu = class_mu(data, tile, k)
        exp_each(mu, eta, 1, n)
        add_multiple(r.mu, 1, mu, n)
    log_each(r.log_mu, r.mu, n)
    for i in range(n):
        r.mu[i] = 1 / r.mu[i]
    for k in range(classes):
        eta = class_eta(data, tile, k)
        mu = class_mu(data, tile, k)
        for i in range(n):
            mu[i] *= r.mu[i]
        add_multiple(eta, -1, r.log_mu, n)


cdef void load_classes(const DataSpec* data, Tile* tile, Py_ssize_t classes) noexcept nogil:
    """Each class's share of each row, from class codes or from a matrix of proportions."""
    cdef Vector column = data.y
    cdef Py_ssize_t i, k
    cdef double code
    cdef RowValues* r = tile.r
    cdef double* y
    fill(r.y + tile.rows, 0, tile.padded - tile.rows)
    for k in range(classes):
        if k < data.y_columns:
            column.data = data.y.data + k * data.y_column_stride
            read_vector(&column, tile.start, tile.rows, 0, r.y)
        y = class_y(data, tile, k)
        code = k
        for i in range(tile.padded):
            y[i] = (r.y[i] if data.y_columns > 1 else (1.0 if r.y[i] == code else 0.0)) if r.prior[i] > 0 else 0.0


cdef void add_multinomial_tile(const DataSpec* data, const ModelSpec* model, Tile* tile, int request,
                               const Sums* sums) noexcept nogil:
    cdef RowValues* r = tile.r
    cdef Py_ssize_t first = model.family_parameter == WITH_BASELINE
    cdef Py_ssize_t i, k, other, n = tile.padded, classes = data.predictors + first
    cdef const double* mu
    cdef const double* y
    cdef const double* log_mu
    cdef const double* other_mu
    class_means(data, tile, sums.coef, first)
    load_classes(data, tile, classes)
    for k in range(classes):
        mu = class_mu(data, tile, k)
        y = class_y(data, tile, k)
        log_mu = class_eta(data, tile, k)
        if request & WITH_DEVIANCE:  # the deviance is -2 loglik, as if each count were a row
            for i in range(n):
                r.deviance[i] = -2 * y[i] * log_mu[i] if y[i] > 0 else 0.0
                r.scratch[i] = (y[i] - mu[i]) ** 2 / mu[i] if y[i] != mu[i] else 0.0
            sums.header[DEVIANCE] += dot(r.prior, r.deviance, n)
            sums.header[PEARSON] += dot(r.prior, r.scratch, n) / (classes - 1)
        if k < first:
            continue
        fill(r.complement, 0, n)  # 1 - mu, without cancellation
        for other in range(classes):
            if other != k:
                add_multiple(r.complement, 1, class_mu(data, tile, other), n)
        for i in range(n):
            r.score[i] = r.prior[i] * (y[i] * r.complement[i] - (1 - y[i]) * mu[i])
            r.expected[i] = r.prior[i] * mu[i] * r.complement[i]
        sums.header[WEIGHT] += tile_sum(r.expected, n)
        tile_score(data, tile, r.score, sums.score + (k - first) * data.slots)
        if not request & WITH_MATRIX:
            continue
        tile_gram(data, tile, r.expected, pair_matrix(data, sums, k - first, k - first), NULL, NULL)
        for other in range(first, k):
            other_mu = class_mu(data, tile, other)
            for i in range(n):
                r.expected[i] = -r.prior[i] * mu[i] * other_mu[i]
            tile_gram(data, tile, r.expected, pair_matrix(data, sums, k - first, other - first), NULL, NULL)
