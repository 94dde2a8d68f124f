# The families: from the mean to each row's score, information and deviance, at unit weight.

cdef extern from *:
    """
    #define TINY_MEAN 1e-200
    #define LOG_TINY_MEAN -460.51701859880916
    """
    const double TINY_MEAN, LOG_TINY_MEAN


cdef inline void set_terms(RowValues* r, Py_ssize_t i, double variance, double score, double expected,
                           double variance_rate) noexcept nogil:
    """`variance_rate` is d log V / d eta."""
    r.residual[i], r.variance[i], r.score[i], r.expected[i] = r.y[i] - r.mu[i], variance, score, expected
    r.observed[i] = expected - score * (r.bend[i] - variance_rate)


cdef inline void set_positive_terms(RowValues* r, Py_ssize_t i, double variance, double pull, double precision,
                                    double elasticity) noexcept nogil:
    """For positive means: pull = (y - mu) mu / V, precision = mu^2 / V and elasticity = mu V' / V."""
    cdef double rise = r.rise[i]
    set_terms(r, i, variance, pull * rise, precision * rise * rise, elasticity * rise)


cdef inline double relative_error(RowValues* r, Py_ssize_t i) noexcept nogil:
    return (r.y[i] - r.mu[i]) / r.mu[i] if r.y[i] != 0 else -1.0


cdef void binomial_terms(RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double y, up, down
    for i in range(n):
        y = r.y[i]
        up, down = y * r.rise[i], (1 - y) * r.fall[i]
        r.residual[i] = y * r.complement[i] - (1 - y) * r.mu[i]
        r.variance[i] = r.mu[i] * r.complement[i]
        r.score[i] = up - down
        r.expected[i] = r.rise[i] * r.fall[i]
        r.observed[i] = up * (r.rise[i] - r.bend[i]) + down * (r.fall[i] + r.bend[i])


cdef int user_family_terms(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 with gil:
    cdef Py_ssize_t i
    cdef double ratio
    variance, derivative = (<object>model.python).variance_callback(as_array(r.mu, n))
    from_array(r.variance, variance, n)
    from_array(r.scratch, derivative, n)
    for i in range(n):
        ratio = r.slope[i] / r.variance[i] if r.variance[i] != 0 else 0.0
        set_terms(r, i, r.variance[i], (r.y[i] - r.mu[i]) * ratio, r.slope[i] * ratio, r.scratch[i] * ratio)
    return 0


cdef int family_terms(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 nogil:
    """After link_means, fill residual, variance, score, expected and observed."""
    cdef Py_ssize_t i
    cdef int family = model.family
    cdef double k = model.family_parameter, mu, share
    if family == GAUSSIAN:
        for i in range(n):
            set_terms(r, i, 1, (r.y[i] - r.mu[i]) * r.slope[i], r.slope[i] * r.slope[i], 0)
    elif family == BINOMIAL:
        binomial_terms(r, n)
    elif family == POISSON:
        for i in range(n):
            set_positive_terms(r, i, r.mu[i], r.y[i] - r.mu[i], r.mu[i], 1)
    elif family == GAMMA:
        for i in range(n):
            set_positive_terms(r, i, r.mu[i] * r.mu[i], relative_error(r, i), 1, 2)
    elif family == INVERSE_GAUSSIAN:
        for i in range(n):
            mu = r.mu[i]
            set_positive_terms(r, i, mu * mu * mu, relative_error(r, i) / mu, 1 / mu, 3)
    elif family == NEGATIVE_BINOMIAL:
        k = 1 / k
        for i in range(n):
            mu = r.mu[i]
            share = 1 / (1 + mu * k)
            set_positive_terms(r, i, mu * (1 + mu * k), (r.y[i] - mu) * share, mu * share, 2 - share)
    elif family == TWEEDIE:
        link_logs(model, r, n)
        for i in range(n):
            mu, share = r.mu[i], exp((2 - k) * r.log_mu[i])
            set_positive_terms(r, i, mu / share * mu if mu != 0 else 0.0, relative_error(r, i) * share, share, k)
    else:
        user_family_terms(model, r, n)
    return 0


cdef inline double log_ratio(double y, double mu, double log_mu, double residual) noexcept nogil:
    """log(y / mu), exact near y = mu and where mu has underflowed; 0 at y = 0, where it is multiplied by y."""
    cdef double safe = at_least(mu, TINY_MEAN)
    cdef double value = log_near_one(y / safe, residual / safe if mu >= TINY_MEAN else 1.0)
    return 0.0 if y == 0 else value + (0.0 if mu >= TINY_MEAN else LOG_TINY_MEAN - log_mu)


cdef inline double row_log_ratio(RowValues* r, Py_ssize_t i) noexcept nogil:
    return log_ratio(r.y[i], r.mu[i], r.log_mu[i], r.residual[i])


cdef void binomial_half_deviances(RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        r.scratch[i] = fabs(r.y[i] * (1 - r.y[i]))
        r.deviance[i] = -(r.log_mu[i] if r.y[i] != 0 else r.log_complement[i])
    if tile_sum(r.scratch, n) != 0:  # some proportions
        for i in range(n):
            r.deviance[i] = r.y[i] * row_log_ratio(r, i)
        for i in range(n):
            r.deviance[i] += (1 - r.y[i]) * log_ratio(1 - r.y[i], r.complement[i], r.log_complement[i], -r.residual[i])


cdef void negative_binomial_half_deviances(RowValues* r, Py_ssize_t n, double theta) noexcept nogil:
    """y log(y / (mu g)) - theta log(g), with g = (y + theta) / (mu + theta): neither part grows with y or theta."""
    cdef Py_ssize_t i
    for i in range(n):
        r.scratch[i] = log_near_one((r.y[i] + theta) / (r.mu[i] + theta), r.residual[i] / (r.mu[i] + theta))
    for i in range(n):
        r.deviance[i] = r.y[i] * log_ratio(
            r.y[i], r.mu[i] * ((r.y[i] + theta) / (r.mu[i] + theta)), r.log_mu[i] + r.scratch[i],
            r.residual[i] * (theta / (r.mu[i] + theta)),
        ) - theta * r.scratch[i]


cdef void tweedie_half_deviances(RowValues* r, Py_ssize_t n, double power) noexcept nogil:
    """mu^b (u (u^a - 1) / a - (u^b - 1) / b), with u = y / mu, a = 1 - power and b = 2 - power."""
    cdef Py_ssize_t i
    cdef double a = 1 - power, b = 2 - power
    for i in range(n):
        r.scratch[i] = row_log_ratio(r, i)
    for i in range(n):
        r.deviance[i] = r.y[i] / r.mu[i] * expm1(a * r.scratch[i]) * (1 / a) - expm1(b * r.scratch[i]) * (1 / b)
    for i in range(n):
        r.deviance[i] = exp(b * r.log_mu[i]) * (r.deviance[i] if r.y[i] != 0 else 1 / b)


cdef int user_family_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 with gil:
    return from_array(r.deviance, (<object>model.python).deviance_callback(as_array(r.y, n), as_array(r.mu, n)), n)


cdef int family_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 nogil:
    """After family_terms, fill deviance."""
    cdef Py_ssize_t i
    cdef int family = model.family
    if family == USER_FAMILY:
        return user_family_deviances(model, r, n)
    if family == GAUSSIAN or family == INVERSE_GAUSSIAN:
        for i in range(n):
            r.deviance[i] = r.residual[i] ** 2 if family == GAUSSIAN else relative_error(r, i) ** 2 / r.y[i]
        return 0
    if family == TWEEDIE:
        tweedie_half_deviances(r, n, model.family_parameter)
    else:
        link_logs(model, r, n)
    if family == BINOMIAL:
        binomial_half_deviances(r, n)
    elif family == POISSON:
        for i in range(n):
            r.deviance[i] = r.y[i] * row_log_ratio(r, i) - r.residual[i]
    elif family == GAMMA:
        for i in range(n):
            r.deviance[i] = relative_error(r, i) - row_log_ratio(r, i)
    elif family == NEGATIVE_BINOMIAL:
        negative_binomial_half_deviances(r, n, model.family_parameter)
    for i in range(n):
        r.deviance[i] = at_least(2 * r.deviance[i], 0)  # rounding can leave a perfect fit just below 0
    return 0


cdef inline double pearson_square(RowValues* r, Py_ssize_t i) noexcept nogil:
    return r.residual[i] / r.variance[i] * r.residual[i] if r.residual[i] != 0 else 0.0


cdef void add_barrier(const ModelSpec* model, RowValues* r, Py_ssize_t n, bint with_deviance) noexcept nogil:
    """Add barrier * log(gap) to each row's log-likelihood, whatever its weight, for each finite limit of eta."""
    cdef Py_ssize_t i
    cdef double edge, gap, strength
    for edge in (model.eta_low, model.eta_high):
        if not isfinite(edge):
            continue
        for i in range(n):
            gap, strength = r.eta[i] - edge, model.barrier / r.prior[i] if r.prior[i] > 0 else 0.0
            r.score[i] += strength / gap
            r.expected[i] += strength / (gap * gap)
            r.observed[i] += strength / (gap * gap)
            if with_deviance:
                r.deviance[i] -= 2 * strength * log(fabs(gap))
