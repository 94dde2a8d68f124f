"""Exact fits to rows that are never all in one place: files, lazy frames, Dask, and the caller's own chunks.

A `Chunk` is some of the caller's rows; a `Plan` reads it as a `ColumnBatch`. The first pass draws a sample that shows
every level, the plan learns the schema from it, and each later pass encodes the batches for the kernel.
"""
