"""Parts that are Dask's partitions, on its local scheduler or on the active client's cluster."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial, reduce
from operator import attrgetter
from typing import Any, TypeVar

from .._host.memory import is_easily_held
from ..errors import import_extra
from .chunks import Parts

T = TypeVar("T")
U = TypeVar("U")
BRANCHES = 16  # of the tree that adds the sums


def _combined(combine: Callable[[U, U], U], first: U, *others: U) -> U:
    """Dask may run a task twice, so its inputs must stay as they are."""
    return reduce(combine, others, deepcopy(first))


def _is_on_cluster() -> bool:
    distributed = sys.modules.get("distributed")
    scheduler = import_extra("dask.base", "dask").get_scheduler()
    return distributed is not None and isinstance(getattr(scheduler, "__self__", None), distributed.Client)


def _size(value: Any) -> int:
    if is_dataclass(value):
        return sum(_size(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, tuple | dict):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return int(12 * value.nnz if hasattr(value, "nnz") else getattr(value, "nbytes", 0))


@dataclass(frozen=True)
class _Held:
    """It tells Dask its size. Otherwise the scheduler would think it cheap to move, and no use to spill."""

    item: Any

    def __sizeof__(self) -> int:
        return _size(self.item)


@dataclass(frozen=True)
class Partitions(Parts[T]):
    """Item i is steps[i][-1](...steps[i][0](blocks[i])), all in one task. `persist` is the caller's choice, if any."""

    blocks: Sequence[Any]  # Delayed
    threads: int | None = None
    persist: bool | None = None
    steps: Sequence[tuple[Callable[[Any], Any], ...]] = ()
    rereads: bool = True
    repeats_exactly: bool = True

    def _then(self, changes: Sequence[Callable[[T], U]]) -> Partitions[U]:
        steps = [(*earlier, change) for earlier, change in zip(self.steps or [()] * len(changes), changes, strict=True)]
        return Partitions(self.blocks, self.threads, self.persist, steps, self.rereads, self.repeats_exactly)

    def map(self, change: Callable[[T], U]) -> Partitions[U]:
        return self._then([change] * len(self.blocks))

    def numbered(self, change: Callable[[int, T], U]) -> Partitions[U]:
        return self.paired(change, range(len(self.blocks)))

    def paired(self, change: Callable[[Any, T], U], notes: Sequence[Any]) -> Partitions[U]:
        return self._then([partial(change, note) for note in notes])

    def delayed(self) -> list[Any]:
        """The items as Dask's own lazy values."""
        if not self.steps:
            return list(self.blocks)
        delayed = import_extra("dask", "dask").delayed
        pairs = zip(self.steps, self.blocks, strict=True)
        return [delayed(partial(_glmcore_pass, steps), pure=False)(block) for steps, block in pairs]

    def _run(self, how: str, values: Sequence[Any]) -> Any:
        options = {} if self.threads is None or _is_on_cluster() else {"num_workers": self.threads}
        return getattr(import_extra("dask", "dask"), how)(*values, optimize_graph=False, **options)

    def fold(self, combine: Callable[[T, T], T]) -> T:
        """The tree's root is here, since every further level costs a turn of the scheduler."""
        level = self.delayed()
        node = import_extra("dask", "dask").delayed(partial(_combined, combine), pure=False)
        while len(level) > BRANCHES:
            level = [node(*level[start : start + BRANCHES]) for start in range(0, len(level), BRANCHES)]
        return reduce(combine, self._run("compute", level))  # type: ignore[no-any-return]

    def kept(self, size: float | None, *, files_too: bool = False) -> Partitions[T]:
        if not ((_is_on_cluster() or is_easily_held(size)) if self.persist is None else self.persist):
            return self
        blocks = self._run("persist", self.map(_Held).delayed())
        return replace(self, blocks=blocks, steps=[(attrgetter("item"),)] * len(blocks), rereads=False)

    def __iter__(self) -> Iterator[T]:
        # Items that follow a shuffle are all made by one run of it, since each run may share out the rows differently.
        items = self.delayed() if self.repeats_exactly else self._run("persist", self.delayed())
        return (self._run("compute", [item])[0] for item in items)

    def least_count(self) -> int:
        return len(self.blocks)


def _glmcore_pass(steps: Sequence[Callable[[Any], Any]], item: Any) -> Any:
    """Dask's dashboard shows this name."""
    for step in steps:
        item = step(item)
    return item
