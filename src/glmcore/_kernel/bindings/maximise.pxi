# The loop for Python: over rows in memory, or over whatever a Python function sums.

cdef double BARRIER_CHANGE_TOL = 0.1       # a stage on the way to a boundary needs only the coefficients
cdef double INFLATION_ACROSS_CLASSES = 1e10  # which no change of columns mends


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
    cdef Py_ssize_t j, count = data.count
    cdef const double* given = NULL if values is None else doubles(values, count)
    fill(out, absent, data.spec.shape.size)
    for j in range(count if given != NULL else 0):
        out[data.slot_of[j]] = given[j]
    return 0


cdef int mask_into_slots(Data data, mask, uint8_t* out) except -1:
    cdef Py_ssize_t j, count = data.count
    cdef const uint8_t* given = NULL if mask is None else <uint8_t*>contiguous(mask, BOOLEAN, count)
    memset(out, 0, data.spec.shape.size)
    for j in range(count):
        out[data.slot_of[j]] = given == NULL or given[j]
    return 0


cdef object bind_penalty(Data data, penalty, Penalty* p):
    """Returns what must be kept alive."""
    into_slots(data, penalty.linear, 0, p.linear)
    into_slots(data, penalty.l1, 0, p.l1)
    into_slots(data, penalty.l2, 0, p.l2)
    into_slots(data, penalty.lower, -INFINITY, p.lower)
    into_slots(data, penalty.upper, INFINITY, p.upper)
    p.quadratic = NULL
    if penalty.quadratic is None:
        return None
    values = penalty.quadratic.values
    p.quadratic = doubles(values, matrix_size(p.shape))
    return values


cdef object from_slots(Data data, const double* values):
    cdef Py_ssize_t j, count = data.count
    vector = empty(count)
    cdef double* out = doubles(vector, count)
    for j in range(count):
        out[j] = values[data.slot_of[j]]
    return vector


cdef void bind_calls(Calls* calls, evaluate, report):
    cdef Objective* objective = &calls.fitter.loop.objective
    objective.evaluate = evaluate_somehow
    objective.context = calls
    if report is not None:
        calls.report = <void*>report
        objective.report = report_in_python
    if type(evaluate) is Crew:
        calls.board = &(<Crew>evaluate).board
        calls.board.model = &calls.fitter.model
    elif evaluate is not None:
        calls.evaluate = <void*>evaluate


def maximise(Data data not None, Model model not None, start, survey, *, double rows, double tol, int max_iter,
             is_free=None, penalty=None, barrier=(0, 0), bint subsample=False, bint start_is_close=False,
             int patience=0, bint stop_at_boundary=False, bint check_rank=False, evaluate=None, report=None):
    cdef Fitter f
    cdef Loop* loop = &f.loop
    cdef Calls calls = Calls(&f, NULL, NULL, NULL)
    cdef Py_ssize_t j, k
    cdef int status
    survey = readable(survey)
    cdef const double* surveyed = doubles(survey, SURVEY_SIZE)
    cdef const double* centres = doubles(data.centre, data.width)
    f.data = data.spec
    f.model = model.spec
    f.model.barrier, f.model.barrier_reach = barrier
    f.is_firth = penalty is not None and penalty.firth is not None
    f.is_penalised = penalty is not None and not f.is_firth
    f.penalty.is_smooth = f.is_penalised and penalty.l1 is None and penalty.lower is None and penalty.upper is None
    f.theta.theta = NAN
    f.theta.theta_se = NAN
    cdef Memory _memory = allocate_fitter(&f, evaluate is None, False)
    sums = aligned(sums_size(f.data.shape, WITH_MATRIX))
    inverse = empty(matrix_size(f.data.shape))
    loop.sums = doubles(sums, 0)
    loop.inverse = doubles(inverse, 0)
    loop.fingerprint = 0
    into_slots(data, start, 0, loop.coef)
    mask_into_slots(data, is_free, f.is_free)
    for k in range(f.data.predictors):
        for j in range(data.width):
            f.centre[coefficient_slot(&f.data, k, data.column_slot[j])] = centres[j]
    if f.is_firth:
        mask_into_slots(data, penalty.firth, f.jeffreys.counted)
    _kept = bind_penalty(data, penalty, &f.penalty) if f.is_penalised else None

    prepare_loop(&f, rows, surveyed[OBSERVATIONS], subsample, tol, max_iter)
    bind_calls(&calls, evaluate, report)
    loop.options.patience = patience
    loop.options.stop_at_boundary = stop_at_boundary
    loop.options.start_is_close = start_is_close
    if not is_smooth(loop):  # there is no covariance, and only a ridge's degrees of freedom read the matrix
        loop.options.goal = INFORMATION if has_curvature(&f.penalty) else COEFFICIENTS
    if f.model.barrier > 0:
        loop.options.goal = min(loop.options.goal, INFORMATION)
        loop.options.change_tol = BARRIER_CHANGE_TOL
    if not check_rank:
        loop.centre = NULL
        if data.count > data.width:
            loop.options.most_inflation = INFLATION_ACROSS_CLASSES
    with nogil:
        status = run_fitter(&f, surveyed)

    return {
        "status": status,
        "iterations": loop.iterations,
        "working": from_slots(data, loop.coef),
        "sums": sums,
        "fingerprint": loop.fingerprint,
        "is_near_boundary": is_near_boundary(loop.sums),
        "step": None if status == CONVERGED else from_slots(data, loop.step.direction),
        "inverse": inverse,
        "coef": from_slots(data, f.caller_coef) if status == CONVERGED else None,
        "unit_se": from_slots(data, f.caller_se) if status == CONVERGED else None,
        "theta": f.theta.theta,
        "theta_se": f.theta.theta_se,
    }
