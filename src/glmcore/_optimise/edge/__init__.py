"""Maxima on the edge of the valid means: by constrained Newton steps where they work, else along a barrier."""

from .barrier import follow_barrier, follow_path
from .inside import become_valid, leave_edge, move_inside
from .newton import can_step_along, step_along_edge

__all__ = [
    "become_valid",
    "can_step_along",
    "follow_barrier",
    "follow_path",
    "leave_edge",
    "move_inside",
    "step_along_edge",
]
