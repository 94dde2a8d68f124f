"""Penalties and bounds."""

from .firth import HeldFirth, check_firth, solve_firth
from .solve import Bounds, Task, solve_penalised

__all__ = ["Bounds", "HeldFirth", "Task", "check_firth", "solve_firth", "solve_penalised"]
