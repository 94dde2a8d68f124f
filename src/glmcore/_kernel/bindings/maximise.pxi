# The loop for Python: over rows in memory, or over whatever a Python function sums.

cdef struct Calls:
    Fitter* fitter
    Board* board
    void* evaluate  # Python functions
    void* report


cdef int evaluate_in_python(Calls* calls, const double* coef, int request, Py_ssize_t stride,
                            double* sums) except -1 with gil:
    cdef Shape shape = calls.fitter.data.shape
    result = readable((<object>calls.evaluate)(as_array(<double*>coef, coef_size(shape, request)), request, stride))
    copy(sums, doubles(result, sums_size(shape, request)), sums_size(shape, request))
    return 0


cdef int evaluate_somehow(void* context, const double* coef, int request, Py_ssize_t stride,
                          double* sums) except -1 nogil:
    cdef Calls* calls = <Calls*>context
    if calls.evaluate != NULL:
        return evaluate_in_python(calls, coef, request, stride, sums)
    if calls.board != NULL:
        return evaluate_by_crew(calls.board, coef, request, stride, sums)
    return evaluate_here(calls.fitter, coef, request, stride, sums)


cdef int report_in_python(void* context, int iteration, Py_ssize_t stride, double deviance,
                          double step) except -1 with gil:
    (<object>(<Calls*>context).report)(iteration, stride, deviance, step)
    return 0


cdef int into_slots(Data data, values, double absent, double* out) except -1:
    """A vector over the coefficients, or None, as one over the slots."""
    cdef Py_ssize_t j, count = data.width * data.spec.predictors
    cdef const double* given = NULL if values is None else doubles(values, count)
    fill(out, absent, data.spec.shape.size)
    for j in range(count if given != NULL else 0):
        out[data.slot_of[j]] = given[j]
    return 0


cdef int mask_into_slots(Data data, mask, uint8_t* out) except -1:
    cdef Py_ssize_t j, count = data.width * data.spec.predictors
    cdef const uint8_t* given = NULL if mask is None else <uint8_t*>contiguous(mask, BOOLEAN, count)
    memset(out, 0, data.spec.shape.size)
    for j in range(count):
        out[data.slot_of[j]] = given == NULL or given[j]
    return 0


cdef object bind_penalty(Data data, penalty, Penalty* p):
    """Returns what must be kept alive."""
    cdef Py_ssize_t size = p.shape.size
    into_slots(data, penalty.l1, 0, p.l1)
    into_slots(data, penalty.l2, 0, p.l2)
    into_slots(data, penalty.lower, -INFINITY, p.lower)
    into_slots(data, penalty.upper, INFINITY, p.upper)
    p.quadratic = NULL
    if penalty.quadratic is None:
        return None
    if p.shape.head < size:
        raise ValueError("A quadratic penalty needs a basis that eliminates no factor.")
    full = zeros((size, size))
    full[np.ix_(data.slots, data.slots)] = penalty.quadratic
    p.quadratic = doubles(full, 0)
    return full


def maximise(Data data not None, Model model not None, coef, is_free, survey, double rows, bint subsample,
             bint start_is_close, double tol, int max_iter, int patience, double barrier, bint check_rank, penalty,
             evaluate, report):
    cdef Py_ssize_t j, slot, count = data.width * data.spec.predictors
    cdef Shape shape = data.spec.shape
    cdef Fitter f
    cdef Loop* s = &f.loop
    cdef Calls calls = Calls(&f, NULL, NULL, <void*>report)
    survey = readable(survey)
    cdef const double* surveyed = doubles(survey, SURVEY_SIZE)
    cdef const double* centres = doubles(data.centre, data.width)
    cdef double* b = doubles(coef, count)
    cdef int status
    f.data, f.model = data.spec, model.spec
    f.model.barrier = barrier
    f.is_firth = penalty is not None and penalty.firth is not None
    f.is_penalised = penalty is not None and not f.is_firth
    f.penalty.is_smooth = f.is_penalised and penalty.l1 is None and penalty.lower is None and penalty.upper is None
    cdef Memory _memory = allocate_fitter(&f, evaluate is None, False)
    sums, inverse, vectors = aligned(sums_size(shape, WITH_MATRIX)), empty(matrix_size(shape)), empty((3, count))
    s.sums, s.inverse, s.fingerprint = doubles(sums, 0), doubles(inverse, 0), 0
    mask_into_slots(data, is_free, f.is_free)
    for j in range(count):
        s.coef[data.slot_of[j]], f.centre[data.slot_of[j]] = b[j], centres[j % data.width]
    if f.is_firth:
        mask_into_slots(data, penalty.firth, f.jeffreys.counted)
    _kept = bind_penalty(data, penalty, &f.penalty) if f.is_penalised else None

    prepare_loop(&f, rows, surveyed[OBSERVATIONS], subsample, tol, max_iter)
    s.objective.evaluate, s.objective.context = evaluate_somehow, &calls
    if report is not None:
        s.objective.report = report_in_python
    s.settings.patience, s.settings.start_is_close = patience, start_is_close
    s.settings.with_matrix = is_smooth(s) or has_curvature(&f.penalty)
    s.centre = f.centre if check_rank else NULL
    if data.spec.predictors > 1 and not check_rank:  # no change of columns mends the conditioning across classes
        s.settings.most_inflation = 1e10
    if barrier > 0:  # a stage on the way to an edge needs only the coefficients
        s.settings.drift_tol, s.settings.with_inverse = 0.1, False
    if type(evaluate) is Crew:
        calls.board = &(<Crew>evaluate).board
        calls.board.model = &f.model
    elif evaluate is not None:
        calls.evaluate = <void*>evaluate
    f.theta.theta = f.theta.theta_se = NAN
    with nogil:
        if f.data.theta_slot:
            status = search_theta(s, &f.theta, surveyed)
            s.iterations, s.settings.with_inverse = f.theta.iterations, False
        else:
            status = irls_jeffreys(s, &f.jeffreys) if f.is_firth else irls(s)
        if status == CONVERGED:
            uncentre(&f)

    cdef double* out = doubles(vectors, 0)
    for j in range(count):
        slot = data.slot_of[j]
        b[j], out[j], out[count + j], out[2 * count + j] = s.coef[slot], s.previous[slot], s.score[slot], s.step[slot]
    return status, s.iterations, sums, inverse, vectors, s.fingerprint, f.theta.theta, f.theta.theta_se
