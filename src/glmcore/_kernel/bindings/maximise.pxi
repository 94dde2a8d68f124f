# The loop for Python: over rows in memory, or over whatever a Python function sums.

cdef double BARRIER_CHANGE_TOL = 0.1       # a stage on the way to a boundary needs only the coefficients
cdef double INFLATION_ACROSS_PREDICTORS = 1e10  # which no change of columns mends
# A stage of a path needs its matrix only for the degrees of freedom. So its weights may change by this multiple of its
# tolerance, up to the most that a last step can be trusted with.
cdef double STAGE_CHANGE_PER_TOL = 5
cdef double MOST_STAGE_CHANGE = 0.25
cdef double MOST_DF_CHANGE = 2  # if all weights changed one way. They change both ways, so the error is about 1 at most


cdef struct Calls:
    Fitter* fitter
    Board* board
    void* evaluate  # Python functions
    void* report
    void* solve


cdef int evaluate_in_python(Calls* calls, const double* coef, int request, Py_ssize_t stride,
                            double* sums) except -1 with gil:
    cdef Shape shape = calls.fitter.data.shape
    cdef Py_ssize_t count = sums_size(shape, request if calls.solve == NULL else SCORE)
    result = readable((<object>calls.evaluate)(as_array(<double*>coef, coef_size(shape, request)), request, stride))
    copy(sums, doubles(result, count), count)
    fill(sums + count, 0, sums_size(shape, request) - count)
    return 0


cdef int evaluate_somehow(void* context, const double* coef, int request, Py_ssize_t stride,
                          double* sums) except -1 nogil:
    cdef Calls* calls = <Calls*>context
    if calls.evaluate != NULL:
        return evaluate_in_python(calls, coef, request, stride, sums)
    if calls.board != NULL:
        return evaluate_in_spin_pool(calls.board, coef, request, stride, sums)
    return evaluate_here(calls.fitter, coef, request, stride, sums)


cdef int report_in_python(void* context, int iteration, Py_ssize_t stride, double deviance,
                          double step) except -1 with gil:
    (<object>(<Calls*>context).report)(iteration, stride, deviance, step)
    return 0


cdef int solve_in_python(Loop* loop) except -1 with gil:
    cdef Calls* calls = <Calls*>loop.objective.context
    step = (<object>calls.solve)(as_array(loop.coef, size_of(loop)), as_array(loop.step.score, size_of(loop)))
    direction = readable(step.direction)
    copy(loop.step.direction, doubles(direction, size_of(loop)), size_of(loop))
    loop.step.decrement = step.decrement
    loop.step.uncut_decrement = step.uncut_decrement
    loop.step.weight_change = weight_change_of(loop) if step.weight_change is None else step.weight_change
    loop.curvature.error = step.error
    if loop.penalty != NULL:
        loop.step.l1_rise = l1_rise_of(loop.penalty, loop.coef, loop.step.direction)
    return 0


cdef bint leave_matrix(Loop* loop) noexcept nogil:
    loop.curvature.factor.least_pivot = 1
    return True


cdef void learn_nothing(Loop* loop) noexcept nogil:
    pass


# The caller keeps the matrix, and every pass renews it. The loop's own is an unused diagonal, and is never scaled.
cdef LinearSystem CALLERS = LinearSystem(leave_matrix, solve_in_python, learn_nothing, NULL)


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


cdef void bind_calls(Calls* calls, evaluate, report, solve):
    cdef Loop* loop = &calls.fitter.loop
    loop.objective.evaluate = evaluate_somehow
    loop.objective.context = calls
    if report is not None:
        calls.report = <void*>report
        loop.objective.report = report_in_python
    if type(evaluate) is SpinPool:
        calls.board = &(<SpinPool>evaluate).board
        calls.board.model = &calls.fitter.model
    elif evaluate is not None:
        calls.evaluate = <void*>evaluate
    if solve is not None:
        calls.solve = <void*>solve
        loop.system = &CALLERS
        loop.objective.expected_is_curvature = True
        loop.options.goal = INFORMATION


@cython.final
cdef class LoopState:
    """A fitter with its memory. A path keeps one, so that each stage can resume the one before."""

    cdef Fitter fitter
    cdef Data data
    cdef Memory memory
    cdef object sums, inverse
    cdef tuple setting  # what a run must share with the one that it resumes
    cdef bint has_converged
    cdef bint with_df

    def __cinit__(self, bint with_df=True):
        self.with_df = with_df

    cdef int allocate(self, Data data, penalty, bint with_tile, bint with_matrix) except -1:
        cdef Fitter* f = &self.fitter
        cdef const double* centres = doubles(data.centre, data.width)
        cdef Py_ssize_t j, k
        self.data = data
        f.data = data.spec
        if not with_matrix:
            f.data.shape = Shape(f.data.shape.size, 0, 1)
        f.is_firth = penalty is not None and penalty.firth is not None
        f.is_penalised = penalty is not None and not f.is_firth
        f.penalty.is_smooth = f.is_penalised and penalty.l1 is None and penalty.lower is None and penalty.upper is None
        f.theta.theta = NAN
        f.theta.theta_se = NAN
        self.memory = allocate_fitter(f, with_tile, False)
        self.sums = aligned(sums_size(f.data.shape, WITH_MATRIX))
        self.inverse = empty(matrix_size(f.data.shape))
        f.loop.sums = doubles(self.sums, 0)
        f.loop.inverse = doubles(self.inverse, 0)
        f.loop.fingerprint = 0
        for k in range(f.data.predictors):
            for j in range(data.width):
                f.centre[coefficient_slot(&f.data, k, data.column_slot[j])] = centres[j]
        return 0

    cdef dict outcome(self, int status):
        cdef Fitter* f = &self.fitter
        self.has_converged = status == CONVERGED
        return {
            "status": status,
            "iterations": f.loop.iterations,
            "working": from_slots(self.data, f.loop.coef),
            "sums": self.sums,
            "fingerprint": f.loop.fingerprint,
            "is_near_boundary": is_near_boundary(f.loop.sums),
            "step": None if self.has_converged else from_slots(self.data, f.loop.step.direction),
            "inverse": self.inverse,
            "coef": from_slots(self.data, f.caller_coef) if self.has_converged else None,
            "unit_se": from_slots(self.data, f.caller_se) if self.has_converged else None,
            "theta": f.theta.theta,
            "theta_se": f.theta.theta_se,
        }


cdef double sensitivity_of_df(const Loop* loop) noexcept nogil:
    """About how far a ridge's degrees of freedom, sum h, move with log(weight): sum h (1 - h), from the diagonal."""
    cdef Py_ssize_t j
    cdef double lost, total = 0
    for j in range(size_of(loop)):
        if loop.coef[j] != 0 and loop.penalty.l2[j] > 0:
            lost = loop.penalty.l2[j] / (loop.penalty.l2[j] + fabs(diagonal_of(loop, j)[0]))
            total += lost * (1 - lost)
    return total


cdef void choose_goal(Fitter* f, bint resumes, bint with_df) noexcept nogil:
    """Lower the goal of a run that gives no covariance. Only a ridge's degrees of freedom then read the matrix."""
    cdef Options* options = &f.loop.options
    if not is_smooth(&f.loop):
        options.goal = LOCATION if f.penalty.is_on_path else COEFFICIENTS
        if with_df and has_curvature(&f.penalty):
            options.goal = INFORMATION
    if resumes:
        options.most_subtracted = MOST_SUBTRACTED
        options.change_tol = min(STAGE_CHANGE_PER_TOL * options.tol, MOST_STAGE_CHANGE)
        if options.goal == INFORMATION:
            options.change_tol = min(options.change_tol, MOST_DF_CHANGE / sensitivity_of_df(&f.loop))
    if f.model.barrier > 0:
        options.goal = min(options.goal, INFORMATION)
        options.change_tol = BARRIER_CHANGE_TOL


def maximise(Data data not None, Model model not None, start, survey, *, double rows, double tol, int max_iter,
             is_free=None, penalty=None, barrier=(0, 0), bint subsample=False, bint start_is_close=False,
             int patience=0, bint stop_at_boundary=False, bint check_rank=False, bint has_maximum=False,
             change_tol=None, evaluate=None, report=None, solve=None, LoopState path=None):
    cdef LoopState state = LoopState() if path is None else path
    cdef Fitter* f = &state.fitter
    cdef Loop* loop = &f.loop
    cdef Calls calls = Calls(f, NULL, NULL, NULL, NULL)
    cdef tuple setting = () if path is None else (data, model, barrier, None if is_free is None else is_free.tobytes())
    cdef bint resumes = state.has_converged and state.setting == setting and not is_smooth(loop)
    cdef int status
    data.check_parts(model)
    survey = readable(survey)
    cdef const double* surveyed = doubles(survey, SURVEY_SIZE)
    if not resumes:
        state.allocate(data, penalty, evaluate is None, solve is None)
    state.has_converged = False
    state.setting = setting
    f.model = model.spec
    f.model.barrier, f.model.barrier_reach = barrier
    f.penalty.is_on_path = path is not None
    into_slots(data, start, 0, loop.coef)
    mask_into_slots(data, is_free, f.is_free)
    if f.is_firth:
        mask_into_slots(data, penalty.firth, f.jeffreys.counted)
    _kept = bind_penalty(data, penalty, &f.penalty) if f.is_penalised else None

    prepare_loop(f, rows, surveyed[OBSERVATIONS], subsample, tol, max_iter)
    choose_goal(f, resumes, state.with_df)
    bind_calls(&calls, evaluate, report, solve)
    loop.options.patience = patience
    loop.options.stop_at_boundary = stop_at_boundary
    loop.options.start_is_close = start_is_close
    loop.options.checks_rank = check_rank
    if change_tol is not None:
        loop.options.change_tol = max(loop.options.change_tol, change_tol)
    if has_maximum:
        loop.options.rounding_change = INFINITY
    if not check_rank and (data.count > data.width or data.spec.n_parts > 1):
        loop.options.most_inflation = INFLATION_ACROSS_PREDICTORS
    with nogil:
        status = resume(loop) if resumes else run_fitter(f, surveyed)
        if resumes and status == CONVERGED:
            uncentre(f, False)
    return state.outcome(status)
