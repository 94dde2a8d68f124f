"""A random search for fits that are wrong. Run `python -m fuzz --help` from the project's root."""
