"""The penalty of a model that has smooths or random effects, and the strengths that were chosen for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._design.schema import Shrunk
from .._types import Floats, Mask
from ..families import Family
from ..penalties import Penalty


@dataclass(slots=True, eq=False)
class Strengths:
    """One for each penalty of each `Shrunk`, in order. They multiply a penalty that is added to the deviance."""

    values: Floats  # One that is infinite is here only so large that it leaves nothing.
    is_random: Mask  # or else a smooth's
    is_infinite: Mask
    is_vanishing: Mask  # The term all but fits the response, so that no strength is best.
    is_restricted: bool  # whether by REML, or else by maximum likelihood
    is_loglik_marginal: bool  # as with random effects alone. Beside a smooth or a shape, it is at the fitted means.
    dispersion: float  # chosen with them. A random effect's variance is this over its strength.
    loss: float  # the saturated log-likelihood less the marginal one
    extra_df: float  # that choosing them has cost
    covariance: Floats  # of their logs, and then that of the dispersion. What lies on a bound is taken as known.
    shortfall: Floats  # of the same logs: how far one Newton step towards REML would move them
    total_weight: float  # of the rows

    @property
    def gives_dispersion(self) -> bool:
        """Whether the errors take it in place of Pearson's, which would scale the variances of random effects too."""
        return not self.is_restricted or bool(self.is_random.any())


class WarmStart(NamedTuple):
    """What was chosen for nearly the same rows. It stands if it is within the tolerance."""

    strengths: Strengths
    family: Family


@dataclass(frozen=True, eq=False)
class Smoothing(Penalty):
    groups: tuple[Shrunk, ...]
    is_restricted: bool
    is_held: Mask | None = None  # the strengths that are to be infinite
    dispersion: float | None = None  # if it is given, for a family with no likelihood
    absorbed_rank: int = 0  # of any factors that have been partialled out of the columns
    start: WarmStart | None = None

    def penalties(self, width: int) -> Floats:
        """The diagonal of each, over all the columns."""
        diagonals = np.zeros((sum(group.n_strengths for group in self.groups), width))
        for group, own in with_positions(self.groups):
            diagonals[own, group.columns] = 1 if group.roughness is None else group.roughness.penalties
        return diagonals


def penalty_blocks(groups: Sequence[Shrunk], strengths: Strengths) -> Iterator[tuple[Shrunk, Any]]:
    """Each with its part of the whole penalty, which is sparse for a random effect."""
    from scipy.sparse import eye_array

    for group, own in with_positions(groups):
        values = strengths.values[own]
        yield group, eye_array(group.width) * values[0] if group.roughness is None else group.roughness.matrix(values)


def random_strengths(groups: Sequence[Shrunk]) -> list[bool]:
    """Whether each strength is a random effect's."""
    return [group.is_random for group in groups for _ in range(group.n_strengths)]


def with_positions(groups: Sequence[Shrunk]) -> Iterator[tuple[Shrunk, slice]]:
    """Each with where its strengths are."""
    first = 0
    for group in groups:
        yield group, slice(first, first + group.n_strengths)
        first += group.n_strengths
