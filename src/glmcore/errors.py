"""The errors and warnings by which a fit says why it is not an ordinary maximum."""

from __future__ import annotations

import os
import sys
import warnings
from importlib import import_module
from types import FrameType, ModuleType

from ._types import Floats

_PACKAGE = os.path.dirname(__file__) + os.sep


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """No maximum was reached. `coef` holds the last iterate and `n_iter` the steps taken."""

    def __init__(self, message: str, coef: Floats | None = None, n_iter: int = 0) -> None:
        super().__init__(message)
        self.coef = coef
        self.n_iter = n_iter


class NoPeakError(ConvergenceError):
    """A likelihood in parts has no proper peak. A comparison of models goes on without such a one."""


class RowsUnavailableError(RuntimeError):
    """A result needs the training rows, and they have changed or were left behind."""


class GLMWarning(UserWarning):
    """The base of every warning that glmcore gives."""


class AliasingWarning(GLMWarning):
    """Some columns depend on earlier ones, so their coefficients are not estimable."""


class SeparationWarning(GLMWarning):
    """The likelihood has no finite maximum, so the fit is its limit."""


class BoundaryWarning(GLMWarning):
    """The maximum lies on the edge of the valid means."""


class PeaksWarning(GLMWarning):
    """The likelihood has several local maxima, so the highest that was found may not be the highest."""


class MissingDataWarning(GLMWarning):
    """Incomplete rows were left out."""


class FractionalCountWarning(GLMWarning):
    """A binomial or Poisson count is not whole, so the model's own standard errors may be far off."""


def callers_frame() -> tuple[FrameType, int]:
    """The first frame of the call stack that lies outside this package, and its level for a warning."""
    level = 1
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level = level + 1
        frame = frame.f_back
    return frame, level


def warn(message: str, category: type[GLMWarning]) -> None:
    warnings.warn(message, category, stacklevel=callers_frame()[1])


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(f"This needs {module}. Install it with the '{extra}' extra: glmcore[{extra}]") from error
