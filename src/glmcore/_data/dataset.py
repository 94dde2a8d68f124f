"""The caller's data, once their columns are known."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from .._design.blocks import Rows
from .._design.checks import explain_bad_values
from .._design.counts import has_fractions
from .._design.schema import Coverage, Prepared
from .._types import Indices
from ..families import Family
from ..families.base import read_rng
from .basis import Basis
from .piece import Piece
from .reading import is_lazy
from .source import InMemory, Source

if TYPE_CHECKING:
    from .cluster_ids import Clusters

T = TypeVar("T")
# A result for each row of a dataset in memory, from its share of some arguments and of the columns to keep, if any.
RowTask = Callable[["Dataset", Mapping[str, Any], Mapping[str, Any] | None], Any]


class Wanted(NamedTuple):
    """What the model needs of its data."""

    family: Family
    missing: str
    coverage: Coverage | None
    threads: int | None


def _selected(columns: Indices, piece: Piece) -> Rows:
    return piece.rows.select(columns)


def with_columns(source: Source, basis: Basis, columns: Indices) -> Source:
    """The rows with only these columns, given in increasing order. Nothing is copied."""
    return source.transform(basis, partial(_selected, columns))


@dataclass(slots=True, eq=False)
class Dataset:
    """This class has all rows in memory. Its subclass has them in chunks, and then `prepared` holds only a sample."""

    prepared: Prepared
    source: Source
    checks_itself: bool = False  # whether every pass proves by itself that the rows have not changed

    @classmethod
    def of(cls, prepared: Prepared, threads: int | None = None) -> Self:
        return cls(prepared, InMemory(prepared.rows, threads))

    @property
    def lengths(self) -> list[int] | None:
        """Of the chunks, if the rows came in any."""
        return None

    @property
    def without_terms(self) -> Source | None:
        """The same rows with only the intercept, if they are cheaper to read."""
        return None

    @staticmethod
    def is_lazy(new_data: Any) -> bool:
        """Whether a model of these data predicts those a chunk at a time."""
        return is_lazy(new_data)

    def whole(self, wanted: str, remedy: str = "") -> Prepared:
        """All rows at once, or an error."""
        return self.prepared

    def explain(self, family: Family) -> None:
        """Raise the error that names any bad value."""
        explain_bad_values(self.prepared, family)

    def has_fractions(self, family: Family) -> bool:
        """Whether some count is not whole."""
        return has_fractions(self.prepared.rows, family)

    def with_terms(self, terms: Collection[str], basis: Basis) -> Self:
        from .._design.selection import select_terms

        prepared, columns = select_terms(self.prepared, terms, whole=self.source.is_at_hand)
        if columns is None:
            return self.of(prepared, self.source.threads)
        return replace(self, prepared=prepared, source=with_columns(self.source, basis, columns))

    def reduce(self, task: Callable[[Prepared, int | None], T], combine: Callable[[T, T], T]) -> T:
        """As `Source.reduce`, for a task that needs the rows' variables. It is also told how many threads it has."""
        return task(self.prepared, self.source.threads)

    def per_row(self, wanted: str, task: RowTask, arguments: Mapping[str, Any], keep: Sequence[str] | None) -> Any:
        """The task's result for all rows, which is lazy if they come in chunks."""
        if keep is None:
            return task(self, arguments, None)
        from .training_table import training_table

        table = training_table(self.prepared, "keep")
        return task(self, arguments, {name: table.series(name) for name in keep})

    def uniforms(self, rng: Any) -> Any:
        """A random number for each row, as an argument of `per_row`."""
        return read_rng(rng).random(self.source.n)

    def clusters(self, ways: Sequence[tuple[Any, str]]) -> Clusters:
        from .cluster_ids import ClustersInMemory

        return ClustersInMemory(self.prepared, self.source, ways)
