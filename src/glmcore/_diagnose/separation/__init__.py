"""Maxima at infinity. `rows` and `classes` choose the suspects, `cone` finds the direction, by `programmes`.

This loads scipy.sparse, so import it when it is needed.
"""

from .classes import find_class_separation
from .rows import find_separation

__all__ = ["find_class_separation", "find_separation"]
