"""Comparing models, and testing their terms."""

from .contrasts import contrast
from .stepwise import step
from .tables import anova, drop1

__all__ = ["anova", "contrast", "drop1", "step"]
