"""The names of terms and coefficients, found from other spellings of them, such as the formula's own."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress

from .text import closing, parse

_OPENING = re.compile(r"(?<![\w.])[^\W\d][\w.]*\(|\{")


def respelt(text: str, names: Collection[str]) -> str:
    """The text with each call spaced and quoted as it is in the names: `ns(x,df=3)[1]` becomes `ns(x, df=3)[1]`."""
    end = 0
    while opening := _OPENING.search(text, end):
        start, end = opening.span()
        with suppress(SyntaxError):  # A label may hold any bracket.
            typed = text[start : closing(text, end - 1)]
            tidy = parse(typed, typed).name
            spellings = typed, tidy.replace("^", "**"), tidy.replace("**", "^"), tidy
            found = next((word for word in spellings if any(word in name for name in names)), typed)
            text = text[:start] + found + text[start + len(typed) :]
            end = start + len(found)
    return text


def _factors(name: str) -> list[str]:
    return sorted(factor.strip() for factor in re.split(":|%in%", name.replace("`", "")))


def find_name(typed: object, names: Collection[str]) -> str | None:
    """The one name that this spells, with its factors in any order, if there is one."""
    if not isinstance(typed, str):
        return None
    if typed in names:
        return typed
    factors = _factors(respelt(typed, names))
    found = {name for name in names if _factors(name) == factors}
    return found.pop() if len(found) == 1 else None
