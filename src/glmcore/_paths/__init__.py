"""Penalised fits along a path."""

from .fitting import fit_path, glm_path
from .path import Path

__all__ = ["Path", "fit_path", "glm_path"]
