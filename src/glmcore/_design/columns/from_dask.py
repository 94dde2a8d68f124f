"""Dask's collections, and the shuffles that leave their rows in no fixed order."""

from __future__ import annotations

import re
from typing import Any

from ...errors import InputError

# The tasks that only a shuffle of a frame has: on disk, between workers, in the graph, and in a broadcast join.
_SHUFFLE_TASK = re.compile(r"(zpartd|shuffle-transfer|hash-join-transfer|group-\w*shuffle|inter-broadcastjoin)-")
SHUFFLE = "a shuffle (merge, groupby, sort_values, set_index or drop_duplicates)"
SHUFFLE_REMEDY = "call persist() on the frame before you take anything from it"


def is_dask(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "dask"


def count_shuffles(collection: Any) -> int:
    """The graph is searched and not the expression, since an array or a delayed value made from a frame has none."""
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return sum(_SHUFFLE_TASK.match(str(name)) is not None for name in names)


def refuse_shuffled(collection: Any, name: str) -> None:
    """For a collection that is about to be computed by itself, and matched with other rows by position."""
    if count_shuffles(collection):
        raise InputError(
            f"{name} comes from {SHUFFLE}, which gives its rows in another order each time, so they cannot be matched "
            f"with rows from elsewhere. Take all of the data from that one frame, or {SHUFFLE_REMEDY}."
        )
