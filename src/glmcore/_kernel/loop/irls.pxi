# The loop: Newton's method with a line search, which for a GLM is iteratively reweighted least squares.

cdef int irls(Loop* loop) except -1 nogil:
    """Minimise the loss from loop.coef, and return why the loop stopped."""
    begin(loop)
    start_from_subsamples(loop)
    if not take_first_pass(loop):
        return why_no_step(loop)
    while loop.iterations < loop.options.max_iter:
        if not solve_for_step(loop):
            return why_no_step(loop)
        if has_converged(loop):
            return finish(loop)
        if is_diverging(loop):
            return DIVERGING
        if not search_line(loop, next_pass(loop)):
            return why_blocked(loop)
    return EXHAUSTED
