# The links: from eta to the mean and its derivatives. No mean is ever clamped.
# Each has two stages. link_functions takes exp, log and their like over a whole tile, into `first` and `second`.
# link_algebra then needs only arithmetic, which the compiler vectorises.

from libc.math cimport pow, tan

cdef const double INVERSE_SQRT_2PI = 0.3989422804014327
cdef const double LARGEST_SQUARABLE = 1e150
cdef const double HUGE_VALUE = 1e300       # stands for infinity where that would meet 0, and its reciprocal for 0
cdef const double SWAMPING_ODDS = 1e16     # to which 1 adds nothing
cdef const double NEGLIGIBLE_HAZARD = -40  # its logarithm: 1 - exp(-hazard) is then the hazard to the last digit
cdef const int PROBIT_STEPS = 8            # from a start that suits the far tail, they reach the last digit anywhere


cdef inline void set_mean(RowValues* r, Py_ssize_t i, double mu, double rise, double bend) noexcept nogil:
    """The rise is mu' / mu, and the bend is mu'' / mu'."""
    r.mu[i] = mu
    r.slope[i] = mu * rise
    r.rise[i] = rise
    r.bend[i] = bend


cdef inline void set_tails(RowValues* r, Py_ssize_t i, bint upper, double tail, double tail_rate, double body,
                           double body_rate, double bend) noexcept nogil:
    """Store a probability given as two parts with their logarithmic slopes; `upper` says that mu is the body."""
    set_mean(r, i, body if upper else tail, body_rate if upper else tail_rate, bend)
    r.complement[i] = tail if upper else body
    r.fall[i] = tail_rate if upper else body_rate


cdef inline void identity_mean(RowValues* r, Py_ssize_t i) noexcept nogil:
    set_mean(r, i, r.eta[i], 1 / r.eta[i], 0)
    r.slope[i] = 1


cdef inline void logit_mean(RowValues* r, Py_ssize_t i) noexcept nogil:
    """mu = 1 / (1 + exp(-eta)). The first stage gives those odds against."""
    cdef double mu = 1 / (1 + r.first[i])
    cdef double complement = r.first[i] * mu if r.first[i] < SWAMPING_ODDS else 1 - mu
    set_tails(r, i, True, complement, mu, mu, complement, complement - mu)


cdef inline void probit_mean(RowValues* r, Py_ssize_t i) noexcept nogil:
    """The smaller tail is the density times Mills' ratio. The first stage gives exp(-eta^2 / 2) and that ratio."""
    cdef double density = r.first[i] * INVERSE_SQRT_2PI
    cdef double tail = density * r.second[i]
    set_tails(r, i, r.eta[i] > 0, tail, 1 / r.second[i], 1 - tail, density / (1 - tail), -r.eta[i])


cdef inline void cloglog_mean(RowValues* r, Py_ssize_t i, double sign) noexcept nogil:
    """1 - mu = exp(-exp(eta)), or with sign -1 its mirror image. The first stage gives that, and that less 1."""
    cdef double hazard = at_most(r.hazard[i], HUGE_VALUE)
    cdef double body_rate = hazard * r.first[i] / -r.second[i] if hazard > 0 else 1.0
    set_tails(r, i, sign > 0, r.first[i], hazard, -r.second[i], body_rate, sign * (1 - hazard))


cdef inline void cauchit_mean(RowValues* r, Py_ssize_t i) noexcept nogil:
    """The first stage gives the smaller tail, arccot |eta| / pi."""
    cdef double tail = r.first[i]
    cdef double density = 1 / (PI * (1 + r.eta[i] * r.eta[i]))
    set_tails(r, i, r.eta[i] > 0, tail, density / at_least(tail, 1 / HUGE_VALUE), 1 - tail, density / (1 - tail),
              -2 * PI * r.eta[i] * density)


cdef inline void inverse_mean(RowValues* r, Py_ssize_t i, double sign) noexcept nogil:
    cdef double reciprocal = 1 / r.eta[i]
    set_mean(r, i, sign * reciprocal, -reciprocal, -2 * reciprocal)


cdef inline void power_mean(RowValues* r, Py_ssize_t i, double exponent) noexcept nogil:
    """mu = eta^exponent, which the first stage gives."""
    cdef double reciprocal = 1 / r.eta[i]
    set_mean(r, i, r.first[i], exponent * reciprocal, (exponent - 1) * reciprocal)
    r.slope[i] = 0.0 if (r.eta[i] == 0) & (exponent > 1) else r.slope[i]


cdef inline void negative_binomial_mean(RowValues* r, Py_ssize_t i, double theta) noexcept nogil:
    """mu = theta / (exp(-eta) - 1). The first stage gives that divisor as `second`."""
    cdef double ratio = 1 / r.second[i]
    set_mean(r, i, theta * ratio, 1 + ratio, 1 + 2 * ratio)


cdef void take_powers(double power, RowValues* r, Py_ssize_t n) noexcept nogil:
    """first = eta^(1 / power), without a logarithm for the usual powers."""
    cdef Py_ssize_t i
    if power == -2:
        for i in range(n):
            r.first[i] = 1 / sqrt(r.eta[i])
    elif power == 0.5 or power == 1 / 3.0:
        for i in range(n):
            r.first[i] = r.eta[i] * r.eta[i] * (1.0 if power == 0.5 else (r.eta[i] if r.eta[i] >= 0 else NAN))
    else:
        log_each(r.second, r.eta, n)
        exp_each(r.first, r.second, 1 / power, n)


cdef void link_functions(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """The first stage."""
    cdef Py_ssize_t i
    cdef int link = model.link
    if link == LOG and model.family == BINOMIAL:  # mu, and mu - 1
        expm1_each(r.first, r.second, r.eta, 1, n)
    elif link == LOG:
        exp_each(r.first, r.eta, 1, n)
    elif link == LOGIT:
        exp_each(r.first, r.eta, -1, n)
    elif link == PROBIT:
        for i in range(n):
            r.scratch[i] = r.eta[i] * r.eta[i]
            r.second[i] = mills_ratio(at_most(fabs(r.eta[i]), LARGEST_SQUARABLE))
        exp_each(r.first, r.scratch, -0.5, n)
    elif link == CLOGLOG or link == LOGLOG:
        exp_each(r.hazard, r.eta, 1 if link == CLOGLOG else -1, n)
        expm1_each(r.first, r.second, r.hazard, -1, n)
    elif link == CAUCHIT:
        for i in range(n):
            r.first[i] = arccot(fabs(r.eta[i])) * (1 / PI)
    elif link == POWER:
        take_powers(model.link_parameter, r, n)
    elif link == NEGATIVE_BINOMIAL_LINK:
        expm1_each(r.first, r.second, r.eta, -1, n)


cdef inline void probability_algebra(int link, RowValues* r, Py_ssize_t n) noexcept nogil:
    """These links give 1 - mu as well, without cancellation."""
    cdef Py_ssize_t i
    if link == LOGIT:
        for i in range(n):
            logit_mean(r, i)
    elif link == PROBIT:
        for i in range(n):
            probit_mean(r, i)
    elif link == CLOGLOG or link == LOGLOG:
        for i in range(n):
            cloglog_mean(r, i, 1 if link == CLOGLOG else -1)
    elif link == CAUCHIT:
        for i in range(n):
            cauchit_mean(r, i)


cdef inline void number_algebra(int link, double parameter, RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if link == IDENTITY:
        for i in range(n):
            identity_mean(r, i)
    elif link == LOG:
        for i in range(n):
            set_mean(r, i, r.first[i], 1, 1)
    elif link == INVERSE or link == NEGATIVE_INVERSE:
        for i in range(n):
            inverse_mean(r, i, 1 if link == INVERSE else -1)
    elif link == POWER:
        for i in range(n):
            power_mean(r, i, 1 / parameter)
    elif link == NEGATIVE_BINOMIAL_LINK:
        for i in range(n):
            negative_binomial_mean(r, i, parameter)


cdef inline void link_algebra(int link, double parameter, bint is_binomial, RowValues* r, Py_ssize_t n) noexcept nogil:
    """The second stage."""
    cdef Py_ssize_t i
    if link in (LOGIT, PROBIT, CLOGLOG, LOGLOG, CAUCHIT):
        probability_algebra(link, r, n)
        return
    number_algebra(link, parameter, r, n)
    for i in range(n if is_binomial else 0):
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


cdef void probability_logs(int link, RowValues* r, Py_ssize_t n) noexcept nogil:
    """The larger of mu and 1 - mu has its logarithm from log1p, and the smaller in whatever way survives underflow."""
    cdef Py_ssize_t i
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
            r.log_mu[i] = r.eta[i] if r.eta[i] < NEGLIGIBLE_HAZARD else r.log_mu[i]
            r.log_complement[i] = -r.fall[i]
    elif link == LOGLOG:
        for i in range(n):
            r.log_mu[i] = -r.rise[i]
            r.log_complement[i] = -r.eta[i] if -r.eta[i] < NEGLIGIBLE_HAZARD else r.log_complement[i]


cdef void link_logs(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """After link_means, fill log_mu, and for the binomial log_complement. They survive the underflow of mu."""
    cdef Py_ssize_t i
    if model.link == LOG:
        copy(r.log_mu, r.eta, n)
        if model.family == BINOMIAL:
            for i in range(n):
                r.scratch[i] = -r.mu[i]
            log_near_one_each(r.log_complement, r.complement, r.scratch, n)
    elif model.family == BINOMIAL or model.link == LOGIT:
        probability_logs(model.link, r, n)
    else:
        log_each(r.log_mu, r.mu, n)


cdef double probit(double mu) noexcept nogil:
    """Newton's method on the logarithm of the tail, which is concave."""
    cdef double target = log(min(mu, 1 - mu)), x = sqrt(-2 * target), ratio
    if isfinite(x):
        for _ in range(PROBIT_STEPS):
            ratio = mills_ratio(x)
            x = at_least(x + (log(ratio) - 0.5 * x * x - LOG_SQRT_2PI - target) * ratio, 0)
    return 0.0 if mu == 0.5 else copysign(x, mu - 0.5)


cdef double cauchit(double mu) noexcept nogil:
    """tan(pi (mu - 1/2)), by the reciprocal in the outer quarters, where that difference would lose the tail."""
    return tan(PI * (mu - 0.5)) if 4 * fabs(mu - 0.5) < 1 else copysign(1 / tan(PI * min(mu, 1 - mu)), mu - 0.5)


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
        return cauchit(mu) if 0 <= mu <= 1 else NAN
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
    if link in (PROBIT, CLOGLOG, LOGLOG):  # their tails are lighter; this is their rate where few rows lie beyond
        return 2
    return 0 if link in (IDENTITY, INVERSE, NEGATIVE_INVERSE, POWER) else 1
