"""Families: the distribution of the response, each with a link."""

from .base import Family, Interval
from .continuous import Exponential, Gamma, Gaussian, InverseGaussian, Tweedie
from .discrete import Binomial, NegativeBinomial, Poisson, QuasiBinomial, QuasiPoisson
from .distributional import Beta, Distributional
from .multinomial import Multinomial
from .names import get_family
from .ordinal import Ordinal

__all__ = [
    "Beta",
    "Binomial",
    "Distributional",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Interval",
    "InverseGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Tweedie",
    "get_family",
]
