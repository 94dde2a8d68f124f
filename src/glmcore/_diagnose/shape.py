"""What a family with its link allows the likelihood to do: rise for ever, peak on an edge, or peak more than once."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import elementwise
from .._types import Floats, Mask
from ..errors import InputError
from ..families import Family

PROBED_MEANS = (1e-4, 0.02, 0.3, 0.7, 0.98, 50, 1e4)  # above the lowest: both tails and the middle of any range
FAR_RESPONSE = 1e6  # stands for an infinite end. The observed information is linear in y, so the ends decide.
ROUNDING = 1e-6  # of the observed information, beside the expected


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


def is_repelled(model: kernel.Model, middle: float, edges: Floats, y: Floats) -> Mask:
    """For each response, whether its score pushes away from its edge without bound."""
    near, nearer = (
        elementwise(model, kernel.ROW_SCORE, edges + gap * (middle - edges), y) * np.sign(middle - edges)
        for gap in (1e-9, 1e-12)
    )
    return np.asarray((near > 0) & (nearer > 2 * near))


def can_peak_on_edge(family: Family, survey: Floats) -> bool:
    """False if every row is repelled from each edge. The score is linear in y, so two rows tell."""
    model = family._model
    middle = middle_eta(family, survey)
    y = survey[[kernel.Y_LOW, kernel.Y_HIGH]]
    return not all(is_repelled(model, middle, np.full(2, edge), y).all() for edge in filter(np.isfinite, model.etas))


def has_one_peak(family: Family) -> bool:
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
