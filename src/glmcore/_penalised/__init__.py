"""Penalised fits along a path."""

from ..penalties import ElasticNet, Firth, Quadratic

__all__ = ["ElasticNet", "Firth", "Quadratic"]
