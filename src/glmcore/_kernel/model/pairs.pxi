# The weighted score and information of common pairs of family and link, for passes that need nothing else.
# No formula is repeated: the compiler is given the two stages of algebra for one row, with constant codes,
# and drops every value and store that the result does not use.

cdef inline void pair_terms(int family, int link, const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    cdef RowValues one
    cdef Py_ssize_t i
    cdef double link_parameter = model.link_parameter, family_parameter = model.family_parameter
    link_functions(model, r, n)
    family_functions(model, r, n)
    for i in range(n):
        one.eta[0] = r.eta[i]
        one.y[0] = r.y[i]
        one.share[0] = r.share[i]
        one.first[0] = r.first[i]
        one.second[0] = r.second[i]
        one.hazard[0] = r.hazard[i]
        link_algebra(link, link_parameter, family == BINOMIAL, &one, 1)
        family_algebra(family, family_parameter, &one, 1)
        r.score[i] = r.prior[i] * one.score[0]
        r.expected[i] = r.prior[i] * one.expected[0]


cdef inline bint try_pair(int family, int link, const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    if model.family != family or model.link != link:
        return False
    pair_terms(family, link, model, r, n)
    return True


cdef bint common_pair_terms(const ModelSpec* model, RowValues* r, Py_ssize_t n) noexcept nogil:
    """False if this is not one of them."""
    return (
        try_pair(BINOMIAL, LOGIT, model, r, n) or try_pair(BINOMIAL, PROBIT, model, r, n)
        or try_pair(BINOMIAL, CLOGLOG, model, r, n) or try_pair(BINOMIAL, LOG, model, r, n)
        or try_pair(POISSON, LOG, model, r, n) or try_pair(NEGATIVE_BINOMIAL, LOG, model, r, n)
        or try_pair(GAMMA, LOG, model, r, n) or try_pair(GAMMA, INVERSE, model, r, n)
        or try_pair(TWEEDIE, LOG, model, r, n) or try_pair(INVERSE_GAUSSIAN, LOG, model, r, n)
        or try_pair(GAUSSIAN, IDENTITY, model, r, n) or try_pair(GAUSSIAN, LOG, model, r, n)
    )
