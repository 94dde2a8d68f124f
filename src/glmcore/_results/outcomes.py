"""How a fit that is not an ordinary maximum says so."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from .._design.schema import Schema
from .._diagnose.shape import has_one_peak
from .._messages import listed
from .._optimise.estimate import Estimate
from .._optimise.smoothing import with_positions
from .._types import Mask
from ..errors import AliasingWarning, BoundaryWarning, GLMWarning, PeaksWarning, SeparationWarning, warn
from .parts import limits_in_words


def _cure(estimate: Estimate) -> str:
    if estimate.strengths is not None:
        return "make a factor among them a random effect"
    if estimate.penalised is not None:
        return "penalise them too"
    has_firth = estimate.family.name in ("binomial", "poisson") and not np.isfinite(estimate.family._model.etas).any()
    has_firth &= estimate.absorbed is None
    return f"use penalty=glmcore.{'Firth()' if has_firth else 'ElasticNet(alpha, l1_ratio=0)'}"


def _baselines(estimate: Estimate, schema: Schema) -> Iterator[str]:
    """A separated baseline has no coefficient to name: the intercept and every other level diverge in its place."""
    from .variables import baseline  # which loads the formulas

    assert estimate.separation is not None
    separated = estimate.layout.in_predictors(estimate.separated)
    if not schema.intercept or estimate.separation.rows == estimate.nobs * len(separated):  # no baseline would help
        return
    separated = (separated | estimate.layout.in_predictors(estimate.aliased))[separated[:, 0]]
    terms = {term.name: term for term in schema.terms if separated[:, term.columns].all(axis=1).any()}
    for variable in schema.variables:
        for term in (terms[name] for name in variable.terms if name in terms):
            if absent := baseline(schema, variable, term):
                yield (
                    f" The cause may be the baseline level {listed(absent)} of {variable.name!r}: choose another, "
                    "with C(..., base=...) or by the order of the levels."
                )


def outcomes(estimate: Estimate, schema: Schema, classes: Any) -> Iterator[tuple[str, type[GLMWarning]]]:
    """A sentence or two for each, with its kind of warning."""

    def named(mask: Mask) -> str:
        names = estimate.layout.names(schema.names, classes)
        by_name = estimate.layout.shaped(mask).reshape(len(names), -1)
        return listed(names[j] for j in np.flatnonzero(by_name.any(axis=1)).tolist())

    if estimate.aliasing is not None:
        others = "earlier columns" if estimate.absorbed is None else "the absorbed factors or earlier columns"
        others += " (for the mean and the dispersion, among the positive responses)" * (
            "hurdle" in estimate.family.parts
        )
        yield f"Aliased with {others}, and so not estimated: {named(estimate.aliased)}.", AliasingWarning
    if estimate.separation is not None and len(estimate.family.parts) > 1:
        yield (
            f"The likelihood has no finite maximum. The coefficients of {named(estimate.separated)} diverge, and the "
            f"other results are their limits. {' '.join(limits_in_words(estimate, schema))}",
            SeparationWarning,
        )
    elif estimate.separation is not None and estimate.separated.any():  # Absorbed levels alone are only counted.
        count = estimate.separation.rows
        effect = {
            "number": f"fitting exactly {count:,} of the rows, whose response is 0",
            "binomial": f"fitting exactly {count:,} of the rows, whose outcome they separate",
        }.get(estimate.family.response, f"giving probability 0 to {count:,} of the pairs of a row and a class")
        yield (
            f"The likelihood has no finite maximum. The coefficients of {named(estimate.separated)} diverge, {effect}. "
            "The other results are their limits. For finite estimates, merge or drop those columns, or "
            f"{_cure(estimate)}.{''.join(islice(_baselines(estimate, schema), 3))}",
            SeparationWarning,
        )
    if estimate.strengths is not None and estimate.strengths.is_vanishing.any():
        is_vanishing = estimate.strengths.is_vanishing
        terms = [group.name for group, own in with_positions(schema.shrunk) if is_vanishing[own].any()]
        yield (
            f"{listed(terms)} can fit the response, or separate its outcomes, all but exactly. No strength is best, "
            "and the errors and tests mean little. Drop a term, or lower a smooth's k.",
            SeparationWarning,
        )
    if estimate.boundary:
        doubt = "" if has_one_peak(estimate.family) else " The likelihood is not concave: a higher maximum may exist."
        yield (
            f"The maximum lies on the edge of the means that the link {estimate.family.link.name} may give, so there "
            "are no standard errors. A link that cannot leave the valid means, such as the canonical one, avoids this."
            + doubt,
            BoundaryWarning,
        )
    if estimate.peaks > 1 and len(estimate.family.parts) > 1:
        yield (
            f"The likelihood has at least {estimate.peaks} local maxima, which put some rows down to different parts. "
            "This is the highest that was found, but a higher one may exist. Look for outlying rows, or give the parts "
            "after the mean fewer terms.",
            PeaksWarning,
        )
    elif estimate.peaks > 1:
        yield (
            f"The likelihood has at least {estimate.peaks} local maxima under the link {estimate.family.link.name}. "
            "This is the highest that was found, but a higher one may exist. Look for outlying rows, try other values "
            "of `start`, or use the canonical link, which has one maximum.",
            PeaksWarning,
        )


def warn_of_outcomes(estimate: Estimate, schema: Schema, classes: Any) -> None:
    if estimate.peaks > 1 or not estimate.is_regular or estimate.strengths is not None:
        for message, category in outcomes(estimate, schema, classes):
            warn(message, category)
