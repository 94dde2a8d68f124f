# Zeros that have a linear predictor of their own, the logit of a probability p. They change a base density f.
#
#     inflated   p at 0, beside (1 - p) f(y)
#     hurdle     1 - p at 0, and p f(y) / (1 - f(0)) above it
#
# Once f is in a Density, the row's own vectors are spent, and these functions write over them.

cdef void take_logistic(RowValues* r, Py_ssize_t n) noexcept nogil:
    """Leave the probability whose logit is eta in `mu`, with its complement and their logarithms."""
    cdef ModelSpec logit
    logit.family = BINOMIAL
    logit.link = LOGIT
    link_functions(&logit, r, n)
    probability_algebra(LOGIT, r, n)
    probability_logs(LOGIT, r, n)


cdef void truncate(RowValues* r, Density* own, const Density* at_zero, Py_ssize_t n) noexcept nogil:
    """Divide by 1 - f(0). With the odds o = f(0) / (1 - f(0)), the score gains o times that of log f(0)."""
    cdef Py_ssize_t i, k, m
    expm1_each(r.first, r.second, at_zero.value, 1, n)
    for i in range(n):
        r.complement[i] = -r.second[i]
        r.share[i] = r.first[i] / r.complement[i]
    log_each(r.scratch, r.complement, n)
    add_multiple(own.value, -1, r.scratch, n)
    for k in range(ZEROS):
        for i in range(n):
            own.score[k][i] += r.share[i] * at_zero.score[k][i]
        for m in range(k + 1):
            for i in range(n):
                own.information[pair_of(k, m)][i] += r.share[i] * (
                    at_zero.information[pair_of(k, m)][i] - (1 + r.share[i]) * at_zero.score[k][i] * at_zero.score[m][i]
                )


cdef void add_hurdle(RowValues* r, const double* y, Density* own, Py_ssize_t n) noexcept nogil:
    """`r` has p. The base density counts only in the positive rows, and shares no information with p."""
    cdef Py_ssize_t i, k, m
    for k in range(ZEROS):
        for i in range(n):
            own.score[k][i] = own.score[k][i] if y[i] > 0 else 0.0
        for m in range(k + 1):
            for i in range(n):
                own.information[pair_of(k, m)][i] = own.information[pair_of(k, m)][i] if y[i] > 0 else 0.0
        fill(own.information[pair_of(ZEROS, k)], 0, n)
    for i in range(n):
        own.value[i] = own.value[i] + r.log_mu[i] if y[i] > 0 else r.log_complement[i]
        own.score[ZEROS][i] = r.complement[i] if y[i] > 0 else -r.mu[i]
        own.information[pair_of(ZEROS, ZEROS)][i] = r.mu[i] * r.complement[i]


cdef void add_inflation(RowValues* r, const double* y, Density* own, Density* spare, Py_ssize_t n,
                        bint is_complete) noexcept nogil:
    """`r` has p. A zero is an extra one with the probability t whose logit is that of p less log f(0).

    The information is that of the complete data, which say whether it is, less t (1 - t) times the outer product of
    the difference that this makes to the score (Louis 1982). Only the first part is never negative.
    """
    cdef Py_ssize_t i, k, m
    cdef double* chance = spare.score[0]
    cdef double* rest = spare.score[1]
    cdef double* as_extra = spare.value
    cdef double* doubt = r.variance
    cdef double* t = r.mu  # once `take_logistic` has run again
    cdef double* not_t = r.complement
    for i in range(n):
        chance[i] = r.mu[i]
        rest[i] = r.complement[i]
        as_extra[i] = r.log_mu[i]
        r.eta[i] -= own.value[i] if y[i] == 0 else 0.0
        own.value[i] += r.log_complement[i]
    take_logistic(r, n)
    for i in range(n):
        t[i] = t[i] if y[i] == 0 else 0.0
        not_t[i] = not_t[i] if y[i] == 0 else 1.0
        r.log_complement[i] = r.log_complement[i] if y[i] == 0 else 0.0
        doubt[i] = 0.0 if is_complete else t[i] * not_t[i]
    for i in range(n):
        own.value[i] = as_extra[i] - r.log_mu[i] if t[i] > 0.5 else own.value[i] - r.log_complement[i]
        own.score[ZEROS][i] = t[i] * rest[i] - not_t[i] * chance[i]
        own.information[pair_of(ZEROS, ZEROS)][i] = chance[i] * rest[i] - doubt[i]
    for k in range(ZEROS):
        for m in range(k + 1):
            for i in range(n):
                own.information[pair_of(k, m)][i] = (not_t[i] * own.information[pair_of(k, m)][i]
                                                     - doubt[i] * own.score[k][i] * own.score[m][i])
    for k in range(ZEROS):
        for i in range(n):
            own.information[pair_of(ZEROS, k)][i] = doubt[i] * own.score[k][i]
            own.score[k][i] *= not_t[i]
