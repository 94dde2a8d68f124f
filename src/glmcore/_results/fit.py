"""The result of a fit, with its methods for each row, its robust covariances, its summary and its file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, Self, cast

import numpy as np

from .._data.dataset import Dataset
from .._design.absorb import for_chunks, names_in, with_new_absorbed
from .._design.columns.tables import require_table
from .._design.part_columns import new_part_columns, with_new_parts
from .._inference import disclosure
from .._inference.wald import check_level
from .._messages import choose, listed
from .._table import Table
from .._types import Floats
from ..errors import GLMWarning, InputError, warn
from ..families.distributional import PARTS
from .absorbed import level_tables
from .fitted_model import Detached, FittedModel
from .lazy import lazy
from .new_rows import UNSEEN
from .robust import clustered_sandwich, read_kind, row_sandwich
from .rows import (
    RESIDUAL_KINDS,
    interval_table,
    partial_residuals,
    predictions,
    quantile_residuals,
    residuals,
    term_centres,
)
from .summary import Summary, summarise


def _on_training_rows(
    model: Detached,
    function: Callable[..., Any],
    dataset: Dataset,
    arguments: Mapping[str, Any],
    kept: Mapping[str, Any] | None,
) -> Any:
    fit = model.on(dataset)
    result = function(fit, **arguments)
    if kept is None:
        return result
    from .keep import with_kept

    return with_kept(result, kept, fit)


def _with_absorbed(function: Callable[..., Any], fit: FittedModel, X: Any, absorb: Any, **given: Any) -> Any:
    return function(fit, with_new_absorbed(X, absorb, fit._schema.absorbed_names), **given)


def _with_parts(function: Callable[..., Any], parts: Sequence[str], fit: FittedModel, X: Any, **given: Any) -> Any:
    columns = {part: given.pop(part) for part in parts}
    return function(fit, with_new_parts(X, columns, fit._schema), **given)


class Fit(FittedModel):
    """A fitted model. It is immutable, and its vectors are in the order of `names`.

    If the rows came in pieces, results for each row are Dask arrays or RowChunks.
    """

    def _per_row(self, wanted: str, function: Callable[..., Any], keep: Any = None, **arguments: Any) -> Any:
        """function(fit, **arguments) for the training rows, or for each chunk with its share of the arguments."""
        if keep is not None:
            from .keep import read_keep

            keep = read_keep(keep)
        task = partial(_on_training_rows, Detached.of(self), function)
        return self._rows(wanted).dataset.per_row(wanted, task, arguments, keep)

    def _predicted(
        self, wanted: str, function: Callable[..., Any], X: Any, shape: tuple[int, ...] | None, keep: Any, **given: Any
    ) -> Any:
        """function(fit, X, **given) for new data of any kind, or for the training rows. A Table has no `shape`."""
        if (absorb := given.pop("absorb")) is not None:
            self._check_absorb(X)
            if self._is_lazy(X) and names_in(absorb) is None:
                given["absorb"] = for_chunks(absorb)
                function = partial(_with_absorbed, function)
            else:
                function = partial(_with_absorbed, function, absorb=absorb)
        if parts := new_part_columns(X, {part: given.pop(part, None) for part in PARTS[1:]}, self._schema):
            given |= parts
            function = partial(_with_parts, function, tuple(parts))
        if X is None and not parts:
            return self._per_row(f"{wanted} without X", partial(function, X=None), keep, **given)
        if self._is_lazy(X):
            from .chunked import predict_lazily

            return predict_lazily(self, function, shape, keep, {"X": X, **given})
        result = function(self, X, **given)
        if keep is None:
            return result
        from .keep import read_keep, with_kept

        table = require_table(X, "X")
        return with_kept(result, {name: table.series(name) for name in read_keep(keep)}, self)

    def _reading(self, random: bool) -> Self:
        """The fit, with a schema that reads the groups of random effects only if they are wanted."""
        if random not in (True, False):
            raise InputError(f"random must be True or False, not {random!r}.")
        return self if random else self._with(_schema=self._schema.without_random)

    def _read_part(self, part: str | None) -> str | None:
        """None for the whole, which the mean is where there is no other part."""
        if part is None:
            return None
        part = choose(f"part of this {self.family.name} model", part, self.family.parts)
        return part if len(self.family.parts) > 1 else None

    def _check_absorb(self, X: Any) -> None:
        if not (names := self._schema.absorbed_names):
            raise InputError("The model was fitted without absorbed factors, so it takes no absorb=.")
        if X is None or not {each.name for each in self._schema.variables} >= set(names):
            raise InputError(f"Give the new rows as a table that holds the columns of {listed(names)}, not absorb=.")

    def _is_lazy(self, X: Any) -> bool:
        return (Dataset if self._training is None else self._training.dataset).is_lazy(X)

    @lazy
    def absorbed(self) -> dict[str, Table]:
        """Each absorbed term's `level` and `estimate`. Only the sums of levels that the data connect are determined."""
        return level_tables(self._estimate, self._schema)

    @lazy
    def linear_predictor(self) -> Floats:
        return cast(Floats, self._per_row("linear_predictor", partial(predictions, X=None, mean=False)))

    @lazy
    def fitted(self) -> Floats:
        return cast(Floats, self._per_row("fitted", partial(predictions, X=None, mean=True)))

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Floats:
        """One for each row. A row that stands for several by its frequency weight has the residual of one.

        `kind` is deviance, pearson, working, response, anscombe, quantile or partial, which has a column for each term.
        `rng`, a seed or a Generator, randomises the quantile residuals of a discrete response.
        """
        kind = choose("kind of residual", kind, RESIDUAL_KINDS)
        training = self._rows("residuals")
        if kind == "partial" or (kind == "quantile" and self.family.response == "multinomial"):
            self.family._require_one_mean(f"A {kind} residual", "Use deviance or Pearson ones.")
        if kind == "quantile":
            return cast(Floats, self._per_row("residuals", quantile_residuals, uniforms=training.dataset.uniforms(rng)))
        if kind == "partial":
            return cast(Floats, self._per_row("residuals", partial(partial_residuals, centres=term_centres(training))))
        return cast(Floats, self._per_row("residuals", partial(residuals, kind=kind)))

    def predict(
        self,
        X: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        absorb: Any = None,
        zero: Any = None,
        hurdle: Any = None,
        dispersion: Any = None,
        unseen: str = "raise",
        random: bool = True,
        scale: str = "response",
        part: str | None = None,
        keep: str | Sequence[str] | None = None,
    ) -> Floats:
        """The mean, or with scale="link" the linear predictor, of new rows. An incomplete row gives NaN.

        `offset` stands for the fit's own `offset=`, or if it had none for the formula's. `exposure=1` gives rates.
        `absorb` has the new rows' absorbed factors, as `fit` took them, unless X is a table that holds them.
        `zero`, `hurdle` and `dispersion` have the new rows' columns for those parts, if `fit` was given any.
        `unseen` is for a new level, or a value beyond a spline or bands: "raise", "nan", or "base" for the baseline or
        the nearest end. For Dask, a Polars lazy frame or a PyArrow dataset the result is lazy too.
        A new level of a random effect has an effect of 0. `random=False` gives every row that, and reads no groups.
        `part` gives only the "mean", "zero", "hurdle" or "dispersion" of a model in parts, on its own scale.
        `keep` names columns of the data, such as keys: the result is then a Table of those and `prediction`.
        """
        mean = choose("scale", scale, ("response", "link")) == "response"
        part = self._read_part(part)
        function = partial(predictions, mean=mean, unseen=choose("unseen", unseen, UNSEEN), random=random, part=part)
        columns = len(self._likelihood.headings(self.classes, mean=mean))
        shape = (columns,) if columns and part is None else ()
        given = {"offset": offset, "exposure": exposure, "absorb": absorb}
        given |= {"zero": zero, "hurdle": hurdle, "dispersion": dispersion}
        return cast(Floats, self._reading(random)._predicted("predict", function, X, shape, keep, **given))

    def predict_interval(
        self,
        X: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        absorb: Any = None,
        zero: Any = None,
        hurdle: Any = None,
        dispersion: Any = None,
        unseen: str = "raise",
        random: bool = True,
        scale: str = "response",
        part: str | None = None,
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
        if (part := self._read_part(part)) is not None and kind == "observation":
            raise InputError("An observation comes from all the parts together. Leave out part=.")
        if kind == "mean" and weights is not None:
            raise InputError("weights describe a new response, so they need kind='observation'.")
        self._allow_inference("An interval for a prediction")
        if kind == "observation" and self.family.has_classes:
            self.family._require_one_mean("An interval for an observation", "Use kind='mean'.")
        if kind == "observation" and self._estimate.penalised is None:
            self._allow_inference("An interval for an observation", likelihood=True)
        self._allow_level_errors("An interval for a prediction")
        function = partial(
            interval_table, target="link" if on_link else kind, level=level, unseen=unseen, random=random, part=part
        )
        given = {"offset": offset, "exposure": exposure, "absorb": absorb, "weights": weights}
        given |= {"zero": zero, "hurdle": hurdle, "dispersion": dispersion}
        return cast(Table, self._reading(random)._predicted("predict_interval", function, X, None, keep, **given))

    def robust(self, kind: str | None = None, cluster: Any = None, *, small_sample: str | None = None) -> Self:
        """This fit with a sandwich covariance: HC0 to HC3, by default HC3, or with clusters HC0 or HC1, by default HC0.

        `cluster` is a column name or an id for each row of the input, or a list of two such for two-way clustering.
        `small_sample="fixest"` gives that package's correction, which does not count levels nested in the clusters.
        """
        self._allow_inference("A robust covariance")
        self._refuse_penalty("A robust covariance")
        training = self._rows("A robust covariance")
        kind = read_kind(training, kind, cluster, small_sample)
        robust = row_sandwich(training, kind) if cluster is None else clustered_sandwich(training, kind, cluster)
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
