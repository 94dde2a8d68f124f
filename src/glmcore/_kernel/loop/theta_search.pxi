# Estimating the negative binomial's theta. Its likelihood can have several peaks, one of them at infinity,
# so the score is scanned at a rough fit's means, and the loop climbs from each change of sign.

cdef enum:
    MOST_PEAKS = 4

# These are logarithms of theta. The first is beside one count, and the others are beside the largest response.
cdef double LOWEST_SCANNED = -4
cdef double HIGHEST_SCANNED = 3  # above this the score is a / theta + b / theta^2, which changes sign at most once
cdef double LIKE_POISSON = 20    # the data cannot be told from the Poisson's
cdef double SCAN_SPACING = 1.4   # a row's share of the score takes about twice this to rise and fall
cdef double MEANS_TOL = 1e-2     # the fit for a scan only shows where to climb


cdef struct ThetaSearch:
    Py_ssize_t slot
    double unit         # the log of one count, as a response of average precision
    double top          # a log(theta) at which the data cannot be told from Poisson
    uint8_t* is_free    # the loop's own mask
    double* scanned     # the coefficients of the latest scan, followed by its grid
    double* best
    double peaks[MOST_PEAKS]
    int n_peaks
    bint peak_at_infinity
    double theta, theta_se
    int iterations


cdef int lay_grid(const ThetaSearch* t, double* grid) noexcept nogil:
    """Fill the grid of log(theta), and return how many points it has. The last stands for infinity."""
    cdef double low = t.unit + LOWEST_SCANNED
    cdef double span = t.top - LIKE_POISSON + HIGHEST_SCANNED - low
    cdef int k, steps = min(<int>(span / SCAN_SPACING) + 1, THETA_GRID - 2)
    fill(grid, NAN, THETA_GRID)
    for k in range(steps + 1):
        grid[k] = low + k * span / steps
    grid[steps + 1] = t.top
    return steps + 2


cdef int scan_theta(Loop* s, ThetaSearch* t) except -1 nogil:
    """Locate the peaks at the loop's means. All rows take part, since a few large counts can make a peak."""
    cdef double* grid = t.scanned + s.objective.shape.size
    cdef const double* scores = matrix_of(s)
    cdef int k, count = lay_grid(t, grid)
    cdef double share
    copy(t.scanned, s.coef, s.objective.shape.size)
    s.objective.evaluate(s.objective.context, t.scanned, THETA_SCAN, 1, s.sums)
    t.peaks[0] = grid[0]
    t.n_peaks = not scores[0] > 0
    for k in range(1, count):
        if scores[k - 1] > 0 and not scores[k] > 0 and t.n_peaks < MOST_PEAKS:
            # Theta times the score is nearly linear in 1 / theta.
            share = scores[k - 1] / (scores[k - 1] - scores[k] * exp(grid[k] - grid[k - 1]))
            t.peaks[t.n_peaks] = -log((1 - share) * exp(-grid[k - 1]) + share * exp(-grid[k]))
            t.n_peaks += 1
    t.peak_at_infinity = scores[count - 1] > 0
    return 0


cdef int fit_means(Loop* s, ThetaSearch* t, double log_theta) except -1 nogil:
    """Fit the coefficients roughly, with theta held."""
    cdef Settings settings = s.settings
    cdef int status
    s.coef[t.slot], t.is_free[t.slot] = log_theta, False
    s.settings.tol = s.settings.drift_tol = MEANS_TOL
    status = irls(s)
    s.settings = settings
    t.iterations += s.iterations
    return status


cdef int climb(Loop* s, ThetaSearch* t, double log_theta, double give_up_at) except -1 nogil:
    """The joint maximum near there. STUCK means that theta is running away with a deviance above `give_up_at`."""
    cdef int status
    copy(s.coef, t.scanned, s.objective.shape.size)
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


cdef int search_theta(Loop* s, ThetaSearch* t, const double* survey) except -1 nogil:
    """On CONVERGED, s.coef holds the coefficients at t.theta. The sums and the inverse are not theirs."""
    cdef Py_ssize_t size = s.objective.shape.size
    cdef double least = INFINITY, at_infinity
    cdef int status, k
    cdef Settings settings = s.settings
    t.unit = log(survey[OBSERVATIONS] / survey[TOTAL_WEIGHT])
    t.top = LIKE_POISSON + max(log(survey[Y_HIGH]), t.unit)
    t.iterations = 0
    s.settings.with_inverse = False
    status = fit_means(s, t, POISSON_LOG_THETA)
    if status == CONVERGED:
        s.settings.start_is_close = True
        at_infinity = s.sums[DEVIANCE]
        scan_theta(s, t)
        if t.peak_at_infinity:
            least, t.theta, t.theta_se = at_infinity, INFINITY, NAN
            copy(t.best, s.coef, size)
        # The Poisson's means can hide a peak that other means would show.
        if t.n_peaks == 0 and fit_means(s, t, t.unit) == CONVERGED:
            scan_theta(s, t)
            t.peak_at_infinity = True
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
