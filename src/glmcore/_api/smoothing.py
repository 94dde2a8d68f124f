"""Reading `method=`, and refusing what cannot go with smooths or random effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._design.schema import Prepared
from .._messages import choose
from .._optimise.smoothing import Smoothing
from ..errors import InputError
from ..families import Family, Gaussian

TERMS = "smooths or random effects"


def read_smoothing(family: Family, method: str | None, constraints: Sequence[Any], prepared: Prepared) -> Smoothing:
    """`constraints` are the caller's penalty and bounds."""
    schema = prepared.schema
    if not (groups := schema.shrunk):
        raise InputError(f"method says how to choose the strengths of {TERMS}, and the formula has none.")
    family._require_one_mean(f"A model with {TERMS}", "Use bs() or ns(), or a factor under a ridge penalty.")
    if any(each is not None for each in constraints):
        raise InputError(f"A model with {TERMS} chooses its own penalty, so it takes neither penalty= nor bounds=.")
    if prepared.rows.sampling_weights is not None:
        raise InputError(
            f"The strengths of {TERMS} rest on a likelihood, which sampling weights do not give. Use ns()."
        )
    if schema.absorbed_names and groups[-1].is_random:
        raise InputError("Random effects cannot go beside absorbed factors. Make those random too, or terms: C(firm).")
    needs_reml = bool(schema.absorbed_names) or schema.signs is not None
    if method is None:
        return Smoothing(groups, needs_reml or not groups[0].is_random or isinstance(family, Gaussian))
    is_restricted = choose("method", method, ("reml", "ml")) == "reml"
    if needs_reml and not is_restricted:
        raise InputError("Beside absorbed factors or a term with a shape, the only method is 'reml'.")
    return Smoothing(groups, is_restricted)
