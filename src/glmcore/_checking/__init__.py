"""Checking one fitted model, and what it implies."""

__all__: list[str] = []
