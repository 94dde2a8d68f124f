# The loop: Newton's method with a line search, until the step is small in standard errors and in eta.

cdef int approach(Loop* s, int* request) except -1 nogil:
    """Get as close as the subsamples allow, and take the first exact pass there. CONVERGED means go on."""
    cdef Py_ssize_t stride = warm_up(s, 0 if s.objective.quadratic else INFINITY)  # one exact step finishes a quadratic
    cdef double weight = s.sums[WEIGHT], count = s.sums[COUNT], dispersion = sample_dispersion(s) if stride else 1.0
    cdef double too_heavy = 4 * weight * s.objective.rows / count if stride else INFINITY
    cdef bint valid, coasted = False
    if stride and s.staleness < 1 and s.objective.has_observed and not s.objective.quadratic:
        if evaluate(s, SCORE, 1) and s.sums[WEIGHT] < too_heavy:
            scale_matrix(s, s.sums[WEIGHT] / weight)
            s.iterations += 1
            propose(s)
            report(s, 1, NAN, dispersion)
            coasted = s.drift < 2 and coast(s, dispersion if s.objective.free_dispersion else 1.0)
    if coasted or s.settings.start_is_close and not stride:  # this pass may be the only one
        request[0] = WITH_DEVIANCE | WITH_EXPECTED
    valid = evaluate(s, request[0] | WITH_AUDIT, 1)
    if not read_audit(s):
        return NOT_FINITE
    if valid and coasted:
        return CONVERGED
    s.staleness = 1
    if not stride or s.settings.start_is_close:
        return CONVERGED if valid else INVALID_START
    if valid and (s.objective.quadratic or s.sums[WEIGHT] <= too_heavy and is_tolerable(s)):
        return CONVERGED
    return CONVERGED if retreat(s, request[0], 1) else INVALID_START


cdef void begin(Loop* s) noexcept nogil:
    choose_free(&s.factor, s.is_free)
    if not is_smooth(s):
        keep_in_bounds(s.penalty, s.coef)
    copy(s.origin, s.coef, s.objective.shape.size)
    s.pairs = s.iterations = 0
    s.staleness, s.met_edge, s.origin_deviance = 1, False, INFINITY


cdef int irls(Loop* s) except -1 nogil:
    """Maximise from s.coef. On CONVERGED, the sums hold the deviance and the expected information."""
    cdef int final = WITH_DEVIANCE | WITH_EXPECTED, newton = WITH_DEVIANCE | stepping_matrix(s), request = newton
    cdef int status, lingering = 0, blocked = 0
    cdef double last_drift = INFINITY, dispersion, error, before
    cdef bint is_fresh, is_curvature, is_close, at_floor, was_at_floor = False
    begin(s)
    status = approach(s, &request)
    if status != CONVERGED:
        return status

    while s.iterations < s.settings.max_iter:
        # The expected information steers only if it is the curvature too, or if nothing better is at hand.
        is_curvature = s.objective.canonical or request & WITH_OBSERVED
        is_fresh = is_curvature or s.staleness >= 1 or not is_smooth(s)
        if is_fresh and not adopt_matrix(s, request):
            if request == final:
                return SINGULAR
            request, s.staleness, s.pairs = final, 1, 0
            evaluate(s, request, 1)
            continue
        if is_curvature:
            s.staleness, s.pairs = EPSILON / s.factor.least_pivot * s.factor.n_free, 0
        elif is_fresh:
            s.staleness = 1
        propose(s)
        s.iterations += 1
        dispersion, error = dispersion_of(s), s.staleness + s.drift
        report(s, 1, s.sums[DEVIANCE], dispersion)

        at_floor = s.decrement <= rounding_floor(s) ** 2
        if request == final and at_floor and (
            s.drift <= s.settings.drift_tol or was_at_floor and last_drift / 4 < s.drift < 1e-3
        ):
            return finish(s, is_fresh)
        if request == final and s.drift <= s.settings.drift_tol and keeps_deviance(s):
            if not is_fresh and s.staleness > 1e-3:
                error = max(error, disagreement(s))
                is_fresh, s.staleness = error < INFINITY, 1
            if is_precise(s, sqrt(s.decrement), s.drift, error, dispersion):
                return finish(s, is_fresh)
            is_close = is_fresh and not is_curvature and is_smooth(s)
        else:
            is_close = not s.settings.with_matrix and s.objective.canonical and s.drift < 0.03 and not at_floor
        if is_close and s.objective.matrix_price > 1.5:
            if polish(s, dispersion):
                return finish(s, True)
            request, s.settings.with_matrix = newton, True
            evaluate(s, request, 1)
            continue

        # Under separation the step stays as long in eta, while ever fewer rows feel it.
        lingering = lingering + 1 if s.drift > max(0.1, 0.6 * last_drift) else 0
        blocked += s.met_edge
        if s.iterations >= s.settings.patience and (
            s.iterations >= 20 or lingering >= 8 or blocked >= 6
            or lingering and sharpness(s) * typical_move(s) < 0.02 * s.drift
        ):
            return STUCK
        last_drift, was_at_floor = s.drift, at_floor

        request = final if at_floor and s.drift < 1e-3 or next_step_is_last(s, dispersion) else newton
        if is_curvature and not next_step_is_last(s, dispersion) and coasting_pays(s, s.staleness + 0.25 * s.drift):
            before = s.sums[DEVIANCE]
            request = final if coast(s, dispersion) else newton
            if not evaluate(s, request, 1) and not retreat(s, request, 1):
                return STUCK
            if not s.sums[DEVIANCE] < before:  # coasting would only try the same step again
                s.objective.matrix_price = 1
        elif search_line(s, request, 1):
            s.staleness += s.drift
            remember(s, False)
        else:
            if not (s.met_edge and s.settings.patience < 0):
                evaluate(s, final, 1)
            return STUCK
    return EXHAUSTED
