"""Thousands of fits of one shape."""

__all__: list[str] = []
