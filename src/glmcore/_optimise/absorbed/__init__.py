"""A model with absorbed factors. The loop takes their levels as coefficients, and the estimate keeps them apart.

    system     Newton's step, by conjugate gradients on the levels
    start      where it begins
    search     the remedies
    solve      from there to an estimate of the columns alone, which `conclusion` completes
    dummies    the same means for a model that has large factors as terms, with `baselines` and `deferred`
"""

from .solve import solve_absorbed

__all__ = ["solve_absorbed"]
