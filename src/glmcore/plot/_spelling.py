"""The short names by which a plot finds a smooth or a random term."""

from __future__ import annotations

import re
from typing import Any

from .._design.schema import Schema

_OPTIONS = re.compile(r",\w+=.*")


def full_name(schema: Schema, typed: Any) -> Any:
    """The one shrunk term that this spells with other spacing, or without its options. Otherwise what was typed."""
    wanted = "".join(str(typed).split())
    tight = {each.term: "".join(each.term.split()) for each in schema.shrunk}
    found = [name for name, own in tight.items() if own in (wanted, f"({wanted})")]
    found = found or [name for name, own in tight.items() if _OPTIONS.sub(")", own) == wanted]
    is_variable = any(variable.name == typed for variable in schema.variables) if isinstance(typed, str) else False
    return found[0] if len(found) == 1 and not is_variable else typed
