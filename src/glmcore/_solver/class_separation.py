"""Separation of a multinomial response."""

from .separation import find_separation as find_class_separation

__all__ = ["find_class_separation"]
