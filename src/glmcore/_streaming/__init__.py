"""Fits of data that are never all in memory."""

__all__: list[str] = []
