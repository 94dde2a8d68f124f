# Each family's whole log density, with its derivatives in eta and in d, the logarithm of the dispersion.
#
# For an exponential dispersion family with nu = precision / dispersion, the log density is -nu deviance / 2 plus its
# value at mu = y. That depends only on y and nu, and is written in Stirling's remainder s.

cdef enum:  # the roles of a row's predictors
    MEAN
    DISPERSION
    ZEROS
    ROLES
    ROLE_PAIRS = ROLES * (ROLES + 1) // 2

cdef double SERIES_REACH = 9    # standard deviations of the Tweedie's count of amounts, beyond which no term is felt
cdef double SERIES_SPARE = 12   # more terms, since a small count has a longer upper tail
cdef double SERIES_SPACING = 1.5  # terms to a standard deviation, at which the trapezoid rule gives the whole sum


cdef struct Density:
    double value[SPAN]
    double score[ROLES][SPAN]
    double information[ROLE_PAIRS][SPAN]  # observed, for each `pair_of` roles


cdef struct PartValues:
    double eta[ROLES][SPAN]      # infinite at a limit
    double y[SPAN]
    double precision[SPAN]
    double nu[SPAN]
    Density own
    Density at_zero


if sizeof(PartValues) > PARTS_VECTORS * SPAN * sizeof(double):
    raise ImportError("PartValues has outgrown the room that PARTS_VECTORS gives it in a tile.")


cdef inline Py_ssize_t pair_of(Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    return pair_count(max(first, second)) + min(first, second)


cdef inline void set_mean_terms(Density* out, Py_ssize_t i, double score, double information) noexcept nogil:
    out.score[MEAN][i] = score
    out.information[pair_of(MEAN, MEAN)][i] = information


cdef inline void set_dispersion_terms(Density* out, Py_ssize_t i, double score, double information,
                                      double with_mean) noexcept nogil:
    out.score[DISPERSION][i] = score
    out.information[pair_of(DISPERSION, DISPERSION)][i] = information
    out.information[pair_of(DISPERSION, MEAN)][i] = with_mean


cdef void add_poisson_peaks(RowValues* r, const double* precision, Py_ssize_t n, double* out) noexcept nogil:
    """Add log(k^k e^-k / k!) = -s(k) - log(2 pi k) / 2 for each row's count k, which is 0 at k = 0."""
    cdef Py_ssize_t i
    cdef double count
    for i in range(n):
        count = precision[i] * r.y[i] if r.y[i] > 0 else 1.0
        r.scratch[i] = stirling(count).value + 0.5 * normal_log(count, 1, 0) + LOG_SQRT_2PI
    for i in range(n):
        out[i] -= r.scratch[i] if r.y[i] > 0 else 0.0


cdef int count_density(const ModelSpec* model, RowValues* r, PartValues* values, Py_ssize_t n, bint all_alike,
                       Density* out) except -1 nogil:
    """Without its `add_poisson_peaks`. The dispersion is 1 / theta, and `all_alike` is as for `take_remainders`."""
    cdef Py_ssize_t i
    cdef double weight, score
    if model.models_dispersion:
        copy(r.theta, values.nu, n)
    family_terms(model, r, n)
    family_deviances(model, r, n)
    for i in range(n):
        weight = values.precision[i]
        out.value[i] = -0.5 * weight * r.deviance[i]
        set_mean_terms(out, i, weight * r.score[i], weight * r.observed[i])
        set_dispersion_terms(out, i, 0, 0, 0)
    if model.family == POISSON:
        return 0
    copy(r.hazard, values.precision, n)  # where `precision_of` reads them
    take_remainders(r, n, all_alike)
    for i in range(n):  # At a zero this is only rounding, which would swamp the 1 - f(0) of a tiny mean.
        out.value[i] -= 0.5 * precision_of(r, i) * theta_deviance(r, i) if r.y[i] > 0 else 0.0
    for i in range(n if model.models_dispersion else 0):
        weight = precision_of(r, i)
        score = weight * theta_score(r, i)
        set_dispersion_terms(out, i, -score, weight * theta_information(r, i) - score, -weight * theta_cross(r, i))
    return 0


cdef Derivatives tweedie_peak(double mean_count, double shape) noexcept nogil:
    """log(y f(y)) at mu = y, and its derivatives in d. y is a Poisson count j of gamma amounts, each of that shape.

    With m the mean count and b = j log(j / m) - j + m, term j is exp(-(1 + shape) b - s(j) - s(j shape)), times
    sqrt(shape) / 2 pi. Since dm / dd = -m, the derivatives are the mean and the variance of j under those terms.
    """
    cdef double logs[SPAN]
    cdef double terms[SPAN]
    cdef double gaps[SPAN]
    cdef double rate = 1 + shape, deviation = sqrt(mean_count / rate)
    cdef double first = max(round_down(mean_count - SERIES_REACH * deviation), 1.0)
    cdef double step = max(round_down(deviation / SERIES_SPACING), 1.0) if first > 1 else 1.0
    cdef double count = (mean_count + SERIES_REACH * deviation + SERIES_SPARE - first) / step
    cdef int k, n = <int>round_up(<Py_ssize_t>count, GROUP) if count < TILE else TILE
    cdef double j, low = INFINITY, top = -INFINITY
    for k in range(n):
        j = first + k * step
        gaps[k] = j - mean_count
        logs[k] = (-rate * (j * normal_log(j / mean_count, gaps[k] / mean_count, 0) - gaps[k])
                   - stirling(j).value - stirling(j * shape).value)
    widen_range(logs, n, &low, &top)
    for k in range(n):
        logs[k] = at_least(logs[k] - top, LOG_TINY_MEAN / 2)
    exp_each(terms, logs, 1, n)
    cdef double total = tile_sum(terms, n)
    cdef double excess = dot(terms, gaps, n) / total
    for k in range(n):
        gaps[k] = (gaps[k] - excess) ** 2
    return Derivatives(top + log(total * step * sqrt(shape)) - 2 * LOG_SQRT_2PI, -rate * excess,
                       rate * (rate * dot(terms, gaps, n) / total - mean_count))


cdef inline void add_peak(Density* out, Py_ssize_t i, Derivatives peak) noexcept nogil:
    """The log density at mu = y, with its two derivatives in d."""
    out.value[i] += peak.value
    out.score[DISPERSION][i] += peak.first
    out.information[pair_of(DISPERSION, DISPERSION)][i] -= peak.second


cdef void add_tweedie_peaks(double power, RowValues* r, const double* nu, Py_ssize_t n, Density* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef double log_y
    for i in range(n):
        if r.y[i] > 0:
            log_y = log(r.y[i])
            add_peak(out, i, tweedie_peak(nu[i] * exp((2 - power) * log_y) / (2 - power), (2 - power) / (power - 1)))
            out.value[i] -= log_y


cdef int amount_density(const ModelSpec* model, RowValues* r, PartValues* values, Py_ssize_t n,
                        Density* out) except -1 nogil:
    """Of the Gaussian, gamma, inverse Gaussian and Tweedie families."""
    cdef Py_ssize_t i
    cdef double nu, misfit
    cdef double* nus = r.share  # with the precisions
    cdef Derivatives s
    family_terms(model, r, n)
    family_deviances(model, r, n)
    for i in range(n):
        nu = values.nu[i] * values.precision[i]
        nus[i] = nu
        # A Tweedie zero's deviance is 2 mu^(2 - p) / (2 - p), which near p = 2 is still felt at LIMIT_ETA.
        nu = 0.0 if r.y[i] == 0 and values.eta[MEAN][i] == -INFINITY and model.family == TWEEDIE else nu
        misfit = 0.5 * nu * r.deviance[i]
        out.value[i] = -misfit
        set_mean_terms(out, i, nu * r.score[i], nu * r.observed[i])
        set_dispersion_terms(out, i, misfit, misfit, nu * r.score[i])
    if model.family == TWEEDIE:
        add_tweedie_peaks(model.family_parameter, r, nus, n, out)
        return 0
    log_each(r.scratch, nus, n)
    for i in range(n):
        add_peak(out, i, Derivatives(0.5 * r.scratch[i] - LOG_SQRT_2PI, -0.5, 0))
    if model.family != GAUSSIAN:
        log_each(r.scratch, r.y, n)
        add_multiple(out.value, -1.0 if model.family == GAMMA else -1.5, r.scratch, n)
    for i in range(n if model.family == GAMMA else 0):
        nu = nus[i]
        s = stirling(nu)
        add_peak(out, i, Derivatives(-s.value, nu * s.first, -nu * (s.first + nu * s.second)))
    return 0


cdef struct GammaExcess:  # The last two go from 1 at x = 0 to 1 / 2 at infinity.
    double remainder  # s(x)
    double digamma    # x (log x - digamma(x))
    double trigamma   # x (x trigamma(x) - 1)


cdef inline GammaExcess gamma_excess(double x) noexcept nogil:
    cdef Derivatives s = stirling(x)
    return GammaExcess(s.value, 0.5 - x * s.first, 0.5 + x * x * s.second)


cdef void beta_density(RowValues* r, PartValues* values, Py_ssize_t n, Density* out) noexcept nogil:
    """The shapes are a = mu nu and b = (1 - mu) nu. `up` and `down` are the scores of their logarithms."""
    cdef Py_ssize_t i
    cdef double nu, a, b, up, down, score, pull
    cdef GammaExcess of_a, of_b, of_nu
    for i in range(n):
        r.scratch[i] = -r.y[i]
    log_each(r.first, r.y, n)
    log1p_each(r.second, r.scratch, n)
    for i in range(n):
        nu = values.nu[i]
        a = nu * r.mu[i]
        b = nu * r.complement[i]
        of_a = gamma_excess(a)
        of_b = gamma_excess(b)
        of_nu = gamma_excess(nu)
        up = a * (r.first[i] - r.log_mu[i])
        down = b * (r.second[i] - r.log_complement[i])
        r.scratch[i] = up + down + of_nu.remainder - of_a.remainder - of_b.remainder
        up += of_a.digamma - r.mu[i] * of_nu.digamma
        down += of_b.digamma - r.complement[i] * of_nu.digamma
        score = up * r.rise[i] - down * r.fall[i]
        pull = (a + of_a.trigamma) * r.rise[i] ** 2 + (b + of_b.trigamma) * r.fall[i] ** 2
        set_mean_terms(out, i, score, pull - score * r.bend[i])
        set_dispersion_terms(out, i, -up - down, of_a.trigamma + of_b.trigamma - of_nu.trigamma - up - down,
                             score - of_a.trigamma * r.rise[i] + of_b.trigamma * r.fall[i])
    for i in range(n):
        out.value[i] = (r.scratch[i] + 0.5 * (r.log_mu[i] + r.log_complement[i] - values.eta[DISPERSION][i])
                        - r.first[i] - r.second[i] - LOG_SQRT_2PI)
