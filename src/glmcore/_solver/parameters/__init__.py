"""The parameters of a family that are estimated beside the coefficients."""
