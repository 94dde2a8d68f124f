"""A fit's hold on the caller's rows, which it refers to and does not own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.basis import Basis
from .._data.dataset import Dataset
from .._data.piece import FINGERPRINT_MODULUS, Piece, design_fingerprint
from .._data.predictors import total_scores
from .._data.source import Source
from .._design.blocks import RowIndex, Rows
from .._design.schema import Prepared
from .._kernel import kernel
from .._likelihoods import likelihood_of
from .._optimise.estimate import Estimate
from .._types import Floats
from ..errors import InputError, RowsUnavailableError

SAME_ETA = 1e-5  # Columns that are computed again in single precision may differ by so much.


def _with_predictor(estimate: Estimate, task: Callable[[Piece, Floats], Floats], piece: Piece) -> tuple[Floats, int]:
    eta, fingerprint = likelihood_of(estimate).predictor(piece, audit=True)
    return task(piece, eta), fingerprint


def _score(estimate: Estimate, piece: Piece, eta: Floats) -> Floats:
    return total_scores(piece, likelihood_of(estimate).scores(piece, eta, piece.rows.total_weights()))


def _add_both(first: tuple[Floats, int], second: tuple[Floats, int]) -> tuple[Floats, int]:
    return first[0] + second[0], first[1] + second[1]


@dataclass(slots=True, eq=False)
class Training:
    """Every way to the rows checks that they are still the ones that were fitted."""

    estimate: Estimate
    dataset: Dataset

    @property
    def prepared(self) -> Prepared:
        return self.dataset.prepared

    def _compare(self, which: int, fingerprint: float) -> None:
        has_changed = int(fingerprint) % FINGERPRINT_MODULUS != self.estimate.fingerprints[which]
        if has_changed and not self.dataset.checks_itself:
            raise RowsUnavailableError(
                f"The {('columns', 'response, weights or offset')[which]} have changed since the fit, which refers to "
                "your data without copying them. Fit again, or ask for this result before you change the data."
            )

    def source(self, *, design: bool = True) -> Source:
        """The rows, after a pass to check them. Without `design`, the columns are neither read nor checked."""
        source = self.dataset.source
        if self.dataset.checks_itself:
            return source
        basis = self.estimate.basis
        self._compare(1, source.reduce(basis, Piece.survey, kernel.add_surveys)[kernel.RESPONSE_FINGERPRINT])
        if design:
            self._compare(0, source.reduce(basis, design_fingerprint))
        return source

    def without_terms(self) -> tuple[Estimate, Source]:
        """The estimate and the rows, for sums that read no column."""
        if (bare := self.dataset.without_terms) is None:
            return self.estimate, self.source(design=False)
        return replace(self.estimate, basis=Basis(None, self.estimate.layout)), bare

    def predictor(self, *, mean: bool = False) -> tuple[Piece, Floats]:
        """The rows, which are all in memory, and their eta or mean, checked in the pass that computes it."""
        piece = self.source(design=False).sample(self.estimate.basis)
        values, fingerprint = likelihood_of(self.estimate).estimable_predictor(piece, mean=mean, audit=True)
        self._compare(0, fingerprint)
        return piece, values

    def each_row(self, *, mean: bool = False) -> tuple[Piece, Floats]:
        """`predictor`, with the rows of weight 0 that can be predicted. Their squares may overflow."""
        piece, values = self.predictor(mean=mean)
        if piece.rows.weightless is None:
            return piece, values
        rows = piece.rows.with_weightless()
        values = likelihood_of(self.estimate).estimable_predictor(Piece(rows, piece.basis, piece.threads), mean=mean)[0]
        rows.skip = np.isnan(values if values.ndim == 1 else values[:, 0])
        return Piece(rows, self.estimate.basis, piece.threads), values

    def reduce(self, task: Callable[[Piece, Floats], Floats]) -> Floats:
        """The sum of task(piece, eta) over the pieces, checked in the pass that computes eta."""
        source = self.source(design=False)
        estimate = self.estimate
        total, fingerprint = source.reduce(estimate.basis, partial(_with_predictor, estimate, task), _add_both)
        self._compare(0, fingerprint)
        return total

    def score(self) -> Floats:
        """In the working basis at dispersion 1."""
        return self.reduce(partial(_score, self.estimate))

    @property
    def has_leverages(self) -> bool:
        """Whether they can be worked out. Beside absorbed factors they need the levels' covariance."""
        if self.estimate.absorbed is None:
            return True
        from .._inference.absorbed import has_level_covariance

        return has_level_covariance(self.dataset.source.sample(self.estimate.basis))

    def find_level_covariance(self, wanted: str, remedy: str = "") -> None:
        """Give the estimate the covariance of any absorbed levels, which it keeps."""
        absorbed = self.estimate.absorbed
        if absorbed is None or absorbed.covariance is not None:
            return
        from .._inference.absorbed import MOST_DENSE_LEVELS, dense_levels, level_covariance

        if not self.has_leverages:
            count = dense_levels(self.dataset.source.sample(self.estimate.basis))
            raise InputError(
                f"{wanted} needs a dense matrix over the {count:,} absorbed levels beside the largest factor's. "
                f"The limit is {MOST_DENSE_LEVELS:,}, if memory allows. {remedy}".rstrip()
            )
        absorbed.covariance = level_covariance(self.estimate, self.source())


def check_inputs(estimate: Estimate, prepared: Prepared, encoded: Rows, live: RowIndex) -> None:
    """Compare some rows with what their variables give now. No fingerprint covers the x of a computed log(x)."""
    basis = estimate.basis
    coef = estimate.working if basis.direction is None else estimate.working + basis.from_plain(basis.direction)
    pairs = [(Piece(encoded, basis).predictors(coef), Piece(prepared.rows, basis).predictors(coef)[:, live])]
    offset = prepared.rows.offsets._replace(exposure=None).total()
    if prepared.schema.has_offset and encoded.offset is not None and offset is not None:
        pairs.append((encoded.offset, offset[live]))
    if not all(np.allclose(now, fitted, SAME_ETA, SAME_ETA) for now, fitted in pairs):
        raise RowsUnavailableError("The data have changed since the fit, which does not copy them. Fit again.")
