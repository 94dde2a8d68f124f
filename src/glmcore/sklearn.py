"""Estimators for scikit-learn. Each keeps its Fit as `fit_`."""

from __future__ import annotations

from contextlib import suppress
from numbers import Real
from typing import Any, Self

import numpy as np

import glmcore

from ._api.conclude import Request, fit_in_memory
from ._design.checks import check_design, check_weights, refuse_non_finite
from ._design.columns.from_libraries import open_frame
from ._design.columns.values import Factor, first
from ._design.columns.vectors import read_column, read_vector
from ._design.prepare import prepare
from ._design.schema import Schema
from ._design.terms.table_schema import TableSchema
from ._inference.least_norm import least_norm
from ._inference.likelihood import reads_design
from ._messages import at_row, listed
from ._optimise.control import DEFAULT, read_options
from ._results.fit import Fit
from ._results.new_rows import new_piece
from ._sparse import check_sparse
from ._types import Array, Floats, Mask
from .errors import GLMWarning, InputError, import_extra, warn
from .families import Family, get_family
from .families.multinomial import with_baseline
from .links import Link, get_link

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.metrics import accuracy_score  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["GLMClassifier", "GLMRegressor"]

CERTAIN = 1e100  # stands for an infinite decision function, which scikit-learn's scorers refuse
VANISHING = 1e-100  # stands for a mean of 0, which their deviances refuse
FAMILY = "family__"  # what a parameter of the family is prefixed with, as if the family were an estimator


def _refuse_gaps(gaps: Mask | None, name: str) -> None:
    if gaps is not None and gaps.any():
        raise InputError(f"{name} has a missing value {at_row(int(gaps.nonzero()[0][0]))}. Impute it, or drop the row.")


def _refuse_masked(values: Any, name: str) -> None:
    """scikit-learn's checks would drop the mask, and use the numbers under it."""
    if isinstance(values, np.ma.MaskedArray):
        _refuse_gaps(np.atleast_1d(np.ma.getmaskarray(values)), name)


def _own_vector(values: Any, name: str, n: int) -> Array | None:
    """A copy, matched by position as scikit-learn matches it. The Fit then pickles whatever the caller reuses."""
    return None if values is None else np.array(read_vector(values, name, n))


def _own_weights(values: Any, n: int, name: str = "sample_weight") -> Array | None:
    weights = _own_vector(values, name, n)
    check_weights(weights, name, None)
    if weights is not None and not weights.any():
        raise InputError(f"Every {name} is zero. Give some rows a positive weight.")
    return weights


def _widest_difference(effects: Floats) -> Any:
    """Along the first axis, the later of the two effects that lie furthest apart minus the earlier."""
    return np.ptp(effects, axis=0) * np.where(effects.argmax(axis=0) < effects.argmin(axis=0), -1, 1)


def _by_feature(coef: Floats, schema: Schema) -> Floats:
    """One coefficient for each column of X, which scikit-learn's selectors rely on. `coef` follows the names."""
    if not isinstance(schema, TableSchema):
        return coef[int(schema.intercept) :]
    columns = {term.name: list(term.columns) for term in schema.terms}
    features = np.zeros((len(schema.variables), *coef.shape[1:]))
    for j, variable in enumerate(schema.variables):
        own = coef[columns.get(variable.name, [])]
        if variable.levels is None:
            features[j] = own[0]
        else:
            baseline = np.zeros((len(variable.levels) - len(own), *coef.shape[1:]))
            features[j] = _widest_difference(np.concatenate([baseline, own]))
    return features


def _family_parameters(family: Any) -> dict[str, Any]:
    """Those that the family has, and none if it is no family."""
    with suppress(InputError):  # which `fit` will raise
        family = get_family(family)
        return {name: getattr(family, name) for name in (*getattr(family, "parameters", ()), "link")}
    return {}


def _with_parameters(family: Any, changes: dict[str, Any]) -> Family:
    old = get_family(family)
    values = _family_parameters(old)
    for name in changes.keys() - values.keys():
        raise InputError(f"The {old.name} family has no parameter {name!r}. It has {listed(values)}.")
    values |= {"link": old._link} | changes  # A default link stays one, so that `link=` can still be given.
    link = values.pop("link")
    new = type(old)(**values) if values else old
    return new if link is None else new.with_link(link)


def _fit_by_position(
    request: Request, X: Any, y: Array, intercept: bool, weights: Array | None, per_row: dict[str, Any]
) -> Fit:
    """As `glmcore.fit`, whose warning of counts that are not whole is about errors, and names its own keywords."""
    vectors: dict[str, Any] = {name: _own_vector(values, name, len(y)) for name, values in per_row.items()}
    prepared = prepare(X, y, request.family, intercept=intercept, coverage=request.coverage, weights=weights, **vectors)
    return fit_in_memory(request, prepared)


class _GLM(BaseEstimator):  # type: ignore[misc]
    link: str | Link | None
    alpha: float
    l1_ratio: float
    fit_intercept: bool
    tol: float
    max_iter: int
    threads: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read_x(self, X: Any, *, reset: bool) -> Any:
        """A table goes on as it is, so that its factors stay factors. The fit's own pass finds NaN and infinity."""
        if open_frame(X, "X") is not None:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        _refuse_masked(X, "X")
        check_sparse(X, "X")
        return validate_data(self, X, reset=reset, accept_sparse=["csr", "csc"], ensure_all_finite=False)

    def _read_y(self, y: Any) -> Array:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        _refuse_masked(y, "y")
        values = np.array(column_or_1d(y, warn=True))
        column = read_column(values, "y", as_labels=True)
        _refuse_gaps(column.missing if isinstance(column, Factor) else np.isnan(column), "y")
        refuse_non_finite(values, "y", None)
        return values

    def _penalty(self) -> Any:
        if not (isinstance(self.alpha, Real) and self.alpha >= 0):
            raise InputError(f"alpha must be 0, for no penalty, or a positive number, not {self.alpha!r}.")
        penalty = glmcore.ElasticNet(self.alpha, self.l1_ratio)  # which checks l1_ratio
        return penalty if self.alpha > 0 else None

    def _fit(self, X: Any, y: Array, family: Family, weights: Array | None, **per_row: Any) -> tuple[Any, Floats]:
        """Set `fit_`, and return the intercept and a coefficient for each column of X."""
        control = read_options({"tol": self.tol, "max_iter": self.max_iter, "threads": self.threads})
        request = Request(family, control, self._penalty())
        self.fit_ = _fit_by_position(request, X, y, self.fit_intercept, weights, per_row)
        if reads_design(family):  # A pickle needs the log-likelihood, and X may have changed by then.
            _ = self.fit_.loglik
        self.n_iter_ = max(self.fit_.n_iter, 1)
        self._least_norm = None
        if np.isnan(self.fit_.coef).any():  # aliased, or separated in a way that leaves the sign open
            source = self.fit_._rows("A limit").dataset.source
            self._least_norm = least_norm(self.fit_._estimate, source, self.fit_intercept)
        coef = np.array(self._predictor().coef)
        intercept = coef[0] if self.fit_intercept else np.zeros(coef.shape[1:])[()]
        return intercept, _by_feature(coef, self.fit_._schema)

    def _predictor(self) -> Fit:
        """The fit, with the limit of a vanishing ridge in place of any aliased coefficients."""
        check_is_fitted(self, "fit_")
        return self.fit_ if self._least_norm is None else self.fit_._with(_estimate=self._least_norm)

    def _predict(self, X: Any, offset: Any, scale: str = "response", exposure: Any = None) -> Floats:
        """As `Fit.predict`, but an incomplete row is an error, and a new level counts as the baseline."""
        fit = self._predictor()
        X = self._read_x(X, reset=False)
        given = {"offset": offset, "exposure": exposure}
        given = {name: v.to_numpy() if hasattr(v, "iloc") else v for name, v in given.items()}  # matched by position
        values = fit.predict(X, unseen="nan", scale=scale, **given)
        if not np.isnan(values).any():
            return values
        rows = new_piece(fit, X, unseen="base", **given).rows
        _refuse_gaps(rows.skip, "X")
        check_design(rows.design, fit.names, None)
        refuse_non_finite(rows.offset, "offset" if exposure is None else "offset or exposure", None)
        is_new = new_piece(fit, X, unseen="nan", **given).rows.skip
        if is_new is not None and is_new.any():
            warn(
                f"{is_new.sum():,} of the rows, the first {at_row(first(is_new))}, have a level that was not seen in "
                'fit, and are predicted as its baseline. fit_.predict(X, unseen="raise") lists such levels.',
                GLMWarning,
            )
        return fit.predict(X, unseen="base", scale=scale, **given)


class GLMRegressor(RegressorMixin, _GLM):  # type: ignore[misc]
    """A generalized linear model of a numeric response, with an elastic net if `alpha` is positive.

    `family` and `link` are those of `glmcore.fit`. A search can set the family's own parameters, as `family__power`,
    `family__theta` or `family__link`. `coef_` has an entry for each column of X.
    """

    def __init__(
        self,
        family: str | Family = "gaussian",
        *,
        link: str | Link | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        tol: float = DEFAULT.tol,
        max_iter: int = DEFAULT.max_iter,
        threads: int | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(InputError):  # which `fit` will raise
            tags.target_tags.positive_only = get_family(self.family).support.low >= 0
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        nested = _family_parameters(self.family) if deep else {}
        return {**super().get_params(deep), **{FAMILY + name: value for name, value in nested.items()}}

    def set_params(self, **params: Any) -> Self:
        """A family is immutable, so setting one of its parameters replaces it."""
        super().set_params(**{key: value for key, value in params.items() if not key.startswith(FAMILY)})
        nested = {key.removeprefix(FAMILY): value for key, value in params.items() if key.startswith(FAMILY)}
        if not nested.items() <= _family_parameters(self.family).items():
            self.family = _with_parameters(self.family, nested)
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        sampling_weights: Any = None,
    ) -> Self:
        """`sample_weight` gives prior weights, and `sampling_weights` a survey's inverse probabilities of selection.

        `offset` and the log of `exposure` are added to the linear predictor.
        """
        family = get_family(self.family, self.link)
        family._require_one_mean("GLMRegressor", "Use GLMClassifier." if family.has_classes else "Use glmcore.fit.")
        X = self._read_x(X, reset=True)
        y = self._read_y(y)
        weights = _own_weights(sample_weight, len(y))
        per_row = {"offset": offset, "exposure": exposure, "sampling_weights": sampling_weights}
        self.intercept_, self.coef_ = self._fit(X, y, family, weights, **per_row)
        return self

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Floats:
        """The mean of each row. `exposure=1` gives rates."""
        means = self._predict(X, offset, exposure=exposure)
        family = self.fit_.family
        if (beyond := np.isnan(means)).any():  # The link has no mean there, as 1 / sqrt(eta) has none below 0.
            eta = self._predict(X, offset, "link", exposure)
            means[beyond] = family.link.inverse(eta[beyond].clip(*family._model.etas))
        if family.mean_range == (0, np.inf):
            means[means == 0] = VANISHING
        return means

    def _as_fitted(self, y: Array) -> Array:
        """A binomial response that was fitted as labels is 1 at the success, and 0 at the other."""
        if (classes := self.fit_.classes) is None:
            return y
        is_success = y == classes[1]
        if (unknown := ~is_success & (y != classes[0])).any():
            row = first(unknown)
            raise InputError(f"y is {y[row]} {at_row(row)}, but the model was fitted to the labels {classes}.")
        return np.asarray(is_success, dtype=float)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None) -> float:
        """D^2: the share of the deviance of an intercept and the offset that the model explains. R^2 if Gaussian.

        It is -inf if the model predicts a mean that the family cannot have.
        """
        mu = self.predict(X, offset, exposure)
        family = self.fit_.family
        y = read_vector(self._as_fitted(self._read_y(y)), "y", len(mu))
        weights = _own_weights(sample_weight, len(mu))
        low, high = family.mean_range
        counted = np.ones(len(mu), bool) if weights is None else weights > 0
        if ((mu < low) | (mu > high) | np.isinf(mu))[counted].any():
            return -np.inf
        deviance = family.deviance(y, np.where(counted, mu, y), weights)
        if offset is None and exposure is None:
            null = family.deviance(y, np.average(y, weights=weights), weights)
        else:
            if family.success is not None:  # y is no longer labels
                family = get_family(family.name, family.link)
            offsets = {"offset": offset, "exposure": exposure}
            null = _fit_by_position(Request(family, DEFAULT), None, y, True, weights, offsets).deviance
        return float(1 - deviance / null if null else deviance == 0)


class GLMClassifier(ClassifierMixin, _GLM):  # type: ignore[misc]
    """A binomial model of two classes, or a multinomial one of more, with an elastic net if `alpha` is positive.

    `coef_` has one row for two classes. Otherwise it has a row for each class, and the baseline's is zero.
    """

    link: str | Link

    def __init__(
        self,
        link: str | Link = "logit",
        *,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        tol: float = DEFAULT.tol,
        max_iter: int = DEFAULT.max_iter,
        threads: int | None = None,
    ) -> None:
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(InputError):  # which `fit` will raise
            tags.classifier_tags.multi_class = get_link(self.link).name == "logit"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, sampling_weights: Any = None) -> Self:
        """The weights are as in `GLMRegressor`. `offset`, for two classes only, is added to the linear predictor."""
        X = self._read_x(X, reset=True)
        y = self._read_y(y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = _own_weights(sample_weight, len(y))
        sampling = _own_weights(sampling_weights, len(y), "sampling_weights")
        is_counted = np.all([np.ones(len(y)), *(each for each in (weights, sampling) if each is not None)], axis=0)
        has_weight = np.bincount(codes, is_counted) > 0
        classes, codes = classes[has_weight], (has_weight.cumsum() - 1)[codes]  # A row of no weight may have any code.
        if len(classes) < 2:
            raise InputError("y has at most one class among the rows of positive weight. A classifier needs two.")
        if len(classes) > 2 and not self.__sklearn_tags__().classifier_tags.multi_class:
            raise InputError(  # scikit-learn's checks look for the first sentence.
                f"Only binary classification is supported. y has {len(classes)} classes, which need the logit link."
            )
        family = get_family("binomial" if len(classes) == 2 else "multinomial", self.link)
        intercept, coef = self._fit(X, codes, family, weights, offset=offset, sampling_weights=sampling)
        if len(classes) == 2:
            self.intercept_ = np.array([intercept])
            self.coef_ = coef[None, :]
        else:
            self.intercept_ = with_baseline(intercept)
            self.coef_ = with_baseline(coef).T
        self.classes_ = classes
        self.fit_ = self.fit_._with(classes=tuple(classes.tolist()))
        return self

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each of `classes_`."""
        if (eta := self._binary_predictor(X, offset)) is None:
            return self._predict(X, offset)
        return np.column_stack([self.fit_.family.link.complement(eta), self.fit_.family.link.inverse(eta)])

    def _binary_predictor(self, X: Any, offset: Any) -> Floats | None:
        check_is_fitted(self, "fit_")
        if len(self.classes_) > 2:
            return None
        return self._predict(X, offset, "link").clip(*self.fit_.family._model.etas)  # A log link could pass 1.

    @np.errstate(divide="ignore")
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        return np.log(self.predict_proba(X, offset))

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Log odds: of the second of two classes, or of each class against the baseline.

        Under separation they are infinite and given as ±1e100, and more than two classes get log probabilities.
        """
        scores = self._binary_predictor(X, offset)
        if scores is None:
            separated = self.fit_.separated.any()
            scores = self.predict_log_proba(X, offset) if separated else with_baseline(self._predict(X, offset, "link"))
        elif (link := self.fit_.family.link).name != "logit":
            with np.errstate(divide="ignore", invalid="ignore"):
                scores = np.log(link.inverse(scores)) - np.log(link.complement(scores))
        return scores.clip(-CERTAIN, CERTAIN)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class of each row."""
        chosen = self.predict_proba(X, offset).argmax(axis=1)
        labels: Array = self.classes_[chosen]
        return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))
