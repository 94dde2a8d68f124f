"""The distribution of each row's response under a likelihood in parts: its tails, its limits, and draws from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
from scipy import special

from .._kernel import kernel
from .._types import Floats, Indices
from .discrete import QuasiBinomial, is_count
from .distributions import (
    POISSON_SIZE,
    both_tails,
    continuous_tails,
    count_tail,
    least_count,
    normal_quantile,
    normal_scores,
    prediction_limit,
)
from .exponential_family import ExponentialFamily

VANISHED = np.exp(-float(kernel.LIMIT_ETA))  # stands for a mean or a dispersion of 0, as in the kernel


@dataclass(frozen=True, eq=False)
class RowDistributions(ABC):
    """Each vector has a value for every row. `dispersion` is 1 / theta for counts, and `precision` divides it.

    `zeros` is None, "zero" or "hurdle", and `chance` is that part's probability.
    """

    base: ExponentialFamily
    zeros: str | None
    mu: Floats
    chance: Floats
    dispersion: Floats
    precision: Floats

    def take(self, rows: Any) -> Self:
        vectors = (self.mu, self.chance, self.dispersion, self.precision)
        return type(self)(self.base, self.zeros, *(vector[rows] for vector in vectors))

    @property
    def certain(self) -> Floats:
        """The probability of a zero that is not drawn from the base family."""
        return 1 - self.chance if self.zeros == "hurdle" else self.chance

    @property
    def drawn(self) -> Floats:
        """Its complement."""
        return self.chance if self.zeros == "hurdle" else 1 - self.chance

    @abstractmethod
    def normal_scores(self, y: Floats, uniform: Floats) -> Floats:
        """The normal quantile of P(Y < y) + uniform * P(Y = y). It is infinite on underflow."""

    @abstractmethod
    def limit(self, se: Floats, tail: Floats, upper: bool) -> Floats:
        """As `prediction_limit`, where `se` is that of `mu`."""

    @abstractmethod
    def _draw_base(self, rng: np.random.Generator) -> Floats: ...

    def draw(self, rng: np.random.Generator) -> Floats:
        values = self._draw_base(rng)
        return values if self.zeros is None else np.where(rng.random(len(values)) < self.certain, 0.0, values)


class CountDistributions(RowDistributions):
    """A Poisson or negative binomial count, which is the response times its precision."""

    @cached_property
    def _mean(self) -> Floats:
        """A truncated count tends to 1 as mu vanishes, which only a finite stand-in shows."""
        return np.maximum(self.mu, VANISHED) * self.precision

    @cached_property
    def _excess(self) -> Floats:
        return self.dispersion / self.precision

    @cached_property
    def _log_zero(self) -> Floats:
        """Under the base family."""
        excess = np.maximum(self._excess, VANISHED)
        return -np.log1p(excess * self._mean) / excess

    @cached_property
    def _share(self) -> Floats:
        """What multiplies the base family's probability of each positive count."""
        return self.drawn / -np.expm1(self._log_zero) if self.zeros == "hurdle" else self.drawn

    def tail(self, counts: Any, upper: bool) -> Floats:
        """P(so many or fewer), or with `upper` P(more)."""
        base = count_tail(counts, self._mean, self._excess, upper)
        if self.zeros != "hurdle":
            drawn = self._share * base
        elif upper:  # The hurdle alone decides about 0, even where the mean is not known.
            drawn = np.where(counts < 1, self.drawn, self._share * base)
        else:
            drawn = np.where(counts < 1, 0.0, self._share * (base - np.exp(self._log_zero)).clip(0))
        return np.where(counts < 0, float(upper), drawn if upper else self.certain + drawn)

    def masses(self) -> Iterator[Floats]:
        """The probabilities of 0, 1, 2 and so on, each from the last. They are 0 if the first underflows."""
        mass = self._share * np.exp(self._log_zero)
        yield self.certain if self.zeros == "hurdle" else self.certain + mass
        ratio = self._mean / (1 + self._excess * self._mean)
        for k in count():
            mass = mass * ratio * (1 + k * self._excess) / (k + 1)
            yield mass

    def normal_scores(self, y: Floats, uniform: Floats) -> Floats:
        counts = np.round(y * self.precision)

        def tail(rows: Any, upper: bool) -> Floats:
            at, before = self.take(rows).tail(counts[rows] - np.array([[0], [1]]), upper)
            return np.asarray(uniform[rows] * at + (1 - uniform[rows]) * before)

        return normal_quantile(*both_tails(tail))

    def _quantile(self, tail: Floats, upper: bool) -> Floats:
        def reaches(counts: Floats, rows: Indices) -> Any:
            chance = self.take(rows).tail(counts, upper)
            return chance <= tail[rows] if upper else chance >= tail[rows]

        mean_square = self._share * self._mean * (1 + self._mean * (1 + self._excess))
        return least_count(reaches, np.ceil(np.sqrt(mean_square / (tail if upper else 1 - tail))))  # Markov's bound

    def limit(self, se: Floats, tail: Floats, upper: bool) -> Floats:
        relative = (se * self.precision / self._mean) ** 2
        wider = replace(self, dispersion=self.dispersion + relative * (self.precision + self.dispersion))
        return wider._quantile(tail, upper) / self.precision

    def _draw_base(self, rng: np.random.Generator) -> Floats:
        rates = self._mean
        if self._excess.any():
            size = 1 / np.maximum(self._excess, 1 / (POISSON_SIZE * (1 + rates)))
            rates = rng.gamma(size, rates / size)
        counts = rng.poisson(rates).astype(float)
        if self.zeros == "hurdle":  # Drawing again could take for ever, so the zeros are replaced by inversion.
            rows = np.flatnonzero(counts == 0)
            positive = replace(self.take(rows), chance=np.ones(len(rows)))
            counts[rows] = positive._quantile(1 - rng.random(len(rows)), True).clip(1)
        return np.asarray(counts / self.precision)


class AmountDistributions(RowDistributions):
    """A Gaussian, gamma, inverse Gaussian or Tweedie response. Only the gamma can have a hurdle."""

    @property
    def _sharpness(self) -> Floats:
        return np.asarray(self.precision / self.dispersion)

    def normal_scores(self, y: Floats, uniform: Floats) -> Floats:
        if self.zeros is None:
            return normal_scores(self.base, y, self.mu, self._sharpness, uniform)
        below, above = continuous_tails(2, y, self.mu, self._sharpness)
        below = np.where(y == 0, uniform * self.certain, self.certain + self.drawn * below)
        above = np.where(y == 0, self.drawn + (1 - uniform) * self.certain, self.drawn * above)
        return normal_quantile(below, above)

    def limit(self, se: Floats, tail: Floats, upper: bool) -> Floats:
        own = (tail if upper else tail - self.certain) / self.drawn
        limits = prediction_limit(self.base, self.mu, se, self._sharpness, own, upper)
        return np.where((own <= 0) | (own >= 1), 0.0, limits)

    def _draw_base(self, rng: np.random.Generator) -> Floats:
        return np.asarray(self.base._draw(self.mu, self._sharpness, rng), float)


class BetaDistributions(RowDistributions):
    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        return self.mu / self.dispersion, (1 - self.mu) / self.dispersion

    def normal_scores(self, y: Floats, uniform: Floats) -> Floats:
        a, b = self._shapes
        return normal_quantile(
            *both_tails(lambda at, upper: (special.betaincc if upper else special.betainc)(a[at], b[at], y[at]))
        )

    def limit(self, se: Floats, tail: Floats, upper: bool) -> Floats:
        """Of the beta that has the variance of this one mixed over a beta mean."""
        of_mean = se * se / (self.mu * (1 - self.mu))
        wider = replace(self, dispersion=self.dispersion + of_mean * (1 + self.dispersion))
        return np.asarray((special.betainccinv if upper else special.betaincinv)(*wider._shapes, tail))

    def _draw_base(self, rng: np.random.Generator) -> Floats:
        """A draw that rounds to 0 or 1 is moved just inside, where a fit accepts it."""
        return rng.beta(*self._shapes).clip(np.finfo(float).tiny, np.nextafter(1, 0))


def row_distributions(
    base: ExponentialFamily, zeros: str | None, mu: Floats, chance: Any, dispersion: Any, precision: Any
) -> RowDistributions:
    """One number may stand for all rows. Without `zeros`, `chance` is not read. A beta's base is the quasi-binomial."""
    chance, dispersion, precision = (
        np.broadcast_to(each, len(mu)) for each in (chance if zeros else 0.0, dispersion, precision)
    )
    if isinstance(base, QuasiBinomial):
        return BetaDistributions(base, zeros, mu, chance, dispersion, precision)
    if not is_count(base):
        dispersion = np.minimum(dispersion, 1 / VANISHED)
    # Where a zero is certain, the other parts may be unknown. So it is with a theta of 0, unless that is truncated.
    is_zero = chance == 0 if zeros == "hurdle" else (chance == 1) | (dispersion == np.inf)
    if is_zero.any():
        mu = np.where(is_zero, VANISHED, mu)
        dispersion = np.where(is_zero, 1.0, dispersion)
    kind = CountDistributions if is_count(base) else AmountDistributions
    return kind(base, zeros, mu, chance, dispersion, precision)
