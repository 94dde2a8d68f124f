"""Arrays, tables and formulas as column blocks, and all checks of input."""
