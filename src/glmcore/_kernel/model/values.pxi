# A family with a link, and the per-row values that the two compute over a tile.

cpdef enum:  # links
    IDENTITY
    LOG
    LOGIT
    PROBIT
    CLOGLOG
    LOGLOG
    CAUCHIT
    INVERSE
    NEGATIVE_INVERSE
    POWER
    NEGATIVE_BINOMIAL_LINK
    USER_LINK


cpdef enum:  # families
    GAUSSIAN
    BINOMIAL
    POISSON
    GAMMA
    INVERSE_GAUSSIAN
    NEGATIVE_BINOMIAL
    TWEEDIE
    MULTINOMIAL
    ORDINAL
    USER_FAMILY
    BETA


cpdef enum:  # how zeros arise
    AS_IN_FAMILY
    INFLATED
    HURDLE


cdef struct ModelSpec:
    int family
    int link
    double family_parameter   # theta, or the Tweedie power
    double link_parameter     # the power, or theta
    double mu_low, mu_high    # the means that both family and link allow, an open interval
    double eta_low, eta_high  # their linear predictors
    bint pole                 # eta = 0 lies inside that interval and has no mean
    bint canonical            # the observed information is the expected one
    bint has_observed         # the second derivatives are known
    bint free_dispersion
    double barrier            # its strength: see add_barrier
    double barrier_reach
    int zeros
    bint models_dispersion    # its logarithm has a linear predictor
    bint weights_are_precisions  # of a likelihood in parts. Otherwise they multiply its logarithm.
    void* python              # the Model, whose callbacks serve users' links and families


cdef struct RowValues:
    # One struct holds them all, which tells the compiler that they do not overlap.
    double eta[SPAN]
    double y[SPAN]
    double prior[SPAN]        # prior times frequency weight; 0 at padding and at rows left out
    # from the link
    double first[SPAN]        # what it needs of exp, log and their like
    double second[SPAN]
    double hazard[SPAN]
    double mu[SPAN]
    double slope[SPAN]        # mu'
    double rise[SPAN]         # mu' / mu, which stays finite where mu underflows
    double bend[SPAN]         # mu'' / mu'
    double complement[SPAN]   # 1 - mu
    double fall[SPAN]         # mu' / (1 - mu)
    double log_mu[SPAN]
    double log_complement[SPAN]
    # from the family, for a unit weight
    double share[SPAN]        # the Tweedie's mu^(2 - power)
    double theta[SPAN]        # the negative binomial's
    double residual[SPAN]     # y - mu
    double variance[SPAN]
    double score[SPAN]        # d loglik / d eta
    double expected[SPAN]     # its variance
    double observed[SPAN]     # minus its derivative
    double deviance[SPAN]
    double scratch[SPAN]


cdef struct RowSpace:
    # Room on the stack for RowValues that begin on a cache line.
    RowValues values
    char slack[64]


cdef inline RowValues* values_in(RowSpace* space) noexcept nogil:
    return <RowValues*>round_up(<Py_ssize_t>space, 64)


cdef inline bint has_edge(const ModelSpec* model) noexcept nogil:
    return model.pole or model.eta_low > -INFINITY or model.eta_high < INFINITY


cdef inline int count_parts(const ModelSpec* model) noexcept nogil:
    return 1 + (model.zeros != AS_IN_FAMILY) + model.models_dispersion


cdef inline double gap_to_edge(const ModelSpec* model, double eta) noexcept nogil:
    return fabs(eta) if model.pole else min(eta - model.eta_low, model.eta_high - eta)


cdef object as_array(double* values, Py_ssize_t n):
    """A copy of the values, for a user's function."""
    array = empty(n)
    copy(doubles(array, n), values, n)
    return array


cdef int from_array(double* values, object array, Py_ssize_t n) except -1:
    array = np.ascontiguousarray(np.broadcast_to(array, n), dtype=np.float64)
    copy(values, doubles(array, n), n)
    return 0
