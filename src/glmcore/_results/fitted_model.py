"""A fit's state, and what is summed over its training rows. Summaries, predictions and files are made from this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._data.basis import Basis
from .._data.dataset import Dataset
from .._data.piece import Piece
from .._data.predictors import total_scores
from .._inference import disclosure, likelihood
from .._inference.wald import check_level
from .._likelihoods import likelihood_of
from .._messages import choose
from .._optimise.estimate import Estimate
from .._table import Table
from .._types import Floats
from ..errors import InputError, RowsUnavailableError
from .coefficients import Coefficients
from .lazy import lazy, obtainable
from .robust import row_sandwich
from .shrunk import random_tables, smooths_table, variances_table
from .training import Training


def _sufficient_statistic(estimate: Estimate, piece: Piece) -> Floats:
    responses = likelihood_of(estimate).sufficient_rows(piece)
    return total_scores(piece, np.nan_to_num(piece.rows.total_weights() * responses))


class FittedModel(Coefficients):
    """An estimate with its schema and, unless it was saved or copied, its training rows."""

    _KEPT: ClassVar[tuple[str, ...]] = ("null_deviance", "loglik")  # what `summary` shows that only the rows can give

    _training: Training | None
    _has_offset: bool  # apart from any exposure
    _has_exposure: bool = False
    _exposure_column: str | None = None
    n_dropped: int

    def __init__(self, training: Training) -> None:
        prepared = training.prepared
        offsets = prepared.rows.offsets
        vars(self).update(
            _estimate=training.estimate,
            _schema=prepared.schema,
            _training=training,
            _has_offset=offsets.formula is not None or offsets.given is not None,
            _has_exposure=offsets.exposure is not None,
            _exposure_column=prepared.exposure_column,
            classes=prepared.classes,
            n_dropped=prepared.n_dropped,
        )
        if training.estimate.is_sampled and not self._withheld:
            with np.errstate(all="ignore"):  # On the edge of the valid means there are no errors to find.
                vars(self).update(_robust=row_sandwich(training, "hc3" if training.has_leverages else "hc1"))

    def __repr__(self) -> str:
        return f"<Fit of {self.family!r}: {self.rank} coefficients, {self.nobs:,} rows, deviance {self.deviance:.6g}>"

    @property
    def _parts_read_exposure(self) -> bool:
        """Whether the exposure's column is in a formula of a model in parts too, so that a rate must set it there."""
        return len(self.family.parts) > 1 and any(each.name == self._exposure_column for each in self._schema.variables)

    def _attributes(self) -> dict[str, Any]:
        """Without what was computed on first use, unless it is `_KEPT`."""
        return {
            k: v for k, v in vars(self).items() if k in self._KEPT or not isinstance(getattr(type(self), k, 0), lazy)
        }

    @classmethod
    def _from_attributes(cls, attributes: Mapping[str, Any], **changes: Any) -> Self:
        fit = object.__new__(cls)
        vars(fit).update(attributes, **changes)
        return fit

    def _with(self, **changes: Any) -> Self:
        return self._from_attributes(self._attributes(), **changes)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy can predict and summarise, and holds no rows."""
        state = self._attributes() | obtainable(self, self._KEPT)
        state["_training"] = None
        state["_estimate"] = self._estimate.without_rows()
        if self._robust is not None:
            state["_robust"] = disclosure.without_rows(self._robust, self._estimate, self._schema)
        return state

    def _rows(self, wanted: str) -> Training:
        if self._training is None:
            raise RowsUnavailableError(
                f"{wanted} needs the training rows, which a saved, pickled or copied fit leaves behind. "
                "Ask the original fit, or fit again."
            )
        return self._training

    def _allow_level_errors(self, wanted: str) -> None:
        """Whatever rests on the errors of absorbed levels asks here first."""
        if self._estimate.absorbed is None:
            return
        if self._robust is not None:
            raise InputError(
                f"{wanted} rests on the absorbed levels, which have no robust errors. Write them as terms, such as "
                f"C(firm){'' if self._estimate.is_sampled else ', or use the fit from before robust()'}."
            )
        self._rows(f"With absorbed factors, {wanted[:1].lower()}{wanted[1:]}").find_level_covariance(wanted)

    @lazy
    def smooths(self) -> Table:
        """Each smooth's `edf`, `strength`, and test that it is zero, with a row for each level of any `by`."""
        return smooths_table(self)

    @lazy
    def variances(self) -> Table:
        """Each random term's `levels` and standard deviation `sd`, which may be 0."""
        return variances_table(self)

    @lazy
    def random(self) -> dict[str, Table]:
        """Each random term's `level`, its `estimate` and `se`, and the `credibility` of its own rows."""
        return random_tables(self)

    # What costs another pass.

    @lazy
    def null_deviance(self) -> float:
        return likelihood.null_deviance(*self._rows("null_deviance").without_terms())

    @lazy
    def loglik(self) -> float:
        training = self._rows("loglik")
        if likelihood.reads_design(self.family):
            return likelihood.loglik(self._estimate, training.source())
        return likelihood.loglik(*training.without_terms())

    @property
    def aic(self) -> float:
        return 2 * self._estimate.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self._estimate.n_parameters - 2 * self.loglik

    @lazy
    def score(self) -> Floats:
        """The gradient of the log-likelihood at the estimate."""
        working = self._rows("score").score()
        with np.errstate(all="ignore"):
            return self._shaped(self._estimate.basis.row_to_caller(working) / self._estimate.dispersion)

    @lazy
    def sufficient_statistic(self) -> Floats:
        """X'(w y)."""
        estimate = self._estimate
        uncentred = Basis(np.zeros(estimate.width), estimate.layout)
        source = self._rows("sufficient_statistic").source()
        return self._shaped(source.reduce(uncentred, partial(_sufficient_statistic, estimate)))

    def conf_int(self, level: float = 0.95, method: str = "wald") -> Floats:
        """Lower and upper limits for each coefficient, by method "wald" or "profile"."""
        check_level(level)
        if choose("method", method, ("wald", "profile")) == "profile":
            from .._inference.profile import profile_intervals

            self._allow_inference("A profile interval", likelihood=not self._estimate.is_firth)
            return self._shaped(profile_intervals(self._estimate, self._rows("A profile interval").source(), level))
        if not self.boundary:  # where the limits are NaN, as the standard errors are
            self._allow_inference("A confidence interval")
        reach = np.multiply.outer(self._reference.reach(level), [-1, 1])
        return np.asarray(self.coef[..., None] + self.se[..., None] * reach)


@dataclass(frozen=True)
class Detached:
    """A model without its rows, which can travel without the passes that pickling one takes."""

    attributes: Mapping[str, Any]

    @staticmethod
    def of(fit: FittedModel) -> Detached:
        return Detached(fit._attributes() | {"_training": None})

    def on(self, dataset: Dataset | None) -> FittedModel:
        training = None if dataset is None else Training(self.attributes["_estimate"], dataset)
        return FittedModel._from_attributes(self.attributes, _training=training)
