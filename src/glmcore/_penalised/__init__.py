"""Penalised fits along a path."""

__all__: list[str] = []
