"""Unordered classes. The first is the baseline, whose predictor is 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernel import kernel
from .._types import Array, Floats
from ..errors import InputError
from ..links import LINKS, Link, get_link
from .base import RESIDUALS
from .categorical import Categorical, ClassRows, by_class, class_covariance
from .layout import Layout


def with_baseline(eta: Floats) -> Floats:
    """The predictors of all classes, from those after the baseline."""
    predictors = np.zeros((*eta.shape[:-1], eta.shape[-1] + 1), order="F")  # NumPy is slow along a short inner axis
    predictors[..., 1:] = eta
    return predictors


@np.errstate(all="ignore")
def log_probabilities(predictors: Floats) -> Floats:
    """The logarithm of the softmax. The likeliest class keeps its small distance from 0."""
    top = predictors.max(axis=-1, keepdims=True)
    is_top = predictors == top
    behind = np.where(is_top, 0.0, predictors - top)
    others = np.exp(behind) - is_top
    behind -= np.log1p(others.sum(axis=-1, keepdims=True) + (is_top.sum(axis=-1, keepdims=True) - 1))
    return behind


class MultinomialRows(ClassRows):
    def __init__(self, family: Categorical, eta: Floats, moves: Floats | None, least: Floats | float) -> None:
        predictors = with_baseline(eta.T)
        if moves is not None:  # A class that falls behind along the direction is impossible.
            moves = with_baseline(moves.T).T
            predictors[((moves.max(axis=0) - moves > least) & ~np.isnan(eta[0])).T] = -np.inf
        self.log_mu = log_probabilities(predictors).T

    def gradient(self, shares: Floats) -> Floats:
        return np.asarray(shares[1:] - np.exp(self.log_mu[1:]) * shares.sum(axis=0))

    def information(self, y: Floats) -> Floats:
        mu = np.exp(self.log_mu[1:])
        return mu[:, None] * (np.eye(len(mu))[..., None] - mu)


class ByClass(Layout):
    """Users see a column of coefficients for each class after the baseline."""

    has_baseline = True

    def shaped(self, flat: Array) -> Array:
        return flat.reshape(self.predictors, self.width(len(flat)), *flat.shape[1:]).swapaxes(0, 1)

    def labels(self, columns: tuple[str, ...], classes: Any) -> Sequence[str]:
        return [f"{label}:{name}" for label in classes[1:] for name in columns]


@dataclass(frozen=True, repr=False)
class BaselineLogit(Link):
    """eta_k = log(mu_k / mu_0): from K probabilities to K - 1 linear predictors."""

    mean_range = (0.0, 1.0)
    _joins_classes = True

    @property
    def name(self) -> str:
        return "logit"

    def __repr__(self) -> str:
        return "<link baseline-category logit>"

    def __call__(self, mu: Any) -> Floats:
        with np.errstate(all="ignore"):
            logs = np.log(by_class(mu=mu))
            return logs[..., 1:] - logs[..., :1]

    def inverse(self, eta: Any) -> Floats:
        return np.exp(log_probabilities(with_baseline(by_class(eta=eta))))

    def inverse_derivative(self, eta: Any) -> Floats:
        """A K by K - 1 Jacobian for each row."""
        return class_covariance(self.inverse(eta))[..., 1:]


class Multinomial(Categorical):
    """Unordered classes, under the baseline-category logit."""

    label = "multinomial"
    response = "multinomial"
    _rows = MultinomialRows
    _residual_kinds = tuple(RESIDUALS)

    def _read_link(self, link: str | Link) -> Link:
        if not isinstance(link, BaselineLogit) and (other := get_link(link)) != LINKS["logit"]:
            raise InputError(f"The multinomial family has only the logit link, not {other.name}. Leave link out.")
        return BaselineLogit()

    def __repr__(self) -> str:
        return "Multinomial()"

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.MULTINOMIAL, kernel.WITH_BASELINE

    @property
    def canonical_link(self) -> Link:
        return BaselineLogit()

    def _cumulant(self, theta: Floats) -> Floats:
        return -log_probabilities(with_baseline(np.atleast_1d(theta)))[..., 0]

    def _layout(self, classes: int) -> Layout:
        return ByClass(classes - 1)

    def _intercepts(self, shares: Floats) -> Floats:
        return self.link(shares)

    def _contrasts(self, classes: int) -> Floats:
        own = np.eye(classes)[:, 1:]
        return own[:, None] - own

    def _predictor_labels(self, classes: tuple[Any, ...]) -> tuple[Any, ...]:
        return classes[1:]

    def _modelled(self, classes: tuple[Any, ...]) -> str:
        return f"{'each of ' * (len(classes) > 2)}{', '.join(map(repr, classes[1:]))} against {classes[0]!r}"

    def _check_model(self, has_intercept: bool, offset: Any) -> None:
        if offset is not None:
            raise InputError(
                "The multinomial family takes no offset, since one number a row does not say which class it favours. "
                "Remove it, or use it as a column."
            )
