"""Penalties and bounds.

`solve` is the door for one fit, and `stages` for a path.
A `descent` finds the minimum over a working set of columns, and `screening` chooses those sets.
"""

from .firth import FirthSearch, check_firth
from .solve import solve_penalised
from .terms import Bounds

__all__ = ["Bounds", "FirthSearch", "check_firth", "solve_penalised"]
