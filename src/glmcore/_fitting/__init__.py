"""The public functions that fit models."""
