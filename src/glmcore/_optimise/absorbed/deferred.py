"""An estimate whose covariance is a large dense inverse, which is made only if something asks for it."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np

from ..._data.passes import information_at
from ..._data.piece import design_fingerprint
from ..._kernel import kernel
from ..._linalg.symmetric import Inverse
from ...errors import InputError, RowsUnavailableError
from ..estimate import Estimate
from ..plain import standard_errors
from ..problem import Problem
from ..search import Search

# Others may hold the estimate's basis by the time of the inversion, so that cannot be traded for a better one.
MOST_INFLATION = 1e10  # of a variance by the other columns, which leaves the inverse six digits


class Deferred(Estimate):
    """Its `inverse` and `unit_se` are left unset until they are read. Until then it refers to the rows in memory."""

    __slots__ = ("problem",)
    problem: Problem

    @staticmethod
    def of(search: Search, known: Estimate) -> Deferred:
        """At the search's coefficients, with the sums of the estimate that absorbed the factors."""
        estimate = Deferred(**{each.name: getattr(known, each.name) for each in fields(known)})
        estimate.problem = search.problem
        estimate.basis = search.basis
        estimate.working = search.working
        estimate.free = search.free
        estimate.finite = search.basis.to_caller(search.working)
        estimate.fingerprints = design_fingerprint(search.problem.source.sample(search.basis)), known.fingerprints[1]
        estimate.separation = search.separation
        estimate.absorbed = None
        del estimate.inverse, estimate.unit_se
        return estimate

    def __getattr__(self, name: str) -> Any:
        if name not in ("inverse", "unit_se"):
            raise AttributeError(name)
        self.inverse = self._invert()
        self.unit_se = standard_errors(self.basis, self.inverse)
        del self.problem
        return getattr(self, name)

    def _invert(self) -> Inverse:
        source = self.problem.source
        piece = source.sample(self.basis)
        if (design_fingerprint(piece), piece.survey()[kernel.RESPONSE_FINGERPRINT]) != self.fingerprints:
            raise RowsUnavailableError(
                "The data have changed since the fit, whose standard errors are computed on first use. "
                "Fit again, or ask for them before you change the data."
            )
        information = information_at(source, self.family, self.basis, self.working)
        is_free = np.zeros(information.size, bool)
        is_free[information.slots] = self.is_free
        if (factor := kernel.Factorisation(information, is_free)).is_definite:
            inverse = information.with_inverse(factor.invert())
            if (inverse.diagonal() * information.diagonal()).max() <= MOST_INFLATION:
                return inverse
        raise InputError(
            "Some levels are linked to the others by so little weight that their standard errors are lost in rounding. "
            "Absorb the large factors with |, which gives the errors of the other terms."
        )
