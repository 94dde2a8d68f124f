# Each row's deviance at unit weight, in forms that keep their digits near a perfect fit and in the far tails.

cdef extern from *:
    """
    #define TINY_MEAN 1e-200
    #define LOG_TINY_MEAN -460.51701859880916
    """
    const double TINY_MEAN, LOG_TINY_MEAN


cdef inline void set_ratio(RowValues* r, Py_ssize_t i, double y, double mu, double residual) noexcept nogil:
    """Leave y / mu in `first` and that less 1 in `second`. At y = 0 its logarithm is only ever multiplied by y."""
    cdef double scale = 1 / at_least(mu, TINY_MEAN)
    r.first[i] = at_least(y * scale, 5e-324) if y != 0 else 1.0
    r.second[i] = residual * scale if mu >= TINY_MEAN else 1.0


cdef inline double log_ratio(RowValues* r, Py_ssize_t i, double y, double mu, double log_mu) noexcept nogil:
    """log(y / mu), from the logarithm in `scratch`. It is right where mu has underflowed too."""
    return r.scratch[i] + (LOG_TINY_MEAN - log_mu if (mu < TINY_MEAN) & (y != 0) else 0.0)


cdef void take_log_ratios(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """Prepare row_log_ratio. Only a tiny mean needs its logarithm."""
    cdef Py_ssize_t i
    cdef uint64_t tiny = 0
    for i in range(n):
        tiny |= bits_of(r.mu[i] - TINY_MEAN)
    if tiny >> 63 and model.family != BINOMIAL:
        link_logs(model, r, n)
    for i in range(n):
        set_ratio(r, i, r.y[i], r.mu[i], r.residual[i])
    log_near_one_each(r.scratch, r.first, r.second, n)


cdef inline double row_log_ratio(RowValues* r, Py_ssize_t i) noexcept nogil:
    return log_ratio(r, i, r.y[i], r.mu[i], r.log_mu[i])


cdef inline void set_deviance(RowValues* r, Py_ssize_t i, double half) noexcept nogil:
    r.deviance[i] = at_least(2 * half, 0)  # rounding can leave a perfect fit just below 0


cdef void binomial_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint64_t proportions = 0
    cdef double rest
    link_logs(model, r, n)
    for i in range(n):
        proportions |= bits_of(r.y[i] * (1 - r.y[i]))
        set_deviance(r, i, -(r.log_mu[i] if r.y[i] != 0 else r.log_complement[i]))
    if not proportions << 1:
        return
    take_log_ratios(model, r, n)
    for i in range(n):
        r.deviance[i] = r.y[i] * row_log_ratio(r, i)
        set_ratio(r, i, 1 - r.y[i], r.complement[i], -r.residual[i])
    log_near_one_each(r.scratch, r.first, r.second, n)
    for i in range(n):
        rest = 1 - r.y[i]
        set_deviance(r, i, r.deviance[i] + rest * log_ratio(r, i, rest, r.complement[i], r.log_complement[i]))


cdef void negative_binomial_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """y log(y / (mu g)) - theta log(g), with g = (y + theta) / (mu + theta): neither part grows with y or theta."""
    cdef Py_ssize_t i
    cdef double scale
    link_logs(model, r, n)
    for i in range(n):
        scale = 1 / (r.mu[i] + r.theta[i])
        r.first[i] = (r.y[i] + r.theta[i]) * scale
        r.second[i] = r.residual[i] * scale
    log_near_one_each(r.deviance, r.first, r.second, n)
    for i in range(n):
        r.share[i] = r.mu[i] * r.first[i]
        set_ratio(r, i, r.y[i], r.share[i], r.theta[i] * r.second[i])
    log_near_one_each(r.scratch, r.first, r.second, n)
    for i in range(n):
        set_deviance(r, i, r.y[i] * log_ratio(r, i, r.y[i], r.share[i], r.log_mu[i] + r.deviance[i])
                     - r.theta[i] * r.deviance[i])


cdef void tweedie_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """mu^b (u (u^a - 1) / a - (u^b - 1) / b), with u = y / mu, a = 1 - power and b = 2 - power.

    The two numerators differ by u - 1. The one with the smaller exponent is the one to compute.
    """
    cdef Py_ssize_t i
    cdef double a = 1 - model.family_parameter, b = a + 1, excess, left, right
    cdef bint left_first = fabs(a) < fabs(b)
    take_log_ratios(model, r, n)
    for i in range(n):
        r.deviance[i] = row_log_ratio(r, i)
    expm1_each(r.first, r.second, r.deviance, a if left_first else b, n)
    for i in range(n):
        excess = r.residual[i] / r.mu[i]
        left = r.y[i] / r.mu[i] * r.second[i] if left_first else r.second[i] - excess
        right = left + excess if left_first else r.second[i]
        set_deviance(r, i, r.share[i] * (left * (1 / a) - right * (1 / b) if r.y[i] != 0 else 1 / b))


cdef int user_family_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 with gil:
    return from_array(r.deviance, (<object>model.python).deviance_callback(as_array(r.y, n), as_array(r.mu, n)), n)


cdef int family_deviances(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 nogil:
    """After family_terms, fill deviance."""
    cdef Py_ssize_t i
    cdef int family = model.family
    if family == GAUSSIAN:
        for i in range(n):
            r.deviance[i] = r.residual[i] ** 2
    elif family == BINOMIAL:
        binomial_deviances(model, r, n)
    elif family == POISSON:
        take_log_ratios(model, r, n)
        for i in range(n):
            set_deviance(r, i, r.y[i] * row_log_ratio(r, i) - r.residual[i])
    elif family == GAMMA:
        take_log_ratios(model, r, n)
        for i in range(n):
            set_deviance(r, i, relative_error(r, i) - row_log_ratio(r, i))
    elif family == INVERSE_GAUSSIAN:
        for i in range(n):
            r.deviance[i] = relative_error(r, i) ** 2 / r.y[i]
    elif family == NEGATIVE_BINOMIAL:
        negative_binomial_deviances(model, r, n)
    elif family == TWEEDIE:
        tweedie_deviances(model, r, n)
    else:
        user_family_deviances(model, r, n)
    return 0
