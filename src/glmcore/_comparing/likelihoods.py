"""Whether two fits' likelihoods may be compared."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._data.piece import Piece
from .._results.fit import Fit
from .._types import Floats
from ..errors import InputError
from ..families import Family

SAME_OFFSET = 1e-9  # between two sums over the rows, which may come in another order


def family_settings(family: Family, estimated: bool) -> tuple[object, ...]:
    model = None if estimated else family._kernel_family()
    link = family.link
    return type(family), family.parts, model, type(link), link.name, getattr(link, "parameter", None)


def _agree_in_any_order(first: Fit, second: Fit) -> bool:
    """Whether the fits have the same response, weights and offset, where one has no fixed order to compare them in."""
    sources = [fit._training.dataset.source for fit in (first, second) if fit._training is not None]
    if len(sources) < 2 or all(source.repeats_exactly for source in sources):
        return False
    from .._data.streaming.moments import response_moments

    one, other = (fit._rows("anova").source().reduce(fit._estimate.basis, response_moments) for fit in (first, second))
    return first.classes == second.classes and one.difference(other) is None


def _offset_sums(part: str, family: Family, piece: Piece) -> Floats:
    """The products of that part's offset with itself, the response and a key for each row's place in its piece."""
    rows = piece.rows
    assert rows.y is not None
    live = np.flatnonzero(rows.total_weights() > 0)
    offset = rows.design.offsets[family.parts.index(part) - 1]
    values = np.zeros(len(live)) if offset is None else offset[live].astype(float)
    return np.array([values, rows.y[live], np.cos(np.arange(len(live)))]) @ values


def _check_later_offsets(first: Fit, second: Fit) -> None:
    """No fingerprint covers them. Places count only where both sources keep their order."""
    fits = (first, second)
    sources = [fit._rows("anova").dataset.source for fit in fits]
    compared = slice(None if all(source.repeats_exactly for source in sources) else -1)
    for part in [part for part in first.family.parts[1:] if part in second.family.parts]:
        one, other = (
            source.reduce(fit._estimate.basis, partial(_offset_sums, part, fit.family))[compared]
            for fit, source in zip(fits, sources, strict=True)
        )
        if not np.allclose(one, other, SAME_OFFSET, SAME_OFFSET * one[0]):
            raise InputError(f"The fits have different offsets in {part}=. Give both the same, or compare them by AIC.")


def check_same_rows(first: Fit, second: Fit) -> None:
    one = first._estimate
    other = second._estimate
    trainings = [fit._rows("A comparison of fits") for fit in (first, second)]
    if one.nobs != other.nobs:
        raise InputError(
            f"The fits use different rows: {one.nobs:,} and {other.nobs:,} of them. If missing values are the cause, "
            "drop the incomplete rows first and fit both models to what is left."
        )
    if one.fingerprints[1] != other.fingerprints[1] and not _agree_in_any_order(first, second):
        if trainings[0].dataset.lengths != trainings[1].dataset.lengths:
            raise InputError(
                "The fits read their rows in different pieces, as from memory and from files, so the rows cannot be "
                "matched, even if they are the same. Fit both models to the same object, or compare them by AIC."
            )
        raise InputError(
            "The fits use different rows: their response, weights or offset differ, in value or in order. "
            "Fit both models to the same data."
        )
    _check_later_offsets(first, second)


def check_comparable(first: Fit, second: Fit) -> None:
    """Refuse fits of different data or of different families."""
    check_same_rows(first, second)
    one = first._estimate
    other = second._estimate
    estimated = bool(one.family_parameters)
    if estimated != bool(other.family_parameters) and type(one.family) is type(other.family):
        raise InputError("One fit estimates the family's parameter and the other is given it. Treat both alike.")
    if family_settings(one.family, estimated) != family_settings(other.family, estimated):
        raise InputError(
            f"The fits have different families or links: {one.family!r} and {other.family!r}. Compare by AIC."
        )
