"""Checking one fitted model, and what it implies."""

from .adequacy import goodness_of_fit, overdispersion
from .influence import influence
from .margins import marginal_effects
from .parallel_slopes import proportional_odds
from .smooths import check_smooths

__all__ = ["check_smooths", "goodness_of_fit", "influence", "marginal_effects", "overdispersion", "proportional_odds"]
