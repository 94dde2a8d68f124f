"""Smooths and random effects, whose penalties choose their own strengths by Laplace's approximation (Wood 2011).

The modules, in reading order:

    parameters    what is chosen, as one vector
    matrices      the factor, the inverse and the traces of the penalised information
    expansion     the criterion as one pass foretells it, with the weights held
    newton        the minimum of that
    passes        the sums that an expansion needs
    criterion     the steps from one such minimum to the next
    start         the first fit
    conclusion    the estimate, and what the uncertainty of the strengths adds to it
    solve         all of that, from a problem to its estimate
"""

from .solve import solve_strengths

__all__ = ["solve_strengths"]
