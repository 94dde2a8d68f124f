"""A quadratic penalty. The loop's Newton steps serve as they are, and the inverse of their matrix is the covariance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._diagnose.conditioning import orthogonalise
from ..._diagnose.findings import Aliasing
from ..._diagnose.rank import find_relations, in_echelon_form
from ..._kernel import kernel
from ..._types import Floats
from ...errors import ConvergenceError
from ..estimate import Estimate, Penalised
from ..plain import check_memory, estimate_of
from ..run import Run, Shrinkage, run_loop
from ..search import MOST_REBASES
from .descent import Descent

PATIENCE = 40  # iterations. Only the directions that the penalty leaves free can diverge, and seldom do
NULL = 1e-12  # an eigenvalue of the penalty, once that is scaled to a unit diagonal
UNPENALISED = 1e-9  # a relation's penalty, beside the largest, that is rounding and so must not be scaled up
NULL_ROOT = 1e-7  # a singular value of the penalty's root along the scaled relations


def _root(descent: Descent) -> Floats:
    """R with R'R equal to the penalty, and nothing left of rounding in the directions that it leaves free."""
    terms = descent.terms
    full = np.diag(terms.l2) if terms.quadratic is None else terms.quadratic
    shrunk = np.flatnonzero(full.diagonal())
    scale = np.sqrt(full.diagonal()[shrunk])
    values, vectors = np.linalg.eigh(full[np.ix_(shrunk, shrunk)] / np.outer(scale, scale))
    root = np.zeros((np.count_nonzero(values > NULL), len(full)))
    root[:, shrunk] = (vectors[:, values > NULL] * np.sqrt(values[values > NULL])).T * scale
    return root


def drop_shared_aliases(descent: Descent) -> None:
    """Hold a coefficient at 0 for each direction that neither the columns nor the penalty feel."""
    from scipy.sparse import csr_array

    source, basis = descent.problem.source, descent.basis
    relations = find_relations(source, descent.one_predictor, descent.width_mask(True))
    if relations is None or descent.separation is not None:
        return
    vectors, root = relations.vectors.toarray(), _root(descent)[:, : len(relations.sizes)]
    sizes = np.linalg.norm(np.abs(root) @ np.abs(vectors.T), axis=0)
    sizes[sizes < UNPENALISED * sizes.max()] = sizes.max() or 1.0
    _, values, mixes = np.linalg.svd(root @ vectors.T / sizes)
    mixes = mixes[np.count_nonzero(values > NULL_ROOT) :] / sizes
    if len(mixes):
        shared = in_echelon_form(csr_array(mixes @ vectors), relations.sizes, np.abs(mixes) @ relations.tolerances)
        columns = np.isin(np.arange(len(relations.sizes)), shared.pivots)
        descent.aliasing = Aliasing(np.tile(columns, basis.predictors), shared.probe_of_new_rows())
        descent.hold_at_zero(shared, basis.predictors)


def _run(descent: Descent, shrinkage: Shrinkage, subsample: bool = False) -> Run:
    run = run_loop(
        descent.problem,
        descent.basis,
        descent.working,
        free=descent.free,
        shrinkage=shrinkage,
        done=descent.iterations,
        subsample=subsample,
        patience=PATIENCE,
    )
    descent.working = run.working
    descent.iterations += run.iterations
    return run


def solve_smooth(descent: Descent) -> Estimate | None:
    """None if the start or the minimum is beyond the edge of the valid means, which is the descent's own work."""
    source, terms, root = descent.problem.source, descent.terms, None
    check_memory(*source.sample(descent.basis).data.shape)
    shrinkage = Shrinkage(l2=terms.l2, quadratic=terms.quadratic)
    run = _run(descent, shrinkage, descent.problem.control.subsample)
    if run.status == kernel.SINGULAR and terms.quadratic is not None:
        drop_shared_aliases(descent)
        run = _run(descent, shrinkage)
    simple = descent.basis
    for _ in range(MOST_REBASES):
        is_poor = run.status == kernel.SINGULAR or (run.is_stuck and not descent.has_edge)
        if not is_poor or descent.basis.predictors > 1:
            break
        matrix = source.sample(descent.basis).matrix_of(run.sums)
        if (basis := orthogonalise(descent.basis, matrix, descent.estimated)) is None:
            break
        check_memory(matrix.size, matrix.size)
        descent.change_basis(replace(basis, eliminate=False))
        root = _root(descent) if root is None else root
        changed = basis.row_from_caller(root)
        run = _run(descent, shrinkage := Shrinkage(quadratic=changed.T @ changed))
    if run.is_inside or (run.status == kernel.CONVERGED and not descent.has_edge):
        return _with_covariance(descent, run, shrinkage)
    if descent.has_edge or run.status in (kernel.INVALID_START, kernel.NOT_FINITE):
        descent.change_basis(simple)
        return None
    raise ConvergenceError(
        "The penalised fit did not converge. The directions that P leaves free, such as a spline's straight line, may "
        "separate the data: add a small amount to the diagonal of P. The error's `coef` is the last iterate.",
        descent.basis.to_caller(descent.working),
        descent.iterations,
    )


def _with_covariance(descent: Descent, run: Run, shrinkage: Shrinkage) -> Estimate:
    estimate = estimate_of(descent, run, False)
    estimate.fixed = descent.terms.is_fixed if descent.terms.is_fixed.any() else None
    if shrinkage.quadratic is not None:
        lost = float((estimate.inverse.dense() * shrinkage.quadratic).sum())
    else:
        lost = float(estimate.inverse.diagonal() @ descent.terms.l2)
    estimate.penalised = Penalised("quadratic", estimate.rank - lost, shrunk=descent.terms.is_shrunk)
    return estimate
