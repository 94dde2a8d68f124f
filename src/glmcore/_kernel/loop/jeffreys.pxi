# Firth's penalty, log det(X'WX) / 2, as an objective over another. Each evaluation takes two passes.

cdef struct Jeffreys:
    Objective inner
    Cholesky factor
    uint8_t* counted    # the slots in the determinant, which a profile holds more of than it frees
    double* coef        # followed by the inverse information
    double* sums


cdef void carve_jeffreys(Arena* arena, Shape shape, Jeffreys* j) noexcept nogil:
    carve_cholesky(arena, shape, &j.factor)
    j.counted = <uint8_t*>carve(arena, shape.size // 8 + 1)
    j.coef, j.sums = carve(arena, coef_size(shape, WITH_JEFFREYS)), carve(arena, sums_size(shape, SCORE))


cdef double log_determinant(const Cholesky* c) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(c.n_free):
        total += log(c.lower[i * (c.shape.head + 1)]) if i < c.order else -log(c.root[i - c.order])
    return 2 * total


cdef int evaluate_jeffreys(void* context, const double* coef, int request, Py_ssize_t stride,
                           double* sums) except -1 nogil:
    cdef Jeffreys* j = <Jeffreys*>context
    cdef Shape shape = j.inner.shape
    j.inner.evaluate(j.inner.context, coef, request | WITH_EXPECTED, stride, sums)
    if stride > 1 or not isfinite(sums[DEVIANCE] + sums[WEIGHT] + sums[CLOSENESS]):
        return 0
    choose_free(&j.factor, j.counted)
    if not factorise(&j.factor, sums + matrix_at(shape)):
        sums[DEVIANCE] = 1e300  # a line search turns back from here, and a start here is reported as singular
        return 0
    # Reckoned from the largest determinant there can be, which keeps the loss positive.
    sums[DEVIANCE] += 1500 * j.factor.n_free - log_determinant(&j.factor)
    copy(j.coef, coef, shape.size)
    invert(&j.factor, j.coef + shape.size)
    j.inner.evaluate(j.inner.context, j.coef, WITH_JEFFREYS, 1, j.sums)
    copy(sums + HEADER, j.sums + HEADER, shape.size)
    return 0


cdef int report_jeffreys(void* context, int iteration, Py_ssize_t stride, double deviance, double step) except -1 nogil:
    cdef Jeffreys* j = <Jeffreys*>context
    return j.inner.report(j.inner.context, iteration, stride, NAN, step)


cdef int irls_jeffreys(Loop* s, Jeffreys* j) except -1 nogil:
    """The loop, with the penalty. On CONVERGED the sums hold the plain deviance, and the penalised one as PEARSON."""
    cdef double penalised
    j.inner = s.objective
    s.objective.evaluate, s.objective.context = evaluate_jeffreys, j
    if j.inner.report != NULL:
        s.objective.report = report_jeffreys
    s.objective.canonical, s.objective.has_observed, s.objective.matrix_price = False, False, 1
    s.settings.patience = s.settings.max_iter + 1 if not s.settings.patience else s.settings.patience
    cdef int status = irls(s)
    s.objective = j.inner
    if status == CONVERGED:
        penalised = s.sums[DEVIANCE] - 1500 * j.factor.n_free
        evaluate(s, WITH_DEVIANCE, 1)
        s.sums[PEARSON] = penalised
    return status
