"""Between absorbed levels, which each have an effect, and factors that are terms, which each have a baseline."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..._design.blocks import Design, Indicators
from ..._types import Floats, Mask


def factors_at(design: Design, positions: list[int]) -> list[Indicators]:
    return [block for k in positions if isinstance(block := design.blocks[k], Indicators)]


def sum_of_limits(first: Floats, second: Floats) -> Floats:
    """Its sign, from theirs. Each is 0 if finite, and NaN if open."""
    return np.where(first == 0, second, np.where((second == 0) | (second == first), first, np.nan))


class Baselines:
    """From values for every level to the model's coefficients, which are differences from the baselines."""

    def __init__(self, design: Design, positions: list[int]) -> None:
        starts = np.cumsum([1, *(block.width for block in design.blocks)])
        factors = factors_at(design, positions)
        firsts = np.cumsum([0, *(block.n_levels for block in factors)])
        self.width = design.width
        self.spans = [slice(*firsts[k : k + 2]) for k in range(len(factors))]
        self.columns = np.concatenate([np.arange(starts[k], starts[k + 1]) for k in positions])
        self.levels = np.concatenate([block.columns + first for block, first in zip(factors, firsts, strict=False)])
        self.absent = np.flatnonzero(np.bincount(self.levels, minlength=firsts[-1]) == 0)
        self.bases = self.absent.repeat([block.width for block in factors])  # of each of those columns
        self.others = np.delete(np.arange(design.width), np.r_[0, self.columns])

    def coefficients(self, effects: Floats, add: Callable[[Any, Any], Any] = np.add) -> Floats:
        coef = np.zeros(self.width)
        coef[0] = reduce(add, effects[self.absent])
        coef[self.columns] = add(effects[self.levels], -effects[self.bases])
        return coef

    def references(self, is_informed: Mask) -> list[int]:
        """For each factor, its baseline or, if that is separated, the first level that is not."""
        pairs = zip(self.absent.tolist(), self.spans, strict=True)
        return [base if is_informed[base] else span.start + int(is_informed[span].argmax()) for base, span in pairs]

    def start(self, effects: Floats, is_informed: Mask) -> Floats:
        """Coefficients that give the levels with rows these effects, and are 0 at the references and other levels."""
        gaps = np.zeros(len(effects))
        references = self.references(is_informed)
        for span, reference in zip(self.spans, references, strict=True):
            gaps[span] = effects[span] - effects[reference]
        coef = self.coefficients(gaps * is_informed)
        coef[0] = effects[references].sum()
        return coef
