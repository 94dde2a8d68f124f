"""Rows that are in memory, and the kernel's passes over them, shared among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import add
from typing import TypeVar

import numpy as np

from .._design.blocks import RowIndex, Rows
from .._host.pool import pool, share
from .._host.threads import serial_blas
from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._types import Array, Floats
from ..families.layout import Layout, Owned
from .basis import Basis

T = TypeVar("T")
TILE = 256
FINGERPRINT_MODULUS = 1 << 48
SHORTEST_RANGE = 8e4  # nanoseconds that are worth handing to another thread
LONGEST_RANGE = 5e7  # nanoseconds, after which Ctrl-C is noticed
LONGEST_SPUN_PASS = 4e6  # nanoseconds; beside a longer one, waking a thread costs nothing
LARGEST_SPUN_MATRIX = 20_000  # entries, since each range copies its sums under one lock
LARGEST_SPIN_POOL = 4  # More threads would only contend for that lock.
LARGEST_SERIAL_BLAS = 40  # BLAS runs products with no more columns than this in one thread anyway


def _nothing(first: None, second: None) -> None:
    return None


def range_length(n: int, cost: float, overhead: float = 0.0, stride: int = 1) -> int:
    """Rows in a range, from the nanoseconds that a row and a range cost. Threads have no say in it."""
    work = n * cost / stride
    each = max(SHORTEST_RANGE, 20 * overhead, min(max((work * SHORTEST_RANGE) ** 0.5, work / 128), LONGEST_RANGE))
    count = 2 * int(work / each / 2) or (2 if work > max(2 * SHORTEST_RANGE, 6 * overhead) else 1)
    return max(-(-n // (count * TILE * stride)), 1) * TILE * stride


class Piece:
    """Rows in a basis. Coefficients are working ones, in the design's order."""

    __slots__ = ("basis", "data", "rows", "threads")

    def __init__(self, rows: Rows, basis: Basis, threads: int | None = None) -> None:
        self.rows = rows
        self.basis = basis
        self.threads = threads
        self.data = kernel.Data(
            rows,
            basis.layout.copies,
            basis.layout.intercepts,
            basis.eliminate,
            basis.centre,
            basis.derived,
            basis.combinations,
            basis.direction,
            basis.with_theta,
        )

    @property
    def layout(self) -> Layout:
        """How the coefficients make up each of a row's predictors."""
        design = self.rows.design
        if design.n_parts == 1:
            return self.basis.layout
        return Owned(design.n_parts, owns=design.column_owners == np.arange(design.n_parts)[:, None])

    def of_columns(self) -> Piece:
        """These rows with one coefficient a column, as `products` and `quadratic_form` need them."""
        return self if self.basis.layout.is_plain else Piece(self.rows, self.basis.of_columns(), self.threads)

    def take(self, rows: RowIndex) -> Piece:
        return Piece(self.rows.take(rows), self.basis, self.threads)

    @property
    def is_brief(self) -> bool:
        """Whether even the dearest pass is one range and leaves BLAS alone."""
        data = self.data
        return data.n * data.matrix_cost < 2 * SHORTEST_RANGE and data.shape[0] <= LARGEST_SERIAL_BLAS

    @property
    def suits_spin_pool(self) -> bool:
        """Whether passes are too short to be worth waking a thread for, and their sums small."""
        size, head = self.data.shape
        return self.data.n * self.data.matrix_cost < LONGEST_SPUN_PASS and size * head < LARGEST_SPUN_MATRIX

    @contextmanager
    def spin_pool(self) -> Iterator[kernel.SpinPool]:
        spin_pool = kernel.SpinPool(self.data)
        with serial_blas as allowed:
            try:
                for _ in range(min(self.threads or allowed, allowed, LARGEST_SPIN_POOL) - 1):
                    pool.submit(spin_pool.serve)
                yield spin_pool
            finally:
                spin_pool.dismiss()

    def reduce_ranges(
        self,
        task: Callable[[int, int], T],
        combine: Callable[[T, T], T],
        cost: float,
        overhead: float = 0.0,
        stride: int = 1,
    ) -> T:
        """Combine task(start, stop) over ranges that cover the rows. `cost` is in nanoseconds a row."""
        n = self.data.n
        if n * cost < 2 * SHORTEST_RANGE and self.data.shape[0] <= LARGEST_SERIAL_BLAS:
            return task(0, n)
        length = range_length(n, cost, overhead, stride)
        with serial_blas as allowed:
            count = max(-(-n // length), 1)
            return share(lambda i: task(i * length, (i + 1) * length), count, self.threads or allowed, combine)

    def _summing_costs(self, with_matrix: bool) -> tuple[float, float]:
        size, head = self.data.shape
        return (self.data.matrix_cost, size * head) if with_matrix else (self.data.score_cost, 3 * size)

    def in_slots(self, coef: Floats) -> Floats:
        """Coefficients of all predictors, spread over the kernel's slots."""
        spread = np.zeros(self.data.shape[0])
        spread[self.data.slots] = coef
        return spread

    def survey(self) -> Floats:
        return self.reduce_ranges(self.data.survey, kernel.add_surveys, 1.5)

    def sums(
        self,
        model: kernel.Model,
        slot_coef: Floats,
        request: int,
        stride: int = 1,
        barrier: tuple[float, float] = (0, 0),
        row_weights: Floats | None = None,
    ) -> Floats:
        """The pass. Zeros in `row_weights` are given each row's weight in the matrix."""
        return self.reduce_ranges(
            lambda start, stop: self.data.sums(model, barrier, slot_coef, request, stride, start, stop, row_weights),
            kernel.add_sums,
            *self._summing_costs(bool(request & (kernel.WITH_MATRIX | kernel.WITH_INVERSE))),
            stride,
        )

    def products(self, u: Array | None = None, v: Array | None = None) -> Floats:
        """Sums whose score is X'u and whose matrix is X' diag(v) X. For a basis of one predictor."""
        return self.reduce_ranges(
            lambda start, stop: self.data.products(u, v, start, stop),
            kernel.add_sums,
            *self._summing_costs(v is not None),
        )

    def score_of(self, sums: Floats) -> Floats:
        return sums[kernel.HEADER + self.data.slots]

    def matrix_of(self, sums: Floats) -> Symmetric:
        return Symmetric(sums[self.data.matrix_at :], *self.data.shape, self.data.slots, band=self.data.band)

    def zero_matrix(self) -> Symmetric:
        return Symmetric.zeros(*self.data.shape, self.data.slots, self.data.band)

    def audited_predict(
        self, coef: Floats, *, offset: bool = False, mean: kernel.Model | None = None, audit: bool = True
    ) -> tuple[Floats, int]:
        """`predict`, and the design's fingerprint."""
        data = self.data
        width = self.data.width
        count = coef.size // width if width else int(np.prod(coef.shape[:-1]))
        spread = np.zeros((count, data.shape[0] // data.predictors))
        spread[:, data.column_slots] = coef.reshape(count, width)
        out = np.empty((*coef.shape[:-1], data.n))
        fingerprint = self.reduce_ranges(
            lambda start, stop: data.predict(mean, spread, offset, audit, out, start, stop),
            add,
            data.score_cost * max(count, 2) / 2,
        )
        return out, fingerprint % FINGERPRINT_MODULUS

    def predict(self, coef: Floats, *, offset: bool = False, mean: kernel.Model | None = None) -> Floats:
        """X b for each b along the last axis of `coef`, or the model's mean there. Skipped rows give NaN."""
        return self.audited_predict(coef, offset=offset, mean=mean, audit=False)[0]

    def predictors(self, flat: Floats) -> Floats:
        """Each linear predictor of each row, without the offset, for each vector of all the coefficients."""
        return self.predict(self.layout.by_predictor(flat))

    def with_offsets(self, predictors: Floats) -> Floats:
        """A row for each part of the likelihood, with each one's offset added in place."""
        for eta, offset in zip(predictors, (self.rows.offset, *self.rows.design.offsets), strict=True):
            if offset is not None:
                eta += offset
        return predictors

    def quadratic_form(self, matrix: Symmetric) -> Floats:
        """Each row's x'Cx. For a basis of one predictor."""
        out = np.empty(self.data.n)
        self.reduce_ranges(partial(self.data.quadratic_form, matrix.values, out), _nothing, self.data.matrix_cost)
        return out

    def row_values(
        self, model: kernel.Model, what: int, eta: Floats, weights: Array | None = None, out: Floats | None = None
    ) -> Floats:
        """One of the kernel's ROW_ quantities for each row. `out` may be `eta` itself."""
        result = np.empty(len(eta)) if out is None else out
        self.reduce_ranges(lambda *ends: model.rows(what, eta, self.rows.y, weights, result, *ends), _nothing, 6.0)
        return result


def design_fingerprint(piece: Piece) -> int:
    return piece.audited_predict(np.empty((0, piece.data.width)))[1]
