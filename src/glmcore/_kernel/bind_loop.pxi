# The loop over rows in memory, or over whatever a Python function sums.

cdef struct Problem:
    const DataSpec* data
    const ModelSpec* model
    Tile tile
    void* evaluate  # Python functions, or NULL
    void* report


cdef int evaluate_here(void* context, const double* coef, int request, Py_ssize_t stride,
                       double* sums) except -1 nogil:
    cdef Problem* problem = <Problem*>context
    return run_pass(problem.data, problem.model, &problem.tile, coef, request, stride, 0, problem.data.n, sums)


cdef int evaluate_in_python(void* context, const double* coef, int request, Py_ssize_t stride,
                            double* sums) except -1 with gil:
    cdef Problem* problem = <Problem*>context
    cdef Py_ssize_t size = sums_size(problem.data.shape, request)
    result = (<object>problem.evaluate)(as_array(<double*>coef, problem.data.shape.size), request, stride)
    copy(sums, doubles(result, size), size)
    return 0


cdef int report_in_python(void* context, int iteration, Py_ssize_t stride, double deviance,
                          double step) except -1 with gil:
    (<object>(<Problem*>context).report)(iteration, stride, deviance, step)
    return 0


cdef void prepare_loop(Loop* s, Problem* problem, double rows, double observations, bint subsample, double tol,
                       int max_iter) noexcept nogil:
    """The objective and the settings of an ordinary fit."""
    cdef const ModelSpec* model = problem.model
    cdef double score_cost, matrix_cost
    cdef bint quadratic = model.family == GAUSSIAN and model.link == IDENTITY
    estimate_costs(problem.data, &score_cost, &matrix_cost)
    matrix_cost += fixed_cost(problem.data.shape) / rows
    cdef bint brief = rows * matrix_cost < 5e4
    s.objective = Objective(
        evaluate=evaluate_here, report=NULL, context=problem, shape=problem.data.shape, canonical=model.canonical,
        has_observed=model.has_observed, free_dispersion=model.free_dispersion, sharpness=link_sharpness(model),
        quadratic=quadratic, rows=rows if subsample else 0, observations=observations,
        matrix_is_dear=subsample and not brief and matrix_cost > 1.8 * score_cost,
    )
    if brief:  # where another step costs nothing, leave a margin
        tol *= 0.01
    s.settings = Settings(tol=tol, drift_tol=tol, max_iter=max_iter, patience=0, most_inflation=1e7, with_inverse=True)
    s.centre = NULL


cdef void uncentre(Loop* s, const DataSpec* data, const double* centre) noexcept nogil:
    """Leave the coefficients of the caller's own columns in s.previous and their standard errors in s.score.

    Only the intercept differs: it is a'coef with a = (1, -centre). Derived columns are left to Python.
    """
    cdef Py_ssize_t j, k, first, head = data.shape.head
    cdef const double* row
    cdef double variance
    for j in range(data.shape.size):
        s.previous[j], s.score[j] = s.coef[j], s.inverse[diagonal_index(data.shape, j)]
    for k in range(data.predictors * data.intercept):
        first = k * data.slots
        s.previous[first] -= dot(centre, s.coef + first, data.dense)
        variance = s.score[first]
        for j in range(1, data.dense):
            row = s.inverse + (first + j) * head + first
            variance += centre[j] * (2 * (dot(row, centre, j) - row[0]) + centre[j] * row[j])
        s.score[first] = variance
    for j in range(data.shape.size):
        s.score[j] = sqrt(s.score[j])


def maximise(Data data not None, Model model not None, coef, is_free, double rows, double observations, bint subsample,
             double tol, int max_iter, int patience, double barrier, bint check_rank, evaluate, report):
    cdef Py_ssize_t j, count = data.width * data.spec.predictors
    cdef Shape shape = data.spec.shape
    cdef ModelSpec spec = model.spec
    cdef Problem problem
    cdef Loop s
    cdef Arena arena = Arena(NULL, 0)
    cdef Memory _memory
    cdef uint8_t* free_slots
    cdef double* centre
    cdef int status
    cdef double* b = doubles(coef, count)
    cdef const double* centres = doubles(data.centre, data.width)
    cdef const uint8_t* chosen = NULL if is_free is None else <uint8_t*>contiguous(is_free, BOOLEAN, count)
    spec.barrier = barrier
    problem.data, problem.model, problem.evaluate, problem.report = &data.spec, &spec, <void*>evaluate, <void*>report
    prepare_loop(&s, &problem, rows, observations, subsample, tol, max_iter)
    for _ in range(2):
        carve_loop(&arena, shape, &s)
        if evaluate is None:
            carve_tile(&arena, &data.spec, &problem.tile)
        s.coef, centre = carve(&arena, shape.size), carve(&arena, shape.size)
        free_slots = <uint8_t*>carve(&arena, shape.size // 8 + 1)
        if arena.memory == NULL:
            _memory = allocate(&arena)
    sums, inverse, vectors = empty(sums_size(shape, WITH_MATRIX)), empty(matrix_size(shape)), empty((3, count))
    s.sums, s.inverse, s.is_free = doubles(sums, 0), doubles(inverse, 0), free_slots
    fill(s.coef, 0, shape.size)
    fill(s.step, 0, shape.size)
    fill(centre, 0, shape.size)
    memset(free_slots, 0, shape.size)
    for j in range(count):
        s.coef[data.slot_of[j]], centre[data.slot_of[j]] = b[j], centres[j % data.width]
        free_slots[data.slot_of[j]] = chosen == NULL or chosen[j]
    s.settings.patience, s.centre = patience, centre if check_rank else NULL
    if barrier > 0:  # a stage on the way to an edge needs only the coefficients
        s.settings.drift_tol, s.settings.with_inverse = 0.1, False
    if evaluate is not None:
        s.objective.evaluate = evaluate_in_python
    if report is not None:
        s.objective.report = report_in_python
    with nogil:
        status = irls(&s)
        if status == CONVERGED and s.settings.with_inverse:
            uncentre(&s, &data.spec, centre)
    cdef double* out = doubles(vectors, 0)
    cdef Py_ssize_t slot
    for j in range(count):
        slot = data.slot_of[j]
        b[j], out[j], out[count + j], out[2 * count + j] = s.coef[slot], s.previous[slot], s.score[slot], s.step[slot]
    return status, s.iterations, sums, inverse, vectors, s.fingerprint
