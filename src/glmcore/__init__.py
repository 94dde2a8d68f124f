"""Fast generalized linear models that are right, or say why not."""

from . import plot
from ._batches import *
from ._checking import *
from ._comparing import *
from ._penalised import *
from ._streaming import *
from ._fitting.single import fit, glm
from ._results.fit import Fit
from ._results.saving import load
from ._solver.control import Iteration
from .capi import get_include
from .errors import (
    AliasingWarning,
    BoundaryWarning,
    ConvergenceError,
    GLMWarning,
    InputError,
    MissingDataWarning,
    RowsUnavailableError,
    SeparationWarning,
)
from .families import *
from .links import Link, Power, get_link

__version__ = "0.1.0"

__all__ = [
    "AliasingWarning",
    "Binomial",
    "BoundaryWarning",
    "ConvergenceError",
    "Exponential",
    "Family",
    "Fit",
    "GLMWarning",
    "Gamma",
    "Gaussian",
    "InputError",
    "Interval",
    "InverseGaussian",
    "Iteration",
    "Link",
    "MissingDataWarning",
    "NegativeBinomial",
    "Poisson",
    "Power",
    "QuasiBinomial",
    "QuasiPoisson",
    "RowsUnavailableError",
    "SeparationWarning",
    "Tweedie",
    "fit",
    "get_family",
    "get_link",
    "glm",
]
