# Estimating the negative binomial's theta. Its likelihood can have several peaks, one of them at infinity,
# so the score is scanned at the Poisson fit's means, and the loop climbs from each change of sign.

cdef enum:
    MOST_PEAKS = 4


cdef struct ThetaSearch:
    Py_ssize_t slot
    double top          # a log(theta) at which the data cannot be told from Poisson
    uint8_t* is_free    # the loop's own mask
    double* poisson     # coefficients
    double* best
    double peaks[MOST_PEAKS]
    int n_peaks
    bint peak_at_infinity
    double theta, theta_se
    int iterations


cdef int scan_theta(Loop* s, ThetaSearch* t, Py_ssize_t stride) except -1 nogil:
    cdef double here = -4, last = here, score, last_score = 1
    t.n_peaks = 0
    while last < t.top:
        s.coef[t.slot] = here
        evaluate(s, SCORE, stride)
        score = s.sums[HEADER + t.slot]
        if last_score > 0 and not score > 0 and t.n_peaks < MOST_PEAKS:
            t.peaks[t.n_peaks] = last + min(here - last, 2.0) * last_score / (last_score - score)
            t.n_peaks += 1
        # Far above the counts the score is a / theta + b / theta^2, which changes sign at most once.
        last, last_score, here = here, score, t.top if here > t.top - 17 else here + 1.4
    t.peak_at_infinity = last_score > 0
    return 0


cdef int climb(Loop* s, ThetaSearch* t, double log_theta, double give_up_at) except -1 nogil:
    """The joint maximum near there. STUCK means that theta is running away with a deviance above `give_up_at`."""
    cdef int status
    copy(s.coef, t.poisson, s.objective.shape.size)
    s.coef[t.slot], t.is_free[t.slot] = log_theta, True
    for _ in range(6):
        status = irls(s)
        t.iterations += s.iterations
        if status != STUCK or s.coef[t.slot] > t.top or s.coef[t.slot] > t.top - 16 and s.sums[DEVIANCE] > give_up_at:
            break
    return STUCK if s.coef[t.slot] > t.top else status


cdef inline void keep_peak(Loop* s, ThetaSearch* t) noexcept nogil:
    copy(t.best, s.coef, s.objective.shape.size)
    t.theta = exp(s.coef[t.slot])
    t.theta_se = t.theta / sqrt(s.sums[THETA_INFORMATION])


cdef int search_theta(Loop* s, ThetaSearch* t, double largest_y) except -1 nogil:
    """On CONVERGED, s.coef holds the coefficients at t.theta. The sums and the inverse are not theirs."""
    cdef Py_ssize_t size = s.objective.shape.size, stride
    cdef double least = INFINITY, at_infinity
    cdef int status, k
    cdef Settings settings = s.settings
    t.top, t.iterations, t.is_free[t.slot] = 20 + log(max(largest_y, 1.0)), 0, False
    s.coef[t.slot], s.settings.with_inverse = POISSON_LOG_THETA, False
    begin(s)
    stride = warm_up(s, max(4000, 50 * s.factor.n_free))
    if stride:  # large data: one clear peak in a subsample is enough
        copy(t.poisson, s.coef, size)
        scan_theta(s, t, stride)
        if t.n_peaks == 1 and not t.peak_at_infinity and climb(s, t, t.peaks[0], -INFINITY) == CONVERGED:
            keep_peak(s, t)
            s.settings = settings
            return CONVERGED
        copy(s.coef, t.poisson, size)
    s.coef[t.slot], t.is_free[t.slot] = POISSON_LOG_THETA, False
    s.settings.tol = s.settings.drift_tol = 1e-3  # the fit at the chosen theta comes later
    status = irls(s)
    s.settings.tol, s.settings.drift_tol = settings.tol, settings.drift_tol
    t.iterations += s.iterations
    if status == CONVERGED:
        at_infinity = s.sums[DEVIANCE]
        copy(t.poisson, s.coef, size)
        scan_theta(s, t, 1)
        if t.peak_at_infinity:
            least, t.theta, t.theta_se = at_infinity, INFINITY, NAN
            copy(t.best, t.poisson, size)
        if t.n_peaks == 0:  # the Poisson's means can hide a peak that other means would show
            t.peaks[0], t.n_peaks = 0, 1
        for k in range(t.n_peaks):
            status = climb(s, t, t.peaks[k], at_infinity if t.peak_at_infinity else INFINITY)
            if status == CONVERGED and s.sums[DEVIANCE] < least * (1 - 1e-12):
                least = s.sums[DEVIANCE]
                keep_peak(s, t)
            elif status != CONVERGED and not (t.peak_at_infinity and s.sums[DEVIANCE] > at_infinity * (1 - 1e-9)):
                break
            status = CONVERGED
        if status == CONVERGED:
            copy(s.coef, t.best, size)
    s.settings = settings
    return status
