"""Plots of a fit. Each returns its matplotlib figure, and imports matplotlib only then."""

from ._calibration import calibration
from ._coefficients import coefficients
from ._diagnostics import diagnostics
from ._effects import effects
from ._path import path
from ._rootogram import rootogram

__all__ = ["calibration", "coefficients", "diagnostics", "effects", "path", "rootogram"]
