"""The chunks of Dask arrays and frames, with the other arguments cut to match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import isnan
from typing import Any

from .._design.columns.vectors import check_length
from .._sources.dask import Partitions
from ..errors import InputError, import_extra
from . import is_dask
from .chunk import Chunk, Place, has_rows, rows_of


def _blocks(value: Any) -> list[Any]:
    """Blocks of whole rows."""
    if not hasattr(value, "rechunk"):
        # A full optimisation would also merge small partitions, in a way that depends on the columns chosen.
        return list(value.simplify().to_delayed(optimize_graph=False))
    return list(value.rechunk(dict.fromkeys(range(1, value.ndim), -1)).to_delayed().ravel())


def known_lengths(value: Any) -> tuple[int, ...] | None:
    return None if not hasattr(value, "rechunk") or isnan(value.shape[0]) else tuple(value.chunks[0])


def _gathered(*blocks: Any) -> Sequence[Any]:
    """Dask can tell a tuple's size, and so leaves it where it is."""
    return blocks


def _chunk(names: Sequence[str], constants: Mapping[str, Any], position: int, blocks: Sequence[Any]) -> Chunk:
    return Chunk({**constants, **dict(zip(names, blocks, strict=True))}, Place(f"partition {position}"))


def dask_chunks(arguments: Mapping[str, Any], threads: int | None, persist: bool | None) -> Partitions[Chunk]:
    """A Chunk for each partition of the first argument."""
    dask = import_extra("dask", "dask")
    cut = {name: value for name, value in arguments.items() if has_rows(value)}
    lead = next(iter(arguments))
    blocks, lengths = {lead: _blocks(cut[lead])}, known_lengths(cut[lead])
    for name, value in cut.items():
        if name == lead:
            continue
        own = _blocks(value) if is_dask(value) and (lengths is None or known_lengths(value) is None) else None
        if own is not None and len(own) == len(blocks[lead]):  # Their lengths are compared as they are read.
            blocks[name] = own
            continue
        if is_dask(value) and known_lengths(value) is None:
            raise InputError(
                f"{lead} has {len(blocks[lead])} partitions, but {name} has {len(own or ())}, of unknown lengths. "
                "Take both from one frame, or convert them with to_dask_array(lengths=True)."
            )
        lengths = lengths or dask.compute(*map(dask.delayed(len), blocks[lead]))
        check_length(value, name, sum(lengths))
        if is_dask(value):
            blocks[name] = _blocks(value.rechunk({0: lengths}))
        else:
            parts = (rows_of(value, *ends) for ends in pairwise(accumulate(lengths, initial=0)))
            blocks[name] = [dask.delayed(part, traverse=False) for part in parts]
    constants = {name: value for name, value in arguments.items() if name not in cut}
    gather = dask.delayed(_gathered, pure=False)
    partitions: Partitions[Any] = Partitions(
        [gather(*own) for own in zip(*blocks.values(), strict=True)], threads, persist
    )
    return partitions.numbered(partial(_chunk, tuple(blocks), constants))
