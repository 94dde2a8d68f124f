"""Choosing working sets, until the optimality conditions hold on all columns."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace

import numpy as np

from ..._design.blocks import Block, Numeric, Sparse, row_chunks
from ..._host.pool import share
from ..._host.threads import serial_blas
from ..._kernel import kernel
from ..._types import Floats, Mask
from ...families.layout import Layout
from ..run import Run
from .descent import Descent
from .terms import Terms

FEWEST_ADDED = 40  # columns, whose matrix costs less than one more check of all
GROWTH = 3  # A batch has room for one more column for so many that it keeps.
EASING = 0.4  # of the l1 term, from one working set to the next
SLACK = 1e-9  # in the optimality conditions, beside the l1 term
FORETOLD = 0.4  # the share of a working set's room for the columns that are foretold to enter; the rest is margin
DAMPING = 0.7  # of the trend in a score over the l1 term, which levels off
COLUMNS_AT_ONCE = 5000  # in one thread's product, so that its result stays in the cache
LONGER_FOR_SCORES = 4  # than the usual chunk of rows, since each chunk makes its own piece
LONGER_FOR_PRODUCTS = 8  # likewise, since BLAS is slow on short ones
LARGEST_EXCESS = 1e12  # over the l1 term, from which the easing begins; it bounds the number of working sets
MOST_DROPS = 12  # working sets at the true l1 term. Later ones only grow, so that they cannot cycle.
KEPT_PRESSURE = 0.9  # of the l1 term: a column with more stays in the set, as it may soon enter
ADDED_PRESSURE = 0.95  # and one with more may join it

Trail = list[tuple[float, Floats]]  # strengths that decrease, each with a vector


def pressure_on(terms: Terms, score: Floats, layout: Layout) -> Floats:
    """For each column, how its score compares with the l1 term. Above 1, it cannot stay at 0."""
    ratios = terms.pull(score)
    np.fmax(np.divide(ratios, terms.l1, out=ratios), 0.0, out=ratios)
    return ratios if layout.is_plain else np.abs(layout.by_predictor(ratios)).max(axis=-2)


def with_strongest(chosen: Mask, pressure: Floats, least: float, most: int) -> Mask:
    """The chosen columns, and up to `most` others whose pressure is above `least`."""
    others = np.flatnonzero(~chosen & (pressure > least))
    if len(others) > most:
        others = others[np.argpartition(-pressure[others], most)[:most]]
    more: Mask = chosen.copy()
    more[others] = True
    return more


def plan_batch(unit: Terms, layout: Layout, alphas: Floats, kept: Mask, known: Trail) -> tuple[Mask, Floats]:
    """A working set with room to grow, and the first of the strengths that it should last for.

    The trend of the `known` scores ranks the columns. The strong rule (Tibshirani et al. 2012) assumes the steepest
    trend instead, and would keep several times as many. The least room has a matrix that is cheap beside a check.
    """
    room = max(int(2 * len(kept) ** 0.5), FEWEST_ADDED, int(kept.sum()) // GROWTH)
    (first, earlier), (last, latest) = known[0], known[-1]
    slope = DAMPING * (latest / last - earlier / first) / (np.log(last / first) or 1.0)

    def pressure(alpha: float) -> Floats:
        foretold = latest / last + slope * np.log(alpha / last) if first > last else latest / alpha
        return np.where(kept, 0, pressure_on(unit, foretold, layout))

    count = bisect_right(alphas, FORETOLD * room, 1, key=lambda alpha: int((pressure(alpha) > 1).sum()))
    at_end = pressure(alphas[count - 1])
    room = max(room, min(int((at_end > 1).sum()), int(kept.sum())))
    return with_strongest(kept, at_end, 0, room), alphas[:count]


def minimise(descent: Descent) -> Run:
    """The minimum over all columns."""
    if not descent.is_screened:
        descent.choose(descent.width_mask(True))
        run = descent.descend()
        descent.fingerprint = run.fingerprint
        return run
    terms = descent.terms
    layout = descent.basis.layout
    chosen = descent.needed
    steps = tries = 0
    is_warm = descent.problem.control.start is not None and (chosen & ~descent.essential).any()  # and may need no more
    pressure = np.zeros(len(chosen)) if is_warm else pressure_on(terms, descent.score(), layout)
    # Straight to a weak l1 term, more columns than rows would become active, and descent among them crawls.
    is_gradual = descent.problem.source.n < len(chosen) and not terms.l2.any()
    excess = float(pressure[~chosen].max(initial=1.0)) if is_gradual else 1.0
    while True:
        excess = max(min(excess, LARGEST_EXCESS) * EASING, 1.0)
        tries += excess == 1
        kept = chosen if tries > MOST_DROPS else descent.needed | (chosen & (pressure > KEPT_PRESSURE * excess))
        chosen = with_strongest(kept, pressure / excess, ADDED_PRESSURE, max(FEWEST_ADDED, int(kept.sum()) // 2))
        descent.terms = replace(terms, l1=excess * terms.l1)
        descent.iterations = 0
        try:
            descent.choose(chosen)
            run = descent.descend()
        finally:
            descent.terms = terms
        steps = steps + descent.iterations
        pressure = pressure_on(terms, descent.score(), layout)
        if excess == 1 and not (pressure[~chosen] > 1 + SLACK).any():
            descent.iterations = steps
            return run


def scores_at(descent: Descent, workings: Floats) -> Floats:
    """The score over all columns at each row of `workings`, which are 0 outside the working set.

    In memory, one product with X serves them all.
    """
    source = descent.problem.source
    basis = descent.basis
    narrow = descent.narrow
    family = descent.problem.family
    if source.is_at_hand and basis.layout.is_plain and basis.direction is None and not descent.barrier:
        scores = np.zeros(workings.shape)
        model = family._model
        design = source.sample(basis).rows.design
        for part in row_chunks(source.n, len(workings) // LONGER_FOR_SCORES):
            piece = narrow.piece.take(part)
            shares = piece.predict(workings[:, narrow.positions], offset=True)
            weights = piece.rows.total_weights()
            for eta in shares:
                eta[:] = np.where(weights > 0, weights * piece.row_values(model, kernel.ROW_SCORE, eta), 0.0)
            first = int(design.intercept)
            scores[:, :first] += shares.sum(axis=1, keepdims=True)
            for block in design.blocks if piece.data.n == source.n else design.take(part).blocks:
                _add_products(shares, block, scores[:, first : (first := first + block.width)], source.threads)
        for k in range(len(scores) * design.intercept):
            scores[k] -= scores[k, 0] * basis.centre
        if np.isfinite(scores).all():  # Rows that are skipped may hold NaN.
            return scores
    return np.array([descent.score(working) for working in workings])


def _add_products(shares: Floats, block: Block, out: Floats, threads: int | None) -> None:
    """out += shares @ the block's columns, without a copy of them."""
    if isinstance(block, Sparse):
        out += (shares @ block.csr)[:, block.columns]
    elif isinstance(block, Numeric) and block.columns is None and block.values.dtype == np.float64:
        count = 2 * -(-block.width // (2 * COLUMNS_AT_ONCE))
        slabs = np.array_split(block.values, count, axis=1)
        outs = np.array_split(out, count, axis=1)
        with serial_blas as allowed:
            share(
                lambda k: np.add(outs[k], shares @ slabs[k], outs[k]), count, threads or allowed, lambda _, last: last
            )
    else:
        for part in row_chunks(shares.shape[1], block.width // LONGER_FOR_PRODUCTS if block.is_dense else 1):
            out += shares[:, part] @ block.take(part).matrix()
