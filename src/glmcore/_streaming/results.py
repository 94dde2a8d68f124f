"""The Fit of rows that came in chunks. A result for each row is the ordinary Fit's, worked out a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from .._design.blocks import Rows
from .._design.columns.vectors import check_length
from .._design.schema import Labels, Prepared
from .._fitting.single import is_in_pieces
from .._inference import likelihood
from .._messages import choose
from .._results.fit import Fit
from .._results.lazy import lazy
from .._results.multinomial import MultinomialFit
from .._results.rows import RESIDUAL_KINDS
from .._results.training import Training
from .._solver.estimate import Estimate
from .._sources.basis import Basis
from .._sources.chunks import Chunked, Parts
from .._sources.dask import Partitions
from .._sources.piece import Piece
from .._sources.source import InMemory, Source
from .._table import Table
from .._types import Array, Floats
from ..errors import import_extra
from .chunk import Chunk, has_rows, located, rows_of
from .first_pass import Note
from .inputs import Inputs


@dataclass(slots=True, eq=False)
class ChunkedTraining(Training):
    """`prepared` holds only a sample. Every pass over the source checks its rows by itself.

    `without_terms`, if there is one, has the same rows with only the intercept, and reads fewer columns.
    """

    notes: Sequence[Note] = ()
    inputs: Inputs | None = None
    without_terms: Source | None = None

    def _compare(self, which: int, fingerprint: float) -> None:
        return None

    def source(self, *, design: bool = True) -> Source:
        return self.unchecked

    def predictor(self, *, mean: bool = False) -> tuple[Piece, Floats]:
        return Training.predictor(self.whole("This result"), mean=mean)

    @property
    def parts(self) -> Parts[Rows]:
        assert isinstance(self.unchecked, Chunked)
        return self.unchecked.parts

    def cut(self, name: str, values: Any) -> list[Any]:
        """An argument's share for each chunk."""
        if not has_rows(values):
            return [values] * len(self.notes)
        check_length(values, name, self.unchecked.n)
        return [rows_of(values, first, first + note.n) for first, note in zip(self.firsts, self.notes, strict=True)]

    @property
    def firsts(self) -> list[int]:
        return list(accumulate((note.n for note in self.notes[:-1]), initial=0))


class RowChunks:
    """A result for each row, computed as it is used. Iterate for its chunks, in order, or `compute` it whole."""

    def __init__(self, parts: Parts[Any]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def compute(self) -> Any:
        """All rows in memory, as one array or Table."""
        chunks = list(self)
        if isinstance(head := chunks[0], Table):
            return head._like({name: np.concatenate([chunk[name] for chunk in chunks]) for name in head})
        return np.concatenate(chunks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.compute(), dtype=dtype)

    def __repr__(self) -> str:
        return "<RowChunks: iterate for the chunks, or call compute() for all rows>"


def _lazily(parts: Parts[Any], example: Any, lengths: Sequence[float] | None) -> Any:
    if not isinstance(parts, Partitions) or isinstance(example, Table):
        return RowChunks(parts)
    da, blocks = import_extra("dask.array", "dask"), parts.delayed()
    shapes = [(n, *example.shape[1:]) for n in lengths or [np.nan] * len(blocks)]
    return da.concatenate([da.from_delayed(block, shape, float) for block, shape in zip(blocks, shapes, strict=True)])


@dataclass(frozen=True)
class _Model:
    """A Fit without its rows, which can travel without the passes that pickling a Fit takes."""

    kind: type[Fit]
    attributes: Mapping[str, Any]

    def on(self, rows: Rows | None) -> Fit:
        fit = object.__new__(self.kind)
        vars(fit).update(self.attributes)
        if rows is not None:
            prepared = Prepared(rows, fit._schema, Labels(), fit.classes)
            vars(fit)["_training"] = ChunkedTraining(fit._estimate, prepared, InMemory(rows, 1))
        return fit


def _on_training(model: _Model, method: Callable[..., Any], given: tuple[Note, dict[str, Any]], rows: Rows) -> Any:
    note, vectors = given
    with located(note.places):
        result = method(model.on(rows), **(vectors if note.n else {}))
    if note.n:
        return result
    return result._like({name: result[name][:0] for name in result}) if isinstance(result, Table) else result[:0]


def _on_new(model: _Model, method: Callable[..., Any], chunk: Chunk) -> Any:
    with located([chunk.place]):
        return method(model.on(None), **chunk.arguments)


def _column_totals(piece: Piece) -> Floats:
    """Of the centred columns, as partial residuals weigh them."""
    counts = (piece.rows.total_weights() > 0) * (1.0 if piece.rows.freq_weights is None else piece.rows.freq_weights)
    return piece.score_of(piece.products(u=counts))


def _partial_residuals(totals: Floats, fit: Fit) -> Floats:
    """Centred on the terms' means in all rows, which the column `totals` give, and not in the chunk."""
    estimate, training, terms = fit._estimate, fit._rows("residuals"), fit._schema.terms
    rows = replace(training.prepared.rows, weights=None, freq_weights=None)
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

    def _chunked(self, wanted: str) -> ChunkedTraining:
        training = self._rows(wanted)
        assert isinstance(training, ChunkedTraining)
        return training

    def _model(self) -> _Model:
        return _Model(self._in_memory, self._attributes() | {"_training": None})

    def _each(self, wanted: str, method: Callable[..., Any], **shares: list[Any]) -> Any:
        """method(fit, **its shares) for the Fit of each chunk of the training rows."""
        training, model = self._chunked(wanted), self._model()
        dropped = replace(training.prepared.rows.take(slice(1)), skip=np.ones(1, bool))
        trial = {name: 1.0 if has_rows(own[0]) else own[0] for name, own in shares.items()}
        example = method(model.on(dropped), **trial)  # It refuses bad options now, and shows the shape.
        given = [(note, {name: own[i] for name, own in shares.items()}) for i, note in enumerate(training.notes)]
        parts = training.parts.paired(partial(_on_training, model, method), given)
        return _lazily(parts, example, [note.n for note in training.notes])

    def _predictions(self, method: Callable[..., Any], X: Any, example: Any, **vectors: Any) -> Any:
        if X is None:
            training = self._chunked("A prediction without X")
            return self._each("", method, **{name: training.cut(name, values) for name, values in vectors.items()})
        if not is_in_pieces(X):
            return method(self._model().on(None), X, **vectors)
        inputs, used = Inputs({"X": X, **vectors}, "X"), {variable.name for variable in self._schema.variables}
        names = inputs.names()
        chunks = inputs.chunks(names and ([name for name in names if name in used] or names))
        return _lazily(chunks.map(partial(_on_new, self._model(), method)), example, inputs.lengths())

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
        seed = rng if isinstance(rng, Integral) else np.random.default_rng(rng).integers(2**63)
        return self._each("residuals", partial(_quantile_residuals, seed), first=training.firsts)

    def predict(self, X: Any = None, *, offset: Any = None, scale: str = "response") -> Any:
        scale = choose("scale", scale, ("response", "link"))
        widths = () if self._in_memory is Fit else (self._estimate.basis.predictors + (scale == "response"),)
        method = partial(self._in_memory.predict, scale=scale)
        return self._predictions(method, X, np.empty((0, *widths)), offset=offset)

    def predict_interval(self, X: Any = None, *, offset: Any = None, weights: Any = None, **options: Any) -> Any:
        method = partial(self._in_memory.predict_interval, **options)
        return self._predictions(method, X, Table({}), offset=offset, weights=weights)

    def robust(self, kind: str | None = None, cluster: Any = None) -> Self:
        if cluster is None or self._in_memory is not Fit:
            return super().robust(kind, cluster)
        from .clusters import clustered_sandwich

        # The checks and warnings are those of a sandwich without clusters, with another meat.
        sandwich = partial(clustered_sandwich, self._chunked("A robust covariance"), cluster)
        checked = Fit.robust(self._with(_sandwich=lambda chosen, *_: sandwich(chosen)), kind or "hc0")
        return self._with(_robust=checked._robust)


def _quantile_residuals(seed: Any, fit: Fit, first: int = 0) -> Floats:
    """Each row gets the random number that it would get in memory."""
    return fit.residuals("quantile", rng=np.random.Generator(np.random.PCG64(seed).advance(first)))


class ChunkedMultinomialFit(ChunkedFit, MultinomialFit):
    _in_memory = MultinomialFit


def fit_of(training: ChunkedTraining) -> Fit:
    return (ChunkedMultinomialFit if training.estimate.family.response == "multinomial" else ChunkedFit)(training)
