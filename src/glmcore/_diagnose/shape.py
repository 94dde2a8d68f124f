"""What a family with its link allows the likelihood to do: rise for ever, peak on an edge, or peak more than once."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import elementwise
from .._types import Floats, Mask
from ..errors import InputError
from ..families import Distributional, Family, Poisson

PROBED_MEANS = (1e-4, 0.02, 0.3, 0.7, 0.98, 50, 1e4)  # above the lowest: both tails and the middle of any range
FAR_RESPONSE = 1e6  # stands for an infinite end. The observed information is linear in y, so the ends decide.
ROUNDING = 1e-6  # of the observed information, beside the expected
PROBED_GAPS = (1e-9, 1e-12)  # from an edge, beside the mean's: near enough for a bounded score to have levelled off
UNBOUNDED_PUSH = 2.0  # the score's growth between those. One that repels goes at least as a power of the gap,
UNBOUNDED_PULL = 1.01  # and one that attracts as a power that may be close to 0


def means_at_ends(family: Family) -> tuple[float, float]:
    """The means at the lowest and the highest eta."""
    low, high = family._model.means
    if not (np.isfinite(low) or np.isfinite(high)):
        return low, high
    inside = low + min(high - low, 2) / 4 if np.isfinite(low) else high - 1
    at = np.asarray(family.link(np.array([inside, inside + min(high - inside, 1) / 2])))
    return (low, high) if at[1] > at[0] else (high, low)


def limits_of(family: Family) -> tuple[float, float]:
    """The means at eta = -inf and +inf, or NaN where eta or the mean is bounded or unbounded there."""
    ends = zip(means_at_ends(family), family._model.etas, strict=True)
    first, last = (mu if np.isinf(eta) and np.isfinite(mu) else np.nan for mu, eta in ends)
    return first, last


def can_separate(family: Family, survey: Floats) -> bool:
    """Whether some response is a mean that only infinite coefficients give."""
    return family.has_classes or bool(np.isin(limits_of(family), survey[[kernel.Y_LOW, kernel.Y_HIGH]]).any())


def check_reach(family: Family, survey: Floats) -> None:
    """Name the likely cause of a failure, if it is a response beyond the link's means."""
    highest = family._model.means[1]
    mean = survey[kernel.TOTAL_Y] / survey[kernel.TOTAL_WEIGHT]
    if mean > highest and family.support.high > highest:
        raise InputError(
            f"The link {family.link.name} gives means below {highest:g}, but the response averages {mean:g}. "
            "Choose another link, or the binomial family for proportions."
        )


def middle_eta(family: Family, survey: Floats) -> float:
    """The linear predictor of the mean response, moved inside the valid means."""
    bare = survey.copy()
    bare[kernel.OFFSET_LOW] = np.inf
    bare[kernel.OFFSET_HIGH] = -np.inf
    return family._model.starting_intercept(bare)


def middle_gap(family: Family, survey: Floats) -> float:
    """How far that lies from the nearest boundary."""
    middle = middle_eta(family, survey)
    return min(abs(middle - edge) for edge in family._model.etas)


def _pushes(model: kernel.Model, middle: float, edges: Floats, y: Floats) -> list[Floats]:
    """Each response's score away from its edge, at each of the probed gaps."""
    inwards = middle - edges
    return [elementwise(model, kernel.ROW_SCORE, edges + gap * inwards, y) * np.sign(inwards) for gap in PROBED_GAPS]


def is_repelled(model: kernel.Model, middle: float, edges: Floats, y: Floats) -> Mask:
    """For each response, whether its score pushes away from its edge without bound."""
    near, nearer = _pushes(model, middle, edges, y)
    return np.asarray((near > 0) & (nearer > UNBOUNDED_PUSH * near))


def _extreme_rows(family: Family, survey: Floats) -> tuple[kernel.Model, float, Floats, Floats]:
    """The lowest and highest response at each edge. The score is linear in y, so they speak for all rows."""
    model = family._model
    edges = np.array(list(filter(np.isfinite, model.etas)))
    y = survey[[kernel.Y_LOW, kernel.Y_HIGH]]
    return model, middle_eta(family, survey), np.repeat(edges, 2), np.tile(y, len(edges))


def can_peak_on_edge(family: Family, survey: Floats) -> bool:
    """False if every row is repelled from each edge. A likelihood in parts is not followed along one."""
    return len(family.parts) == 1 and not is_repelled(*_extreme_rows(family, survey)).all()


def has_cusps(family: Family, survey: Floats) -> bool:
    """Whether some row is drawn to an edge without bound, as a Tweedie's zero is. It never leaves once it is there."""
    near, nearer = _pushes(*_extreme_rows(family, survey))
    return bool(((near < 0) & (nearer < UNBOUNDED_PULL * near)).any())


def has_one_peak(family: Family) -> bool:
    """Of the likelihoods in parts, only a hurdle Poisson is concave."""
    if len(family.parts) > 1:
        return isinstance(family, Distributional) and family.zeros == "hurdle" and isinstance(family.base, Poisson)
    return family._model.canonical or is_concave(family._model, family.support.low, family.support.high)


@lru_cache(maxsize=64)
def is_concave(model: kernel.Model, lowest_y: float, highest_y: float) -> bool:
    """Whether the observed information is nowhere negative, on a grid of means and of responses in that range."""
    low, high = model.means
    with np.errstate(all="ignore"):
        means = (low if np.isfinite(low) else 0) + np.array(PROBED_MEANS)
        eta = elementwise(model, kernel.ROW_ETA, means[means < high])
        expected = elementwise(model, kernel.ROW_EXPECTED, eta, np.ones(len(eta)))
        return all(
            (elementwise(model, kernel.ROW_OBSERVED, eta, np.full(len(eta), y)) >= -ROUNDING * expected).all()
            for y in (max(lowest_y, -FAR_RESPONSE), min(highest_y, FAR_RESPONSE))
        )
