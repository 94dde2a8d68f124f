"""A likelihood in parts. The loop takes all of their coefficients together.

start      the plain GLM, and a constant for each other part
search     the remedies, and the limits at which a part's predictor is infinite
collapse   a dispersion that goes to 0, where the likelihood has no maximum
solve      from there to an estimate
"""

from .solve import solve_parts, with_theta

__all__ = ["solve_parts", "with_theta"]
