"""Where the rows are: in memory, in files or on Dask. Nothing outside this folder asks which.

A `Dataset` is the caller's data with its schema. Its `Source` takes passes over `Piece`s, whose columns are in a
`Basis`. `reading/` cuts lazy data into chunks, and `streaming/` makes a dataset of those.
"""
