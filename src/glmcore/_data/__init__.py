"""Who supplies ranges of rows to the kernel, and how their sums are added."""
