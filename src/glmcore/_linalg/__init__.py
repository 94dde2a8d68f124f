"""Linear systems with an information matrix, in time that is linear in the levels of its eliminated factor."""
