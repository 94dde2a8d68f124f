"""Naming a model's terms, and which of them marginality lets come and go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .._design.formulas.spelling import find_name
from .._design.schema import Term
from .._messages import listed, nearest
from .._results.fit import Fit
from ..errors import InputError


def read_terms(given: Any, argument: str, terms: Sequence[Term]) -> list[Term]:
    """The terms, in the model's order, that a name, a list of names or a Fit stands for, in any spelling."""
    names = given.terms if isinstance(given, Fit) else [given] if isinstance(given, str) else given
    if not isinstance(names, Iterable):
        raise InputError(f"{argument} must be a list of the names of terms, not {given!r}.")
    known = dict.fromkeys(term.name for term in terms)
    chosen = set()
    for name in map(str, names):
        if (found := find_name(name, known)) is None:
            raise InputError(
                f"{argument} names {name!r}, which is not a term of the model.{nearest(name, known)} "
                f"Give a list of names from {listed(known)}."
            )
        chosen.add(found)
    return [term for term in terms if term.name in chosen]


def _contains(term: Term, other: Term) -> bool:
    return term.part == other.part and other.factors < term.factors


def droppable(terms: Sequence[Term]) -> list[Term]:
    """The terms that no other contains."""
    products = [term for term in terms if len(term.factors) > 1]
    return [term for term in terms if not any(_contains(other, term) for other in products)]


def addable(absent: Sequence[Term]) -> list[Term]:
    """Those of the absent terms that contain no other."""
    return [term for term in absent if len(term.factors) == 1 or not any(_contains(term, t) for t in absent)]
