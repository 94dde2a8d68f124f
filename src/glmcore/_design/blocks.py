"""The model matrix, held as blocks of columns that refer to the caller's arrays.

The kernel reads every array here in place: any stride, in native byte order, of a Boolean or
integer type, float32 or float64. Nothing here checks values.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from .._kernel import kernel
from .._types import Array, Floats, Indices, Mask
from ..errors import InputError
from .pieces import Pieces

RowIndex: TypeAlias = "slice | Indices"
CHUNK = 1 << 18
_MOST_ABSORBED = 2**31 - 1  # rows or levels, which are numbered in 32 bits
# The log of no exposure. It gives a mean of exactly 0, and is finite since the kernel takes infinity for a bad value.
LOG_OF_ZERO = -1e300


def row_chunks(n: int, width: int = 1, most: int = CHUNK) -> Iterator[slice]:
    """Ranges of rows that each hold a bounded number of values."""
    step = max(1, most // max(width, 1))
    return (slice(start, start + step) for start in range(0, n, step))


def some(array: Array | None, rows: RowIndex | Mask) -> Array | None:
    return None if array is None else array[rows]


def _times(matrix: Array, by: Array | None) -> Floats:
    return np.asarray(matrix if by is None else matrix * by[:, None].astype(float), dtype=float)


@dataclass(slots=True, eq=False)
class Numeric:
    """The given `columns` of a two-dimensional array, or all of them."""

    is_dense: ClassVar[bool] = True
    is_factor: ClassVar[bool] = False
    is_spline: ClassVar[bool] = False

    values: Array
    columns: Indices | None = None

    @property
    def width(self) -> int:
        return int(self.values.shape[1] if self.columns is None else len(self.columns))

    def select(self, columns: Indices) -> Numeric:
        if np.array_equal(columns, np.arange(self.width)):
            return self
        return Numeric(self.values, columns if self.columns is None else self.columns[columns])

    def take(self, rows: RowIndex) -> Numeric:
        if isinstance(rows, slice) or not self.values.flags.c_contiguous:
            return Numeric(self.values[rows], self.columns)
        return Numeric(self.values.take(rows, axis=0), self.columns)  # faster, but it copies other layouts whole

    def matrix(self) -> Floats:
        return _times(self.values if self.columns is None else self.values[:, self.columns], None)


@dataclass(slots=True, eq=False)
class Indicators:
    """Column j is (codes == columns[j]) * by: a factor, an interaction's cells, or a slope per level.

    Codes lie in range(n_levels), except at skipped rows. The kernel keeps a slot for every level, so
    `n_levels` should not be far above the number in use. A level without a column is a baseline.
    """

    is_dense: ClassVar[bool] = False
    is_factor: ClassVar[bool] = True
    is_spline: ClassVar[bool] = False

    codes: Array
    n_levels: int
    columns: Indices
    by: Array | None = None
    group: str = ""  # of a random effect. Those of one group have the same codes, and are eliminated together.

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def n_slots(self) -> int:
        return self.n_levels

    def select(self, columns: Indices) -> Indicators:
        return replace(self, columns=self.columns[columns])

    def take(self, rows: RowIndex) -> Indicators:
        return replace(self, codes=self.codes[rows], by=some(self.by, rows))

    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        n = len(self.codes)
        values = np.ones(n) if self.by is None else self.by.astype(float)
        codes = self.codes.astype(np.intp).clip(0, self.n_levels - 1)
        return csr_array((values, codes, np.arange(n + 1)), shape=(n, self.n_levels))[:, self.columns]


@dataclass(slots=True, eq=False)
class Contrasts:
    """Column j is table[codes, j] * by: a factor under any coding other than indicators."""

    is_dense: ClassVar[bool] = True
    is_factor: ClassVar[bool] = True
    is_spline: ClassVar[bool] = False

    codes: Array
    table: Floats
    by: Array | None = None

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    def select(self, columns: Indices) -> Contrasts:
        return replace(self, table=self.table[:, columns])

    def take(self, rows: RowIndex) -> Contrasts:
        return replace(self, codes=self.codes[rows], by=some(self.by, rows))

    def matrix(self) -> Floats:
        return _times(self.table.take(self.codes.astype(np.intp), axis=0, mode="clip"), self.by)


@dataclass(slots=True, eq=False)
class Sparse:
    """The given `columns` of a CSR array with sorted indices and no duplicates. A design has at most one."""

    is_dense: ClassVar[bool] = False
    is_factor: ClassVar[bool] = False
    is_spline: ClassVar[bool] = False

    csr: Any
    columns: Indices

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def n_slots(self) -> int:
        return int(self.csr.shape[1])

    def select(self, columns: Indices) -> Sparse:
        return Sparse(self.csr, self.columns[columns])

    def take(self, rows: RowIndex) -> Sparse:
        return Sparse(self.csr[rows], self.columns)

    def matrix(self) -> Any:
        return self.csr[:, self.columns].astype(float)


@dataclass(slots=True, eq=False)
class Spline:
    """Column j is the product over the margins m of their functions picks[j, m] of arguments[m], times `by`.

    A product of several has shifts[j] taken off before `by` multiplies it. One margin has shifts of 0.
    """

    is_dense: ClassVar[bool] = True
    is_factor: ClassVar[bool] = False
    is_spline: ClassVar[bool] = True

    arguments: tuple[Array, ...]
    margins: tuple[Pieces, ...]
    picks: Indices
    shifts: Floats
    by: Array | None = None

    @staticmethod
    def of(arguments: Sequence[Array], margins: Sequence[Pieces]) -> Spline:
        """Every product, with the last margin varying fastest."""
        picks = np.indices([margin.width for margin in margins]).reshape(len(margins), -1).T
        return Spline(tuple(arguments), tuple(margins), picks, np.zeros(len(picks)))

    @staticmethod
    def tensor(arguments: Sequence[Array], margins: Sequence[Sequence[Any]], shifts: Floats) -> Spline:
        """Every product but the first, of margins that are given as `Pieces.of` takes them."""
        whole = Spline.of(arguments, [Pieces.of(*each) for each in margins])
        if shifts.shape != (whole.width - 1,) or not 1 < len(arguments) == len(margins):
            raise ValueError("its margins and shifts do not go together")
        return replace(whole, picks=whole.picks[1:], shifts=np.ascontiguousarray(shifts, float))

    @property
    def width(self) -> int:
        return len(self.picks)

    def select(self, columns: Indices) -> Spline:
        return replace(self, picks=self.picks[columns], shifts=self.shifts[columns])

    def take(self, rows: RowIndex) -> Spline:
        return replace(self, arguments=tuple(values[rows] for values in self.arguments), by=some(self.by, rows))

    def totals(self, counts: Floats | None) -> Floats:
        """Of each column, with each row counted so many times."""
        n = len(self.arguments[0])
        data = kernel.Data(Rows(Design(n, False, (self,))))
        sums = data.products(np.broadcast_to(1.0, n) if counts is None else counts, None, 0, n)
        return sums[kernel.HEADER + data.slots]

    @np.errstate(all="ignore")
    def matrix(self) -> Floats:
        each = zip(self.margins, self.arguments, self.picks.T, strict=True)
        products = reduce(np.multiply, (margin(values)[:, picks] for margin, values, picks in each))
        return _times(products - self.shifts, self.by)


Block: TypeAlias = Numeric | Indicators | Contrasts | Sparse | Spline


class Ones(Numeric):
    """The intercept of a part after the mean."""

    def take(self, rows: RowIndex) -> Numeric:
        return ones(len(range(len(self.values))[rows]) if isinstance(rows, slice) else len(rows))


def ones(n: int) -> Ones:
    return Ones(np.broadcast_to(1.0, (n, 1)))


def is_random(block: Block) -> TypeGuard[Indicators]:
    return isinstance(block, Indicators) and bool(block.group)


@dataclass(eq=False)
class Absorbed:
    """Factors whose every level has a coefficient that is not reported. They are in order of size, the largest last.

    `codes` has a row for each, as int32, and is valid even at skipped rows. Levels are also numbered through all the
    factors: `firsts` has each one's first, and then their count.
    """

    codes: Array
    firsts: Indices

    @staticmethod
    def of(codes: Sequence[Array], sizes: Sequence[int]) -> Absorbed:
        """The codes are copied, so that no later change to the caller's can reach them."""
        if max(len(codes[0]), sum(sizes)) > _MOST_ABSORBED:
            raise InputError(f"Absorbed factors may have {_MOST_ABSORBED:,} levels, and as many rows in one piece.")
        own = np.array(codes, np.int32)
        return Absorbed(own.clip(0, np.array(sizes, np.int32)[:, None] - 1, out=own), np.cumsum([0, *sizes]))

    def take(self, rows: RowIndex) -> Absorbed:
        return Absorbed(np.ascontiguousarray(self.codes[:, rows]), self.firsts)

    def total(self, effects: Floats) -> Floats:
        """Each row's sum of its levels' effects."""
        total = np.zeros(self.codes.shape[1])
        for codes, first in zip(self.codes, self.firsts, strict=False):
            total += effects[first:].take(codes)
        return total

    def blocks(self) -> list[Indicators]:
        sizes = np.diff(self.firsts).tolist()
        return [Indicators(codes, size, np.arange(size)) for codes, size in zip(self.codes, sizes, strict=True)]


@dataclass(slots=True, eq=False)
class Design:
    """n rows of: a column of ones if `intercept`, then each block's columns. This is the order of `names`.

    If the likelihood has several parts, the mean's columns come first, and each later part's follow. Such a part's
    intercept is a block of `ones`.
    """

    n: int
    intercept: bool
    blocks: tuple[Block, ...]
    absorbed: Absorbed | None = None  # factors that the model has beside these columns
    in_tail: int = 0  # how many of the last blocks are such factors, once they are `written_out`
    owners: tuple[int, ...] = ()  # the part that each block belongs to, if there are several
    offsets: tuple[Array | None, ...] = ()  # one for each part after the mean, whose own is in the Rows

    @property
    def n_parts(self) -> int:
        return 1 + len(self.offsets)

    @property
    def column_owners(self) -> Indices:
        """The part that each column belongs to."""
        widths = [int(self.intercept), *(block.width for block in self.blocks)]
        return np.repeat([0, *(self.owners or [0] * len(self.blocks))], widths)

    @property
    def width(self) -> int:
        return self.intercept + sum(block.width for block in self.blocks)

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept, or absorbed factors that stand for one."""
        return self.intercept or self.absorbed is not None

    def select(self, columns: Indices) -> Design:
        """The design with only these columns, given in increasing order. No data are copied."""
        blocks = {}
        first = int(self.intercept)
        for k, block in enumerate(self.blocks):
            own = columns[(columns >= first) & (columns < first + block.width)] - first
            if len(own):
                blocks[k] = block.select(own)
            first += block.width
        intercept = self.intercept and 0 in columns
        owners = self.owners and tuple(self.owners[k] for k in blocks)
        return Design(self.n, intercept, tuple(blocks.values()), self.absorbed, owners=owners, offsets=self.offsets)

    def without_terms(self) -> Design:
        """The null model's: any constant of the mean, an intercept for each other part, and their offsets."""
        owners = tuple(range(1, self.n_parts))
        return Design(self.n, self.has_constant, (ones(self.n),) * len(owners), owners=owners, offsets=self.offsets)

    def is_constant(self, part: int) -> bool:
        """Whether that later part has only an intercept."""
        own = [block for block, owner in zip(self.blocks, self.owners, strict=True) if owner == part]
        return self.offsets[part - 1] is None and len(own) == 1 and isinstance(own[0], Ones)

    def intercept_of(self, part: int) -> int | None:
        """The column of that later part's, if it has one."""
        first = int(self.intercept)
        for block, owner in zip(self.blocks, self.owners, strict=True):
            if owner == part and isinstance(block, Ones):
                return first
            first += block.width
        return None

    def of_part(self, part: int) -> Design:
        """That part's columns, as the design of a model that has no other."""
        return replace(self.select(np.flatnonzero(self.column_owners == part)), owners=(), offsets=())

    def take(self, rows: RowIndex) -> Design:
        """The design with only these rows."""
        n = len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows)
        absorbed = None if self.absorbed is None else self.absorbed.take(rows)
        blocks = tuple(block.take(rows) for block in self.blocks)
        offsets = tuple(some(offset, rows) for offset in self.offsets)
        return Design(n, self.intercept, blocks, absorbed, self.in_tail, self.owners, offsets)

    def without_random(self) -> Design:
        """The design with zeros in the columns of its random effects."""
        zeros = np.broadcast_to(0.0, self.n)

        def emptied(block: Indicators) -> Indicators:
            return replace(block, codes=np.full(self.n, block.n_levels - 1, np.int32), by=zeros)

        return replace(self, blocks=tuple(emptied(block) if is_random(block) else block for block in self.blocks))

    def lacks_level(self) -> Mask:
        """The rows in which some random effect has the last code, for a new level or for none."""
        lacks = np.zeros(self.n, bool)
        for block in filter(is_random, self.blocks):
            lacks |= block.codes == block.n_levels - 1
        return lacks

    def written_out(self) -> Design:
        """The design with a column for every absorbed level. Its intercept is there to let the others be centred."""
        assert self.absorbed is not None
        return Design(self.n, True, (*self.blocks, *self.absorbed.blocks()), self.absorbed, len(self.absorbed.codes))

    def _parts(self) -> list[Any]:
        return [np.ones((self.n, int(self.intercept))), *(block.matrix() for block in self.blocks)]

    def matrix(self) -> Any:
        """The model matrix written out: a CSR array if any block is sparse or coded. `take` a few rows first."""
        parts = self._parts()
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.hstack(parts)
        from scipy.sparse import csr_array, hstack

        return hstack([csr_array(part) for part in parts], format="csr")


def dense_matrix(design: Design) -> Floats:
    """The model matrix as a NumPy array, whatever its blocks."""
    return np.hstack([part if isinstance(part, np.ndarray) else part.toarray() for part in design._parts()])


def total_offset(offsets: Sequence[Array]) -> Array | None:
    if len(offsets) < 2:
        return offsets[0] if offsets else None
    with np.errstate(all="ignore"):
        return reduce(lambda a, b: np.add(a, b, dtype=np.float64), offsets)


class Offsets(NamedTuple):
    """What an offset is made of: the formula's `offset()` terms, the argument `offset=`, and the exposure."""

    formula: Array | None = None
    given: Array | None = None
    exposure: Array | None = None

    def total(self) -> Array | None:
        shares = [share for share in (self.formula, self.given) if share is not None]
        if self.exposure is not None:
            with np.errstate(all="ignore"):
                shares.append(np.log(self.exposure, dtype=np.float64).clip(LOG_OF_ZERO))
        return total_offset(shares)


_NO_OFFSETS = Offsets()


@dataclass(slots=True, eq=False)
class Rows:
    """Everything that a pass reads about some rows. All vectors have the design's length.

    `y` is a proportion for the binomial. For the multinomial it is each row's class code, or a matrix of
    proportions. `trials` holds the row totals of a response given as counts; `weights` already include them.
    A row marked in `skip` is not part of the data and may hold anything. `marks` are a diagnosis's own notes.

    The kernel reads none of the rest. Of the skipped rows, the caller asked to have `left_out` some, and the others are
    incomplete; those marked `weightless` have valid columns, and so fitted values. `weights` already include the
    `sampling_weights`, whose mean is 1. `shares` make up the offset, unless it is `offset=` alone.
    """

    design: Design
    y: Array | None = None
    weights: Array | None = None
    freq_weights: Array | None = None
    offset: Array | None = None
    skip: Array | None = None
    trials: Array | None = None
    marks: Array | None = None
    left_out: Array | None = None
    weightless: Array | None = None
    sampling_weights: Array | None = None
    shares: Offsets | None = None

    @property
    def offsets(self) -> Offsets:
        if self.shares is not None:
            return self.shares
        return _NO_OFFSETS if self.offset is None else Offsets(given=self.offset)

    def set_offsets(self, offsets: Offsets) -> None:
        self.offset = offsets.total()
        self.shares = None if offsets.formula is None and offsets.exposure is None else offsets

    @property
    def n_dropped(self) -> int:
        """The number of rows that are skipped for missing values."""
        if self.skip is None:
            return 0
        return int(np.count_nonzero(self.skip if self.left_out is None else self.skip & ~self.left_out))

    def as_repeats(self) -> Rows:
        """These rows with any sampling weights moved from the precisions to the frequencies."""
        if (sampling := self.sampling_weights) is None or self.weights is None:
            return self
        with np.errstate(all="ignore"):  # A skipped row may hold anything.
            repeats = sampling if self.freq_weights is None else sampling * self.freq_weights
            return replace(self, weights=self.weights / sampling, freq_weights=repeats)

    def with_weightless(self) -> Rows:
        """These rows for a result that each has by itself, so that the `weightless` ones need not be skipped."""
        return (
            self if self.weightless is None or self.skip is None else replace(self, skip=self.skip & ~self.weightless)
        )

    def select(self, columns: Indices) -> Rows:
        return replace(self, design=self.design.select(columns))

    def take(self, rows: RowIndex) -> Rows:
        vectors = (self.y, self.weights, self.freq_weights, self.offset, self.skip, self.trials, self.marks)
        others = (some(vector, rows) for vector in (*vectors, self.left_out, self.weightless, self.sampling_weights))
        taken = Rows(self.design.take(rows), *others)  # type: ignore[arg-type]
        taken.shares = None if self.shares is None else Offsets(*(some(share, rows) for share in self.shares))
        return taken

    def total_weights(self) -> Floats:
        """Prior times frequency weights, and zero at skipped rows."""
        total = np.ones(self.design.n)
        for factor in (self.weights, self.freq_weights):
            if factor is not None:
                total *= factor
        if self.skip is not None:
            total[self.skip] = 0.0
        return total
