# Firth's penalty, -log det(X'WX), as an objective over another. Each evaluation takes two passes.

# Where the information is singular the penalty is infinite. This stands in, so that the pass still counts as valid:
# a line search turns back from there, and a start there is reported as singular.
cdef double SINGULAR_PENALTY = 1e300


cdef struct Jeffreys:
    Objective inner
    Cholesky factor
    uint8_t* counted    # the slots in the determinant, which include those that a test holds
    double* coef        # followed by the inverse information
    double* sums


cdef void carve_jeffreys(Arena* arena, Shape shape, Jeffreys* prior) noexcept nogil:
    carve_cholesky(arena, shape, &prior.factor)
    prior.counted = carve_mask(arena, shape.size)
    prior.coef = carve(arena, coef_size(shape, WITH_JEFFREYS))
    prior.sums = carve(arena, sums_size(shape, SCORE))


cdef int evaluate_jeffreys(void* context, const double* coef, int request, Py_ssize_t stride,
                           double* sums) except -1 nogil:
    """A subsample goes without the penalty, which would count for too much in it."""
    cdef Jeffreys* prior = <Jeffreys*>context
    cdef Shape shape = prior.inner.shape
    prior.inner.evaluate(prior.inner.context, coef, request | WITH_EXPECTED, stride, sums)
    if stride > 1 or not isfinite(sums[DEVIANCE] + sums[WEIGHT] + sums[CLOSENESS]):
        return 0
    choose_free(&prior.factor, prior.counted)
    if not factorise(&prior.factor, sums + matrix_at(shape)):
        sums[PENALTY] = SINGULAR_PENALTY
        return 0
    sums[PENALTY] = -log_determinant(&prior.factor)
    copy(prior.coef, coef, shape.size)
    invert(&prior.factor, prior.coef + shape.size)
    prior.inner.evaluate(prior.inner.context, prior.coef, WITH_JEFFREYS, 1, prior.sums)
    copy(sums + HEADER, prior.sums + HEADER, shape.size)
    return 0


cdef int report_jeffreys(void* context, int iteration, Py_ssize_t stride, double loss, double step) except -1 nogil:
    """The loss is no deviance, and may be negative, so it is not shown."""
    cdef Jeffreys* prior = <Jeffreys*>context
    return prior.inner.report(prior.inner.context, iteration, stride, NAN, step)


cdef int irls_jeffreys(Loop* loop, Jeffreys* prior) except -1 nogil:
    """The loop under the penalty, whose own curvature only the remembered steps learn."""
    cdef double loss
    prior.inner = loop.objective
    loop.objective.evaluate = evaluate_jeffreys
    loop.objective.context = prior
    if prior.inner.report != NULL:
        loop.objective.report = report_jeffreys
    loop.objective.expected_is_curvature = False
    loop.objective.has_observed = False
    loop.objective.matrix_price = 1
    cdef int status = irls(loop)
    loop.objective = prior.inner
    if status == CONVERGED:  # the last step changes the deviance and the penalty by far more than their sum
        loss = loop.sums[DEVIANCE] + loop.sums[PENALTY]
        evaluate(loop, WITH_DEVIANCE)
        loop.sums[PENALTY] = loss - loop.sums[DEVIANCE]
    return status
