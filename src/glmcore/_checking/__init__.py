"""Checking one fitted model, and what it implies."""

from .._table import Table

__all__ = ["Table"]
