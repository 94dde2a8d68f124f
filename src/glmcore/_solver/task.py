"""What every solver is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .._sources.source import Source
from ..families import Family
from .control import Control
from .solve import no_bad_values


@dataclass(slots=True, eq=False)
class Task:
    """A model's rows, and how to iterate. The fields are the arguments of `solve`."""

    source: Source
    family: Family
    control: Control
    predictors: int = 1
    explain: Callable[[], None] = no_bad_values
