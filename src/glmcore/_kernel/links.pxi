# The links: from eta to the mean and its derivatives. No mean is ever clamped.

from libc.math cimport pow, tan


cdef inline void set_mean(RowValues* r, Py_ssize_t i, double mu, double rise, double bend) noexcept nogil:
    r.mu[i], r.slope[i], r.rise[i], r.bend[i] = mu, mu * rise, rise, bend


cdef inline void set_tails(RowValues* r, Py_ssize_t i, bint upper, double tail, double tail_rate, double body,
                           double body_rate, double bend) noexcept nogil:
    """Store a probability given as two parts with their logarithmic slopes; `upper` says that mu is the body."""
    set_mean(r, i, body if upper else tail, body_rate if upper else tail_rate, bend)
    r.complement[i] = tail if upper else body
    r.fall[i] = tail_rate if upper else body_rate


cdef void logit_means(RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double odds, body, tail
    for i in range(n):
        odds = exp(-fabs(r.eta[i]))
        body = 1 / (1 + odds)
        tail = odds * body
        set_tails(r, i, r.eta[i] > 0, tail, body, body, tail, copysign(body - tail, -r.eta[i]))


cdef void probit_means(RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double density, tail
    for i in range(n):
        r.scratch[i] = mills_ratio(at_most(fabs(r.eta[i]), 1e150))
    for i in range(n):
        density = exp(-0.5 * r.eta[i] * r.eta[i]) * 0.3989422804014327
        tail = density * r.scratch[i]
        set_tails(r, i, r.eta[i] > 0, tail, 1 / r.scratch[i], 1 - tail, density / (1 - tail), -r.eta[i])


cdef void gumbel_means(RowValues* r, Py_ssize_t n, double sign) noexcept nogil:
    """cloglog (sign 1) has 1 - mu = exp(-h) with h = exp(eta); loglog (sign -1) is its mirror image."""
    cdef Py_ssize_t i
    cdef double h, survival, failure
    for i in range(n):
        r.scratch[i] = at_most(exp(sign * r.eta[i]), 1e300)
    for i in range(n):
        h = r.scratch[i]
        survival, failure = exp(-h), -expm1(-h)
        set_tails(r, i, sign > 0, survival, h, failure, h * survival / failure if h > 0 else 1.0, sign * (1 - h))


cdef void cauchit_means(RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double x, tail, density
    for i in range(n):
        x = fabs(r.eta[i])
        tail, density = arccot(x) * (1 / PI), 1 / (PI * (1 + x * x))
        set_tails(r, i, r.eta[i] > 0, tail, density / at_least(tail, 1e-300), 1 - tail, density / (1 - tail),
                  -2 * PI * r.eta[i] * density)


cdef void power_means(RowValues* r, Py_ssize_t n, double power) noexcept nogil:
    """eta = mu^power."""
    cdef Py_ssize_t i
    cdef double root = 1 / power
    if power == 0.5:
        for i in range(n):
            r.mu[i] = r.eta[i] * r.eta[i]
    elif power == -2:
        for i in range(n):
            r.mu[i] = 1 / sqrt(r.eta[i])
    else:
        for i in range(n):
            r.mu[i] = exp(root * log(r.eta[i]))
    for i in range(n):
        set_mean(r, i, r.mu[i], root / r.eta[i], (root - 1) / r.eta[i])
        r.slope[i] = 0.0 if (r.eta[i] == 0) & (root > 1) else r.slope[i]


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


cdef inline bint gives_complement(int link) noexcept nogil:
    return LOGIT <= link <= CAUCHIT or link == USER_LINK


cdef int link_means(const ModelSpec* model, RowValues* r, Py_ssize_t n) except -1 nogil:
    """Fill mu, slope, rise and bend; for the binomial, complement and fall too."""
    cdef Py_ssize_t i
    cdef int link = model.link
    cdef double k = model.link_parameter, value
    if link == IDENTITY:
        for i in range(n):
            r.mu[i], r.slope[i], r.rise[i], r.bend[i] = r.eta[i], 1, 1 / r.eta[i], 0
    elif link == LOG:
        for i in range(n):
            set_mean(r, i, exp(r.eta[i]), 1, 1)
    elif link == LOGIT:
        logit_means(r, n)
    elif link == PROBIT:
        probit_means(r, n)
    elif link == CLOGLOG or link == LOGLOG:
        gumbel_means(r, n, 1 if link == CLOGLOG else -1)
    elif link == CAUCHIT:
        cauchit_means(r, n)
    elif link == INVERSE or link == NEGATIVE_INVERSE:
        k = 1 if link == INVERSE else -1
        for i in range(n):
            value = 1 / r.eta[i]
            set_mean(r, i, k * value, -value, -2 * value)
    elif link == POWER:
        power_means(r, n, k)
    elif link == NEGATIVE_BINOMIAL_LINK:  # eta = log(mu / (mu + theta))
        for i in range(n):
            value = 1 / expm1(-r.eta[i])
            set_mean(r, i, k * value, 1 + value, 1 + 2 * value)
    else:
        user_link_means(model, r, n)
    if model.family == BINOMIAL and not gives_complement(link):
        for i in range(n):
            r.complement[i] = -expm1(r.eta[i]) if link == LOG else 1 - r.mu[i]
            r.fall[i] = r.slope[i] / r.complement[i]
    return 0


cdef inline void set_logs(RowValues* r, Py_ssize_t i, double log_tail, double log_body) noexcept nogil:
    cdef bint upper = r.mu[i] > r.complement[i]
    r.log_mu[i] = log_body if upper else log_tail
    r.log_complement[i] = log_tail if upper else log_body


cdef void link_logs(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """After link_means, fill log_mu, and for the binomial log_complement. They survive the underflow of mu."""
    cdef Py_ssize_t i
    cdef int link = model.link
    cdef double log_body, tail
    if link == LOGIT:
        for i in range(n):
            log_body = log1p(-min(r.mu[i], r.complement[i]))
            set_logs(r, i, log_body - fabs(r.eta[i]), log_body)
    elif model.family != BINOMIAL:
        if link == LOG:
            copy(r.log_mu, r.eta, n)
        else:
            for i in range(n):
                r.log_mu[i] = log(r.mu[i])
    else:
        for i in range(n):
            r.scratch[i] = log1p(-min(r.mu[i], r.complement[i]))
        if link == PROBIT:  # the tail is the density over its hazard
            for i in range(n):
                tail = -0.5 * r.eta[i] * r.eta[i] - LOG_SQRT_2PI - log(max(r.rise[i], r.fall[i]))
                set_logs(r, i, tail, r.scratch[i])
            return
        for i in range(n):
            set_logs(r, i, log(min(r.mu[i], r.complement[i])), r.scratch[i])
        if link == LOG:
            copy(r.log_mu, r.eta, n)
        elif link == CLOGLOG:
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
