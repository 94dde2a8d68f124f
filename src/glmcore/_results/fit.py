"""The result of a fit, with its methods for each row, its robust covariances, its summary and its file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any, Self, cast

import numpy as np

from .._data.piece import Piece
from .._data.reading import is_lazy
from .._design.columns.tables import NamedColumns, require_table
from .._inference import disclosure
from .._inference.sandwich import Robust
from .._inference.wald import check_level
from .._messages import choose, listed
from .._table import Table
from .._types import Floats
from ..errors import GLMWarning, InputError, warn
from .fitted_model import FittedModel
from .lazy import lazy
from .new_rows import UNSEEN, check_labels, new_rows
from .robust import clustered_sandwich, read_kind, row_sandwich
from .rows import RESIDUAL_KINDS, checked_predictions, interval_table, residuals, with_log_of_zero
from .summary import Summary, summarise


class Fit(FittedModel):
    """A fitted model. It is immutable, and its vectors are in the order of `names`."""

    _is_lazy = staticmethod(is_lazy)  # which new data are predicted a chunk at a time

    @lazy
    def linear_predictor(self) -> Floats:
        eta = self._rows("linear_predictor").each_row()[1]
        return with_log_of_zero(eta) if self._has_exposure else eta

    @lazy
    def fitted(self) -> Floats:
        return self._rows("fitted").each_row(mean=True)[1]

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Floats:
        """One for each row. A row that stands for several by its frequency weight has the residual of one.

        `kind` is deviance, pearson, working, response, anscombe, quantile or partial, which has a column for each term.
        `rng`, a seed or a Generator, randomises the quantile residuals of a discrete response.
        """
        kind = choose("kind of residual", kind, RESIDUAL_KINDS)
        return residuals(self._estimate, *self._rows("residuals").each_row(), kind, self._schema.terms, rng)

    def _lazily(
        self, method: Callable[..., Any], row_shape: tuple[int, ...] | None, keep: Any, **arguments: Any
    ) -> Any:
        from .chunked import predict_lazily

        return predict_lazily(self, method, row_shape, keep, arguments)

    def _table(self, X: Any, wanted: str) -> NamedColumns:
        """The table of the rows that a prediction is for."""
        from .training_table import training_table

        return training_table(self._rows(wanted).prepared, wanted) if X is None else require_table(X, "X")

    def _keeping(self, result: Floats | Table, X: Any, keep: Any) -> Any:
        if keep is None:
            return result
        from .keep import read_keep, with_kept

        table = self._table(X, "keep")
        return with_kept(result, {name: table.series(name) for name in read_keep(keep)}, self.classes)

    def _new_rows(self, X: Any, offset: Any, exposure: Any = None, unseen: str = "raise") -> Piece:
        training = self._training
        threads = None if training is None else training.unchecked.sample(self._estimate.basis).threads
        return Piece(new_rows(self, X, offset, exposure, unseen), self._estimate.basis, threads)

    def predict(
        self,
        X: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        scale: str = "response",
        keep: str | Sequence[str] | None = None,
    ) -> Floats:
        """The mean, or with scale="link" the linear predictor, of new rows. An incomplete row gives NaN.

        `offset` stands for the fit's own `offset=`, or if it had none for the formula's. `exposure=1` gives rates.
        `unseen` is for a new level, or a value beyond a spline or bands: "raise", "nan", or "base" for the baseline or
        the nearest end. For Dask, a Polars lazy frame or a PyArrow dataset the result is lazy too.
        `keep` names columns of the data, such as keys: the result is then a Table of those and `prediction`.
        """
        mean = choose("scale", scale, ("response", "link")) == "response"
        unseen = choose("unseen", unseen, UNSEEN)
        if self._is_lazy(X):
            shape = (self._estimate.basis.predictors + mean,) if self.family.response == "multinomial" else ()
            method = partial(Fit.predict, scale=scale, unseen=unseen)
            return cast(Floats, self._lazily(method, shape, keep, X=X, offset=offset, exposure=exposure))
        check_labels(self, X, offset=offset, exposure=exposure)
        if X is None and offset is None and exposure is None:
            values = self._rows("predict without X").each_row(mean=mean)[1]
        else:
            values = checked_predictions(self._estimate, self._new_rows(X, offset, exposure, unseen), self.names, mean)
        values = with_log_of_zero(values) if self._has_exposure and not mean else values
        return cast(Floats, self._keeping(values, X, keep))

    def predict_interval(
        self,
        X: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        scale: str = "response",
        level: float = 0.95,
        kind: str = "mean",
        weights: Any = None,
        keep: str | Sequence[str] | None = None,
    ) -> Table:
        """Each row's `estimate`, `se`, `lower` and `upper`: for its mean, or with kind="observation" a new response.

        `weights` are the new response's trials or precision: by default 1, or without X the fit's own.
        The other keywords are those of `predict`. For classes, each of the four has the shape that it gives.
        """
        on_link = choose("scale", scale, ("response", "link")) == "link"
        kind = choose("kind of interval", kind, ("mean", "observation"))
        unseen = choose("unseen", unseen, UNSEEN)
        check_level(level)
        if kind == "observation" and on_link:
            raise InputError("An observation has no value on the link scale. Use scale='response'.")
        if kind == "mean" and weights is not None:
            raise InputError("weights describe a new response, so they need kind='observation'.")
        self._allow_inference("An interval for a prediction")
        if kind == "observation" and self.family.response == "multinomial":
            raise InputError("Classes have no order, and so an observation has no interval. Use kind='mean'.")
        if kind == "observation" and self._estimate.penalised is None:
            self._allow_inference("An interval for an observation", likelihood=True)
        if self._is_lazy(X):
            method = partial(Fit.predict_interval, scale=scale, level=level, kind=kind, unseen=unseen)
            return cast(Table, self._lazily(method, None, keep, X=X, offset=offset, exposure=exposure, weights=weights))
        check_labels(self, X, offset=offset, exposure=exposure, weights=weights)
        if X is None and offset is None and exposure is None:
            piece, eta = self._rows("predict_interval without X").each_row()
        else:
            piece = self._new_rows(X, offset, exposure, unseen)
            eta = checked_predictions(self._estimate, piece, self.names, mean=False)
        if isinstance(weights, str):
            weights = self._table(X, "weights").read(weights)
        table = interval_table(self, piece, eta, "link" if on_link else kind, level, weights)
        return cast(Table, self._keeping(table, X, keep))

    def _clustered(self, kind: str, cluster: Any) -> Robust:
        return clustered_sandwich(self._rows("A robust covariance"), kind, cluster)

    def robust(self, kind: str | None = None, cluster: Any = None) -> Self:
        """This fit with a sandwich covariance: HC0 to HC3, by default HC3, or with clusters HC0 or HC1, by default HC0.

        `cluster` is a column name or an id for each row of the input, or a list of two such for two-way clustering.
        """
        self._allow_inference("A robust covariance")
        self._refuse_penalty("A robust covariance")
        training, kind = self._rows("A robust covariance"), read_kind(self._estimate, kind, cluster)
        robust = row_sandwich(training, kind) if cluster is None else self._clustered(kind, cluster)
        fit = self._with(_robust=disclosure.without_rounding(robust, self._estimate))
        for note in fit._blind_notes():
            warn(note, GLMWarning)
        if len(negative := np.flatnonzero(np.isnan(fit._flat_se) & ~self._estimate.without_error & ~fit._blind)):
            warn(
                "Clustering in several ways gives a negative variance, and so no standard error, to "
                f"{listed(self._labels[j] for j in negative.tolist())}. Cluster in one way only.",
                GLMWarning,
            )
        return fit

    def summary(self, exponentiate: bool = False, *, method: str = "wald") -> Summary:
        """A report that prints as text and renders in notebooks.

        `exponentiate` gives odds or rate ratios, and `method` is that of `conf_int`. With "profile", the tests are
        likelihood ratios, so that they agree with the limits.
        """
        return summarise(self, exponentiate, choose("method", method, ("wald", "profile")))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `glmcore.load` reads. It predicts and summarises, and holds no training rows."""
        from .saving.archive import as_path, write_archive
        from .saving.fields import fit_state

        write_archive(as_path(path), fit_state(self))


def require_fit(fit: object, wanted: str) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(f"{wanted} takes the Fit that glmcore.fit or glmcore.glm returns, not a {type(fit).__name__}.")
    return fit
