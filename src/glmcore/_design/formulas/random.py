"""The random effects of a formula, as lme4 writes them."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from ...errors import InputError
from .algebra import expand_tokens, random_groups
from .text import Expression


class RandomEffect(NamedTuple):
    group: tuple[Expression, ...]  # the factors whose combinations are its levels
    slope: Expression | None


def _effects(formula: str, tokens: list[str]) -> list[RandomEffect]:
    bar = tokens.index("|")
    is_independent = tokens[bar + 1 : bar + 2] == ["|"]
    effects = expand_tokens(formula, tokens[:bar])
    groups = expand_tokens(formula, tokens[bar + 1 + is_independent :])
    written = f"({' '.join(tokens).replace('| |', '||')})"
    if (
        "." in tokens
        or effects.offsets
        or groups.offsets
        or not (groups.terms and (effects.terms or effects.intercept))
    ):
        raise InputError(f"{written} is no random effect. Write (1 | g) for intercepts, or (x || g) for slopes too.")
    if any(len(term) > 1 for term in effects.terms):
        raise InputError(f"A slope in {written} is an interaction. Write a product of numbers as I(x * z).")
    slopes = [None] * effects.intercept + [effects.factors[k] for (k,) in effects.terms]
    if len(slopes) > 1 and not is_independent:
        raise InputError(
            f"{written} asks for correlated effects, and only independent ones can be fitted. Write it with ||, as "
            f"{written.replace(' | ', ' || ', 1)}, and centre the slopes' columns."
        )
    return [RandomEffect(tuple(groups.factors[k] for k in term), slope) for term in groups.terms for slope in slopes]


@lru_cache(maxsize=256)
def expand_random(formula: str) -> tuple[RandomEffect, ...]:
    """In the order written. One that is written twice counts once."""
    distinct: dict[tuple[frozenset[str], str | None], RandomEffect] = {}
    for tokens in random_groups(formula):
        for effect in _effects(formula, tokens):
            key = frozenset(factor.name for factor in effect.group), effect.slope and effect.slope.name
            distinct.setdefault(key, effect)
    return tuple(distinct.values())
