"""Penalised fits along a path."""

from ..penalties import ElasticNet, Firth, Quadratic
from .fitting import fit_path, glm_path
from .path import Path

__all__ = ["ElasticNet", "Firth", "Path", "Quadratic", "fit_path", "glm_path"]
