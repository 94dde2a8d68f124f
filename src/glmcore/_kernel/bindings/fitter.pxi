# Everything that one fit needs, allocated once, so that it can be used again without the GIL.

cdef double AS_GOOD_AS_POISSON = 1e100  # a theta
cdef double BRIEF_PASS = 5e4            # nanoseconds, below which sparing a matrix saves nothing worth the risk
cdef double BRIEF_TOL = 0.01            # the share of its tolerance that such a fit takes, since a step costs so little
cdef double MOST_INFLATION = 1e7        # of a variance by the other columns, which leaves the inverse nine digits
cdef double ROUNDING_CHANGE = 1e-3      # in a weight. A larger one may be separation, however short the step
# A standard error changes by at most half the relative change in the weights, and as much again through an estimated
# dispersion. These are the weight changes that keep it within the tolerance, with a tenth to spare.
cdef double CHANGE_PER_TOL = 1.8
cdef double CHANGE_PER_TOL_WITH_DISPERSION = 0.9
# A last step is taken without a pass, and its decrement is subtracted from the loss. That must leave three digits.
# Under a penalty the step must be negligible, since the model does not foretell Pearson's statistic.
cdef double MOST_SUBTRACTED = 0.999
cdef double MOST_SUBTRACTED_WITH_PENALTY = 1e-12


cdef struct Fitter:
    Loop loop
    DataSpec data
    ModelSpec model
    Tile tile
    Penalty penalty
    Jeffreys jeffreys
    ThetaSearch theta
    bint is_penalised
    bint is_firth
    uint8_t* is_free
    double* centre            # of each slot
    double* caller_coef       # out: for the columns as they were given, not centred
    double* caller_se         # out: likewise, at dispersion 1
    double survey[SURVEY_SIZE]


cdef void carve_fitter(Arena* arena, Fitter* f, bint with_tile, bint with_results) noexcept nogil:
    cdef Shape shape = f.data.shape
    carve_loop(arena, shape, &f.loop)
    f.loop.coef = carve(arena, shape.size)
    f.centre = carve(arena, shape.size)
    f.caller_coef = carve(arena, shape.size)
    f.caller_se = carve(arena, shape.size)
    f.is_free = carve_mask(arena, shape.size)
    f.loop.is_free = f.is_free
    f.loop.penalty = &f.penalty if f.is_penalised else NULL
    if with_tile:
        carve_tile(arena, &f.data, &f.tile)
    if with_results:
        f.loop.sums = carve(arena, sums_size(shape, WITH_MATRIX))
        f.loop.inverse = carve(arena, matrix_size(shape))
    if f.is_penalised:
        carve_penalty(arena, shape, &f.penalty)
    if f.is_firth:
        carve_jeffreys(arena, shape, &f.jeffreys)
    if f.data.theta_slot:
        f.theta.slot = f.data.theta_slot
        f.theta.is_free = f.is_free
        f.theta.scanned = carve(arena, coef_size(shape, THETA_SCAN))
        f.theta.best = carve(arena, shape.size)


cdef Memory allocate_fitter(Fitter* f, bint with_tile, bint with_results):
    cdef Arena arena = Arena(NULL, 0)
    cdef Py_ssize_t size = f.data.shape.size
    carve_fitter(&arena, f, with_tile, with_results)
    cdef Memory memory = allocate(&arena)
    carve_fitter(&arena, f, with_tile, with_results)
    fill(f.loop.coef, 0, size)
    fill(f.loop.step.direction, 0, size)
    fill(f.centre, 0, size)
    memset(f.is_free, 0, size)
    return memory


cdef int evaluate_here(void* context, const double* coef, int request, Py_ssize_t stride,
                       double* sums) except -1 nogil:
    cdef Fitter* f = <Fitter*>context
    return run_pass(&f.data, &f.model, &f.tile, coef, request, stride, 0, f.data.n, sums)


cdef void prepare_loop(Fitter* f, double rows, double observations, bint subsample, double tol,
                       int max_iter) noexcept nogil:
    """Set the objective and the options of an ordinary fit of the fitter's own rows."""
    cdef const ModelSpec* model = &f.model
    cdef bint has_theta = f.data.theta_slot != 0
    cdef bint has_parts = f.data.n_parts > 1
    cdef double score_cost, matrix_cost
    estimate_costs(&f.data, &score_cost, &matrix_cost)
    matrix_cost += fixed_cost(f.data.shape) / rows
    cdef bint is_brief = rows * matrix_cost < BRIEF_PASS
    f.loop.objective = Objective(
        evaluate=evaluate_here,
        report=NULL,
        context=f,
        shape=Shape(f.data.shape.size, f.data.shape.head, f.data.shape.band),  # by field, or Cython adds a converter
        always=0,
        expected_is_curvature=model.canonical and not has_theta,
        has_observed=model.has_observed,
        has_expected=not has_parts,
        free_dispersion=model.free_dispersion,
        is_least_squares=model.family == GAUSSIAN and model.link == IDENTITY and not has_parts,
        has_deviance=not has_parts,
        sharpness=max(link_sharpness(model), 1.0 if has_theta or has_parts else 0.0),  # as fast as a dispersion
        observations=observations,
        rows_to_sample=rows if subsample else 0,
        known_slots=f.data.known_slots,
        pass_cost=rows * score_cost,
        matrix_price=matrix_cost / score_cost if subsample and not is_brief else 1,
    )
    if is_brief:
        tol *= BRIEF_TOL
    f.loop.options = Options(
        goal=COVARIANCE,
        tol=tol,
        change_tol=tol * (CHANGE_PER_TOL_WITH_DISPERSION if model.free_dispersion else CHANGE_PER_TOL),
        max_iter=max_iter,
        patience=max_iter + 1 if f.is_firth else 0,  # under Firth's penalty nothing diverges
        stop_at_boundary=False,
        checks_rank=True,
        start_is_close=False,
        rounding_change=ROUNDING_CHANGE,
        most_inflation=MOST_INFLATION,
        most_subtracted=max(MOST_SUBTRACTED_WITH_PENALTY, tol * tol) if f.is_penalised else MOST_SUBTRACTED,
    )
    f.loop.system = &CHOLESKY if is_smooth(&f.loop) else &PROXIMAL
    f.loop.centre = f.centre


cdef void uncentre(Fitter* f, bint with_errors) noexcept nogil:
    """Give the caller's coefficients and standard errors.

    Only the intercept differs: it is a'coef with a = (1, -centre). Python does this itself for derived
    columns, and for ancillary intercepts.
    """
    cdef const Loop* loop = &f.loop
    cdef const double* centre = f.centre
    cdef const double* row
    cdef double* variances = f.caller_se
    cdef Py_ssize_t j, k, first
    for j in range(size_of(loop)):
        f.caller_coef[j] = loop.coef[j]
        variances[j] = loop.inverse[diagonal_index(f.data.shape, j)] if with_errors else NAN
    for k in range(f.data.predictors if f.data.intercept else 0):
        first = coefficient_slot(&f.data, k, 0)
        f.caller_coef[first] -= dot(centre, loop.coef + first, f.data.dense)
        for j in range(1, f.data.dense if with_errors else 0):
            row = loop.inverse + (first + j) * f.data.shape.head + first
            variances[first] += centre[j] * (2 * (dot(row, centre, j) - row[0]) + centre[j] * row[j])
    for j in range(size_of(loop)):
        f.caller_se[j] = sqrt(variances[j])


cdef int run_fitter(Fitter* f, const double* survey) except -1 nogil:
    """Run the prepared loop, and return why it stopped. With a slot for theta, this only locates the maximum."""
    cdef int status
    if f.data.theta_slot:
        status = search_theta(&f.loop, &f.theta, survey)
    elif f.is_firth:
        status = irls_jeffreys(&f.loop, &f.jeffreys)
    else:
        status = irls(&f.loop)
    if status == CONVERGED:
        uncentre(f, f.loop.options.goal == COVARIANCE and not f.data.theta_slot)
    return status


cdef bint is_usable(const ModelSpec* model, const double* survey) noexcept nogil:
    """Whether the surveyed rows have some weight, no bad values, and responses that a built-in family allows."""
    cdef int family = model.family
    cdef double low = survey[Y_LOW]
    if survey[SPOILT] or not survey[TOTAL_WEIGHT] > 0 or family == BINOMIAL and survey[Y_HIGH] > 1:
        return False
    if family == GAMMA or family == INVERSE_GAUSSIAN or family == TWEEDIE and model.family_parameter > 2:
        return low > 0
    return low >= 0 or family == GAUSSIAN or family == USER_FAMILY


cdef int fit_at_theta(Fitter* f) except -1 nogil:
    """Finish the fit from where the search for theta has left it."""
    f.data.theta_slot = 0
    f.is_free[f.theta.slot] = False
    f.loop.coef[f.theta.slot] = 0
    f.loop.objective.rows_to_sample = 0
    f.loop.options.start_is_close = True
    f.model.family_parameter = min(f.theta.theta, AS_GOOD_AS_POISSON)
    cdef int status = run_fitter(f, f.survey)
    f.data.theta_slot = f.theta.slot
    return status


cdef int fit_here(Fitter* f, const double* start, bint subsample, double tol, int max_iter) except -1 nogil:
    """A whole ordinary fit of the surveyed rows, from the caller's coefficients over the slots or NULL.

    Any status but CONVERGED asks for the diagnosis that only Python makes.
    """
    cdef Loop* loop = &f.loop
    if not is_usable(&f.model, f.survey):
        return NOT_FINITE
    find_streams(&f.data)
    fill(loop.coef, 0, f.data.shape.size)
    if start != NULL:
        copy(loop.coef, start, f.data.slots)
    if f.data.intercept:
        choose_centres(&f.data)
        copy(f.centre + 1, f.data.centres, f.data.n_read)
        loop.coef[0] += starting_intercept(&f.model, f.survey) if start == NULL else dot(f.centre, start, f.data.dense)
    prepare_loop(f, f.data.n, f.survey[OBSERVATIONS], subsample, tol, max_iter)
    loop.options.start_is_close = start != NULL
    cdef int status = run_fitter(f, f.survey)
    if status == CONVERGED and f.data.theta_slot:
        status = fit_at_theta(f)
    return AT_BOUNDARY if status == CONVERGED and is_near_boundary(loop.sums) else status
