# Estimating the negative binomial's theta. Its likelihood can have several peaks, one of them at infinity,
# so the score is scanned at a rough fit's means, and the loop climbs from each change of sign.

cdef enum:
    MOST_PEAKS = 4
    MOST_CLIMBS = 6  # runs of the loop towards one peak, since a long way in log(theta) looks like divergence
    CLIMB_PATIENCE = 4  # the least iterations of each. The Poisson fit has shown that no coefficient diverges

# These are logarithms of theta. The first is beside one count, and the others are beside the largest response.
cdef double LOWEST_SCANNED = -4
cdef double HIGHEST_SCANNED = 3  # above this the score is a / theta + b / theta^2, which changes sign at most once
cdef double NEARLY_POISSON = 4   # a climb that has come so far, and is still below the Poisson, will stay so
cdef double LIKE_POISSON = 20    # the data cannot be told from the Poisson's
cdef double SCAN_SPACING = 1.4   # a row's share of the score takes about twice this to rise and fall
cdef double MEANS_TOL = 1e-2     # the fit for a scan only shows where to climb
cdef double HIGHER = 1e-12       # a relative fall in the loss that is more than rounding
cdef double AS_HIGH = 1e-9       # and one that a failed climb may show without casting doubt on the Poisson


cdef struct ThetaSearch:
    Py_ssize_t slot
    uint8_t* is_free       # the loop's own mask
    double one_count       # the log of that, as a response of average precision
    double largest         # the log of the largest response, or of one count if that is more
    double* scanned        # the coefficients of the latest scan, followed by its grid
    double peaks[MOST_PEAKS]
    int n_peaks
    bint rises_to_poisson  # the score is positive at the end of the grid
    double poisson_loss    # at the peak at infinity; infinite if there is none
    double* best           # the coefficients at the highest peak so far
    double least_loss
    double theta
    double theta_se
    int iterations


cdef int lay_grid(const ThetaSearch* search, double* grid) noexcept nogil:
    """Fill the grid of log(theta), and return how many points it has. The last stands for infinity."""
    cdef double low = search.one_count + LOWEST_SCANNED
    cdef double span = search.largest + HIGHEST_SCANNED - low
    cdef int k, steps = min(<int>(span / SCAN_SPACING) + 1, THETA_GRID - 2)
    fill(grid, NAN, THETA_GRID)
    for k in range(steps + 1):
        grid[k] = low + k * span / steps
    grid[steps + 1] = search.largest + LIKE_POISSON
    return steps + 2


cdef int scan_theta(Loop* loop, ThetaSearch* search) except -1 nogil:
    """Locate the peaks at the loop's means. All rows take part, since a few large counts can make a peak."""
    cdef double* grid = search.scanned + size_of(loop)
    cdef const double* scores = matrix_of(loop)
    cdef int k, count = lay_grid(search, grid)
    cdef double share
    copy(search.scanned, loop.coef, size_of(loop))
    loop.objective.evaluate(loop.objective.context, search.scanned, THETA_SCAN, 1, loop.sums)
    search.peaks[0] = grid[0]
    search.n_peaks = not scores[0] > 0
    for k in range(1, count):
        if scores[k - 1] > 0 and not scores[k] > 0 and search.n_peaks < MOST_PEAKS:
            # Theta times the score is nearly linear in 1 / theta.
            share = scores[k - 1] / (scores[k - 1] - scores[k] * exp(grid[k] - grid[k - 1]))
            search.peaks[search.n_peaks] = -log((1 - share) * exp(-grid[k - 1]) + share * exp(-grid[k]))
            search.n_peaks += 1
    search.rises_to_poisson = scores[count - 1] > 0
    return 0


cdef int fit_means(Loop* loop, ThetaSearch* search, int request) except -1 nogil:
    """Fit the coefficients roughly: in the POISSON_LIMIT if that is requested, or else at a theta of one count."""
    cdef Options options = loop.options
    loop.coef[search.slot] = search.one_count
    search.is_free[search.slot] = False
    loop.objective.always = request
    loop.options.tol = MEANS_TOL
    loop.options.change_tol = MEANS_TOL
    cdef int status = irls(loop)
    loop.objective.always = 0
    loop.options = options
    search.iterations += loop.iterations
    return status


cdef void keep_if_highest(const Loop* loop, ThetaSearch* search, double theta, double theta_se) noexcept nogil:
    if loop.sums[DEVIANCE] < search.least_loss * (1 - HIGHER):
        copy(search.best, loop.coef, size_of(loop))
        search.least_loss = loop.sums[DEVIANCE]
        search.theta = theta
        search.theta_se = theta_se


cdef int climb_theta(Loop* loop, ThetaSearch* search, double log_theta) except -1 nogil:
    """Climb to the joint maximum near there. A climb that only leads towards the Poisson's peak counts as CONVERGED."""
    cdef int status
    cdef double above_largest
    copy(loop.coef, search.scanned, size_of(loop))
    loop.coef[search.slot] = log_theta
    search.is_free[search.slot] = True
    loop.options.patience = max(loop.options.patience, CLIMB_PATIENCE)
    for _ in range(MOST_CLIMBS):
        status = irls(loop)
        search.iterations += loop.iterations
        above_largest = loop.coef[search.slot] - search.largest
        if above_largest > LIKE_POISSON:
            keep_if_highest(loop, search, INFINITY, NAN)
            return CONVERGED
        if status != DIVERGING or (above_largest > NEARLY_POISSON and loop.sums[DEVIANCE] > search.poisson_loss):
            break
    if status == CONVERGED:
        log_theta = loop.coef[search.slot]
        keep_if_highest(loop, search, exp(log_theta), exp(log_theta) / sqrt(loop.sums[THETA_INFORMATION]))
    return CONVERGED if loop.sums[DEVIANCE] > search.poisson_loss * (1 - AS_HIGH) else status


cdef int climb_peaks(Loop* loop, ThetaSearch* search) except -1 nogil:
    cdef int k, status = fit_means(loop, search, POISSON_LIMIT)
    if status != CONVERGED:
        return status
    loop.options.start_is_close = True
    keep_if_highest(loop, search, INFINITY, NAN)
    scan_theta(loop, search)
    if not search.rises_to_poisson:
        search.least_loss = INFINITY
    search.poisson_loss = search.least_loss
    # The Poisson's means can hide a peak that other means would show.
    if search.n_peaks == 0 and fit_means(loop, search, 0) == CONVERGED:
        scan_theta(loop, search)
    for k in range(search.n_peaks):
        status = climb_theta(loop, search, search.peaks[k])
        if status != CONVERGED:
            break
    return status


cdef int search_theta(Loop* loop, ThetaSearch* search, const double* survey) except -1 nogil:
    """On CONVERGED, loop.coef is near the maximum at search.theta. The sums and the inverse are not its own."""
    cdef Options options = loop.options
    search.one_count = log(survey[OBSERVATIONS] / survey[TOTAL_WEIGHT])
    search.largest = max(log(survey[Y_HIGH]), search.one_count)
    search.least_loss = INFINITY
    search.iterations = 0
    loop.options.goal = LOCATION
    cdef int status = climb_peaks(loop, search)
    if status == CONVERGED:
        copy(loop.coef, search.best, size_of(loop))
    loop.options = options
    loop.iterations = search.iterations
    return status
