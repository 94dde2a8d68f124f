"""The formulas of `zero=`, `hurdle=` and `dispersion=`, which have only a right side."""

from __future__ import annotations

from typing import Any

from ...errors import InputError
from .algebra import expand_absorbed
from .random import expand_random
from .text import find_tilde


def right_side(part: str, given: Any) -> str:
    """What follows the tilde, which may be left out."""
    if not isinstance(given, str):
        raise InputError(
            f"{part}= must be a formula such as '~ z' or '~ 1', not a {type(given).__name__}. For arrays, use fit."
        )
    tilde = find_tilde(given)
    if tilde > 0 and given[:tilde].strip():
        raise InputError(f"{part}={given!r} has a left side. Give only the terms, as in {part}={given[tilde:]!r}.")
    if not (right := given[tilde + 1 :].strip()):
        raise InputError(f"{part}={given!r} has no terms. For a constant, give {part}='~ 1'.")
    return right


def refuse_bars(formula: str, model: str) -> None:
    """In any formula of a `model` in parts."""
    if expand_random(formula):
        raise InputError(f"The {model} takes no random effects. Write the groups as a factor, under a ridge penalty.")
    if expand_absorbed(formula).terms:
        raise InputError(
            f"The {model} takes no absorbed factors, so {formula!r} cannot have a |. Write them as terms, such as "
            "C(firm). The terms of another part go in its keyword, as in zero='~ z'."
        )
