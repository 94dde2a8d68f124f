# How far to go along a step.

cdef enum:
    MOST_TRIALS = 100  # each at least halves the length

cdef double LEAST_GAIN = 0.05         # the share of its foretold fall that the loss must make (Armijo's condition)
cdef double MOST_OVERSHOOT = 0.9      # the slope against the step at its end, beside that at its start (Wolfe's)
cdef double LOSS_ROUNDING = 1e-13     # relative, in a sum over many rows
cdef double CLEAR_OF_NOISE = 10       # times that rounding, for a difference of losses to be believed
cdef double NO_CUT = 1                # the factor for a length that is accepted
cdef double GENTLE_CUT = 0.5          # the largest factor by which a failed length is cut
cdef double HARSH_CUT = 0.1           # and the smallest
cdef double GENTLY_DOWN_TO = 1e-2     # a length. Beside a boundary, halving keeps more of a step, until it is tiny


cdef inline void move(Loop* loop, double length) noexcept nogil:
    """Put the coefficients that share of the way along the step."""
    copy(loop.coef, loop.step.start, size_of(loop))
    add_multiple(loop.coef, length, loop.step.direction, size_of(loop))
    if not is_smooth(loop):
        keep_in_bounds(loop.penalty, loop.coef)


cdef inline void take_step(Loop* loop) noexcept nogil:
    copy(loop.step.start, loop.coef, size_of(loop))
    move(loop, 1)


cdef inline double bounded_cut(double cut) noexcept nogil:
    return min(GENTLE_CUT, max(HARSH_CUT, cut))


cdef double cut_by_loss(double rise, double gain) noexcept nogil:
    """NO_CUT if the loss fell as it should, and otherwise the share of the length at which a parabola is least."""
    return NO_CUT if rise <= -LEAST_GAIN * gain else bounded_cut(0.5 * gain / (rise + gain))


cdef double cut_by_slope(const Loop* loop, bint has_risen, bint is_rounding) noexcept nogil:
    """The same from the score, for when the loss was not summed or cannot tell."""
    cdef const Step* step = &loop.step
    cdef double slope = -step.l1_rise
    cdef Py_ssize_t i, j
    for i in range(free_count(loop)):
        j = loop.curvature.factor.free[i]
        slope += score_of(loop)[j] * step.direction[j]
    if not has_risen and (is_rounding or slope >= -MOST_OVERSHOOT * step.decrement):
        return NO_CUT
    return GENTLE_CUT if slope >= 0 else bounded_cut(step.decrement / (step.decrement - slope))


cdef int search_line(Loop* loop, int request, Py_ssize_t stride=1) except -1 nogil:
    """Go along the step until the loss falls as it should, and leave that pass in the sums. False if it never does."""
    cdef Step* step = &loop.step
    cdef double before = loss_of(loop)
    cdef double floor = rounding_floor(loop)
    cdef double noise = LOSS_ROUNDING * size_of_loss(loop) + floor * (2 * sqrt(size_of_loss(loop)) + floor)
    cdef double length = 1, rise, gain, cut
    step.met_boundary = False
    take_step(loop)
    for _ in range(MOST_TRIALS):
        if evaluate(loop, request) if stride == 1 else evaluate_sample(loop, request, stride):
            rise = loss_of(loop) - before
            gain = 2 * length * step.decrement
            if gain > CLEAR_OF_NOISE * noise and not isnan(rise):
                cut = cut_by_loss(rise, gain)
            else:
                cut = cut_by_slope(loop, rise > CLEAR_OF_NOISE * noise, step.decrement <= floor * floor)
        elif loop.sums[CLOSENESS] == INFINITY:
            step.met_boundary = True
            cut = GENTLE_CUT if length > GENTLY_DOWN_TO else HARSH_CUT
        else:
            cut = HARSH_CUT
        if cut == NO_CUT:
            step.was_taken = True
            step.weight_change *= length
            return True
        if not loop.columns_are_usable or (step.met_boundary and loop.options.stop_at_boundary and stride == 1):
            break
        length *= cut
        move(loop, length)
    move(loop, 0)
    return False
