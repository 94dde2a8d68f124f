"""From checked rows to a Fit, wherever the rows are: what was asked for, the call of the solver, and the warnings."""
