"""The result of a fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Generic, TypeVar

import numpy as np

from .._design.checks import check_design, refuse_non_finite
from .._design.schema import Schema
from .._design.vectors import read_vector
from .._inference import likelihood
from .._inference.prediction import linear_predictor, not_estimable
from .._inference.sandwich import Robust
from .._kernel import kernel
from .._messages import choose
from .._solver.estimate import Estimate
from .._solver.run import sums_at
from .._sources.basis import Basis
from .._sources.piece import Piece
from .._types import Array, Floats, Mask
from ..errors import AliasingWarning, InputError, RowsUnavailableError, warn
from ..families import Family
from ..families.base import RESIDUALS
from .training import Training

T = TypeVar("T")


class lazy(Generic[T]):
    """A member that is computed on first use. An array is made read-only, since every caller gets the same one."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        return value


def _sufficient_statistic(piece: Piece) -> Floats:
    assert piece.rows.y is not None
    return piece.score_of(piece.products(u=piece.rows.total_weights() * piece.rows.y))


class Fit:
    """A fitted model. It is immutable, and its vectors are in the order of `names`."""

    _estimate: Estimate
    _schema: Schema
    _training: Training | None
    _has_offset: bool
    _robust: Robust | None = None
    classes: tuple[Any, ...] | None
    n_dropped: int

    def __init__(self, training: Training) -> None:
        prepared = training.prepared
        vars(self).update(
            _estimate=training.estimate,
            _schema=prepared.schema,
            _training=training,
            _has_offset=prepared.rows.offset is not None,
            classes=prepared.classes,
            n_dropped=prepared.n_dropped,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Fit is immutable, so {name} cannot be changed.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return f"<Fit of {self.family!r}: {self.rank} coefficients, {self.nobs:,} rows, deviance {self.deviance:.6g}>"

    def _rows(self, wanted: str) -> Training:
        if self._training is None:
            raise RowsUnavailableError(f"{wanted} needs the training rows, which a saved or pickled fit leaves behind.")
        return self._training

    def _allow_inference(self, wanted: str, *, likelihood: bool = False) -> None:
        """Every test and interval asks here first. Those that compare likelihoods say so."""
        if likelihood and self._robust is not None:
            raise InputError(
                f"{wanted} trusts the likelihood, which a robust covariance ({self._robust.label}) does not. "
                "Use the Wald form, or the fit from before robust()."
            )
        if self.boundary and not likelihood:
            raise InputError(
                f"{wanted} needs standard errors, and there are none: the maximum lies on the edge of the valid means. "
                "Fit with a link that cannot leave them, such as the canonical one."
            )

    def _working_covariance_times(self, vectors: Floats) -> Floats:
        """vectors @ the covariance of the working coefficients, robust or not, with the dispersion in it."""
        if self._robust is not None:
            return vectors @ self._robust.working
        return self._estimate.inverse.times(vectors) * self.dispersion

    # Inside, vectors are flat: one predictor's coefficients after another's. A model with several overrides these two.

    def _shaped(self, flat: Array) -> Array:
        """Values whose first axis runs over the flat coefficients, as users see them."""
        return flat

    @property
    def _labels(self) -> Sequence[str]:
        """A name for each flat coefficient."""
        return self.names

    # What the fit's own passes gave.

    @property
    def family(self) -> Family:
        return self._estimate.family

    @property
    def names(self) -> tuple[str, ...]:
        return self._schema.names

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(term.name for term in self._schema.terms)

    @lazy
    def coef(self) -> Floats:
        return self._shaped(self._estimate.coef)

    @lazy
    def se(self) -> Floats:
        return self._shaped(self._flat_se)

    @lazy
    def _flat_se(self) -> Floats:
        estimate = self._estimate
        se: Floats = estimate.unit_se if estimate.family.fixed_dispersion else estimate.unit_se * self.dispersion**0.5
        return se if estimate.is_regular else np.where(estimate.without_error, np.nan, se)

    @lazy
    def cov(self) -> Floats:
        with np.errstate(all="ignore"):
            cov = self._estimate.covariance() * self.dispersion
        cov[self._estimate.without_error] = cov[:, self._estimate.without_error] = np.nan
        return cov

    @lazy
    def statistic(self) -> Floats:
        """z, or t where the dispersion is estimated."""
        with np.errstate(all="ignore"):
            return self.coef / self.se

    @lazy
    def pvalues(self) -> Floats:
        from scipy.special import ndtr, stdtr

        lower = -np.abs(self.statistic)
        return 2 * (ndtr(lower) if self.family.fixed_dispersion else stdtr(self.df_resid, lower))

    @lazy
    def information(self) -> Floats:
        """The expected information at the estimate, divided by the dispersion."""
        basis = self._estimate.basis
        with np.errstate(all="ignore"):
            full = basis.row_to_caller(basis.row_to_caller(self._estimate.inverse.of.dense()).T)
            return (full + full.T) / (np.nan if self.boundary else 2 * np.float64(self.dispersion))

    @lazy
    def aliased(self) -> Mask:
        return self._shaped(self._estimate.aliased)

    @lazy
    def separated(self) -> Mask:
        return self._shaped(self._estimate.separated)

    @property
    def boundary(self) -> bool:
        return self._estimate.boundary

    @property
    def deviance(self) -> float:
        return self._estimate.deviance

    @property
    def dispersion(self) -> float:
        return self._estimate.dispersion

    @property
    def nobs(self) -> float:
        """The rows of positive weight, each counted by its frequency weight."""
        return self._estimate.nobs

    @property
    def rank(self) -> int:
        return self._estimate.rank

    @property
    def df_resid(self) -> float:
        return self._estimate.df_resid

    @property
    def df_null(self) -> float:
        return (self.nobs - self._schema.intercept) * self._estimate.basis.predictors

    @property
    def theta_se(self) -> float:
        """The standard error of an estimated negative binomial theta, with the means held fixed; otherwise NaN."""
        return self._estimate.theta_se

    @property
    def n_iter(self) -> int:
        """The steps that were taken from all rows."""
        return self._estimate.n_iter

    # What costs another pass.

    @lazy
    def null_deviance(self) -> float:
        return likelihood.null_deviance(self._estimate, self._rows("null_deviance").source(design=False))

    @lazy
    def loglik(self) -> float:
        source = self._rows("loglik").source(design=likelihood.reads_design(self.family))
        return likelihood.loglik(self._estimate, source)

    @property
    def _parameters(self) -> float:
        return self.rank + (not self.family.fixed_dispersion) + self._estimate.family_parameters

    @property
    def aic(self) -> float:
        return 2 * self._parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self._parameters - 2 * self.loglik

    @lazy
    def score(self) -> Floats:
        """The gradient of the log-likelihood at the estimate."""
        estimate, source = self._estimate, self._rows("score").source()
        sums = sums_at(source, self.family, estimate.basis, estimate.working, kernel.SCORE)
        with np.errstate(all="ignore"):
            flat = estimate.basis.row_to_caller(source.sample(estimate.basis).score_of(sums))
            return self._shaped(flat / self.dispersion)

    @lazy
    def sufficient_statistic(self) -> Floats:
        """X'(w y)."""
        if not self.family._model.canonical:
            raise InputError(f"X'(w y) is sufficient only under a canonical link, and {self.family.link.name} is not.")
        uncentred = Basis(np.zeros(len(self.names)))
        return self._rows("sufficient_statistic").source().reduce(uncentred, _sufficient_statistic)

    @lazy
    def linear_predictor(self) -> Floats:
        return self._rows("linear_predictor").predictor()[1]

    @lazy
    def fitted(self) -> Floats:
        return self._rows("fitted").predictor(mean=True)[1]

    def residuals(self, kind: str = "deviance") -> Floats:
        """One for each row. A row that stands for several by its frequency weight has the residual of one."""
        what = RESIDUALS[choose("kind of residual", kind, RESIDUALS)]
        piece, eta = self._rows("residuals").predictor()
        return piece.row_values(self.family._model, what, eta, piece.rows.weights, out=eta)

    def _new_rows(self, X: Any, offset: Any) -> Piece:
        """New data, or the training rows, with the offset that a prediction should use."""
        training = self._training
        if X is None:
            rows = self._rows("predict without X").prepared.rows
            self._rows("predict without X").source()
        else:
            rows = self._schema.encode(X, with_offset=offset is None)
            if offset is None and self._has_offset and not self._schema.has_offset:
                raise InputError("The model was fitted with an offset. Give offset= for the new rows; offset=0 omits it.")
        if offset is not None:
            rows = replace(rows, offset=read_vector(offset, "offset", rows.design.n))
        threads = None if training is None else training.unchecked.sample(self._estimate.basis).threads
        return Piece(rows, self._estimate.basis, threads)

    def predict(self, X: Any = None, *, offset: Any = None, scale: str = "response") -> Floats:
        """The mean, or with scale="link" the linear predictor, of new rows. An incomplete row gives NaN."""
        mean = choose("scale", scale, ("response", "link")) == "response"
        if X is None and offset is None:
            return self._rows("predict without X").predictor(mean=mean)[1]
        return self._predict(self._new_rows(X, offset), mean)

    def _predict(self, piece: Piece, mean: bool) -> Floats:
        values, rows = linear_predictor(self._estimate, piece, mean=mean)[0], piece.rows
        if np.isnan(values).any():
            check_design(rows.design, self.names, rows.skip, allow_nan=True)
            refuse_non_finite(rows.offset, "offset", rows.skip, allow_nan=True)
        broken = not_estimable(self._estimate, piece)
        if broken is not None and broken.any():
            values[broken] = np.nan
            warn(
                f"{broken.sum():,} of the rows, the first at row {broken.argmax()}, break a relation that held among "
                "the training columns. The data cannot predict them, so they are NaN.",
                AliasingWarning,
            )
        return values

    def conf_int(self, level: float = 0.95, method: str = "wald") -> Floats:
        """Lower and upper limits for each coefficient."""
        from scipy.special import ndtri, stdtrit

        profile = choose("method", method, ("wald", "profile")) == "profile"
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
        if profile:
            from .._inference.profile import profile_intervals

            self._allow_inference("A profile interval", likelihood=True)
            return self._shaped(profile_intervals(self._estimate, self._rows("A profile interval").source(), level))
        tail = (1 - level) / 2
        quantile = ndtri(tail) if self.family.fixed_dispersion else stdtrit(self.df_resid, tail)
        return self.coef[..., None] + self.se[..., None] * np.array([quantile, -quantile])

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `glmcore.load` reads. It predicts and summarises, and holds no training rows."""
        from .saving import save_fit

        save_fit(self, path)
