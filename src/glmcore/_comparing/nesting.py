"""Whether one fit is a special case of another, judged by their columns' values and not by their names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Rows
from .._diagnose.rank import generic_vector
from .._inference.refit import with_fixed
from .._linalg.unit_rows import unit_rows
from .._messages import listed
from .._optimise.estimate import Estimate
from .._optimise.problem import pose
from .._optimise.solve import solve
from .._results.fit import Fit
from .._types import Array, Floats, Indices, Mask
from ..errors import InputError
from ..families import Gaussian

SAME_COLUMN = 1e-12  # between two signatures
SAME_SIZE = 1e-6  # between two columns of one name, which a query may have added up in single precision
IN_SPAN = 1e-7  # the residual of a column on the larger model's, beside its own spread


@dataclass(slots=True, eq=False)
class ComparedModel:
    """An estimate, with rows that have its columns."""

    estimate: Estimate
    source: Source
    names: tuple[str, ...] = ()
    absorbed: tuple[str, ...] = ()  # the names of those factors

    @property
    def width(self) -> int:
        return self.estimate.width

    @property
    def is_fixed(self) -> Mask:
        """For each column."""
        return self.estimate.layout.in_any(self.estimate.is_fixed)

    @property
    def owners(self) -> Array:
        """The name of each column's part."""
        design = self.source.sample(self.estimate.basis).rows.design
        return np.array(self.estimate.family.parts)[design.column_owners]


class Embedding:
    """The small model's columns in terms of the big one's. Column j is the big model's `matches[j]`, or -1 if none."""

    def __init__(self, small: ComparedModel, big: ComparedModel, matches: Indices) -> None:
        self.small = small
        self.big = big
        self.matches = matches

    def express(self, coef: Floats) -> Floats | None:
        """One predictor's coefficients for the big model that give the same linear predictor, if any do."""
        result = np.zeros(self.big.width)
        matched = self.matches >= 0
        np.add.at(result, self.matches[matched], coef[matched])
        if not coef[~matched].any():
            return result
        owners = self.small.owners
        for part in np.unique(owners[~matched & (coef != 0)]).tolist():
            rest = _regress(self.small, np.where(~matched & (owners == part), coef, 0.0), self.big, part)
            if rest is None:
                return None
            result[self.big.owners == part] += rest
        return result

    def _expressed(self, vectors: Floats) -> Floats:
        results = [result for vector in vectors if (result := self.express(vector)) is not None]
        if len(results) < len(vectors):
            raise InputError("The fits are not nested. Compare them by AIC.")
        return np.reshape(results, (len(vectors), self.big.width))

    def embed(self, coef: Floats) -> Floats:
        """`express` for every predictor."""
        layout = self.small.estimate.layout
        return layout.flat(self._expressed(layout.by_predictor(coef)))

    @property
    def shared(self) -> Indices:
        """The big model's columns that the small one estimates too, or that the big one fixes."""
        return with_fixed(self.big.estimate, self.matches[~self.small.is_fixed])

    def fixed_part(self) -> Floats:
        """The small model's fixed coefficients, as the big one's."""
        return self.embed(self.small.estimate.finite * self.small.estimate.is_fixed)

    def constraints(self) -> Floats:
        """Independent linear functions of the big model's coefficients that are constant throughout the small one."""
        estimate = self.big.estimate
        unmatched = np.flatnonzero(self.matches < 0)
        extra = np.setdiff1d(np.arange(estimate.width), self.shared)
        rows = unit_rows(len(estimate.finite), estimate.positions_of(extra))
        unmatched = unmatched[self.small.estimate.layout.in_any(self.small.estimate.is_counted)[unmatched]]
        if not len(unmatched):
            return rows
        from scipy.linalg import svd

        spanned = self._expressed(unit_rows(self.small.width, unmatched))[:, extra]
        scale = np.nan_to_num(estimate.unit_se[estimate.positions_of(extra)[: len(extra)]])
        scale[scale == 0] = 1
        spanned /= scale
        sizes, vectors = svd(spanned / np.abs(spanned).max(axis=1, keepdims=True, initial=1e-300))[1:]
        return np.kron(np.eye(estimate.layout.copies), vectors[(sizes > IN_SPAN).sum() :] / scale) @ rows


def _signatures(piece: Piece) -> Floats:
    noise = np.random.default_rng(0).standard_normal(piece.data.n)
    return piece.score_of(piece.products(u=noise * (piece.rows.total_weights() > 0)))


def _with_response(y: Floats, part: int, piece: Piece) -> Rows:
    design = piece.rows.design
    return Rows(design if design.n_parts == 1 else design.of_part(part), y, skip=piece.rows.total_weights() == 0)


def _regress(small: ComparedModel, coef: Floats, big: ComparedModel, part: str) -> Floats | None:
    """Least squares of the small model's X b on the big one's columns of that part, if it leaves nothing."""
    return _regress_values(small, lambda piece: piece.predict(coef), big, big.estimate.family.parts.index(part))


def _any_levels(piece: Piece) -> Floats:
    absorbed = piece.rows.design.absorbed
    assert absorbed is not None
    return absorbed.total(generic_vector(absorbed.firsts[-1]))


def _regress_values(
    small: ComparedModel, values: Callable[[Piece], Floats], big: ComparedModel, part: int = 0
) -> Floats | None:
    if not (small.source.is_at_hand and big.source.is_at_hand):
        raise InputError("Fits whose rows come in pieces can be compared only if the larger has the smaller's columns.")
    piece = small.source.sample(Basis(np.zeros(small.width)))
    y = values(piece)
    live = y[piece.rows.total_weights() > 0]
    fit = solve(pose(big.source.transform(big.estimate.basis, partial(_with_response, y, part)), Gaussian()))
    allowed = IN_SPAN * live.std() + 1e-13 * np.abs(live).max()
    return fit.finite if fit.deviance <= len(live) * allowed**2 else None


def _match_columns(small: ComparedModel, big: ComparedModel) -> tuple[Indices, Floats]:
    """Equal columns have equal products with a random vector. Those products also serve as the columns' sizes."""
    ours, theirs = (model.source.reduce(Basis(np.zeros(model.width)), _signatures) for model in (small, big))
    matches = np.full(len(ours), -1, dtype=np.intp)
    in_part = {part: np.where(big.owners == part, theirs, np.nan) for part in small.estimate.family.parts}
    for j, (signature, part) in enumerate(zip(ours.tolist(), small.owners.tolist(), strict=True)):
        if len(same := np.flatnonzero(np.abs(in_part[part] - signature) <= SAME_COLUMN * abs(signature))):
            matches[j] = same[0]
    return matches, np.abs(ours)


def _sizes(piece: Piece) -> Floats:
    """Each column's sum of squares, under weights that depend on the response and so follow a row in any order."""
    assert piece.rows.y is not None
    live = piece.rows.total_weights() > 0
    y = piece.rows.y.reshape(len(live), -1)[:, 0]
    return piece.matrix_of(piece.products(v=live * (2 + np.cos(np.where(live, y, 0), dtype=float)))).diagonal()


def _match_names(small: ComparedModel, big: ComparedModel) -> tuple[Indices, Floats]:
    """`_match_columns` for rows in no fixed order, which no random vector can follow. Names and sizes must agree."""
    ours, theirs = (model.source.reduce(Basis(np.zeros(model.width)), _sizes) for model in (small, big))
    position = {name: j for j, name in enumerate(big.names)}
    matches = np.array([position.get(name, -1) for name in small.names], dtype=np.intp)
    return np.where(np.abs(theirs[matches] - ours) <= SAME_SIZE * ours, matches, -1), np.sqrt(ours)


def model_of(fit: Fit, wanted: str) -> ComparedModel:
    return ComparedModel(fit._estimate, fit._rows(wanted).source(), fit._schema.names, fit._schema.absorbed_names)


def find_embedding(small: ComparedModel, big: ComparedModel) -> Embedding:
    """Refuse models that are not nested."""
    in_one_order = small.source.repeats_exactly and big.source.repeats_exactly
    matches, sizes = (_match_columns if in_one_order else _match_names)(small, big)
    embedding = Embedding(small, big, matches)
    # If a generic combination of the columns lies in the span, they all do.
    generic = generic_vector(len(matches)) / np.where(sizes > 0, sizes, 1.0)
    if embedding.express(generic) is None:
        raise InputError(
            f"The fits are not nested: the larger cannot reproduce all of {listed(np.array(small.names)[matches < 0])} "
            "in the smaller. Compare them by AIC."
        )
    if (own := [name for name in small.absorbed if name not in big.absorbed]) and (
        _regress_values(small, _any_levels, big) is None
    ):
        raise InputError(f"The fits are not nested: only the smaller absorbs {listed(own)}. Compare them by AIC.")
    if big.is_fixed.any():
        ours, theirs = (model.estimate.layout.by_predictor(model.estimate.finite)[0] for model in (small, big))
        found = embedding._expressed(np.where(small.is_fixed, ours, generic)[None])[0]
        gaps = (found - theirs)[big.is_fixed]
        if np.abs(gaps).max() > IN_SPAN * np.abs(found).max():
            raise InputError("The fits are not nested: the larger fixes a coefficient, and the smaller does not agree.")
    return embedding
