"""What every check asks of its argument."""

from __future__ import annotations

from .._results.fit import Fit
from ..errors import InputError


def require_fit(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"fit must be the result of glmcore.fit or glmcore.glm, not a {type(fit).__name__}.")
    return fit
