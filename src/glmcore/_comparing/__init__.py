"""Comparing models, and testing their terms."""

__all__: list[str] = []
