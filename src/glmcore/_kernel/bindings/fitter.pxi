# Everything that one fit needs, allocated once, so that it can be used again without the GIL.

cdef double AS_GOOD_AS_POISSON = 1e100  # a theta


cdef struct Fitter:
    Loop loop
    DataSpec data
    ModelSpec model
    Tile tile
    Penalty penalty
    Jeffreys jeffreys
    ThetaSearch theta
    bint is_penalised, is_firth
    uint8_t* is_free
    double* centre            # of each slot
    double survey[SURVEY_SIZE]


cdef void carve_fitter(Arena* arena, Fitter* f, bint with_tile, bint with_results) noexcept nogil:
    cdef Shape shape = f.data.shape
    carve_loop(arena, shape, &f.loop)
    f.loop.coef, f.centre = carve(arena, shape.size), carve(arena, shape.size)
    f.loop.is_free = f.theta.is_free = f.is_free = <uint8_t*>carve(arena, shape.size // 8 + 1)
    f.loop.penalty = &f.penalty if f.is_penalised else NULL
    if with_tile:
        carve_tile(arena, &f.data, &f.tile)
    if with_results:
        f.loop.sums, f.loop.inverse = carve(arena, sums_size(shape, WITH_MATRIX)), carve(arena, matrix_size(shape))
    if f.is_penalised:
        carve_penalty(arena, shape, &f.penalty)
    if f.is_firth:
        carve_jeffreys(arena, shape, &f.jeffreys)
    if f.data.theta_slot:
        f.theta.slot = f.data.theta_slot
        f.theta.scanned, f.theta.best = carve(arena, shape.size + THETA_GRID), carve(arena, shape.size)


cdef Memory allocate_fitter(Fitter* f, bint with_tile, bint with_results):
    cdef Arena arena = Arena(NULL, 0)
    cdef Py_ssize_t size = f.data.shape.size
    carve_fitter(&arena, f, with_tile, with_results)
    cdef Memory memory = allocate(&arena)
    carve_fitter(&arena, f, with_tile, with_results)
    fill(f.loop.coef, 0, size)
    fill(f.loop.step, 0, size)
    fill(f.centre, 0, size)
    memset(f.is_free, 0, size)
    return memory


cdef int evaluate_here(void* context, const double* coef, int request, Py_ssize_t stride,
                       double* sums) except -1 nogil:
    cdef Fitter* f = <Fitter*>context
    return run_pass(&f.data, &f.model, &f.tile, coef, request, stride, 0, f.data.n, sums)


cdef void prepare_loop(Fitter* f, double rows, double observations, bint subsample, double tol,
                       int max_iter) noexcept nogil:
    """The objective and the settings of an ordinary fit of the fitter's own rows."""
    cdef const ModelSpec* model = &f.model
    cdef double score_cost, matrix_cost
    estimate_costs(&f.data, &score_cost, &matrix_cost)
    matrix_cost += fixed_cost(f.data.shape) / rows
    cdef bint brief = rows * matrix_cost < 5e4
    f.loop.objective = Objective(
        evaluate=evaluate_here, report=NULL, context=f, shape=f.data.shape,
        canonical=model.canonical and not f.data.theta_slot, has_observed=model.has_observed,
        free_dispersion=model.free_dispersion, sharpness=max(link_sharpness(model), min(f.data.theta_slot, 1)),
        quadratic=model.family == GAUSSIAN and model.link == IDENTITY, rows=rows if subsample else 0,
        observations=observations, known_slots=f.data.known_slots,
        matrix_price=matrix_cost / score_cost if subsample and not brief else 1,
    )
    if brief:  # where another step costs nothing, leave a margin
        tol *= 0.01
    # A standard error changes by at most half the relative change in the weights, and as much through the dispersion.
    f.loop.settings = Settings(tol=tol, drift_tol=(0.9 if model.free_dispersion else 1.8) * tol, max_iter=max_iter,
                               patience=0, most_inflation=1e7, with_matrix=True, with_inverse=True,
                               start_is_close=False)
    f.loop.centre = f.centre


cdef void uncentre(Fitter* f) noexcept nogil:
    """Leave the caller's coefficients in loop.previous, and their standard errors at dispersion 1 in loop.score.

    Only the intercept differs: it is a'coef with a = (1, -centre). Derived columns are left to Python.
    """
    cdef Loop* s = &f.loop
    cdef Py_ssize_t j, k, first, head = f.data.shape.head
    cdef const double* centre = f.centre
    cdef const double* row
    cdef bint has_inverse = s.settings.with_inverse and is_smooth(s)
    for j in range(f.data.shape.size):
        s.previous[j], s.score[j] = s.coef[j], s.inverse[diagonal_index(f.data.shape, j)] if has_inverse else NAN
    for k in range(f.data.predictors * f.data.intercept):
        first = k * f.data.slots
        s.previous[first] -= dot(centre, s.coef + first, f.data.dense)
        for j in range(1, f.data.dense * has_inverse):
            row = s.inverse + (first + j) * head + first
            s.score[first] += centre[j] * (2 * (dot(row, centre, j) - row[0]) + centre[j] * row[j])
    for j in range(f.data.shape.size):
        s.score[j] = sqrt(s.score[j])


cdef bint is_usable(const ModelSpec* model, const double* survey) noexcept nogil:
    """Whether the surveyed rows have some weight, no bad values, and responses that a built-in family allows."""
    cdef int family = model.family
    cdef double low = survey[Y_LOW]
    if survey[SPOILT] or not survey[TOTAL_WEIGHT] > 0 or family == BINOMIAL and survey[Y_HIGH] > 1:
        return False
    if family == GAMMA or family == INVERSE_GAUSSIAN or family == TWEEDIE and model.family_parameter > 2:
        return low > 0
    return low >= 0 or family == GAUSSIAN or family == USER_FAMILY


cdef int fit_here(Fitter* f, const double* start, bint subsample, double tol, int max_iter) except -1 nogil:
    """A whole ordinary fit of the surveyed rows, from the caller's coefficients over the slots or NULL.

    Any status but CONVERGED asks for the diagnosis that only Python makes.
    """
    cdef Loop* s = &f.loop
    cdef Py_ssize_t slot = f.data.theta_slot
    cdef int status
    if not is_usable(&f.model, f.survey):
        return NOT_FINITE
    find_streams(&f.data)
    fill(s.coef, 0, f.data.shape.size)
    if start != NULL:
        copy(s.coef, start, f.data.slots)
    if f.data.intercept:
        choose_centres(&f.data)
        copy(f.centre + 1, f.data.centres, f.data.n_read)
        s.coef[0] += starting_intercept(&f.model, f.survey) if start == NULL else dot(f.centre, start, f.data.dense)
    prepare_loop(f, f.data.n, f.survey[OBSERVATIONS], subsample, tol, max_iter)
    s.settings.start_is_close = start != NULL
    if slot:
        status = search_theta(s, &f.theta, f.survey)
        if status != CONVERGED:
            return status
        f.data.theta_slot, f.is_free[slot], s.coef[slot], s.objective.rows = 0, False, 0, 0
        s.settings.start_is_close = True
        f.model.family_parameter = min(f.theta.theta, AS_GOOD_AS_POISSON)
    status = irls_jeffreys(s, &f.jeffreys) if f.is_firth else irls(s)
    f.data.theta_slot = slot
    if status == CONVERGED:
        uncentre(f)
    return STUCK if status == CONVERGED and s.sums[CLOSENESS] * s.sums[ETA_SIZE] > 1e7 else status
