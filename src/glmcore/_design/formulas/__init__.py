"""The text of a formula as terms and expressions."""
