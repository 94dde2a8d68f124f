"""A quadratic penalty. The loop's Newton steps serve as they are, and the inverse of their matrix is the covariance."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ..._diagnose.conditioning import orthogonalise
from ..._diagnose.rank import find_relations, in_echelon_form
from ..._kernel import kernel
from ...errors import ConvergenceError
from ..estimate import Estimate, Penalised
from ..plain import check_memory, estimate_of
from ..run import Run, Shrinkage
from ..search import MOST_REBASES, Search
from .descent import Descent
from .terms import Terms, stored

NULL = 1e-12  # an eigenvalue of the penalty, once that is scaled to a unit diagonal
UNPENALISED = 1e-9  # a relation's penalty, beside the largest, that is rounding and so must not be scaled up
NULL_ROOT = 1e-7  # a singular value of the penalty's root along the scaled relations


def _root(matrix: Any) -> Any:
    """A sparse R with R'R equal to the matrix, and nothing left of rounding in the directions that it leaves free."""
    from scipy import sparse

    diagonal = matrix.diagonal()
    picks = sparse.diags_array(np.sqrt(diagonal), format="csr")
    is_coupled = (matrix != 0).sum(axis=1) > 1
    scale = np.sqrt(diagonal[is_coupled])
    values, vectors = np.linalg.eigh(matrix[is_coupled][:, is_coupled].toarray() / np.outer(scale, scale))
    mixes = sparse.csr_array((vectors[:, values > NULL] * np.sqrt(values[values > NULL])).T)
    return sparse.vstack([picks[~is_coupled & (diagonal > 0)], mixes @ picks[is_coupled]], format="csr")


def _root_of_columns(terms: Terms, search: Search) -> Any:
    """The root of the penalty on one predictor. Those on the others are its multiples."""
    from scipy.sparse import diags_array

    matrix: Any = diags_array(terms.l2, format="csr") if terms.quadratic is None else terms.quadratic
    own = search.basis.layout.positions(len(search.unaliased))[0][0]
    return _root(matrix[own][:, own])


def drop_shared_aliases(search: Search, terms: Terms) -> bool:
    """Hold a coefficient at 0 for each direction that neither the columns nor the penalty feel, if there are any."""
    from scipy.sparse import csr_array

    relations = find_relations(search.problem.source, search.basis, search.width_mask(True))
    if relations is None or search.separation is not None:
        return False
    root = _root_of_columns(terms, search)
    vectors = relations.vectors
    sizes = np.sqrt((abs(root) @ abs(vectors.T)).power(2).sum(axis=0))
    sizes[sizes < UNPENALISED * sizes.max()] = sizes.max() or 1.0
    felt = csr_array(root @ vectors.T)
    _, values, mixes = np.linalg.svd(np.linalg.qr(felt[np.diff(felt.indptr) > 0].toarray() / sizes, mode="r"))
    mixes = mixes[np.count_nonzero(values > NULL_ROOT) :] / sizes
    if len(mixes):
        search.alias(in_echelon_form(csr_array(mixes @ vectors), relations.sizes, np.abs(mixes) @ relations.tolerances))
    return bool(len(mixes))


class _Unsuited(Exception):
    """The start or the minimum is beyond the edge of the valid means, which is the descent's own work."""


class SmoothSearch(Search):
    """It goes on from a descent, which has settled the faults of the unpenalised columns."""

    limit_is_settled = True
    checks_centring = False
    least_patience = 40  # Only the directions that the penalty leaves free can diverge, and seldom do.
    starts = ()

    def __init__(self, descent: Descent) -> None:
        super().__init__(descent.problem, descent.basis, descent.working)
        self.take_columns_from(descent)
        self.separation = descent.separation
        self.iterations = descent.iterations
        self.terms = descent.terms
        self.rank_is_settled = self.terms.quadratic is None

    @cached_property
    def _root(self) -> Any:
        return _root_of_columns(self.terms, self)

    @property
    def shrinkage(self) -> Shrinkage:
        """A derived column's penalty is worked out through the root, where rounding cannot make it negative."""
        terms = self.terms
        piece = self.problem.source.sample(self.basis)
        if not self.rebases or self.basis.derived is None or self.basis.combinations is None:
            return Shrinkage(l2=terms.l2, quadratic=None if terms.quadratic is None else stored(terms.quadratic, piece))
        from scipy.sparse import csr_array, diags_array, eye_array

        derived = eye_array(len(self.working), format="csr")[self.basis.derived]
        others = diags_array(1.0 - derived.sum(axis=0))
        changed = self._root @ others + csr_array(self._root @ self.basis.combinations.T) @ derived
        return Shrinkage(quadratic=stored(changed.T @ changed, piece))

    def mend_start(self, run: Run) -> bool:
        raise _Unsuited

    def drop_aliases(self, run: Run | None) -> bool:
        if self.rank_is_settled or run is None or run.status != kernel.SINGULAR:
            return False
        self.rank_is_settled = True
        return drop_shared_aliases(self, self.terms)

    def is_held_by_edge(self, run: Run) -> bool:
        return self.has_edge and run.is_stuck

    def mend_progress(self, run: Run) -> bool:
        self.rebases += 1
        if self.rebases > MOST_REBASES or not self.basis.layout.is_plain:
            return False
        matrix = self.problem.source.sample(self.basis).matrix_of(run.sums)
        return self.change_basis(orthogonalise(self.basis, matrix, self.estimated))

    def fail(self, run: Run) -> NoReturn:
        if self.has_edge:
            raise _Unsuited
        raise ConvergenceError(
            "The penalised fit did not converge. The directions that P leaves free, such as a spline's straight line, "
            "may separate the data: add a small amount to the diagonal of P. The error's `coef` is the last iterate.",
            self.basis.to_caller(self.working),
            self.iterations,
        )


def solve_smooth(descent: Descent) -> Estimate | None:
    """None if an edge of the valid means is in the way. The descent then stands where this has got to."""
    check_memory(*descent.problem.source.sample(descent.basis).data.shape)
    search = SmoothSearch(descent)
    with suppress(_Unsuited):
        run = search.converge(search.run(descent.problem.control.subsample))
        if run.is_inside or (run.has_converged and not search.has_edge):
            return _with_covariance(search, run)
    descent.free = search.free
    descent.aliasing = search.aliasing
    descent.working = descent.basis.from_plain(search.basis.to_plain(search.working))
    return None


def _with_covariance(search: SmoothSearch, run: Run) -> Estimate:
    terms = search.terms
    estimate = estimate_of(search, run, False)
    estimate.fixed = terms.is_fixed if terms.is_fixed.any() else None
    df = estimate.rank - search.shrinkage.trace_with(estimate.inverse)
    estimate.penalised = Penalised("quadratic", df, shrunk=terms.is_shrunk)
    return estimate
