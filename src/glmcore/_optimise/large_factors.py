"""Whether a model's factors are large enough for absorption to speed up its ordinary fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._design.blocks import Indicators
from .._diagnose.shape import can_separate, has_one_peak
from .._kernel import kernel
from .problem import Problem

FEWEST_LEVELS = 200  # of a factor that counts as large
DENSE_WORK = 2000  # a row, in levels times the square of those beside the largest factor's: then absorbing is faster
FEW_EVENTS = 20  # a level. With fewer, some levels are likely to have none, and counting them pays.


class LargeFactors(NamedTuple):
    positions: list[int]  # of all the blocks that are factors with a baseline, in order of size
    are_several: bool  # or else only one is large


def _is_worth_counting(problem: Problem, levels: int) -> bool:
    """Whether a factor of so many levels is likely to have separated ones, which counting would find."""
    family = problem.family._first_guess
    total = problem.survey[kernel.TOTAL_Y]
    events = min(total, problem.total_weight - total) if family.response == "binomial" else total
    may_count = problem.source.is_at_hand and not problem.family._is_open and events < FEW_EVENTS * levels
    return bool(may_count and can_separate(family, problem.survey) and has_one_peak(family))


def large_factors(problem: Problem) -> LargeFactors | None:
    """None if the ordinary search is as fast, or if the likelihood has edges or peaks that need it."""
    design = problem.source.sample(problem.basis).rows.design
    if design.width < FEWEST_LEVELS or not (design.intercept and problem.basis.layout.is_plain):
        return None
    sizes = {
        k: block.n_levels
        for k, block in enumerate(design.blocks)
        if isinstance(block, Indicators) and block.by is None and block.width == block.n_levels - 1
    }
    positions = sorted(sizes, key=sizes.__getitem__)
    family = problem.family._first_guess
    if max(sizes.values(), default=0) < FEWEST_LEVELS or np.isfinite(family._model.etas).any():
        return None
    largest = sizes[positions[-1]]
    rest = sum(sizes.values()) - largest
    if rest >= FEWEST_LEVELS and (largest + rest) * rest**2 > DENSE_WORK * problem.source.n:
        return LargeFactors(positions, True) if has_one_peak(family) else None
    return LargeFactors(positions, False) if _is_worth_counting(problem, largest) else None
