"""The chunks of Dask arrays and frames, with the other arguments cut to match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise, starmap
from math import isnan
from typing import Any

from ..._design.columns.from_dask import SHUFFLE, SHUFFLE_REMEDY, count_shuffles, is_dask
from ..._design.columns.vectors import check_length
from ...errors import InputError, import_extra
from ..dask import Partitions
from .chunk import Chunk, Place, has_rows, rows_of


def _is_frame(value: Any) -> bool:
    """A series counts as one."""
    return is_dask(value) and not hasattr(value, "rechunk")


def _blocks(value: Any) -> list[Any]:
    """Blocks of whole rows."""
    if _is_frame(value):
        # A full optimisation would also merge small partitions, in a way that depends on the columns chosen.
        return list(value.simplify().to_delayed(optimize_graph=False))
    array = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    # Fusing tasks would give each array its own copy of a shuffle's last step.
    return list(array.to_delayed(optimize_graph=not count_shuffles(array)).ravel())


def known_lengths(value: Any) -> tuple[int, ...] | None:
    return None if not hasattr(value, "rechunk") or isnan(value.shape[0]) else tuple(value.chunks[0])


def _gathered(*blocks: Any) -> Sequence[Any]:
    """Dask can tell a tuple's size, and so leaves it where it is."""
    return blocks


def _extended(gathered: Sequence[Any], *blocks: Any) -> Sequence[Any]:
    return (*gathered, *blocks)


def _as_one_query(frames: Sequence[Any]) -> list[Any]:
    """A tuple of the frames' blocks for each partition. Simplified together, they share their reads and shuffles."""
    options = {"meta": frames[0]._meta, "enforce_metadata": False, "align_dataframes": False}
    map_partitions = import_extra("dask.dataframe", "dask").map_partitions
    return _blocks(map_partitions(_gathered, *(frame.clear_divisions() for frame in frames), **options))


def _shuffled_apart(names: Sequence[str]) -> InputError:
    return InputError(
        f"The rows of {' and '.join(names)} cannot be matched: {SHUFFLE} gives them in another order each time, and "
        "they do not come out of the same one. Give columns of one Dask frame, or slices of one array made from it, "
        f"or {SHUFFLE_REMEDY}."
    )


def _cut_to_match(cut: Mapping[str, Any], own: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """Each argument in blocks as long as the first one's. `own` has the blocks that Dask's arguments came in."""
    dask = import_extra("dask", "dask")
    lead, *others = cut
    blocks = {lead: own[lead]}
    lengths = known_lengths(cut[lead])
    for name in others:
        value = cut[name]
        is_unmeasured = name in own and known_lengths(value) is None
        if name in own and (lengths is None or is_unmeasured) and len(own[name]) == len(own[lead]):
            blocks[name] = own[name]  # Their lengths are compared as they are read.
            continue
        if is_unmeasured:
            raise InputError(
                f"{lead} has {len(own[lead])} partitions, but {name} has {len(own[name])}, of unknown lengths. "
                "Take both from one frame, or convert them with to_dask_array(lengths=True)."
            )
        lengths = lengths or dask.compute(*map(dask.delayed(len), own[lead]))
        check_length(value, name, sum(lengths))
        if name in own:
            blocks[name] = own[name] if known_lengths(value) == lengths else _blocks(value.rechunk({0: lengths}))
        else:
            parts = (rows_of(value, *ends) for ends in pairwise(accumulate(lengths, initial=0)))
            blocks[name] = [dask.delayed(part, traverse=False) for part in parts]
    return blocks


def _chunk(names: Sequence[str], constants: Mapping[str, Any], position: int, blocks: Sequence[Any]) -> Chunk:
    return Chunk({**constants, **dict(zip(names, blocks, strict=True))}, Place(f"partition {position}"))


def _count_shared_shuffles(cut: Mapping[str, Any], own: Mapping[str, list[Any]]) -> int:
    """The number of shuffles behind the first argument. Every other must have as many."""
    lead, *others = cut
    shuffles = count_shuffles(own[lead][0])
    for name in others:
        if shuffles != (count_shuffles(own[name][0]) if name in own else 0):
            raise _shuffled_apart([lead, name])
    return shuffles


def _by_partition(cut: Mapping[str, Any], blocks: Mapping[str, list[Any]]) -> tuple[list[str], list[Any]]:
    """The arguments' names, and for each partition a delayed tuple of their blocks in that order."""
    delayed = import_extra("dask", "dask").delayed
    frames = [name for name in cut if _is_frame(cut[name])]
    if len(frames) < 2:
        return list(blocks), list(starmap(delayed(_gathered, pure=False), zip(*blocks.values(), strict=True)))
    others = [name for name in cut if name not in frames]
    columns = [_as_one_query([cut[name] for name in frames]), *(blocks[name] for name in others)]
    return frames + others, list(starmap(delayed(_extended, pure=False), zip(*columns, strict=True)))


def dask_chunks(arguments: Mapping[str, Any], threads: int | None, persist: bool | None) -> Partitions[Chunk]:
    """A Chunk for each partition of the first argument."""
    cut = {name: value for name, value in arguments.items() if has_rows(value)}
    own = {name: _blocks(value) for name, value in cut.items() if is_dask(value)}
    # The arguments come out of the same shuffles if each has as many as all have together.
    shuffles = _count_shared_shuffles(cut, own)
    names, gathered = _by_partition(cut, _cut_to_match(cut, own))
    if count_shuffles(gathered[0]) > shuffles:
        raise _shuffled_apart(list(cut))
    constants = {name: value for name, value in arguments.items() if name not in cut}
    partitions: Partitions[Any] = Partitions(gathered, threads, persist, repeats_exactly=not shuffles)
    return partitions.numbered(partial(_chunk, tuple(names), constants))
