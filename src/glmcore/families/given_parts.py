"""A likelihood in parts at values that the caller gives, each on its part's own scale."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np
from scipy.special import logit

from .._kernel.elementwise import as_floats
from .._messages import check_indexes
from .._types import Floats
from ..errors import InputError
from .base import Family, Interval, _unmasked, read_rng
from .discrete import inverse_theta, is_count
from .exponential_family import ExponentialFamily
from .part_distributions import row_distributions
from .part_terms import row_terms


class GivenParts:
    """The values are checked, and broadcast to one shape."""

    def __init__(self, family: Family, base: ExponentialFamily, y: Any, mu: Any, weights: Any, **parts: Any) -> None:
        for name, values in parts.items():
            if values is None and name in family.parts:
                raise InputError(f"The {family.name} family needs {name}=, such as a fit's predict(part={name!r}).")
            if values is not None and name not in family.parts:
                raise InputError(f"This {family.name} family has no {name} part. Leave out {name}=.")
        later = {name: parts[name] for name in family.parts[1:]}
        check_indexes({"y": y, "mu": mu, "weights": weights, **later})
        self.family = family
        self.base = base
        self.has_weights = weights is not None
        mu, y, weights = family._read_rows(y, mu, weights)
        vectors = as_floats(mu=mu, y=y, weights=weights, **{name: _unmasked(values) for name, values in later.items()})
        self.shape = vectors[0].shape
        shapes = {mu.shape, *map(np.shape, later.values())}
        if any(shape[1:] == (1,) and shape[0] > 1 and shape[:1] in shapes for shape in shapes):
            raise InputError("A column beside a vector would pair every row with every other. Make it a vector.")
        self.mu, self.y, self.weights, *others = (vector.ravel() for vector in vectors)
        self.later = dict(zip(later, others, strict=True))
        for name, values in self.later.items():
            self._check(name, values)

    def _check(self, name: str, values: Floats) -> None:
        is_chance = name != "dispersion"
        allowed = Interval(0.0, 1.0) if is_chance else Interval(0.0, inf, not is_count(self.base), open_high=True)
        if len(bad := np.flatnonzero(~allowed.contains(values) & ~np.isnan(values))):
            raise InputError(f"{name} is {values[bad[0]]} at position {bad[0]}, but must be in {allowed}.")

    @np.errstate(all="ignore")
    def loglik(self) -> float:
        later = [(np.log if name == "dispersion" else logit)(values) for name, values in self.later.items()]
        live = self.weights != 0
        eta = np.array([self.base.link(self.mu), *later]).compress(live, axis=1)
        y = self.y[live]
        weights = self.weights[live]
        if np.isnan(eta).any() or np.isnan(y + weights).any():
            return np.nan
        return float(row_terms(self.family._model, eta, y, weights).loglik.sum())

    @np.errstate(all="ignore")
    def sample(self, rng: Any) -> Floats:
        name = self.family.name
        if self.has_weights and not self.family._weights_are_precisions:
            raise InputError(f"Weights only repeat a row in the {name} family, so sample takes none.")
        if not (np.isfinite([self.mu, self.weights, *self.later.values()]).all() and (self.weights > 0).all()):
            raise InputError("To sample, mu and every other part must be finite, and every weight positive and finite.")
        zeros = next((part for part in self.later if part != "dispersion"), None)
        dispersion = self.later.get("dispersion", inverse_theta(self.base))
        rows = row_distributions(self.base, zeros, self.mu, zeros and self.later[zeros], dispersion, self.weights)
        generator = read_rng(rng)
        try:
            return rows.draw(generator).reshape(self.shape)[()]
        except ValueError as error:  # NumPy's own limits
            raise InputError(f"The {name} family cannot be sampled at these values: {error}") from error
