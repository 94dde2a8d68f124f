"""Maxima on the edge of the valid means: by constrained Newton steps where they work, else along a barrier."""

from .barrier import follow_barrier
from .inside import become_valid, leave_edge, move_inside
from .newton import can_step_along, step_along_edge
from .touching import is_inside

__all__ = [
    "become_valid",
    "can_step_along",
    "follow_barrier",
    "is_inside",
    "leave_edge",
    "move_inside",
    "step_along_edge",
]
