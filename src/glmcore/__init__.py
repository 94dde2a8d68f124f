"""Fast generalized linear models that are right, or say why not."""

import importlib
import typing

from ._api.single import fit, glm
from ._optimise.control import Iteration
from ._results.fit import Fit
from .errors import (
    AliasingWarning,
    BoundaryWarning,
    ConvergenceError,
    FractionalCountWarning,
    GLMWarning,
    InputError,
    MissingDataWarning,
    PeaksWarning,
    RowsUnavailableError,
    SeparationWarning,
)
from .families import (
    Beta,
    Binomial,
    Distributional,
    Exponential,
    Family,
    Gamma,
    Gaussian,
    Interval,
    InverseGaussian,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
    Tweedie,
    get_family,
)
from .links import Link, Power, get_link
from .penalties import ElasticNet, Firth, Quadratic

# A plain fit needs none of these, so they are imported on first use.
_ON_USE = {
    "._batches": ("Fits", "Status", "fit_groups", "fit_many", "scan"),
    "._diagnostics": (
        "check_smooths",
        "goodness_of_fit",
        "influence",
        "marginal_effects",
        "overdispersion",
        "proportional_odds",
    ),
    "._comparing": ("anova", "contrast", "drop1", "step"),
    "._paths": ("Path", "fit_path", "glm_path"),
    "._api.loading": ("load",),
    "._api.chunks": ("fit_chunks",),
    "._table": ("Table",),
    ".capi": ("get_include",),
}

if typing.TYPE_CHECKING:
    from . import capi, plot
    from ._api.chunks import fit_chunks
    from ._api.loading import load
    from ._batches import Fits, Status, fit_groups, fit_many, scan
    from ._comparing import anova, contrast, drop1, step
    from ._diagnostics import (
        check_smooths,
        goodness_of_fit,
        influence,
        marginal_effects,
        overdispersion,
        proportional_odds,
    )
    from ._paths import Path, fit_path, glm_path
    from ._table import Table
    from .capi import get_include
else:

    def __getattr__(name):
        if name in ("capi", "plot"):
            return importlib.import_module(f".{name}", __name__)
        for module, names in _ON_USE.items():
            if name in names:
                return globals().setdefault(name, getattr(importlib.import_module(module, __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__version__ = "0.3.0"

__all__ = [
    "AliasingWarning",
    "Beta",
    "Binomial",
    "BoundaryWarning",
    "ConvergenceError",
    "Distributional",
    "ElasticNet",
    "Exponential",
    "Family",
    "Firth",
    "Fit",
    "Fits",
    "FractionalCountWarning",
    "GLMWarning",
    "Gamma",
    "Gaussian",
    "InputError",
    "Interval",
    "InverseGaussian",
    "Iteration",
    "Link",
    "MissingDataWarning",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Path",
    "PeaksWarning",
    "Poisson",
    "Power",
    "Quadratic",
    "QuasiBinomial",
    "QuasiPoisson",
    "RowsUnavailableError",
    "SeparationWarning",
    "Status",
    "Table",
    "Tweedie",
    "anova",
    "capi",
    "check_smooths",
    "contrast",
    "drop1",
    "fit",
    "fit_chunks",
    "fit_groups",
    "fit_many",
    "fit_path",
    "get_family",
    "get_include",
    "get_link",
    "glm",
    "glm_path",
    "goodness_of_fit",
    "influence",
    "load",
    "marginal_effects",
    "overdispersion",
    "plot",
    "proportional_odds",
    "scan",
    "step",
]
