# The links: from eta to the mean and its derivatives. No mean is ever clamped.
# Each has two stages: the elementary functions that it needs, and then algebra.

from libc.math cimport pow, tan


cdef inline void set_mean(RowValues* r, Py_ssize_t i, double mu, double rise, double bend) noexcept nogil:
    r.mu[i], r.slope[i], r.rise[i], r.bend[i] = mu, mu * rise, rise, bend


cdef inline void set_tails(RowValues* r, Py_ssize_t i, bint upper, double tail, double tail_rate, double body,
                           double body_rate, double bend) noexcept nogil:
    """Store a probability given as two parts with their logarithmic slopes; `upper` says that mu is the body."""
    set_mean(r, i, body if upper else tail, body_rate if upper else tail_rate, bend)
    r.complement[i] = tail if upper else body
    r.fall[i] = tail_rate if upper else body_rate


cdef void link_functions(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """Fill first and second, as the comments say."""
    cdef Py_ssize_t i
    cdef int link = model.link
    cdef double power = model.link_parameter
    if link == LOG and model.family == BINOMIAL:  # mu, and mu - 1
        expm1_each(r.first, r.second, r.eta, 1, n)
    elif link == LOG or link == LOGIT:  # mu, or the odds against
        exp_each(r.first, r.eta, 1 if link == LOG else -1, n)
    elif link == PROBIT:  # the density's kernel, and Mills' ratio
        for i in range(n):
            r.scratch[i], r.second[i] = r.eta[i] * r.eta[i], mills_ratio(at_most(fabs(r.eta[i]), 1e150))
        exp_each(r.first, r.scratch, -0.5, n)
    elif link == CLOGLOG or link == LOGLOG:  # the survival exp(-hazard), and that less 1
        exp_each(r.hazard, r.eta, 1 if link == CLOGLOG else -1, n)
        expm1_each(r.first, r.second, r.hazard, -1, n)
    elif link == CAUCHIT:  # the smaller tail
        for i in range(n):
            r.first[i] = arccot(fabs(r.eta[i])) * (1 / PI)
    elif link == NEGATIVE_BINOMIAL_LINK:  # theta / mu is second
        expm1_each(r.first, r.second, r.eta, -1, n)
    elif link == POWER and power == -2:  # mu
        for i in range(n):
            r.first[i] = 1 / sqrt(r.eta[i])
    elif link == POWER and (power == 0.5 or power == 1 / 3.0):
        for i in range(n):
            r.first[i] = r.eta[i] * r.eta[i] * (1.0 if power == 0.5 else (r.eta[i] if r.eta[i] >= 0 else NAN))
    elif link == POWER:
        log_each(r.second, r.eta, n)
        exp_each(r.first, r.second, 1 / power, n)


cdef inline bint gives_complement(int link) noexcept nogil:
    return LOGIT <= link <= CAUCHIT or link == USER_LINK


cdef inline void link_algebra(int link, double k, bint is_binomial, RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value, tail, density
    if link == IDENTITY:
        for i in range(n):
            r.mu[i], r.slope[i], r.rise[i], r.bend[i] = r.eta[i], 1, 1 / r.eta[i], 0
    elif link == LOG:
        for i in range(n):
            set_mean(r, i, r.first[i], 1, 1)
    elif link == LOGIT:
        for i in range(n):
            value = 1 / (1 + r.first[i])
            tail = r.first[i] * value if r.first[i] < 1e16 else 1 - value
            set_tails(r, i, True, tail, value, value, tail, tail - value)
    elif link == PROBIT:
        for i in range(n):
            density = r.first[i] * 0.3989422804014327
            tail = density * r.second[i]
            set_tails(r, i, r.eta[i] > 0, tail, 1 / r.second[i], 1 - tail, density / (1 - tail), -r.eta[i])
    elif link == CLOGLOG or link == LOGLOG:  # cloglog has 1 - mu = exp(-exp(eta)), and loglog is its mirror image
        k = 1 if link == CLOGLOG else -1
        for i in range(n):
            value = at_most(r.hazard[i], 1e300)
            set_tails(r, i, k > 0, r.first[i], value, -r.second[i],
                      value * r.first[i] / -r.second[i] if value > 0 else 1.0, k * (1 - value))
    elif link == CAUCHIT:
        for i in range(n):
            tail, density = r.first[i], 1 / (PI * (1 + r.eta[i] * r.eta[i]))
            set_tails(r, i, r.eta[i] > 0, tail, density / at_least(tail, 1e-300), 1 - tail, density / (1 - tail),
                      -2 * PI * r.eta[i] * density)
    elif link == INVERSE or link == NEGATIVE_INVERSE:
        k = 1 if link == INVERSE else -1
        for i in range(n):
            value = 1 / r.eta[i]
            set_mean(r, i, k * value, -value, -2 * value)
    elif link == POWER:  # eta = mu^power
        k = 1 / k
        for i in range(n):
            value = 1 / r.eta[i]
            set_mean(r, i, r.first[i], k * value, (k - 1) * value)
            r.slope[i] = 0.0 if (r.eta[i] == 0) & (k > 1) else r.slope[i]
    else:  # eta = log(mu / (mu + theta))
        for i in range(n):
            value = 1 / r.second[i]
            set_mean(r, i, k * value, 1 + value, 1 + 2 * value)
    if is_binomial and not gives_complement(link):
        for i in range(n):
            r.complement[i] = -r.second[i] if link == LOG else 1 - r.mu[i]
            r.fall[i] = r.slope[i] / r.complement[i]


cdef int user_link_means(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 with gil:
    cdef Py_ssize_t i
    mu, complement, slope, second = (<object>model.python).link_callback(as_array(r.eta, n))
    from_array(r.mu, mu, n)
    from_array(r.complement, complement, n)
    from_array(r.slope, slope, n)
    from_array(r.bend, second, n)
    for i in range(n):
        r.rise[i] = r.slope[i] / r.mu[i] if r.mu[i] != 0 else 0.0
        r.fall[i] = r.slope[i] / r.complement[i] if r.complement[i] != 0 else 0.0
        r.bend[i] = r.bend[i] / r.slope[i] if r.slope[i] != 0 else 0.0
    return 0


cdef int link_means(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 nogil:
    """Fill mu, slope, rise and bend; for the binomial, complement and fall too."""
    if model.link == USER_LINK:
        return user_link_means(model, r, n)
    link_functions(model, r, n)
    link_algebra(model.link, model.link_parameter, model.family == BINOMIAL, r, n)
    return 0


cdef inline void set_logs(RowValues* r, Py_ssize_t i, double log_tail) noexcept nogil:
    """The logarithm of the body is in `first`."""
    cdef bint upper = r.mu[i] > r.complement[i]
    r.log_mu[i] = r.first[i] if upper else log_tail
    r.log_complement[i] = log_tail if upper else r.first[i]


cdef void link_logs(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """After link_means, fill log_mu, and for the binomial log_complement. They survive the underflow of mu."""
    cdef Py_ssize_t i
    cdef int link = model.link
    if link == LOG:
        copy(r.log_mu, r.eta, n)
        if model.family == BINOMIAL:
            for i in range(n):
                r.scratch[i] = -r.mu[i]
            log_near_one_each(r.log_complement, r.complement, r.scratch, n)
        return
    if model.family != BINOMIAL and link != LOGIT:
        log_each(r.log_mu, r.mu, n)
        return
    for i in range(n):
        r.scratch[i] = -min(r.mu[i], r.complement[i])
    log1p_each(r.first, r.scratch, n)
    if link == LOGIT:
        for i in range(n):
            set_logs(r, i, r.first[i] - fabs(r.eta[i]))
        return
    for i in range(n):  # the normal tail is the density over its hazard
        r.scratch[i] = max(r.rise[i], r.fall[i]) if link == PROBIT else -r.scratch[i]
    log_each(r.second, r.scratch, n)
    for i in range(n):
        set_logs(r, i, -0.5 * r.eta[i] * r.eta[i] - LOG_SQRT_2PI - r.second[i] if link == PROBIT else r.second[i])
    if link == CLOGLOG:
        for i in range(n):
            r.log_mu[i], r.log_complement[i] = r.eta[i] if r.eta[i] < -40 else r.log_mu[i], -r.fall[i]
    elif link == LOGLOG:
        for i in range(n):
            r.log_mu[i], r.log_complement[i] = -r.rise[i], -r.eta[i] if r.eta[i] > 40 else r.log_complement[i]


cdef double probit(double mu) noexcept nogil:
    """Newton's method on the logarithm of the tail, which is concave."""
    cdef double target = log(min(mu, 1 - mu)), x = sqrt(-2 * target), ratio
    if isfinite(x):
        for _ in range(8):
            ratio = mills_ratio(x)
            x = at_least(x + (log(ratio) - 0.5 * x * x - LOG_SQRT_2PI - target) * ratio, 0)
    return 0.0 if mu == 0.5 else copysign(x, mu - 0.5)


cdef double user_link_eta(const ModelSpec* model, double mu) except? -1 with gil:
    return (<object>model.python).eta_callback(mu)


cdef double link_eta(const ModelSpec* model, double mu) except? -1 nogil:
    """The link itself."""
    cdef int link = model.link
    cdef double k = model.link_parameter
    if link == IDENTITY:
        return mu
    if link == LOG:
        return log(mu)
    if link == LOGIT:
        return log_near_one(mu / (1 - mu), (2 * mu - 1) / (1 - mu))
    if link == PROBIT:
        return probit(mu)
    if link == CLOGLOG:
        return log(-log1p(-mu))
    if link == LOGLOG:
        return -log(-log(mu))
    if link == CAUCHIT:
        if not 0 <= mu <= 1:
            return NAN
        return tan(PI * (mu - 0.5)) if fabs(mu - 0.5) < 0.25 else copysign(1 / tan(PI * min(mu, 1 - mu)), mu - 0.5)
    if link == INVERSE or link == NEGATIVE_INVERSE:
        return (1 if link == INVERSE else -1) / mu
    if link == POWER:
        return pow(mu, k) if mu >= 0 else NAN
    if link == NEGATIVE_BINOMIAL_LINK:
        return -log1p(k / mu)
    return user_link_eta(model, mu)


cdef inline double link_sharpness(const ModelSpec* model) noexcept nogil:
    """About how fast log(weight) changes with eta, far from any edge. Power links have no scale of their own."""
    cdef int link = model.link
    if link == PROBIT or link == CLOGLOG or link == LOGLOG:
        return 2
    return 0 if link == IDENTITY or INVERSE <= link <= POWER else 1
