"""A fit's state, and what is summed over its training rows. Summaries, predictions and files are made from this."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._inference import disclosure, likelihood
from .._inference.wald import check_level, t_reach
from .._messages import choose
from .._types import Floats
from ..errors import InputError, RowsUnavailableError
from .coefficients import Coefficients
from .lazy import lazy, obtainable
from .robust import row_sandwich
from .training import Training


def _sufficient_statistic(piece: Piece) -> Floats:
    assert piece.rows.y is not None
    return piece.score_of(piece.products(u=piece.rows.total_weights() * piece.rows.y))


class FittedModel(Coefficients):
    """An estimate with its schema and, unless it was saved or copied, its training rows."""

    _KEPT: ClassVar[tuple[str, ...]] = ("null_deviance", "loglik")  # what `summary` shows that only the rows can give

    _training: Training | None
    _has_offset: bool  # apart from any exposure
    _has_exposure: bool = False
    _exposure_column: str | None = None
    classes: tuple[Any, ...] | None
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
                vars(self).update(_robust=row_sandwich(training, "hc3"))

    def __repr__(self) -> str:
        return f"<Fit of {self.family!r}: {self.rank} coefficients, {self.nobs:,} rows, deviance {self.deviance:.6g}>"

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
        state["_estimate"] = self._estimate.without_fingerprints()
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

    # What costs another pass.

    @lazy
    def null_deviance(self) -> float:
        return likelihood.null_deviance(self._estimate, self._rows("null_deviance").source(design=False))

    @lazy
    def loglik(self) -> float:
        source = self._rows("loglik").source(design=likelihood.reads_design(self.family))
        return likelihood.loglik(self._estimate, source)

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
            return self._shaped(self._estimate.basis.row_to_caller(working) / self.dispersion)

    @lazy
    def sufficient_statistic(self) -> Floats:
        """X'(w y)."""
        if not self.family._model.canonical:
            raise InputError(f"X'(w y) is sufficient only under a canonical link, and {self.family.link.name} is not.")
        uncentred = Basis(np.zeros(len(self.names)))
        return self._rows("sufficient_statistic").source().reduce(uncentred, _sufficient_statistic)

    def conf_int(self, level: float = 0.95, method: str = "wald") -> Floats:
        """Lower and upper limits for each coefficient, by method "wald" or "profile"."""
        check_level(level)
        if choose("method", method, ("wald", "profile")) == "profile":
            from .._inference.profile import profile_intervals

            self._allow_inference("A profile interval", likelihood=not self._estimate.is_firth)
            return self._shaped(profile_intervals(self._estimate, self._rows("A profile interval").source(), level))
        if not self.boundary:  # where the limits are NaN, as the standard errors are
            self._allow_inference("A confidence interval")
        reach = np.array([-1, 1]) * t_reach(self.reference_df, level)
        return np.asarray(self.coef[..., None] + self.se[..., None] * reach)
