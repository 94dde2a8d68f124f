"""The responses of a Dask array: each block of columns is one task, and only its results travel."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate, pairwise
from operator import add
from typing import Any

from .._data.dask import Partitions
from ..errors import import_extra
from .columns import is_dask_array, read_columns
from .progress import Progress
from .responses import Responses
from .results import Results
from .running import Work


def _fit_block(shared: Responses, span: slice, work: Work, blocks: dict[str, Any]) -> list[Results]:
    part = shared.part(span, {name: read_columns(block, name) for name, block in blocks.items()})
    return [work(part, Progress(len(part.labels)))]


def run_on_dask(work: Work, batch: Responses, progress: Progress) -> Results:
    delayed = import_extra("dask", "dask").delayed
    Y = batch.matrices["y"]
    if Y.numblocks[0] > 1:
        Y = Y.rechunk({0: -1, 1: "auto" if Y.numblocks[1] == 1 else Y.chunks[1]})
    spans = [slice(*ends) for ends in pairwise(accumulate(Y.chunks[1], initial=0))]

    def blocks(matrix: Any) -> Any:
        if is_dask_array(matrix):
            return matrix.rechunk(Y.chunks).to_delayed().ravel()
        return [delayed(matrix[:, span], traverse=False) for span in spans]

    shared = batch.part(slice(None), {})
    control = batch.request.control
    shared.request = replace(batch.request, control=replace(control, threads=1))
    once = delayed(shared, traverse=False)
    cut = {name: blocks(matrix) for name, matrix in batch.matrices.items()}
    tasks = [
        delayed(_fit_block, pure=False)(once, span, work, {name: parts[k] for name, parts in cut.items()})
        for k, span in enumerate(spans)
    ]
    results = Results.joined(Partitions[list[Results]](tasks, control.threads).fold(add))
    progress.add(len(batch.labels))
    return results
