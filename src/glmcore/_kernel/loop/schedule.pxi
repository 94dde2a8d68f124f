# What the next pass should sum. One with the matrix costs several without it, so a large fit takes quasi-Newton steps
# with an old matrix for as long as that pays, and sums the information once, at the end.

cdef enum:
    MOST_FINISHING_PASSES = 4  # without a matrix after the information is final; more would cost as much as a new one

cdef double WORTH_SPARING = 1.5     # a matrix's price
cdef double SLOWEST_RATE = 0.5      # at which steps may shrink with an old matrix
cdef double CHANGE_TO_ERROR = 0.25  # a Newton step's relative error, beside its weight change, which few rows have
# A last pass that comes too soon costs a matrix, and one that comes too late only a score. So the foretold weight
# change gets a margin that grows with the matrix's price: one for each MARGIN_PRICE, up to WIDEST_MARGIN.
cdef double MARGIN_PRICE = 2.75
cdef double WIDEST_MARGIN = 2.5


cdef inline double foretold_rate(const Loop* loop) noexcept nogil:
    """The length of the next step with this matrix, beside that of the proposed one."""
    return min(loop.curvature.error + CHANGE_TO_ERROR * loop.step.weight_change, 1.0)


cdef bint next_step_is_last(const Loop* loop) noexcept nogil:
    cdef double margin = min(max(loop.objective.matrix_price / MARGIN_PRICE, 1.0), WIDEST_MARGIN)
    cdef double rate = foretold_rate(loop)
    cdef double change = margin * loop.step.weight_change * rate
    cdef double error = change + (0.0 if loop.objective.expected_is_curvature else rate)
    if step_is_rounding(loop) and loop.step.weight_change < loop.options.rounding_change:
        return True
    return change <= loop.options.change_tol and is_precise(loop, sqrt(loop.step.decrement) * rate, error)


cdef inline double passes_to_tolerance(const Loop* loop, double change, double rate) noexcept nogil:
    """How many steps, each shorter by that rate, take a weight change down to the tolerance."""
    return max(log(loop.options.change_tol / change) / log(rate), 0.0)


cdef bint old_matrix_is_cheaper(const Loop* loop) noexcept nogil:
    """Whether going on with this matrix costs less than summing a new one at the end of the step."""
    cdef double rate = foretold_rate(loop) if loop.request & WITH_MATRIX else loop.curvature.error
    cdef double change = loop.step.weight_change * rate
    cdef double new_rate = CHANGE_TO_ERROR * change
    if not (change > 0 and rate < SLOWEST_RATE):
        return False
    cdef double with_new = loop.objective.matrix_price + passes_to_tolerance(loop, change * new_rate, new_rate)
    return passes_to_tolerance(loop, change, rate) < with_new + 0.5  # whole passes are taken, so round


cdef inline bint may_spare_matrix(const Loop* loop) noexcept nogil:
    """The last two iterations go to Newton's method. On a path, a matrix that has wasted half its price is renewed."""
    cdef bint has_time = loop.iterations + 2 < loop.options.max_iter
    cdef bint is_dear = loop.objective.matrix_price > WORTH_SPARING + 2 * loop.curvature.passes_wasted
    return loop.curvature.may_be_kept and is_dear and has_time


cdef int next_pass(const Loop* loop) noexcept nogil:
    """The request for the pass at the end of the proposed step."""
    cdef bint is_finishing = information_will_hold(loop) and loop.curvature.passes_kept < MOST_FINISHING_PASSES
    if is_finishing and may_spare_matrix(loop):
        return WITH_DEVIANCE
    if next_step_is_last(loop):
        return WITH_DEVIANCE if loop.options.goal == LOCATION and may_spare_matrix(loop) else final_pass()
    if may_spare_matrix(loop) and old_matrix_is_cheaper(loop):
        return SCORE
    return newton_pass(loop)
