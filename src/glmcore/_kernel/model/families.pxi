# The families: from the mean to each row's score and information, at unit weight.

cdef inline void set_terms(RowValues* r, Py_ssize_t i, double variance, double score, double expected,
                           double variance_rate) noexcept nogil:
    """`variance_rate` is d log V / d eta."""
    r.residual[i] = r.y[i] - r.mu[i]
    r.variance[i] = variance
    r.score[i] = score
    r.expected[i] = expected
    r.observed[i] = expected - score * (r.bend[i] - variance_rate)


cdef inline void set_positive_terms(RowValues* r, Py_ssize_t i, double variance, double pull, double precision,
                                    double elasticity) noexcept nogil:
    """For positive means: pull = (y - mu) mu / V, precision = mu^2 / V and elasticity = mu V' / V."""
    cdef double rise = r.rise[i]
    set_terms(r, i, variance, pull * rise, precision * rise * rise, elasticity * rise)


cdef inline double relative_error(RowValues* r, Py_ssize_t i) noexcept nogil:
    return (r.y[i] - r.mu[i]) / r.mu[i] if r.y[i] != 0 else -1.0


cdef inline void binomial_terms(RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double y, up, down
    for i in range(n):
        y = r.y[i]
        up = y * r.rise[i]
        down = (1 - y) * r.fall[i]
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


cdef void family_functions(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    if model.family == TWEEDIE:
        link_logs(model, r, n)
        exp_each(r.share, r.log_mu, 2 - model.family_parameter, n)
    elif model.family == NEGATIVE_BINOMIAL and not model.models_dispersion:
        fill(r.theta, model.family_parameter, n)


cdef inline void family_algebra(int family, double parameter, RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double mu, share, variance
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
            share = 1 / mu
            set_positive_terms(r, i, mu * mu * mu, (r.y[i] - mu) * share * share, share, 3)
    elif family == NEGATIVE_BINOMIAL:
        for i in range(n):
            mu = r.mu[i]
            share = r.theta[i] / (r.theta[i] + mu)
            set_positive_terms(r, i, mu + mu * (mu / r.theta[i]), (r.y[i] - mu) * share, mu * share, 2 - share)
    else:
        for i in range(n):
            mu = r.mu[i]
            share = r.share[i]
            variance = mu / share * mu if mu != 0 else 0.0
            set_positive_terms(r, i, variance, relative_error(r, i) * share, share, parameter)


cdef int family_terms(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 nogil:
    """After link_means, fill residual, variance, score, expected and observed."""
    if model.family == USER_FAMILY:
        return user_family_terms(model, r, n)
    family_functions(model, r, n)
    family_algebra(model.family, model.family_parameter, r, n)
    return 0


cdef inline (double, double) pearson_parts(RowValues* r, Py_ssize_t i) noexcept nogil:
    """The residual and its variance or, if that has left the range of numbers, the score and its variance."""
    cdef bint is_lost = ((r.variance[i] < 1e-290) | (r.variance[i] > 1e290)) & (r.expected[i] > 0)
    return r.score[i] if is_lost else r.residual[i], r.expected[i] if is_lost else r.variance[i]


cdef inline double pearson_square(RowValues* r, Py_ssize_t i) noexcept nogil:
    error, variance = pearson_parts(r, i)
    return error / variance * error if r.residual[i] != 0 else 0.0


cdef void add_barrier(const ModelSpec* model, RowValues* r, Py_ssize_t n, bint with_deviance) noexcept nogil:
    """Take barrier * log(1 + reach / gap) from each row's log-likelihood, whatever its weight, for each limit of eta.

    A plain log(gap) would push a light row away for ever, if its own loss grows no faster than that.
    """
    cdef Py_ssize_t i
    cdef double edge, gap, beyond, strength, push, stiffness
    for edge in (model.eta_low, model.eta_high):
        if not isfinite(edge):
            continue
        for i in range(n):
            strength = model.barrier / r.prior[i] if r.prior[i] > 0 else 0.0
            gap = r.eta[i] - edge
            beyond = gap + copysign(model.barrier_reach, gap)
            push = strength * model.barrier_reach / (gap * fabs(beyond))
            stiffness = push * (1 / gap + 1 / beyond)
            r.score[i] += push
            r.expected[i] += stiffness
            r.observed[i] += stiffness
            if with_deviance:
                r.deviance[i] += 2 * strength * log1p(model.barrier_reach / fabs(gap))
