"""Bounds. A column that is only bounded may still be aliased, or diverge."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._diagnose.findings import Aliasing
from ..._diagnose.rank import Relations, find_relations
from ..._kernel import kernel
from ..._types import Mask
from ...errors import ConvergenceError, InputError
from ...penalties import ElasticNet, Penalty
from ..estimate import Estimate
from ..problem import Problem
from ..run import Run
from .descent import Descent
from .estimates import without_covariance
from .narrowing import Narrow
from .screening import minimise
from .smoothing import drop_shared_aliases, solve_smooth
from .terms import Bounds

SAME_DEVIANCE = 1e-8  # Two fits of one limit differ by less, relatively or absolutely.
MOST_LIFTINGS = 5  # Each lifts the bounds of at least one more column, and one or two are usual.
IDLE_SCORE = 1e-16  # a squared score, beside its information times the deviance, that is only rounding
LEAST_TERM = 1e-7  # of a relation, beside its largest. To solve for a smaller one would magnify rounding.
OVERSTEP = 1e-9  # the share of a move by which rounding may pass a bound


def _is_held(descent: Descent, run: Run | None) -> Mask:
    """The coefficients at a bound, except those that a converged run shows could leave it at no cost."""
    terms = descent.terms
    narrow = descent.narrow
    if run is None or descent.matrix_free is not None:
        return terms.at_bound(descent.working)
    piece = narrow.piece
    noise = IDLE_SCORE * piece.matrix_of(run.sums).diagonal() * run.sums[kernel.DEVIANCE]
    is_idle = narrow.spread(piece.score_of(run.sums) ** 2 <= noise) & (terms.lower < terms.upper)
    return np.asarray(terms.at_bound(descent.working) & ~is_idle)


def _relations(descent: Descent, held: Mask) -> tuple[Narrow, Relations] | None:
    """Any dependence among the columns that, in some predictor, are neither penalised nor held."""
    for loose in ~descent.reported(held | descent.terms.is_shrunk) & descent.estimated:
        if (loose & ~descent.unpenalised).any():
            narrow = Narrow(descent.problem.source, descent.basis, loose | descent.unpenalised)
            if relations := find_relations(narrow.source, narrow.basis, loose[narrow.chosen]):
                return narrow, relations
    return None


def _alias_within_bounds(descent: Descent, narrow: Narrow, relations: Relations) -> bool:
    """Along each relation, take the last coefficient to 0 that the bounds allow to get there. False if none can."""
    basis = descent.basis
    layout = basis.layout
    vectors = narrow.of_columns(relations.vectors.toarray())
    sizes = narrow.of_columns(relations.sizes)
    aliased = ~descent.unaliased
    plain = layout.by_predictor(basis.to_plain(descent.working))
    lower, upper = np.sort(layout.by_predictor(np.array([descent.terms.lower, descent.terms.upper])), axis=0)
    first = int(narrow.piece.rows.design.intercept)
    for vector in vectors:
        terms = np.abs(vector) * np.where(sizes > 0, sizes, 1.0)
        for j in first + np.flatnonzero(terms[first:] > LEAST_TERM * terms.max())[::-1]:
            change = plain[:, j, None] * (vector / vector[j])
            moved = (plain - change).clip(lower, upper)
            if (np.abs(moved - (plain - change)) <= OVERSTEP * np.abs(change)).all():
                break
        else:
            return False
        plain = moved
        aliased[j] = True
        vectors -= np.outer(vectors[:, j], vector / vector[j])
    probe = narrow.of_columns(relations.probe_of_new_rows())
    probe += 0 if descent.aliasing is None else np.pi * descent.aliasing.probe  # so that the two cannot cancel
    descent.aliasing = Aliasing(layout.spread(aliased), probe)
    descent.free = ~descent.aliasing.columns & (True if descent.free is None else descent.free)
    descent.working = np.where(descent.free, basis.from_plain(layout.flat(plain)), 0.0)
    return True


def _with_inference(descent: Descent, penalty: Penalty | None, estimate: Estimate) -> Estimate:
    """The minimum, with its covariance if no bounds hold it but equal ones. Their columns are then only an offset."""
    fixed = descent.terms.is_fixed
    is_held_by_others = (descent.by_column(descent.terms.at_bound(descent.working) & ~fixed) & descent.unaliased).any()
    if isinstance(penalty, ElasticNet) or not fixed.any() or is_held_by_others:
        return estimate
    descent.free = ~fixed if descent.free is None else descent.free & ~fixed
    if descent.barrier or (smooth := solve_smooth(descent)) is None:
        return replace(estimate, fixed=fixed)
    return replace(smooth, penalised=None) if penalty is None else smooth


def solve_bounded(problem: Problem, penalty: Penalty | None, bounds: Bounds) -> Estimate:
    """Once a column's bounds are lifted, it gets the usual outcome; and a minimum under fewer bounds that keeps them
    all is the one that was asked for."""
    enforced = bounds
    failure = None
    most_deviance = np.inf
    for _ in range(MOST_LIFTINGS):
        descent = Descent(problem, penalty, enforced)
        run = None
        loose = descent.by_column(descent.terms.is_bounded & ~descent.terms.is_shrunk)
        descent.may_diverge = bool(loose.any())
        if descent.terms.quadratic is not None and not descent.terms.is_bounded[descent.terms.is_shrunk].any():
            drop_shared_aliases(descent, descent.terms)
        try:
            run = minimise(descent)
            while (found := _relations(descent, _is_held(descent, run))) and _alias_within_bounds(descent, *found):
                run = minimise(descent)
            if found is None:
                estimate = without_covariance(descent, run.sums, penalty)
                if estimate.deviance > most_deviance:
                    break
                if not bounds.broken(estimate).any():
                    return _with_inference(descent, penalty, estimate)
                # A limit may allow a coefficient any value. It is put on its bound, which must leave the same limit.
                if not (is_open := bounds.broken(estimate) & estimate.layout.in_any(np.isnan(estimate.coef))).any():
                    break
                most_deviance = (estimate.deviance + SAME_DEVIANCE) * (1 + SAME_DEVIANCE)
                enforced = enforced.fixing(is_open, np.where(np.isfinite(bounds.lower), bounds.lower, bounds.upper))
                continue
        except ConvergenceError as error:
            failure = error
        if not (lifted := loose & ~descent.by_column(_is_held(descent, run))).any():
            break
        enforced = enforced.only(~lifted)
    raise failure or InputError(
        "Within these bounds the coefficients are not determined: some bounded columns depend on others, or separate "
        "the data. Remove such columns, or add a small ridge penalty, ElasticNet(alpha, l1_ratio=0)."
    )
