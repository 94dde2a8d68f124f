"""The fitted model as users see it."""
