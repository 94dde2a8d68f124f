"""The Fit of rows that came in chunks. A result for each row is the ordinary Fit's, worked out a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.reading import is_in_pieces
from .._data.reading.chunk import has_rows, located
from .._data.source import InMemory, Source
from .._data.streaming.rereading import Beside
from .._design.blocks import Rows
from .._design.schema import Labels, Prepared
from .._inference import likelihood
from .._inference.sandwich import Robust
from .._messages import choose
from .._optimise.estimate import Estimate
from .._table import Table
from .._types import Floats
from ..families.base import read_rng
from .chunked import KEEP_REMEDY, Detached, detach, lazily
from .chunked_training import ChunkedTraining
from .fit import Fit
from .keep import read_keep, with_kept
from .lazy import lazy
from .multinomial import MultinomialFit
from .rows import RESIDUAL_KINDS


def _fit_of_chunk(model: Detached[Fit], rows: Rows) -> Fit:
    bare = model.on(None)
    prepared = Prepared(rows, bare._schema, Labels(), bare.classes)
    return model.on(ChunkedTraining(bare._estimate, prepared, InMemory(rows, 1)))


def _on_training(
    model: Detached[Fit],
    method: Callable[..., Any],
    titles: Mapping[str, str],
    keep: Sequence[str] | None,
    chunk: Beside,
) -> Any:
    """`titles` has the title of each of the method's arguments among the chunk's columns."""
    arguments = {name: chunk.columns[title] for name, title in titles.items()} if chunk.n else {}
    with located(chunk.places):
        fit = _fit_of_chunk(model, chunk.rows)
        result = method(fit, **arguments)
        if not chunk.n:
            result = result._like({k: result[k][:0] for k in result}) if isinstance(result, Table) else result[:0]
        if keep is None:
            return result
        return with_kept(result, {name: chunk.columns[f"column {name!r}"] for name in keep}, fit.classes)


def _column_totals(piece: Piece) -> Floats:
    """Of the centred columns, as partial residuals weigh them."""
    counts = (piece.rows.total_weights() > 0) * (1.0 if piece.rows.freq_weights is None else piece.rows.freq_weights)
    return piece.score_of(piece.products(u=counts))


def _partial_residuals(totals: Floats, fit: Fit) -> Floats:
    """Centred on the terms' means in all rows, which the column `totals` give, and not in the chunk."""
    estimate, training, terms = fit._estimate, fit._rows("residuals"), fit._schema.terms
    rows = training.prepared.rows
    if not rows.total_weights().any():  # Any rows will do to centre on, since the centres are then moved.
        rows = replace(rows.with_weightless(), weights=None, freq_weights=None, weightless=None)
    if rows.skip is not None and rows.skip.all():
        return np.full((rows.design.n, len(terms)), np.nan)
    residuals = fit._with(_training=replace(training, unchecked=InMemory(rows, 1))).residuals("partial")
    if not rows.design.intercept:
        return residuals
    own = _column_totals(Piece(rows, estimate.basis.plain(), 1))
    excess = (own / own[0] - totals / totals[0]) * estimate.finite
    return np.asarray(residuals + [excess[list(term.columns)].sum() for term in terms])


class ChunkedFit(Fit):
    """Results for each row are Dask arrays if the rows were Dask's, and otherwise RowChunks."""

    _in_memory: ClassVar[type[Fit]] = Fit
    _is_lazy = staticmethod(is_in_pieces)

    def _chunked(self, wanted: str) -> ChunkedTraining:
        training = self._rows(wanted)
        assert isinstance(training, ChunkedTraining)
        return training

    def _each(self, wanted: str, method: Callable[..., Any], keep: Any = None, **arguments: Any) -> Any:
        """method(fit, **its share of the arguments) for the Fit of each chunk of the training rows."""
        training = self._chunked(wanted)
        model = detach(self, self._in_memory)
        dropped = replace(training.prepared.rows.take(slice(1)), skip=np.ones(1, bool))
        trial = {name: np.ones(1) if has_rows(own) or isinstance(own, str) else own for name, own in arguments.items()}
        example = method(_fit_of_chunk(model, dropped), **trial)  # It refuses bad options now, and shows the shape.
        if keep is None:
            training.require_order(wanted, KEEP_REMEDY)
        else:
            keep = read_keep(keep)
        titles = {name: f"the new {name}" for name in arguments}
        columns = {titles[name]: own for name, own in arguments.items()}
        columns |= {f"column {name!r}": name for name in keep or ()}
        parts = training.beside(columns).map(partial(_on_training, model, method, titles, keep))
        is_array = keep is None and not isinstance(example, Table)
        return lazily(parts, example.shape[1:] if is_array else None, training.lengths)

    def _predictions(self, method: Callable[..., Any], X: Any, **arguments: Any) -> Any:
        if X is not None:
            return method(self, X, **arguments)
        return self._each("A prediction for the training rows", method, **arguments)

    def _without_terms(self, wanted: str) -> tuple[Estimate, Source]:
        estimate, training = self._estimate, self._chunked(wanted)
        if training.without_terms is None:
            return estimate, training.source()
        return replace(estimate, basis=Basis(None, estimate.basis.predictors)), training.without_terms

    @lazy
    def null_deviance(self) -> float:
        return likelihood.null_deviance(*self._without_terms("null_deviance"))

    @lazy
    def loglik(self) -> float:
        if likelihood.reads_design(self.family):
            return likelihood.loglik(self._estimate, self._rows("loglik").source())
        return likelihood.loglik(*self._without_terms("loglik"))

    @property
    def linear_predictor(self) -> Any:
        return self.predict(scale="link")

    @property
    def fitted(self) -> Any:
        return self.predict()

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Any:
        kind, training = choose("kind of residual", kind, RESIDUAL_KINDS), self._chunked("residuals")
        if kind == "partial" and self._in_memory is Fit:
            totals = training.source().reduce(self._estimate.basis.plain(), _column_totals)
            return self._each("residuals", partial(_partial_residuals, totals))
        if kind != "quantile":
            return self._each("residuals", partial(self._in_memory.residuals, kind=kind))
        seed = rng if isinstance(rng, Integral) else read_rng(rng).integers(2**63)
        return self._each("residuals", partial(_quantile_residuals, seed), positions=range(training.unchecked.n))

    def predict(
        self, X: Any = None, *, offset: Any = None, exposure: Any = None, keep: Any = None, **options: Any
    ) -> Any:
        return self._predictions(partial(Fit.predict, **options), X, offset=offset, exposure=exposure, keep=keep)

    def predict_interval(
        self,
        X: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        weights: Any = None,
        keep: Any = None,
        **options: Any,
    ) -> Any:
        method = partial(Fit.predict_interval, **options)
        return self._predictions(method, X, offset=offset, exposure=exposure, weights=weights, keep=keep)

    def _clustered(self, kind: str, cluster: Any) -> Robust:
        from .chunked_clusters import clustered_sandwich

        return clustered_sandwich(self._chunked("A robust covariance"), cluster, kind)


def _quantile_residuals(seed: Any, fit: Fit, positions: Sequence[int] = (0,)) -> Floats:
    """Each row gets the random number that it would get in memory."""
    return fit.residuals("quantile", rng=np.random.Generator(np.random.PCG64(seed).advance(int(positions[0]))))


class ChunkedMultinomialFit(ChunkedFit, MultinomialFit):
    _in_memory = MultinomialFit


def fit_of(training: ChunkedTraining) -> Fit:
    return (ChunkedMultinomialFit if training.estimate.family.response == "multinomial" else ChunkedFit)(training)
