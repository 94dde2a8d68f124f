"""Penalties and bounds.

`solve` is the door for one fit, `stages` for a path and `firth` for that penalty. A `descent` finds the minimum over
a working set of columns, and `screening` chooses those sets.
"""

from .firth import HeldFirth, check_firth, solve_firth
from .solve import solve_penalised
from .task import Bounds, Task

__all__ = ["Bounds", "HeldFirth", "Task", "check_firth", "solve_firth", "solve_penalised"]
