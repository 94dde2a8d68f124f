"""The public functions that give one Fit. Paths, batches and comparisons are built on them."""
