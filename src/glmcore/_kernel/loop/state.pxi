# What the loop is given, what it remembers, and how it takes a pass.
# Nothing in this folder but theta_search.pxi knows the family, and nothing knows where the rows are.
#
# The loss is the deviance plus twice any penalty. A step is measured in two ways. Its Newton decrement is its squared
# length in standard errors, at dispersion 1. Its weight change estimates the largest relative change that it causes in
# a working weight, and so in the information. Under separation the first vanishes and the second does not.

cpdef enum:  # why the loop stops
    CONVERGED
    NOT_FINITE       # a column holds NaN, infinity or values too extreme to square
    INVALID_START
    SINGULAR         # the matrix is singular, or too poorly conditioned for its inverse to be trusted
    DIVERGING        # the steps do not shrink: the maximum may be at infinity or on a boundary
    EXHAUSTED
    BLOCKED          # no length of the step lowers the loss
    AT_BOUNDARY      # a step left the valid means, and the caller asked to be told of that


cdef enum Goal:  # what must be right at the end; each includes those before it
    LOCATION         # the coefficients, as far as quasi-Newton steps can tell: enough for a start or a stage
    COEFFICIENTS     # proved by a matrix of all rows from near them
    INFORMATION      # the expected information at them
    COVARIANCE       # its inverse


cdef enum:
    REMEMBERED_STEPS = 8  # that correct an inexact matrix; few fits take more steps with one


cdef struct Objective:
    int (*evaluate)(void* context, const double* coef, int request, Py_ssize_t stride, double* sums) except -1 nogil
    int (*report)(void* context, int iteration, Py_ssize_t stride, double deviance, double step) except -1 nogil
    void* context
    Shape shape
    int always              # bits that every request carries
    bint expected_is_curvature  # as under a canonical link
    bint has_observed
    bint has_expected       # or else the observed information takes its place, and may be indefinite
    bint free_dispersion
    bint is_least_squares
    bint has_deviance       # or else -2 loglik takes its place, which can be 0 or less however poor the fit
    double sharpness        # |d log(weight) / d eta|, far from any boundary
    double observations
    double rows_to_sample
    Py_ssize_t known_slots  # whose spreads stand from the last fit
    double pass_cost        # in nanoseconds, without the matrix
    double matrix_price     # of a pass with the matrix, in passes without it


cdef struct Options:
    Goal goal
    double tol              # for the coefficients, in standard errors
    double change_tol       # for the weight change since the information was summed
    int max_iter
    int patience            # the iterations before which the loop does not stop as DIVERGING
    bint stop_at_boundary
    bint checks_rank        # so that a column which centring leaves only rounding of counts as singular
    bint start_is_close     # a subsample then gives only a matrix, since its own maximum would be a worse start
    double rounding_change  # the largest weight change that may be put down to rounding
    double most_inflation   # the largest variance inflation that the inverse is trusted with
    double most_subtracted  # the share of the loss that the last step, which has no pass, may be foretold to take off


cdef struct Loop


cdef struct LinearSystem:   # how the matrix and the score give a step; systems.pxi has the kernel's own
    bint (*adopt)(Loop* loop) noexcept nogil                # take up the matrix in the sums, unless it will not do
    int (*solve)(Loop* loop) except -1 nogil                # set the step's direction, decrement and weight change
    void (*learn)(Loop* loop) noexcept nogil                # correct the matrix by the step just taken
    void (*scale)(Loop* loop, double scale) noexcept nogil  # make the matrix that many times larger


cdef struct Curvature:      # the matrix that steps are solved with
    Cholesky factor
    bint is_from_sums       # the factor is that of the matrix now in the sums
    double adopted_error    # its relative error when it was factored
    double error            # and now, with the corrections below
    bint may_be_kept        # passes without a new matrix have not yet failed
    int passes_kept
    int passes_wasted       # by earlier stages of a path, beyond the one that each would take with a new matrix
    double weight           # the total working weight that the matrix stands for
    double* history         # each remembered step, and the fall in the score along it
    double scales[REMEMBERED_STEPS]
    int remembered


cdef struct Step:
    double* start           # the coefficients that it is taken from
    double* score           # there
    double* direction
    const double* end_score  # as the model foretells it, or NULL where it foretells 0
    double decrement        # the fall in the loss that the model foretells
    double uncut_decrement  # the same before the linear system cut the step short, if it did
    double weight_change
    double l1_rise          # what it adds to the penalty's l1 term
    bint was_taken          # the latest pass is at its end
    bint met_boundary


cdef struct Trend:          # of the steps that were solved with a new matrix
    double weight_change
    double earlier_change
    bint is_rounding
    bint was_rounding
    int long_steps          # in a row
    int boundaries_met


cdef struct Origin:         # the start, and what subsamples have shown of it
    double* coef            # on resuming, the guess at the end
    double* fallback        # the coefficients from before the latest subsample
    bint has_sample         # a subsample's maximum or matrix is in use
    double deviance         # a row, in a subsample
    double mean_weight      # working weight, in the last subsample


cdef struct Loop:
    Objective objective
    Options options
    const LinearSystem* system
    Penalty* penalty        # or NULL
    const uint8_t* is_free
    const double* centre    # each column's
    double* coef            # in and out
    double* sums            # out: from the latest pass, with the latest matrix
    double* inverse         # out
    double fingerprint      # out
    int iterations          # out
    int request             # of the latest pass
    bint is_valid           # and whether it was at valid coefficients
    bint is_audited         # a pass over all rows has checked the columns
    bint columns_are_usable
    double* spread          # each column's typical large value
    double dispersion       # the latest that was known
    double information_age  # the weight change since all rows gave the expected information; infinite before
    Curvature curvature
    Step step
    Trend trend
    Origin origin
    double* unpenalised     # the latest pass's header and score, from which a path's next stage sets out
    double* scratch


# Fourth powers beyond these would overflow or vanish in the products that follow.
cdef double LEAST_MOMENT = 1e-280
cdef double LARGEST_MOMENT = 1e280
cdef double ETA_ROUNDING = 4 * EPSILON  # relative, after the sum of its terms
cdef double UNTRUSTED = 1               # the error of a matrix that gives only a direction


cdef void carve_loop(Arena* arena, Shape shape, Loop* loop) noexcept nogil:
    carve_cholesky(arena, shape, &loop.curvature.factor)
    loop.curvature.history = carve(arena, 2 * REMEMBERED_STEPS * shape.size)
    loop.step.start = carve(arena, shape.size)
    loop.step.score = carve(arena, shape.size)
    loop.step.direction = carve(arena, shape.size)
    loop.origin.coef = carve(arena, shape.size)
    loop.origin.fallback = carve(arena, shape.size)
    loop.spread = carve(arena, shape.size)
    loop.unpenalised = carve(arena, moments_at(shape))
    loop.scratch = carve(arena, shape.size)


cdef inline Py_ssize_t size_of(const Loop* loop) noexcept nogil:
    return loop.objective.shape.size


cdef inline Py_ssize_t free_count(const Loop* loop) noexcept nogil:
    return loop.curvature.factor.n_free


cdef inline double* score_of(const Loop* loop) noexcept nogil:
    return loop.sums + HEADER


cdef inline double* matrix_of(const Loop* loop) noexcept nogil:
    return loop.sums + matrix_at(loop.objective.shape)


cdef inline double* diagonal_of(const Loop* loop, Py_ssize_t slot) noexcept nogil:
    return matrix_of(loop) + diagonal_index(loop.objective.shape, slot)


cdef inline double loss_of(const Loop* loop) noexcept nogil:
    """The loss at the latest pass, or NaN if that did not sum it."""
    return loop.sums[DEVIANCE] + loop.sums[PENALTY] if loop.request & WITH_DEVIANCE else NAN


cdef inline double size_of_loss(const Loop* loop) noexcept nogil:
    """The size of the terms in the loss, which sets its rounding."""
    cdef double cancelled = 0 if loop.objective.has_deviance else loop.sums[WEIGHT]
    return fabs(loop.sums[DEVIANCE]) + fabs(loop.sums[PENALTY]) + cancelled


cdef inline bint is_smooth(const Loop* loop) noexcept nogil:
    return loop.penalty == NULL or loop.penalty.is_smooth


cdef inline int newton_pass(const Loop* loop) noexcept nogil:
    """The request for the loss and the best matrix to step with."""
    cdef bint observed = loop.objective.has_observed and not loop.objective.expected_is_curvature
    return WITH_DEVIANCE | (WITH_OBSERVED if observed else WITH_EXPECTED)


cdef inline int final_pass() noexcept nogil:
    return WITH_DEVIANCE | WITH_EXPECTED


cdef inline bint is_last_resort(const Loop* loop) noexcept nogil:
    """Whether the latest matrix is one that only dependent columns can make singular."""
    return loop.request & (WITH_EXPECTED if loop.objective.has_expected else FLOORED) != 0


cdef inline int last_resort(const Loop* loop) noexcept nogil:
    """The request for such a matrix."""
    return final_pass() if loop.objective.has_expected else newton_pass(loop) | FLOORED


cdef void forget_steps(Loop* loop) noexcept nogil:
    loop.iterations = 0
    loop.curvature.passes_kept = 0
    loop.curvature.may_be_kept = True
    loop.step.end_score = NULL
    loop.step.l1_rise = 0
    loop.step.was_taken = False
    loop.step.met_boundary = False
    loop.trend = Trend(weight_change=INFINITY, earlier_change=INFINITY, is_rounding=False, was_rounding=False,
                       long_steps=0, boundaries_met=0)


cdef void begin(Loop* loop) noexcept nogil:
    choose_free(&loop.curvature.factor, loop.is_free)
    if not is_smooth(loop):
        keep_in_bounds(loop.penalty, loop.coef)
    copy(loop.origin.coef, loop.coef, size_of(loop))
    loop.origin.has_sample = False
    loop.is_audited = False
    loop.columns_are_usable = True
    loop.dispersion = 1
    loop.information_age = INFINITY
    loop.curvature.error = UNTRUSTED
    loop.curvature.remembered = 0
    loop.curvature.passes_wasted = 0
    forget_steps(loop)


cdef void return_to_last_pass(Loop* loop) noexcept nogil:
    """Stand where the last run took its last pass, under the present penalty. Its matrix counts as an old one."""
    loop.penalty.guess = loop.origin.coef
    copy(loop.origin.coef, loop.coef, size_of(loop))
    copy(loop.coef, loop.step.start, size_of(loop))
    copy(loop.sums, loop.unpenalised, moments_at(loop.objective.shape))
    loop.sums[PENALTY] = add_penalty(loop.penalty, loop.coef, WITH_MATRIX, 1, loop.sums)
    loop.penalty.is_factored &= not has_curvature(loop.penalty)
    loop.request = WITH_DEVIANCE
    loop.curvature.passes_wasted += max(min(loop.iterations - 2, loop.curvature.passes_kept), 0)
    forget_steps(loop)


cdef bint read_spreads(Loop* loop) noexcept nogil:
    """Take each column's spread, sqrt(sum x^4 / sum x^2), from an audited pass. False if some column is unusable."""
    cdef const double* squares = loop.sums + moments_at(loop.objective.shape)
    cdef const double* fourths = squares + size_of(loop)
    cdef Py_ssize_t j
    cdef bint is_used
    for j in range(loop.objective.known_slots, size_of(loop)):
        is_used = loop.is_free[j] and squares[j] > 0
        if isnan(squares[j]) or (is_used and not LEAST_MOMENT < fourths[j] < LARGEST_MOMENT):
            return False
        loop.spread[j] = sqrt(fourths[j] / squares[j]) if is_used else 1.0
    return True


cdef int evaluate_sample(Loop* loop, int request, Py_ssize_t stride) except -1 nogil:
    """Take a pass over one tile in `stride`. Returns whether the coefficients are valid."""
    cdef Py_ssize_t i
    cdef double total, penalty
    loop.objective.evaluate(loop.objective.context, loop.coef, request | loop.objective.always, stride, loop.sums)
    if loop.penalty != NULL:
        copy(loop.unpenalised, loop.sums, moments_at(loop.objective.shape))
        loop.penalty.share = 1.0 / stride
        penalty = add_penalty(loop.penalty, loop.coef, request, loop.penalty.share, loop.sums)
        loop.sums[PENALTY] = loop.penalty.share * penalty if request & WITH_DEVIANCE else 0.0
    total = loop.sums[DEVIANCE] + loop.sums[PENALTY] + loop.sums[WEIGHT] + loop.sums[CLOSENESS]
    for i in range(free_count(loop)):
        total += score_of(loop)[loop.curvature.factor.free[i]]
    loop.request = request
    loop.is_valid = isfinite(total) != 0
    return loop.is_valid


cdef int evaluate(Loop* loop, int request) except -1 nogil:
    """Take a pass over all rows. The first that sums a matrix also checks the columns. Returns whether all is valid."""
    cdef bint audits = request & WITH_MATRIX and not loop.is_audited
    evaluate_sample(loop, request | (WITH_AUDIT if audits else 0), 1)
    if audits:
        loop.is_audited = True
        loop.columns_are_usable = read_spreads(loop)
        loop.fingerprint = loop.sums[FINGERPRINT]
    if request & WITH_MATRIX:
        loop.information_age = 0 if request & WITH_EXPECTED else INFINITY
        loop.curvature.is_from_sums = False
        loop.curvature.passes_kept = 0
        loop.curvature.passes_wasted = 0
    return loop.is_valid and loop.columns_are_usable


cdef int report(Loop* loop, Py_ssize_t stride) except -1 nogil:
    cdef double length = sqrt(loop.step.decrement / loop.dispersion)
    if loop.objective.report != NULL:
        loop.objective.report(loop.objective.context, loop.iterations, stride, loss_of(loop) * stride, length)
    return 0


cdef double largest_term(const Loop* loop, const double* coef) noexcept nogil:
    """The most that any one of these coefficients adds to eta."""
    cdef Py_ssize_t j
    cdef double most = 0
    for j in range(size_of(loop)):
        most = max(most, fabs(coef[j]) * loop.spread[j] * loop.is_free[j])
    return most


cdef inline double sharpness(const Loop* loop) noexcept nogil:
    """The largest |d log(weight) / d eta|. Beside a boundary, a weight may go as the inverse square of the gap."""
    return loop.objective.sharpness + 2 * loop.sums[CLOSENESS]


cdef inline double typical_sharpness(const Loop* loop) noexcept nogil:
    return loop.objective.sharpness + sqrt(loop.sums[CROWDING] / loop.sums[WEIGHT])


cdef inline double typical_move(const Loop* loop) noexcept nogil:
    """The step's root mean square change in eta."""
    return sqrt(loop.step.decrement / loop.sums[WEIGHT]) if loop.step.decrement > 0 else 0.0


cdef double rounding_floor(const Loop* loop) noexcept nogil:
    """The length of step that the rounding of eta alone can cause."""
    cdef double size_of_eta = loop.sums[ETA_SIZE] + largest_term(loop, loop.coef) + loop.objective.sharpness
    return ETA_ROUNDING * size_of_eta * sqrt(loop.sums[WEIGHT])


cdef inline bint step_is_rounding(const Loop* loop) noexcept nogil:
    return loop.step.uncut_decrement <= rounding_floor(loop) ** 2
