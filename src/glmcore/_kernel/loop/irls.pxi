# The loop: Newton's method with a line search, which for a GLM is iteratively reweighted least squares.

cdef int iterate(Loop* loop) except -1 nogil:
    """Minimise the loss from the latest pass, and return why the loop stopped."""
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


cdef int irls(Loop* loop) except -1 nogil:
    """Run the loop from loop.coef."""
    begin(loop)
    start_from_subsamples(loop)
    return iterate(loop) if take_first_pass(loop) else why_no_step(loop)


cdef int resume(Loop* loop) except -1 nogil:
    """Run it again after it has converged and the penalty has changed, as at the next stage of a path.

    It sets out from the last pass and matrix, so a short stage takes no pass at all. loop.coef only guesses the end.
    """
    return_to_last_pass(loop)
    return iterate(loop)
