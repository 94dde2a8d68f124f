"""A likelihood in parts. The loop takes all of their coefficients together.

start      the plain GLM, and a constant for each other part
search     the remedies, and the limits at which a part's predictor is infinite
collapse   a dispersion or an inflation that goes to 0, where no limit can be taken
solve      from there to an estimate
"""

from .solve import conclude_parts, solve_parts

__all__ = ["conclude_parts", "solve_parts"]
